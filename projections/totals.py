"""Sums over a cluster's pods and nodes, kept up to date so that reading one does not cost more in a larger cluster."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.resources import Resources
from lahar.domain.specs import QueueSpec
from lahar.domain.statuses import TaskStatus

Sums: TypeAlias = defaultdict[str, Counter[str]]
"""By name, then by resource. No amount is zero."""

REQUESTING = ("Pending", "Bound", "Running")
NO_QUEUE = ""


@dataclass(slots=True)
class Touched:
    """Objects that changed, or whose pods did. The dictionaries are ordered sets."""

    groups: dict[str, None] = field(default_factory=dict)
    queues: dict[str, None] = field(default_factory=dict)
    nodes: dict[str, None] = field(default_factory=dict)
    trees: dict[str, None] = field(default_factory=dict)
    """Queues whose sums with their descendants changed."""
    shares: bool = False
    """Something changed that the queues' deserved shares depend on."""
    everything: bool = False
    """The config or the coverage changed, so every judgement is stale."""


class Posting(NamedTuple):
    """Where one pod counts, or the minimum of a PodGroup that has no pods yet."""

    request: Resources
    requested_in: str | None = None
    allocated_in: str | None = None
    running_in: str | None = None
    held_in: str | None = None
    wanted_in: str | None = None
    node: str | None = None
    counted_as: tuple[str, TaskStatus, bool] | None = None
    """Its PodGroup, its status, and whether it has outlived the group."""
    is_unqueued: bool = False
    is_allocated: bool = False


_NOWHERE = Posting({})


class Totals:
    """It follows a cluster. Call `catch_up` or `drain` before reading it."""

    def __init__(self, cluster: Cluster, on_change: Callable[[str, Posting, Posting], None] | None = None) -> None:
        """`on_change` is given the name of a pod or PodGroup, where it counted, and where it counts now."""
        self.requested: Sums = defaultdict(Counter)
        """By queue: what its own Pending, Bound and Running pods request, but for those that are to be evicted."""
        self.allocated: Sums = defaultdict(Counter)
        """By queue: what its own Bound and Running pods request."""
        self.running: Sums = defaultdict(Counter)
        """By queue: what its own Running pods request."""
        self.requested_in_tree: Sums = defaultdict(Counter)
        """By queue: `requested`, with that of its descendants."""
        self.allocated_in_tree: Sums = defaultdict(Counter)
        """By queue: `allocated`, with that of its descendants."""
        self.held: Sums = defaultdict(Counter)
        """By queue, or NO_QUEUE: what its pods take up on nodes, terminating ones too."""
        self.wanted: Sums = defaultdict(Counter)
        """By queue: what its unfinished pods request, and the minimum of each PodGroup that has no pods yet."""
        self.used: Sums = defaultdict(Counter)
        """By node: what its unfinished pods request."""
        self.capacity: Counter[str] = Counter()
        """What all nodes offer."""
        self.sizes: dict[str, Resources] = {}
        """By node, where it is known: what it offers."""
        self.headcounts: defaultdict[str, Counter[TaskStatus]] = defaultdict(Counter)
        """By PodGroup: its pods in each status."""
        self.leftovers: defaultdict[str, Counter[TaskStatus]] = defaultdict(Counter)
        """By PodGroup that was deleted: the same for the pods that outlived it."""
        self.jobs_in: Counter[str] = Counter()
        """By queue: how many PodGroups name it."""
        self.unqueued = 0
        """How many Bound and Running pods have a PodGroup and no known queue."""
        self._cluster, self._on_change = cluster, on_change
        self._changes = cluster.everything(cluster.follow())
        self._touched = Touched()
        self._postings: dict[str, Posting] = {}
        self._homes: dict[str, str] = {}
        self._claims: dict[str, Posting] = {}
        self._queue_specs: dict[str, QueueSpec | None] = {}
        self._lineages: dict[str, list[str]] = {}

    def catch_up(self) -> None:
        changes, touched = self._changes.drain(), self._touched
        pods = changes["pod"]
        if "queue" in changes:
            self._follow_queues(changes["queue"])
        for name in changes.get("podgroup", ()):
            pods.update(dict.fromkeys(self._follow_group(name)))
        for name in changes.get("members", ()):
            self._follow_claim(name)
        for name in changes.get("node", ()):
            self._follow_node(name)
        for name in pods:
            self._follow_pod(name)
        touched.shares |= "policy" in changes
        touched.everything |= "policy" in changes or "evidence" in changes or bool(changes.get("priorityclass"))

    def drain(self) -> Touched:
        """Catch up, and give what changed since the last call."""
        self.catch_up()
        touched, self._touched = self._touched, Touched()
        return touched

    def _follow_queues(self, names: dict[str, None]) -> None:
        self._touched.queues.update(names)
        queues, known = self._cluster.queues, self._queue_specs
        if all(name in queues and name in known and known[name] is queues[name].spec for name in names):
            return
        self._queue_specs = {name: queue.spec for name, queue in queues.items()}
        self._touched.shares = True
        for queue, old in self._lineages.items():
            if (new := [queue, *self._cluster.ancestors(queue)]) != old:
                self._lineages[queue] = new
                for lineage, sign in (old, -1), (new, 1):
                    self._add_to_trees(self.requested_in_tree, lineage, self.requested[queue], sign)
                    self._add_to_trees(self.allocated_in_tree, lineage, self.allocated[queue], sign)

    def _follow_group(self, name: str) -> list[str]:
        """Gives the pods that now count elsewhere."""
        self._touched.groups[name] = None
        self._follow_claim(name)
        old, new = self._homes.pop(name, None), None
        if group := self._cluster.groups.get(name):
            new = self._homes[name] = group.queue or NO_QUEUE
        if old == new and group:
            return []
        self.jobs_in.subtract([old] if old else [])
        self.jobs_in.update([new] if new else [])
        self._touched.shares = True
        return list(self._cluster.members(name))

    def _follow_claim(self, name: str) -> None:
        old, new = self._claims.pop(name, _NOWHERE), _NOWHERE
        group = None if self._cluster.members(name) else self._cluster.groups.get(name)
        if group and group.spec and group.spec.min_resources and group.phase in ("Pending", "Inqueue"):
            new = self._claims[name] = Posting(group.spec.min_resources, wanted_in=group.spec.queue)
        self._move(name, old, new)

    def _follow_node(self, name: str) -> None:
        self._touched.nodes[name] = None
        self._touched.shares = True
        accrue(self.capacity, self.sizes.pop(name, {}), -1)
        if (node := self._cluster.nodes.get(name)) and node.allocatable is not None:
            self.sizes[name] = node.allocatable
            accrue(self.capacity, node.allocatable, 1)

    def _follow_pod(self, name: str) -> None:
        old, new = self._postings.pop(name, _NOWHERE), _NOWHERE
        if task := self._cluster.tasks.get(name):
            new = self._postings[name] = self._posting_of(task)
        self._move(name, old, new)

    def _move(self, name: str, old: Posting, new: Posting) -> None:
        if old != new:
            self._post(old, -1, unless_in=new)
            self._post(new, 1, unless_in=old)
            if self._on_change:
                self._on_change(name, old, new)

    def _posting_of(self, task: Task) -> Posting:
        status, group, queue = task.status, task.group, self._cluster.queue_of(task)
        is_allocated, is_finished = status in ("Bound", "Running"), task.is_finished
        is_held = not is_finished and (is_allocated or task.bound_at is not None)
        # A pod that outlives its PodGroup still takes up room on its queue's behalf.
        holder = queue or (task.spec.queue if task.spec and group else None)
        return Posting(
            task.request,
            queue if task.expected_status in REQUESTING else None,
            queue if is_allocated else None,
            queue if status == "Running" else None,
            (holder or NO_QUEUE) if is_held else None,
            holder if is_held or (not is_finished and group in self._cluster.groups) else None,
            None if is_finished else task.node,
            None if group is None else (group, status, task.outlived_group),
            is_allocated and queue is None and group is not None and not task.outlived_group,
            is_allocated,
        )

    def _post(self, posting: Posting, sign: int, unless_in: Posting) -> None:
        """Sums in which both postings count alike are left alone."""
        request, touched = posting.request, self._touched
        other = unless_in if unless_in.request == request else _NOWHERE
        if (queue := posting.requested_in) is not None and queue != other.requested_in:
            accrue(self.requested[queue], request, sign)
            self._add_to_trees(self.requested_in_tree, self._lineage(queue), request, sign)
            touched.shares = True
        if (queue := posting.allocated_in) is not None and queue != other.allocated_in:
            accrue(self.allocated[queue], request, sign)
            self._add_to_trees(self.allocated_in_tree, self._lineage(queue), request, sign)
            touched.queues[queue] = None
        if (queue := posting.running_in) is not None and queue != other.running_in:
            accrue(self.running[queue], request, sign)
            touched.queues[queue] = None
        if (queue := posting.held_in) is not None and queue != other.held_in:
            accrue(self.held[queue], request, sign)
        if (queue := posting.wanted_in) is not None and queue != other.wanted_in:
            accrue(self.wanted[queue], request, sign)
        if (node := posting.node) is not None:
            if node != other.node:
                accrue(self.used[node], request, sign)
            touched.nodes[node] = None
        if posting.counted_as:
            group, status, has_outlived = posting.counted_as
            (self.leftovers if has_outlived else self.headcounts)[group][status] += sign
            if not has_outlived:
                touched.groups[group] = None
        self.unqueued += sign * posting.is_unqueued

    def _lineage(self, queue: str) -> list[str]:
        if queue not in self._lineages:
            self._lineages[queue] = [queue, *self._cluster.ancestors(queue)]
        return self._lineages[queue]

    def _add_to_trees(self, sums: Sums, lineage: list[str], amounts: Resources, sign: int) -> None:
        for queue in lineage:
            accrue(sums[queue], amounts, sign)
            self._touched.trees[queue] = None


def accrue(sums: Counter[str], amounts: Resources, factor: int) -> None:
    for name, amount in amounts.items():
        if total := sums.get(name, 0) + factor * amount:
            sums[name] = total
        else:
            sums.pop(name, None)
