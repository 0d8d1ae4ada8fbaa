"""What the search works with: a job that is stuck, and the changes that might free it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.gangs import is_ready, role_minimums
from lahar.domain.reasons import QueueLimit, QueueOverused, Reason, Refusal
from lahar.domain.resources import PODS, Resources, total
from lahar.domain.shares import Shares
from lahar.domain.specs import PodGroupSpec, PodSpec
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.remedies.changes import Change, ChangeKind
from lahar.replay.remedies.trials import Goal

_R = TypeVar("_R", bound=Reason)


class Candidate(NamedTuple):
    """One thing to change, in steps from 0, the smallest, to `steps` - 1."""

    kind: ChangeKind
    target: str
    apply: Callable[[Sandbox, int], Change]
    steps: int = 1
    without: "Callable[[int], Candidate] | None" = None
    """For steps that take ever more of a list: the same candidate with one item left out."""
    is_common: bool = False
    """Whether each step is the same change for every job, so that one trial of it serves them all."""

    @property
    def key(self) -> tuple[ChangeKind, str]:
        return self.kind, self.target


@dataclass
class BlockedJob:
    """A cluster as it stands, and the refusals that remain when the scheduler has run its course on it."""

    sandbox: Sandbox
    goal: Goal
    refusals: tuple[Refusal, ...]

    @property
    def cluster(self) -> Cluster:
        return self.sandbox.cluster

    def reasons(self, reason_type: type[_R], action: str | None = None) -> Iterator[_R]:
        for refusal in self.refusals:
            if isinstance(refusal.reason, reason_type) and action in (None, refusal.action):
                yield refusal.reason

    def has(self, *reason_types: type[Reason]) -> bool:
        return any(isinstance(refusal.reason, reason_types) for refusal in self.refusals)

    @cached_property
    def limiting_queues(self) -> list[str]:
        limits = [why.queue for why in self.reasons(QueueLimit)] + [why.queue for why in self.reasons(QueueOverused)]
        return list(dict.fromkeys(limits))

    @cached_property
    def missing(self) -> Resources:
        """By how much the gates fall short."""
        return dict(each for why in self.reasons(Reason) for each in why.deficit)

    @cached_property
    def spec(self) -> PodGroupSpec:
        group = self.cluster.groups.get(self.goal.group)
        return (group.spec if group else None) or PodGroupSpec()

    @cached_property
    def waiting(self) -> list[PodSpec]:
        return [task.spec for task in self.sandbox.waiting_pods(self.goal.group) if task.spec]

    @property
    def has_made_up_pods(self) -> bool:
        """Nothing is known of their sizes or constraints, so there is nothing in them to change."""
        return any(each.code == "pods-assumed" for each in self.sandbox.supplied(self.goal.group))

    @cached_property
    def need(self) -> Resources:
        """What the pods that must be bound ask for, the pod count aside."""
        asked = total(task.request for task in pods_needed(self.cluster, self.goal))
        return {resource: amount for resource, amount in asked.items() if resource != PODS}

    @cached_property
    def shares(self) -> Shares:
        return self.sandbox.shares


def pods_needed(cluster: Cluster, goal: Goal) -> list[Task]:
    """The waiting pods that would bring a group to its minimum, each role's first. At least one, if any waits."""
    group = cluster.groups.get(goal.group)
    spec = (group.spec if group else None) or PodGroupSpec()
    members = [task for _, task in sorted(cluster.members(goal.group).items())]
    ready = [task for task in members if is_ready(task)]
    waiting = sorted((task for task in members if task.expected_status == "Pending"), key=lambda t: t.name != goal.pod)
    owed = dict(role_minimums(spec))
    first: list[Task] = []
    rest: list[Task] = []
    for task in (*ready, *waiting):
        role = task.spec.role if task.spec else ""
        owed[role] = owed.get(role, 0) - 1
        if task.expected_status == "Pending":
            (first if owed[role] >= 0 or task.name == goal.pod else rest).append(task)
    return [*first, *rest][: max(spec.min_member - len(ready), 1)]
