"""Which decisions are still worth carrying out, after a takeover or an outage has held them up.

They are carried out where that is safe, even for a gang that has not started: calls that a predecessor had
already sent may yet land, and then they agree with ours.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from lahar.cluster.intents import Intents
from lahar.domain.aggregates.task import Intent, Task
from lahar.domain.cluster import Cluster
from lahar.domain.device_invariants import devices_overgiven
from lahar.domain.events.base import Event
from lahar.domain.events.task import BindFailed, EvictionFailed
from lahar.domain.gangs import ROLLBACK
from lahar.domain.instants import Instant
from lahar.domain.resources import minus, shortfall, total
from lahar.domain.vgpu import VGPU_MEMORY_PERCENTAGE
from lahar.scheduler.admission import admits


def abandoned(cluster: Cluster, intents: Intents, occasion: str, actor: str, at: Instant) -> list[Event]:
    """The failures that close stale decisions, so that the next cycle decides afresh. Calls under way are left."""

    def given_up(task: Task, intent: Intent, fault: str) -> dict[str, Any]:
        header = {"uid": task.uid, "name": task.name, "occurred_at": at, "basis": "decided", "actor": actor}
        return {**header, "message": f"given up {occasion}: {fault}", "decision": intent.position}

    failures: list[Event] = [
        *(BindFailed(**given_up(*stale), node=stale[1].node) for stale in _stale_binds(cluster)),
        *(EvictionFailed(**given_up(*stale)) for stale in _stale_evictions(cluster, intents)),
    ]
    return [failure for failure in failures if failure.uid not in intents.under_way]


def _stale_binds(cluster: Cluster) -> Iterator[tuple[Task, Intent, str]]:
    binding = [(task, task.binding) for task in cluster.tasks.values() if task.binding]
    faults = {task.name: fault for task, intent in binding if (fault := bind_fault(cluster, task, intent))}
    faults |= _over_capability(cluster, [task for task, _ in binding])
    broken = filter(None, {cluster.tasks[name].group for name in faults})
    unstarted = {group for group in broken if not any(task.is_allocated for task in cluster.members(group).values())}
    for task, intent in binding:
        if task.name in faults or task.group in unstarted:
            yield task, intent, faults.get(task.name, "another pod of its gang lost its place")


def _over_capability(cluster: Cluster, binding: list[Task]) -> dict[str, str]:
    """By pod. Another scheduler may have used up a queue's capability meanwhile."""

    def lineage(task: Task) -> list[str]:
        return [queue, *cluster.ancestors(queue)] if (queue := cluster.queue_of(task)) else []

    specs = {name: queue.spec for name, queue in cluster.queues.items() if queue.spec and queue.spec.capability}
    held = {name: Counter[str]() for task in binding for name in lineage(task) if name in specs}
    for task in cluster.tasks.values() if held else ():
        for name in held.keys() & lineage(task) if task.expected_status in ("Bound", "Running") else ():
            held[name].update(task.request)
    return {
        task.name: f"queue {name} has filled up"
        for task in binding
        for name in lineage(task)
        if name in held
        and any(
            0 < limit < held[name][each] and task.request.get(each) for each, limit in specs[name].capability.items()
        )
    }


def bind_fault(cluster: Cluster, task: Task, intent: Intent) -> str | None:
    """Why a bind that was decided some time ago should not be made now."""
    node = cluster.nodes.get(intent.node)
    if node is None:
        return f"{intent.node} is gone"
    if node.position > intent.position and not (task.spec and admits(node, task.spec.constraints)):
        return f"{node.name} no longer admits it"
    if task.status != "Pending" or task.group not in cluster.groups:
        return "it or its PodGroup is being deleted"
    if what := devices_overgiven(cluster, task.name, node.name, task.reservation):
        return f"it would get {what}"
    others = total(other.request for other in cluster.residents(node.name).values() if other is not task)
    lacking = shortfall(task.request, minus(node.allocatable or {}, others)).keys() - {VGPU_MEMORY_PERCENTAGE}
    return f"{node.name} has filled up" if lacking else None


def _stale_evictions(cluster: Cluster, intents: Intents) -> Iterator[tuple[Task, Intent, str]]:
    for task in cluster.tasks.values():
        if task.evicting and intents.eviction_of(task).action == ROLLBACK:
            if not ((group := cluster.groups.get(task.group or "")) and group.stranding):
                yield task, task.evicting, "its gang is no longer stranded"
        elif task.evicting:
            beneficiary = cluster.tasks.get(intents.eviction_of(task).beneficiary)
            if beneficiary is None or beneficiary.expected_status != "Pending":
                yield task, task.evicting, "its beneficiary no longer waits"
