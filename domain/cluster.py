"""The whole cluster at one position of the log: the fold over every stream."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from lahar.domain.aggregates import devices, storage
from lahar.domain.aggregates.base import Aggregate
from lahar.domain.aggregates.budget import Budget
from lahar.domain.aggregates.config import Config
from lahar.domain.aggregates.coverage import Coverage
from lahar.domain.aggregates.hypernode import HyperNode
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.node import Node
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.priority_class import PriorityClass
from lahar.domain.aggregates.queue import ROOT, Queue
from lahar.domain.aggregates.quota import ResourceQuota
from lahar.domain.aggregates.scheduler import SchedulerState
from lahar.domain.aggregates.task import Links, Task
from lahar.domain.aggregates.workloads import Workloads
from lahar.domain.changes import Changes
from lahar.domain.events.base import Event
from lahar.domain.identity import Kind
from lahar.domain.instants import Instant
from lahar.domain.kinds import KINDS
from lahar.domain.policy import INSTALLED_POLICY, Policy
from lahar.domain.resources import total

_NOBODY: Mapping[str, Any] = {}
_Saved = dict[tuple[Kind, str], tuple[Aggregate, Aggregate] | None]


@dataclass
class Cluster:
    """Live objects by name. Dictionaries keep the order of arrival, so sort before any order can matter."""

    position: int = 0
    now: Instant = 0
    """The log time."""
    jobs: dict[str, Job] = field(default_factory=dict)
    groups: dict[str, PodGroup] = field(default_factory=dict)
    tasks: dict[str, Task] = field(default_factory=dict)
    queues: dict[str, Queue] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)
    priority_classes: dict[str, PriorityClass] = field(default_factory=dict)
    budgets: dict[str, Budget] = field(default_factory=dict)
    quotas: dict[str, ResourceQuota] = field(default_factory=dict)
    hypernodes: dict[str, HyperNode] = field(default_factory=dict)
    volume_claims: dict[str, storage.PersistentVolumeClaim] = field(default_factory=dict)
    volumes: dict[str, storage.PersistentVolume] = field(default_factory=dict)
    storage_classes: dict[str, storage.StorageClass] = field(default_factory=dict)
    csi_nodes: dict[str, storage.CSINode] = field(default_factory=dict)
    csi_drivers: dict[str, storage.CSIDriver] = field(default_factory=dict)
    storage_capacities: dict[str, storage.CSIStorageCapacity] = field(default_factory=dict)
    device_classes: dict[str, devices.DeviceClass] = field(default_factory=dict)
    resource_slices: dict[str, devices.ResourceSlice] = field(default_factory=dict)
    resource_claims: dict[str, devices.ResourceClaim] = field(default_factory=dict)
    claim_templates: dict[str, devices.ResourceClaimTemplate] = field(default_factory=dict)
    workloads: Workloads = field(default_factory=Workloads)
    config: Config = field(default_factory=Config)
    scheduler: SchedulerState = field(default_factory=SchedulerState)
    coverage: Coverage = field(default_factory=Coverage)

    def __post_init__(self) -> None:
        self._objects: dict[Kind, tuple[dict[str, Any], type]] = {
            kind: (getattr(self, row.attribute), row.aggregate) for kind, row in KINDS.items()
        }
        self._singletons: dict[Kind, Config | SchedulerState | Coverage | Workloads] = {
            "workload": self.workloads,
            "policy": self.config,
            "scheduler": self.scheduler,
            "evidence": self.coverage,
        }
        self._members: dict[str, dict[str, Task]] = {}
        self._residents: dict[str, dict[str, Task]] = {}
        self._followers: list[Changes] = []
        self._saved: _Saved | None = None
        """During a trial: each object that it has touched with a copy from before, or None if there was none."""
        for task in self.tasks.values():
            _move(self._members, task, None, task.group)
            _move(self._residents, task, None, task.occupied_node)

    @classmethod
    def of(cls, events: Iterable[Event]) -> Self:
        cluster = cls()
        for event in events:
            cluster.apply(event)
        return cluster

    def copy(self) -> "Cluster":
        """An independent cluster. Specs and statuses are immutable, so they are shared."""
        copies: dict[str, Any] = {
            row.attribute: {name: aggregate.copy() for name, aggregate in self.objects(kind).items()}
            for kind, row in KINDS.items()
        }
        return replace(self, **copies, **self._copies_of_singletons())

    def _copies_of_singletons(self) -> dict[str, Any]:
        return {
            "workloads": replace(self.workloads, shown=dict(self.workloads.shown)),
            "config": replace(self.config),
            "scheduler": replace(self.scheduler),
            "coverage": replace(self.coverage, extents=dict(self.coverage.extents)),
        }

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Whatever is applied inside is undone at the end. Trials may be nested.

        It costs only as much as it changes, where `copy` costs as much as the cluster holds, and schedulers stay warm.
        """
        outer, position, now, singletons = self._saved, self.position, self.now, self._copies_of_singletons()
        saved: _Saved = {}
        self._saved = saved
        try:
            yield
        finally:
            self._saved, self.position, self.now = outer, position, now
            for (kind, name), before in saved.items():
                self._restore(kind, name, before)
            for attribute, copy in singletons.items():
                for each in fields(copy):
                    setattr(getattr(self, attribute), each.name, getattr(copy, each.name))

    def _save(self, kind: Kind, name: str) -> None:
        if self._saved is not None and (kind, name) not in self._saved:
            aggregate = self.objects(kind).get(name)
            self._saved[kind, name] = aggregate and (aggregate, aggregate.copy())

    def _restore(self, kind: Kind, name: str, before: tuple[Any, Any] | None) -> None:
        for changes in self._followers:
            changes.note(kind, name)
        if kind in self._singletons:
            return
        objects = self._objects[kind][0]
        if kind == "pod" and (task := objects.get(name)):
            self._relink(task, task.links, (None, None))
        if before is None:
            objects.pop(name, None)
            return
        aggregate = objects[name] = before[0]
        aggregate.restore(before[1])
        if kind == "pod":
            self._relink(aggregate, (None, None), aggregate.links)

    def apply(self, event: Event) -> None:
        """Advance by one position. An event about an incarnation that is not live changes nothing else."""
        self.position += 1
        if event.occurred_at > self.now:
            self.now = event.occurred_at
        kind, name, effect = event.kind, event.name, event.effect
        for changes in self._followers:
            changes.note(kind, name)
        if self._saved is not None:
            self._save(kind, name)
        if singleton := self._singletons.get(kind):
            singleton.position = self.position
            event.apply(singleton)
            return

        objects, aggregate_type = self._objects[kind]
        aggregate = objects.get(name)
        if effect == "create":
            if aggregate:
                self._remove(kind, aggregate)
            aggregate = objects[name] = aggregate_type(event.uid, name)
            if kind == "podgroup":
                self._mark_members(name, outlived=False)
        elif aggregate is None or aggregate.uid != event.uid:
            return
        elif effect == "delete":
            self._remove(kind, aggregate)
            return

        aggregate.position = self.position
        if kind != "pod":
            event.apply(aggregate)
            return
        before = aggregate.links
        event.apply(aggregate)
        if (after := aggregate.links) != before or self._followers:
            self._relink(aggregate, before, after)

    def follow(self) -> Changes:
        """Start collecting the names of what changes, for a cache that is kept up to date."""
        self._followers.append(changes := Changes())
        return changes

    def everything(self, changes: Changes) -> Changes:
        """Note every live object as changed, to fill an empty cache."""
        for kind, (objects, _) in self._objects.items():
            changes.note_all(kind, objects)
        return changes

    def unfollow(self, changes: Changes) -> None:
        self._followers.remove(changes)

    def objects(self, kind: Kind) -> Mapping[str, Any]:
        """The live aggregates of one kind, by name."""
        return self._objects[kind][0] if kind in self._objects else _NOBODY

    @property
    def policy(self) -> Policy:
        """The config in force, or Volcano's installed default when `config.policy` is None."""
        return self.config.policy or INSTALLED_POLICY

    def members(self, group: str) -> Mapping[str, Task]:
        """The pods that name this PodGroup, whether or not it exists."""
        return self._members.get(group, _NOBODY)

    def residents(self, node: str) -> Mapping[str, Task]:
        """The unfinished pods of every scheduler on this node: terminating ones and reserved binds too."""
        return self._residents.get(node, _NOBODY)

    def occupied_nodes(self) -> Iterator[str]:
        """Nodes that have residents, whether or not the node itself is known."""
        return iter(self._residents)

    def used(self, node: str) -> dict[str, int]:
        """What the pods bound to this node request. A bind that is only decided does not count yet."""
        return total(task.request for task in self.residents(node).values() if task.node)

    def queue_of(self, task: Task) -> str | None:
        """A pod is in its PodGroup's queue. Its own annotation stands in while the group's spec is unknown."""
        if task.spec is None or task.spec.group is None or task.outlived_group:
            return None
        group = self.groups.get(task.spec.group)
        return group.spec.queue if group and group.spec else task.spec.queue

    def tasks_by_queue(self) -> dict[str, list[Task]]:
        """Every queue that exists or is named by a pod, with its own pods (not those of its children)."""
        queues: dict[str, list[Task]] = {name: [] for name in self.queues}
        for task in self.tasks.values():
            if (queue := self.queue_of(task)) is not None:
                queues.setdefault(queue, []).append(task)
        return dict(sorted(queues.items()))

    def allocated(self) -> dict[str, dict[str, int]]:
        """What each queue's own Bound and Running pods request, whoever placed them."""
        return {
            queue: total(task.request for task in tasks if task.is_allocated)
            for queue, tasks in self.tasks_by_queue().items()
        }

    def ancestors(self, queue: str) -> list[str]:
        """Parents, nearest first. A queue that names none is under `root`, if that exists. A cycle ends the walk."""
        lineage = [queue]
        while lineage[-1] != ROOT and (known := self.queues.get(lineage[-1])) and known.spec:
            parent = known.spec.parent or (ROOT if ROOT in self.queues else None)
            if parent is None or parent in lineage:
                break
            lineage.append(parent)
        return lineage[1:]

    def _remove(self, kind: Kind, aggregate: Any) -> None:
        del self._objects[kind][0][aggregate.name]
        if kind == "pod":
            self._relink(aggregate, aggregate.links, (None, None))
        elif kind == "podgroup":
            self._mark_members(aggregate.name, outlived=True)

    def _mark_members(self, group: str, *, outlived: bool) -> None:
        for task in self.members(group).values():
            self._save("pod", task.name)
            task.outlived_group = outlived

    def _relink(self, task: Task, before: Links, after: Links) -> None:
        (old_group, old_node), (group, node) = before, after
        if group != old_group:
            _move(self._members, task, old_group, group)
        if node != old_node:
            _move(self._residents, task, old_node, node)
        for changes in self._followers:
            changes.note_neighbours((old_group, group), (old_node, node))


def _move(index: dict[str, dict[str, Task]], task: Task, old: str | None, new: str | None) -> None:
    if old is not None:
        del index[old][task.name]
        if not index[old]:
            del index[old]
    if new is not None:
        index.setdefault(new, {})[task.name] = task
