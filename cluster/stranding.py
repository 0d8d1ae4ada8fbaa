"""Gangs that hold nodes and cannot run, since a member's bind failed or its node has gone.

The member is first tried elsewhere. If that does not make the gang whole, it is rolled back: the pods that their
owner will make again are deleted. That happens once, until the gang has been whole again.
"""

import logging
from collections.abc import Iterator
from typing import Any, Literal

from lahar.cluster.clock import monotonic, now
from lahar.cluster.journal import Journal
from lahar.cluster.notices import Notice, Notices
from lahar.domain.aggregates.podgroup import PodGroup, Stranding
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import EvictionDecided
from lahar.domain.events.podgroup import GangRolledBack, GangStranded, GangUnstranded
from lahar.domain.events.task import BindRefusalsLapsed
from lahar.domain.gangs import ROLLBACK, missing_members
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.instants import MINUTE, SECOND
from lahar.domain.scope import Scope
from lahar.domain.units import counted

logger = logging.getLogger(__name__)

PATIENCE = 30 * SECOND
PATIENCE_ONCE_RUNNING = 5 * MINUTE
"""Work may be lost, and an autoscaler may be about to replace the node."""

_FIRST_PAUSE, _LONGEST_PAUSE = 2, 300
_RECREATING = {
    "": ("ReplicationController",),
    "apps": ("ReplicaSet", "StatefulSet"),
    "kubeflow.org": ("PyTorchJob", "TFJob"),
    "ray.io": ("RayCluster",),
}
"""Not Kubernetes' Job, which counts a deleted pod as a failure and may have no retry left."""
_ENDING = ("AbortJob", "TerminateJob", "CompleteJob")


class StrandedGangs:
    def __init__(self, journal: Journal, scope: Scope, notices: Notices, actor: str) -> None:
        self._journal, self._cluster, self._scope = journal, journal.cluster, scope
        self._notices, self._actor = notices, actor
        self._changes = self._cluster.everything(self._cluster.follow())
        self._watched: dict[str, None] = {}
        self._pauses: dict[str, tuple[int, float, float]] = {}
        """For each gang: how many refusals its pods have, when the last came, and for how long they stand."""

    def close(self) -> None:
        self._cluster.unfollow(self._changes)

    def tend(self) -> list[EvictionDecided]:
        """Gives the evictions that it decided."""
        cluster, changed = self._cluster, self._changes.drain()
        pods = [task for name in changed["pod"] if (task := cluster.tasks.get(name))]
        pods += [
            task for name in changed["node"] if name not in cluster.nodes for task in cluster.residents(name).values()
        ]
        self._watched |= {task.group: None for task in pods if task.group and self._cause(task)}
        self._watched |= {name: None for name in changed["podgroup"] if _has_history(cluster.groups.get(name))}
        events: list[Event] = []
        for name in list(self._watched):
            group, members = cluster.groups.get(name), list(cluster.members(name).values())
            if group and (_has_history(group) or any(map(self._cause, members))):
                events += (*self._lapses(name, members), *self._review(group, members))
            else:
                del self._watched[name]
                self._pauses.pop(name, None)
        self._journal.add(events)
        return [event for event in events if isinstance(event, EvictionDecided)]

    def _cause(self, task: Task) -> Literal["bind-failed", "node-lost"] | None:
        is_lost = task.node is not None and task.is_allocated and task.node not in self._cluster.nodes
        if (is_lost or (task.has_failed_bind and task.status == "Pending")) and self._is_ours(task):
            return "node-lost" if is_lost else "bind-failed"
        return None

    def _is_ours(self, task: Task) -> bool:
        return task.spec is not None and task.spec.scheduler_name in self._scope.scheduler_names

    def _lapses(self, name: str, members: list[Task]) -> Iterator[Event]:
        """Whatever refused a bind may be mended, so its node is tried again after a pause that doubles."""
        refusals = sum(len(task.refused_nodes) for task in members)
        before, since, pause = self._pauses.get(name, (0, 0.0, _FIRST_PAUSE))
        if refusals != before:
            self._pauses[name] = refusals, monotonic(), pause
        elif refusals and monotonic() - since > pause and not any(task.binding for task in members):
            self._pauses[name] = 0, since, min(2 * pause, _LONGEST_PAUSE)
            yield from (BindRefusalsLapsed(**self._about(task)) for task in members if task.refused_nodes)

    def _review(self, group: PodGroup, members: list[Task]) -> Iterator[Event]:
        holding = [task for task in members if task.is_allocated and task.node in self._cluster.nodes]
        ready = [*holding, *(task for task in members if task.status == "Succeeded")]
        is_whole = not (group.spec and missing_members(group.spec, [task.spec.role for task in ready if task.spec]))
        if is_whole or not holding:
            if group.stranding or (is_whole and group.was_rolled_back):
                yield GangUnstranded(**self._about(group), is_whole=is_whole)
        elif group.stranding is None:
            if pod := next(filter(self._cause, members), None):
                node = pod.node or next(reversed(pod.refused_nodes), None)
                cause, had_started = self._cause(pod) or "bind-failed", pod.started_at is not None
                yield GangStranded(**self._about(group), cause=cause, pod=pod.name, node=node, had_started=had_started)
        elif not (group.was_rolled_back or any(task.binding for task in members)):
            patience = PATIENCE_ONCE_RUNNING if group.stranding.had_started else PATIENCE
            if now() - group.stranding.since > patience:
                yield from self._roll_back(group, group.stranding, [task for task in members if task.is_allocated])

    def _roll_back(self, group: PodGroup, stranding: Stranding, bound: list[Task]) -> Iterator[Event]:
        victims = [
            task for task in bound if self._is_ours(task) and not task.evicting and is_recreated(self._cluster, task)
        ]
        pod = bare_name(stranding.pod)
        cause = f"the node of {pod} has gone" if stranding.cause == "node-lost" else f"the bind of {pod} failed"
        deeds = [f"Deleting {counted(len(victims), 'pod')}, which their owner will make again."] * bool(victims)
        if kept := len(bound) - len(victims):
            deeds.append(f"Nothing is known to re-create {counted(kept, 'pod')}. Delete the job to free its nodes.")
        message = f"The gang holds nodes and cannot run, since {cause}. {' '.join(deeds)}"
        logger.warning("%s: %s", group.name, message)
        self._notices.post(Notice("podgroup", group.name, group.uid, "Warning", "Unschedulable", message))
        yield GangRolledBack(**self._about(group))
        for task in victims:
            yield EvictionDecided(**self._about(task), node=task.node or "", action=ROLLBACK, beneficiary="")

    def _about(self, subject: Task | PodGroup) -> dict[str, Any]:
        return {
            "uid": subject.uid,
            "name": subject.name,
            "occurred_at": now(),
            "basis": "decided",
            "actor": self._actor,
        }


def _has_history(group: PodGroup | None) -> bool:
    return group is not None and (group.stranding is not None or group.was_rolled_back)


def is_recreated(cluster: Cluster, task: Task) -> bool:
    """Whether its owner is known to make it again if it is deleted."""
    if task.spec is None or (owner := task.spec.owner) is None:
        return False
    if (owner.api_group, owner.kind) != ("batch.volcano.sh", "Job"):
        return owner.kind in _RECREATING.get(owner.api_group, ())
    job = cluster.jobs.get(f"{namespace_of(task.name)}/{owner.name}")
    if job is None or job.spec is None or owner.uid not in ("", job.uid):
        return False
    policies = [*job.spec.policies, *(policy for role in job.spec.roles for policy in role.policies)]
    # A deleted pod's containers are killed, so it can count as failed too.
    actions = {each.action for each in policies if each.exit_code or {"PodEvicted", "PodFailed", "*"} & {*each.events}}
    has_retry = (job.reported.retries if job.reported else 0) + 1 < job.spec.max_retry
    return actions.isdisjoint(_ENDING) and (has_retry or not any(each.startswith("Restart") for each in actions))
