"""How many of a gang's pods count toward its minimum. The scheduler and every analysis count here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.specs import PodGroupSpec

READY = frozenset({"Allocated", "Binding", "Bound", "Running", "Succeeded"})
"""The statuses that count. The first two occur only inside a cycle."""

ROLLBACK = "rollback"
"""The action of an eviction that frees the nodes of a gang which cannot run."""
MOST_REFUSALS = 3
"""A pod whose bind was refused on this many nodes is tried on no other, until those refusals lapse."""


@dataclass(slots=True)
class GangCount:
    """The counts by which a gang, or one role in it, is judged."""

    ready: int = 0
    pipelined: int = 0
    pending: int = 0
    best_effort: int = 0
    """Those of the pending that request nothing. They count as placed, since backfill comes after allocate."""

    def add(self, status: str, is_best_effort: bool, pods: int) -> None:
        if status in READY:
            self.ready += pods
        elif status == "Pending":
            self.pending += pods
            self.best_effort += is_best_effort * pods
        elif status == "Pipelined":
            self.pipelined += pods

    def live(self) -> int:
        return self.ready + self.pipelined + self.pending

    def placed(self) -> int:
        return self.ready + self.best_effort

    def placed_or_pipelined(self) -> int:
        return self.ready + self.best_effort + self.pipelined


def is_ready(task: Task) -> bool:
    """A bind or an eviction that is decided and not settled yet has its effect."""
    return task.expected_status in READY


def count_ready(pods: Iterable[Task]) -> int:
    return sum(map(is_ready, pods))


def ready_among(statuses: Mapping[Any, int]) -> int:
    """From the number of pods in each status."""
    return sum(pods for status, pods in statuses.items() if status in READY)


def is_below_minimum(cluster: Cluster, group: str, plus: int = 0) -> bool:
    """Whether a gang of several lacks pods on nodes, with so many more or fewer."""
    spec = cluster.groups[group].spec if group in cluster.groups else None
    if not spec or spec.min_member < 2:
        return False
    return sum(task.status in READY for task in cluster.members(group).values()) + plus < spec.min_member


def role_minimums(spec: PodGroupSpec) -> Mapping[str, int]:
    """Volcano ignores them all when they add up to more than the gang's minimum."""
    return spec.min_task_member if spec.min_member >= sum(spec.min_task_member.values()) else {}


def missing_members(spec: PodGroupSpec, roles: Sequence[str]) -> dict[str | None, int]:
    """How many more pods a gang needs than those of these roles: in all (under None), and of each role."""
    missing: dict[str | None, int] = {None: spec.min_member - len(roles)}
    missing.update({role: minimum - roles.count(role) for role, minimum in role_minimums(spec).items()})
    return {role: count for role, count in missing.items() if count > 0}
