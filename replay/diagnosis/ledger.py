"""Sums over pods, kept up to date so that a rule's cost does not grow with the cluster."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.resources import Resources
from lahar.domain.statuses import TaskStatus


@dataclass(slots=True)
class Touched:
    """Objects that changed, or whose pods did. The dictionaries are ordered sets."""

    groups: dict[str, None] = field(default_factory=dict)
    queues: dict[str, None] = field(default_factory=dict)
    nodes: dict[str, None] = field(default_factory=dict)
    everything: bool = False
    """The config or the coverage changed, so every judgement is stale."""


class _Posting(NamedTuple):
    status: TaskStatus
    group: str | None
    queue: str | None
    node: str | None
    request: Resources


class Ledger:
    """Only facts count here, where the projections' ledger also counts decisions that are not settled yet."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._changes = cluster.follow()
        self._postings: dict[str, _Posting] = {}
        self._homes: dict[str, str | None] = {}
        self._touched = Touched()
        self.allocated: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By queue: what its own Bound and Running pods request."""
        self.running: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By queue: what its own Running pods request."""
        self.used: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By node: what its unfinished pods request."""
        self.headcounts: defaultdict[str, Counter[TaskStatus]] = defaultdict(Counter)
        """By PodGroup: its pods in each status."""
        self.unqueued = 0
        """How many Bound and Running pods have a PodGroup and no known queue."""

    def catch_up(self) -> None:
        changes, touched = self._changes.drain(), self._touched
        pods = changes["pod"]
        for name in changes["podgroup"]:
            touched.groups[name] = None
            group = self._cluster.groups.get(name)
            home = (group.queue or "") if group else None
            if home != self._homes.get(name):
                self._homes[name] = home
                pods.update(dict.fromkeys(self._cluster.members(name)))
        for name in pods:
            self._repost(name, self._cluster.tasks.get(name))
        touched.queues.update(changes["queue"])
        touched.nodes.update(changes["node"])
        if changes["policy"] or changes["evidence"] or changes["priorityclass"]:
            touched.everything = True

    def drain(self) -> Touched:
        self.catch_up()
        touched, self._touched = self._touched, Touched()
        return touched

    def _repost(self, name: str, task: Task | None) -> None:
        old, new = self._postings.pop(name, None), None
        if task:
            group, node = None if task.outlived_group else task.group, None if task.is_finished else task.node
            new = self._postings[name] = _Posting(task.status, group, self._cluster.queue_of(task), node, task.request)
        if old != new:
            for posting, sign in (old, -1), (new, 1):
                if posting:
                    self._post(posting, sign)

    def _post(self, posting: _Posting, sign: int) -> None:
        status, group, queue, node, request = posting
        if group is not None:
            self.headcounts[group][status] += sign
            self._touched.groups[group] = None
        if node is not None:
            _add(self.used[node], request, sign)
            self._touched.nodes[node] = None
        if queue is None and group is not None and status in ("Bound", "Running"):
            self.unqueued += sign
        if queue is not None and status in ("Bound", "Running"):
            _add(self.allocated[queue], request, sign)
            if status == "Running":
                _add(self.running[queue], request, sign)
            self._touched.queues[queue] = None


def _add(sums: Counter[str], request: Resources, sign: int) -> None:
    for resource, amount in request.items():
        sums[resource] += sign * amount
