"""The events that lead from an object's present state to a newly seen version of it.

Importing, recording and simulating all go through here, so that they tell the same story of the same objects.
"""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.node import Node
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.queue import Queue
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events import job, node, podgroup, queue, task
from lahar.domain.events.base import Basis, Event, Precision
from lahar.domain.events.registry import LIFECYCLES
from lahar.domain.identity import Kind, derived_uid, is_derived
from lahar.domain.instants import SECOND, Instant
from lahar.domain.kinds import KINDS
from lahar.domain.specs import NodeSpec
from lahar.evidence.kubernetes.objects import Version
from lahar.evidence.kubernetes.patches import Fields
from lahar.evidence.kubernetes.pod_states import JUST_CREATED, EvictionMark, ObservedPodState

DRAINED = "EvictionByEvictionAPI"

_ROUNDING = 2 * SECOND
"""An object's own times are cut to the second, and are set a moment before the write lands."""


class Stamp(NamedTuple):
    """When and where a version was seen."""

    at: Instant
    precision: Precision = "exact"
    actor: str | None = None
    sources: tuple[str, ...] = ()
    basis: Basis = "observed"
    witnessed: bool = True
    """It was seen being written, as on a watch. False for a list, where the object's own times say more."""


class _Header:
    """The fields that the events of one version share."""

    __slots__ = ("fields", "is_first", "stamp")

    def __init__(self, uid: str, version: Version, stamp: Stamp, is_first: bool) -> None:
        self.stamp, self.is_first = stamp, is_first
        self.fields: dict[str, Any] = {
            "uid": uid,
            "name": version.name,
            "occurred_at": stamp.at,
            "precision": stamp.precision,
            "basis": stamp.basis,
            "actor": stamp.actor,
            "sources": stamp.sources,
            "resource_version": version.resource_version,
        }

    def dated(self, own: Instant | None, *, may_be_missed: bool = False) -> dict[str, Any]:
        """For a change that the object dates itself. If it is older than this write, its author is unknown."""
        stamp = self.stamp
        if own is None:
            return self.fields
        if stamp.witnessed and (stamp.at - own < _ROUNDING or not (self.is_first or may_be_missed)):
            if stamp.precision == "neighbour" and 0 <= stamp.at - own < SECOND:
                return {**self.fields, "precision": "second"}
            return self.fields
        return {**self.fields, "occurred_at": min(own, stamp.at), "precision": "second", "actor": None}


def events_for(cluster: Cluster, version: Version, stamp: Stamp) -> list[Event]:
    """What to apply so that the cluster shows this version. Empty when nothing that we model changed."""
    known = cluster.objects(version.kind).get(version.name)
    if known is None or _is_same(known, version):
        return advance(known, version, stamp)
    replaced = stamp._replace(basis="assumed", precision="neighbour", actor=None)
    return [deletion(version.kind, known.uid, known.name, replaced), *advance(None, version, stamp)]


def events_for_deletion(cluster: Cluster, version: Version, stamp: Stamp) -> list[Event]:
    """The same for an object that is gone, given its last version. Empty when the cluster does not hold it."""
    known = cluster.objects(version.kind).get(version.name)
    if known is None or not _is_same(known, version):
        return []
    if version.kind == "pod" and version.status and (version.status.eviction or known.evicting):
        version = version._replace(status=version.status._replace(is_deleting=True))
    last = deletion(version.kind, known.uid, known.name, stamp, version.resource_version)
    return [*advance(known, version, stamp), last]


def _is_same(known: Aggregate, version: Version) -> bool:
    return version.uid is None or version.uid == known.uid or is_derived(known.uid)


def advance(known: Aggregate | None, version: Version, stamp: Stamp) -> list[Event]:
    """The events from one aggregate's state, or from nothing, to this version. Changes neither."""
    changes = _CHANGES.get(version.kind, _plain_changes)
    uid = known.uid if known else version.uid or derived_uid(version.kind, version.name)
    header = _Header(uid, version, stamp, known is None)
    if known is not None:
        return list(changes(known, version, header))
    created = _creation(version, header)
    if version.status is None or version.status is JUST_CREATED:
        return [created]
    created.apply(known := blank(version.kind, uid, version.name))
    return [created, *changes(known, version, header)]


def blank(kind: Kind, uid: str, name: str) -> Aggregate:
    """An aggregate for a creation event to fill."""
    return KINDS[kind].aggregate(uid, name)


def deletion(kind: Kind, uid: str, name: str, stamp: Stamp, resource_version: int | None = None) -> Event:
    header = _Header(uid, Version(kind, name, uid, resource_version), stamp, False)
    return LIFECYCLES[kind].deleted(**header.fields)


def _creation(version: Version, header: _Header) -> Event:
    fields = header.dated(version.created_at)
    extra: dict[str, Any] = {"spec": NodeSpec() if version.spec is None and version.kind == "node" else version.spec}
    if version.kind == "podgroup" and version.status and fields["occurred_at"] < header.stamp.at:
        extra["early_status_unknown"] = True
    return LIFECYCLES[version.kind].created(**fields, **extra, created_at=version.created_at)


def _is_respecified(known: Any, version: Version) -> bool:
    if version.spec is None or version.spec is known.spec:
        return False
    return known.spec is None or ((version.is_patched or not version.partial) and version.spec != known.spec)


def _task_changes(known: Task, version: Version, header: _Header) -> Iterator[Event]:
    if _is_respecified(known, version):
        yield task.TaskRespecified(**header.fields, spec=version.spec)
    state: ObservedPodState | None = version.status
    if state is None:
        return
    has_run = state.phase in ("Running", "Succeeded")
    if state.condition and state.condition != known.condition and not state.node and known.bound_at is None:
        yield task.TaskConditionWritten(**header.fields, condition=state.condition)
    if state.nominated_node != known.nominated_node and not version.partial and not state.node:
        yield task.TaskNominated(**header.fields, node=state.nominated_node)
    if (state.node and state.node != known.node) or (has_run and known.bound_at is None):
        decision = known.binding.position if known.binding and known.binding.node == state.node else None
        bound_at = state.bound_at or (version.created_at if header.is_first and state.phase != "Pending" else None)
        yield task.TaskBound(**header.dated(bound_at, may_be_missed=True), node=state.node, decision=decision)
    yield from _task_progress(known, state, header)


def _task_progress(known: Task, state: ObservedPodState, header: _Header) -> Iterator[Event]:
    has_ended = state.phase in ("Succeeded", "Failed") and not known.is_finished
    ran_unseen = has_ended and state.started_at is not None and known.started_at is None
    if (state.phase == "Running" and known.phase in ("Pending", "Unknown")) or ran_unseen:
        started_at = state.started_at if known.started_at is None else None
        yield task.TaskStarted(**header.dated(started_at, may_be_missed=ran_unseen))
    if state.phase == "Unknown" and known.phase in ("Pending", "Running"):
        yield task.TaskLost(**header.fields)
    endings: list[Event] = []
    if state.is_deleting and known.releasing_since is None:
        endings.append(_release(known, state, header))
    if has_ended:
        phase: Literal["Succeeded", "Failed"] = "Failed" if state.phase == "Failed" else "Succeeded"
        fields = header.dated(state.finished_at)
        if (
            state.finished_at is None
            and (header.is_first or not header.stamp.witnessed)
            and header.stamp.precision == "exact"
        ):
            fields = {**fields, "precision": "neighbour"}
        endings.append(task.TaskFinished(**fields, phase=phase, reason=state.reason, exit_code=state.exit_code))
    if endings:
        yield from sorted(endings, key=lambda event: event.occurred_at)


def _release(known: Task, state: ObservedPodState, header: _Header) -> Event:
    fields = header.dated(state.deleting_since, may_be_missed=True)
    if eviction := state.eviction or (EvictionMark() if known.evicting else None):
        return task.TaskEvicted(
            **fields,
            action=eviction.action,
            beneficiary=eviction.beneficiary,
            node=state.node or known.node,
            decision=known.evicting.position if known.evicting else None,
        )
    via: Literal["eviction-api", "unknown"] = "eviction-api" if state.disruption == DRAINED else "unknown"
    return task.TaskDeletionRequested(**fields, via=via, reason=state.disruption)


def _group_changes(known: PodGroup, version: Version, header: _Header) -> Iterator[Event]:
    if _is_respecified(known, version):
        yield podgroup.PodGroupRespecified(**header.fields, spec=version.spec)
    status = version.status
    if status is None or status == known.reported:
        return
    if not (version.partial and known.reported and known.reported.phase == status.phase):
        yield podgroup.PodGroupStatusWritten(**header.fields, status=status)


def _queue_changes(known: Queue, version: Version, header: _Header) -> Iterator[Event]:
    if _is_respecified(known, version):
        yield queue.QueueRespecified(**header.fields, spec=version.spec)
    if (status := version.status) is None:
        return
    if status.state and status.state != known.reported.state:
        yield queue.QueueStateChanged(**header.fields, state=status.state)
    if status.allocated is not None and status.allocated != known.reported.allocated:
        yield queue.QueueAllocationReported(**header.fields, allocated=status.allocated)


def _job_changes(known: Job, version: Version, header: _Header) -> Iterator[Event]:
    if _is_respecified(known, version):
        yield job.JobRespecified(**header.fields, spec=version.spec)
    if version.status is not None and version.status is not known.reported and version.status != known.reported:
        yield job.JobStatusWritten(**header.fields, status=version.status)


def _node_changes(known: Node, version: Version, header: _Header) -> Iterator[Event]:
    old, new, fields = known.spec, version.spec, header.fields
    if new is None:
        return
    is_resized = (new.allocatable, new.unhealthy) != (old.allocatable, old.unhealthy)
    if new.allocatable is not None and is_resized and not (version.partial and old.allocatable):
        yield node.NodeResized(**fields, allocatable=new.allocatable, unhealthy=new.unhealthy)
    if new.labels != old.labels and not (version.partial and old.labels):
        yield node.NodeRelabelled(**fields, labels=new.labels)
    if new.taints != old.taints and not (version.partial and old.taints):
        yield node.NodeTaintsChanged(**fields, taints=new.taints)
    if new.vgpus != old.vgpus and not (version.partial and old.vgpus):
        yield node.NodeVGpusRegistered(**fields, vgpus=new.vgpus)
    if new.oversubscription != old.oversubscription and not (version.partial and old.oversubscription):
        yield node.NodeOversubscriptionChanged(**fields, oversubscription=new.oversubscription)
    if new.cordoned != old.cordoned:
        yield node.NodeCordoned(**fields) if new.cordoned else node.NodeUncordoned(**fields)
    if new.ready != old.ready:
        yield node.NodeReadinessChanged(**fields, ready=new.ready)


def _plain_changes(known: Any, version: Version, header: _Header) -> Iterator[Event]:
    """For a kind that has one event for its spec, and perhaps one for its status."""
    _, respecified, status_changed, _ = LIFECYCLES[version.kind]
    if respecified and _is_respecified(known, version):
        yield respecified(**header.fields, spec=version.spec)
    if status_changed is None or (status := version.status) is None:
        return
    if isinstance(status, Fields):
        status = known.status and status.set_in(known.status)
    if status != known.status and not (version.partial and known.status):
        yield status_changed(**header.fields, status=status)


_CHANGES: dict[Kind, Callable[[Any, Version, _Header], Iterator[Event]]] = {
    "pod": _task_changes,
    "podgroup": _group_changes,
    "queue": _queue_changes,
    "vcjob": _job_changes,
    "node": _node_changes,
}
