"""The cluster as a cycle sees it. Plugins read these; only `ClusterState` changes them."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.queue import Queue
from lahar.domain.aggregates.task import Task
from lahar.domain.behaviour import Behaviour
from lahar.domain.constraints import Constraints
from lahar.domain.gangs import GangCount
from lahar.domain.instants import Instant
from lahar.domain.reasons import Held
from lahar.domain.reservations import Reservation
from lahar.domain.resources import CPU, MEMORY, PODS, Resources
from lahar.domain.shares import NO_USAGE, QueueUsage
from lahar.domain.specs import PodGroupSpec, PodSpec, QueueSpec
from lahar.domain.statuses import TaskStatus
from lahar.domain.topology import NetworkTopology, SubGroupPolicy, subgroup_of
from lahar.domain.vgpu import card_requests

if TYPE_CHECKING:
    from lahar.scheduler.job_facts import JobFacts
    from lahar.scheduler.nodes import NodeView

Status: TypeAlias = TaskStatus | Literal["Allocated", "Pipelined", "Binding", "Evicted"]
"""Allocated: reserved until its gang is ready. Pipelined: waits for room. Evicted: chosen as a victim in this cycle."""

HOLDING = frozenset({"Allocated", "Binding", "Bound", "Running"})
CHARGED = HOLDING | {"Pipelined"}
"""What counts toward the share of a job and its queue."""

Sums: TypeAlias = defaultdict[str, int]


def sums() -> Sums:
    return defaultdict(int)


def add_to(amounts: Sums, resources: Resources, sign: int = 1) -> None:
    for name, amount in resources.items():
        amounts[name] += sign * amount


class Shape:
    """What pods have in common that fit the same nodes and score them alike."""

    def __init__(self, spec: PodSpec, request: Resources) -> None:
        self.request = request
        self.constraints: Constraints = spec.constraints
        rules = spec.constraints
        self.affects_neighbours = bool(
            rules.host_ports
            or rules.required_anti_affinity
            or rules.preferred_affinity
            or rules.preferred_anti_affinity
        )
        """Whether, once placed, it bears on pods that have no rules of their own."""
        self.cards = card_requests(spec.resources.containers) if spec.resources else ()
        self.asks = tuple((name, amount) for name, amount in request.items() if amount > 0 and name != PODS)
        """What queue limits compare."""
        self.is_best_effort = not self.asks
        # Volcano always compares cpu and memory, so a node that is over on either takes nothing more.
        always = {} if self.is_best_effort else {CPU: 0, MEMORY: 0}
        self.needs = tuple({**always, **request}.items())
        """What must fit on a node."""
        scored = {**spec.request, **(spec.scoring_request or {})}
        self.scored = {name: scored.get(name, 0) for name in (CPU, MEMORY)}


@dataclass(slots=True, eq=False)
class TaskView:
    source: Task
    spec: PodSpec
    name: str
    namespace: str
    shape: Shape
    job: "JobView"
    queue: "QueueView"
    priority: int
    index: int | None
    """The number that ends a name like job-role-3."""
    seniority: tuple[Instant, str, str]
    hold: Held | None
    """Why it may not be placed, whatever room there is."""
    is_ours: bool
    status: Status = "Pending"
    node: "NodeView | None" = None
    copies: int = 1
    """How many times Kubernetes' filters and scores count it on its node: 0 for a victim, and through some faults."""
    is_requested: bool = False
    """Whether its queue's request includes it. That stays as it is during a cycle."""
    reservation: Reservation | None = None
    """From an earlier bind of ours, or from its placement in this cycle."""
    subgroup: "SubgroupView | None" = None
    record: tuple[object, ...] = ()
    """Some fields of `source` as they were last read, to tell whether they have changed."""


@dataclass(slots=True, eq=False)
class SubgroupView:
    """Pods that are placed together. Those that no policy takes form one more, with the job's topology."""

    job: "JobView"
    tasks: list[TaskView]
    policy: SubGroupPolicy | None = None
    values: tuple[str, ...] = ()
    counts: GangCount = field(default_factory=GangCount)
    placed_in: str | None = None
    """Only while allocate tries it: the HyperNode that holds its earlier pods, or "" if it has none."""

    @property
    def has_policies(self) -> bool:
        """Otherwise it is the whole job."""
        return bool(self.job.spec.subgroups)

    @property
    def size(self) -> int:
        return self.policy.size if self.policy else 1 if self.has_policies else self.job.spec.min_member

    @property
    def topology(self) -> NetworkTopology | None:
        return (self.policy or self.job.spec).network_topology

    @property
    def is_ready(self) -> bool:
        return self.counts.placed() >= self.size


_NO_GROUP = PodGroupSpec()


@dataclass(slots=True, eq=False)
class QueueView:
    name: str
    source: Queue | None = None
    spec: QueueSpec = field(default_factory=QueueSpec)
    exists: bool = False
    """False when the queue is missing or the evidence only names it."""
    ancestors: "tuple[QueueView, ...]" = ()
    version: int = 0
    """Rises whenever its allocation, or that of a descendant, changes."""
    jobs: int = 0
    requested: Sums = field(default_factory=sums)
    allocated: Sums = field(default_factory=sums)
    allocated_below: Sums = field(default_factory=sums)
    """By its descendants."""
    inqueue: Sums = field(default_factory=sums)
    elastic: Sums = field(default_factory=sums)
    admitted: Sums = field(default_factory=sums)

    @property
    def seniority(self) -> tuple[Instant, str]:
        return (self.source.created_at or 0) if self.source else 0, self.name


@dataclass(slots=True, eq=False)
class JobView:
    """A PodGroup with its pods."""

    name: str
    queue: QueueView
    source: PodGroup | None = None
    spec: PodGroupSpec = field(default_factory=lambda: _NO_GROUP)
    exists: bool = False
    """False when the PodGroup is missing or the evidence only names it."""
    is_schedulable: bool = False
    """Whether it and its queue both exist."""
    is_ours: bool = False
    hold: Held | None = None
    """Why none of its pods may be placed, whatever room there is."""
    created_at: Instant = 0
    phase: str = "Pending"
    priority: int = 0
    role_minimums: tuple[tuple[str, int], ...] = ()
    usage: QueueUsage = NO_USAGE
    gated: Resources = field(default_factory=dict)
    gate_users: Sequence[TaskView] = ()
    """Its pending pods that have, or had, the queue allocation gate."""
    tasks: dict[str, TaskView] = field(default_factory=dict)
    pending: dict[str, TaskView] = field(default_factory=dict)
    own_tasks: int = 0
    allocated: Sums = field(default_factory=sums)
    statuses: Sums = field(default_factory=sums)
    counts: GangCount = field(default_factory=GangCount)
    roles: defaultdict[str, GangCount] = field(default_factory=lambda: defaultdict(GangCount))
    subgroups: tuple[SubgroupView, ...] = ()
    """Empty unless it has a network topology or subgroup policies."""
    facts: "JobFacts | None" = None
    order: Any = None
    """Like `facts`, it is kept until the job or one of its pods changes."""

    @property
    def is_idle(self) -> bool:
        return not (self.pending or self.holding)

    @property
    def has_minimum(self) -> bool:
        return self.counts.placed() >= self.spec.min_member

    @property
    def holding(self) -> int:
        return self.counts.ready - self.statuses["Succeeded"]

    def count(self, task: TaskView, sign: int, behaviour: Behaviour) -> None:
        self.facts = self.order = None
        self.statuses[task.status] += sign
        is_best_effort = task.shape.is_best_effort and awaits_backfill(task, behaviour)
        if task.subgroup:
            task.subgroup.counts.add(task.status, is_best_effort, sign)
        self.counts.add(task.status, is_best_effort, sign)
        self.roles[task.spec.role].add(task.status, is_best_effort, sign)
        if task.status != "Pending":
            return
        if sign > 0:
            self.pending[task.name] = task
        else:
            del self.pending[task.name]

    def form_subgroups(self, behaviour: Behaviour) -> None:
        spec, found = self.spec, dict[Hashable, SubgroupView]()
        for task in self.tasks.values():
            task.subgroup = None
            if spec.subgroups or spec.network_topology:
                policy, values = subgroup_of(spec.subgroups, task.spec.labels)
                if (key := (policy and policy.name, values)) not in found:
                    found[key] = SubgroupView(self, [], policy, values)
                task.subgroup = found[key]
                task.subgroup.tasks.append(task)
                task.subgroup.counts.add(task.status, awaits_backfill(task, behaviour), 1)
        self.subgroups = tuple(found.values())


def awaits_backfill(task: TaskView, behaviour: Behaviour) -> bool:
    return task.shape.is_best_effort and (not task.hold or behaviour.gated_best_effort_counts)
