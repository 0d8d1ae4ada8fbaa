"""The cluster at a moment."""

from typing import Any

from lahar.domain.aggregates.coverage import Extent
from lahar.domain.cluster import Cluster
from lahar.domain.identity import Kind
from lahar.domain.instants import EPOCH, format_instant
from lahar.domain.kinds import KINDS
from lahar.domain.resources import Resources, nonzero, total
from lahar.domain.shares import shares
from lahar.domain.statuses import TaskStatus
from lahar.domain.value import Value
from lahar.projections.totals import REQUESTING
from lahar.projections.usage import shares_to_show
from lahar.replay.core.answer import Answer, Time
from lahar.replay.core.moments import moment_of
from lahar.replay.core.recording import Recording


class QueueState(Answer):
    """Sums include the queue's descendants. None is unknown."""

    state: str | None
    requested: Resources
    allocated: Resources
    deserved: Resources | None
    reported: Resources | None
    capability: Resources | None


class PodGroupState(Answer):
    uid: str
    queue: str | None
    phase: str | None
    min_member: int | None
    pods: int
    placed: int


class PodState(Answer):
    uid: str
    podgroup: str | None
    node: str | None
    status: TaskStatus
    request: Resources | None


class NodeState(Answer):
    allocatable: Resources | None
    used: Resources
    ready: bool | None
    cordoned: bool | None


class ObjectState(Answer):
    """Fields that have their default are left out. None is unknown, or a status of a kind that has none."""

    uid: str
    spec: dict[str, Any] | None
    status: dict[str, Any] | None


class State(Answer):
    position: int
    at: Time
    queues: dict[str, QueueState]
    podgroups: dict[str, PodGroupState]
    pods: dict[str, PodState]
    nodes: dict[str, NodeState]
    others: dict[Kind, dict[str, ObjectState]]
    """Volumes, devices, HyperNodes, quotas and the like. `coverage` says whether there may be more."""
    coverage: dict[Kind, Extent]
    sums_are_complete: bool
    """False when pods or their requests may be missing, which makes every sum a lower bound."""
    notes: list[str]


def state_at(recording: Recording, at: str | int | None = None) -> State:
    moment = moment_of(recording, at)
    cluster = recording.state(moment.position)
    unknown_pods = sum(task.spec is None and not task.is_finished for task in cluster.tasks.values())
    queues = _queues(cluster)
    notes = _gaps(cluster, unknown_pods) if moment.position else [_too_early(recording)]
    if any(queue.deserved is not None for queue in queues.values()):
        notes += _assumptions_of_shares(cluster)
    if moment.position and recording.head.logged_at == EPOCH:
        notes.append("The evidence has no times, so 2000-01-01 stands in.")
    elif moment.position and moment.at > recording.head.logged_at:
        notes.append("The log ends before this moment: this is the last state that it shows.")
    return State(
        position=moment.position,
        at=moment.at,
        queues=queues,
        podgroups=_groups(cluster),
        pods={
            name: PodState(
                uid=task.uid,
                podgroup=task.group,
                node=task.node,
                status=task.status,
                request=task.request if task.spec else None,
            )
            for name, task in sorted(cluster.tasks.items())
        },
        nodes=_nodes(cluster),
        others=_others(cluster),
        coverage=dict(sorted(cluster.coverage.extents.items())),
        sums_are_complete=cluster.coverage.covers("pod", "complete") and not unknown_pods,
        notes=notes,
    )


def _too_early(recording: Recording) -> str:
    if not recording.head.position:
        return "The log is empty."
    return f"Nothing is known this early: the log's first event is at {format_instant(recording.started_at)}."


def _queues(cluster: Cluster) -> dict[str, QueueState]:
    own = cluster.tasks_by_queue()
    families = {name: list(tasks) for name, tasks in own.items()}
    for name, tasks in own.items():
        for ancestor in cluster.ancestors(name):
            families.setdefault(ancestor, []).extend(tasks)
    deserved = shares_to_show(cluster, shares(cluster, cluster.policy).division)
    states = {}
    for name, tasks in sorted(families.items()):
        queue = cluster.queues.get(name)
        states[name] = QueueState(
            state=queue.reported.state if queue and queue.spec else None,
            requested=nonzero(total(task.request for task in tasks if task.expected_status in REQUESTING)),
            allocated=nonzero(total(task.request for task in tasks if task.is_allocated)),
            deserved=deserved.get(name),
            reported=queue.reported.allocated if queue else None,
            capability=queue.spec.capability if queue and queue.spec else None,
        )
    return states


def _groups(cluster: Cluster) -> dict[str, PodGroupState]:
    return {
        name: PodGroupState(
            uid=group.uid,
            queue=group.queue,
            phase=group.phase,
            min_member=group.spec.min_member if group.spec else None,
            pods=len(cluster.members(name)),
            placed=sum(task.is_allocated for task in cluster.members(name).values()),
        )
        for name, group in sorted(cluster.groups.items())
    }


def _nodes(cluster: Cluster) -> dict[str, NodeState]:
    states = {}
    for name in sorted({*cluster.nodes, *cluster.occupied_nodes()}):
        node = cluster.nodes.get(name)
        spec = node.spec if node and node.allocatable is not None else None
        states[name] = NodeState(
            allocatable=spec.schedulable if spec else None,
            used=cluster.used(name),
            ready=spec.ready if spec else None,
            cordoned=spec.cordoned if spec else None,
        )
    return states


def _others(cluster: Cluster) -> dict[Kind, dict[str, ObjectState]]:
    def fields(value: Value | None) -> dict[str, Any] | None:
        return value.model_dump(mode="json", exclude_defaults=True) if value else None

    return {
        kind: {
            name: ObjectState(uid=each.uid, spec=fields(each.spec), status=fields(getattr(each, "status", None)))
            for name, each in sorted(objects.items())
        }
        for kind in KINDS
        if kind not in ("queue", "podgroup", "pod", "node", "vcjob") and (objects := cluster.objects(kind))
    }


def _gaps(cluster: Cluster, unknown_pods: int) -> list[str]:
    if unknown_pods:
        return [f"The requests of {unknown_pods} of the pods are unknown, so sums are lower bounds."]
    if not cluster.coverage.covers("pod", "complete"):
        return ["The evidence up to this moment may not show every pod, so sums are lower bounds."]
    return []


def _assumptions_of_shares(cluster: Cluster) -> list[str]:
    notes = []
    if not cluster.coverage.covers("node", "complete"):
        notes.append("Deserved shares divide the nodes that the evidence shows; there may be more.")
    if cluster.config.policy is None:
        notes.append("The log holds no scheduler config, so deserved shares assume Volcano's installed default.")
    return notes
