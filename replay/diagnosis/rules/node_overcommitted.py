"""A node's pods request more than it has.

Quiet for finished pods. Shared GPUs are counted by card, and DRA devices one by one.
"""

from collections.abc import Iterable

from lahar.domain.device_invariants import devices_overfull
from lahar.domain.events.base import Event
from lahar.domain.events.node import NodeOversubscriptionChanged, NodeResized
from lahar.domain.events.task import TaskBound, TaskFinished
from lahar.domain.identity import subject
from lahar.domain.instants import format_clock
from lahar.domain.invariants import node_excess
from lahar.domain.resources import CPU, MEMORY, Resources, countable, total
from lahar.domain.units import by_importance, describe_amount, figure, some_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.excess import ExcessRule
from lahar.replay.diagnosis.findings import Judgement

_KUBELET_REFUSALS = ("OutOf", "UnexpectedAdmissionError")


class NodeOvercommitted(ExcessRule):
    name = "node-overcommitted"
    kind = "node"
    rank = 10
    purpose = "A node's pods request more than it has"
    requires = (needs.snapshot_of("node"),)
    verdicts = ("defect", "suspected", "policy")
    fix = "Delete the pod that was bound, or look for lost hardware"
    hears = (TaskBound, NodeResized, NodeOversubscriptionChanged, TaskFinished)

    def excess(self, name: str, extra: Resources | None = None) -> dict[str, int]:
        node, used = self.cluster.nodes.get(name), self.scene.ledger.used[name]
        if node is None or node.allocatable is None:
            return {}
        return countable(node_excess(total((used, extra)) if extra else used, node.allocatable))

    def holds(self, name: str) -> bool:
        return super().holds(name) or (self.scene.shows("pod") and devices_overfull(self.cluster, name) is not None)

    def charged_by(self, bind: TaskBound) -> Iterable[str]:
        return (bind.node,) if bind.node else ()

    def hear(self, event: Event, position: int) -> None:
        if not isinstance(event, TaskFinished):
            super().hear(event, position)
        elif event.reason.startswith(_KUBELET_REFUSALS):
            # The kubelet ends the excess at once, by failing the pod.
            task = self.cluster.tasks.get(event.name)
            if task and task.node and self.is_settled_at_once(task.node):
                self.count_now(task.node)

    def judge(self, name: str, lasted: bool) -> Judgement:
        if not self.excess(name):
            return Judgement(
                "suspected",
                f"On node {name}, {devices_overfull(self.cluster, name)}.",
                "Delete the newest pod that uses it. Then check whether the node's devices have changed, whether two"
                " schedulers place pods there, and whether the scheduler's cache has drifted.",
                [self.cluster.nodes[name].position, *(task.position for task in self.cluster.residents(name).values())],
            )
        node, resource = self.cluster.nodes[name], min(self.excess(name), key=by_importance)
        has = figure(resource, (node.allocatable or {}).get(resource, 0))
        used = describe_amount(resource, self.scene.ledger.used[name][resource])
        state = f"The pods on node {name} request {used}, and it has {has}"
        pods = [
            task for _, task in sorted(self.cluster.residents(name).items()) if task.node and task.request.get(resource)
        ]
        shares = [f"{task.name} ({figure(resource, task.request[resource])})" for task in pods]
        details, related = [f"Requested by {some_of(shares, 4)}."], [subject("pod", task.name) for task in pods]
        evidence = [node.position, *(task.position for task in pods)]
        event, position = self.triggers.get(name, (None, 0))
        if isinstance(event, TaskBound):
            by = f" by {event.actor}" if event.actor else ""
            return Judgement(
                "defect",
                f"{state}: {event.name} was bound there{by} at {format_clock(event.occurred_at)} without room for it.",
                f"Delete {event.name} so that it is scheduled again. If two schedulers place pods on this node,"
                " give each its own nodes; if one does, restart it, since its cache has drifted.",
                [position, *evidence],
                details,
                related,
            )
        if node.spec.oversubscription and resource in (CPU, MEMORY) and not isinstance(event, NodeResized):
            return Judgement(
                "policy",
                f"{state}. The node is oversubscribed, and Volcano's agent changes that amount under running pods.",
                "Nothing needs repair unless its pods are short of resources. If they are, oversubscribe it less.",
                [position, *evidence],
                details,
                related,
            )
        inspect = f"The logs of the kubelet and the device plugin on {name} will say what was lost. Drain it meanwhile."
        if isinstance(event, NodeResized):
            return Judgement(
                "suspected",
                f"{state}: its allocatable shrank at {format_clock(event.occurred_at)}, under pods that were already"
                " there. This is lost hardware, and no bind is to blame.",
                inspect,
                [position, *evidence],
                details,
                related,
            )
        if (lost := node.spec.unhealthy.get(resource, 0)) >= self.excess(name)[resource]:
            return Judgement(
                "suspected",
                f"{state}: its capacity is {describe_amount(resource, lost)} more than is allocatable."
                " That points to lost hardware, and not to a bad bind.",
                inspect,
                evidence,
                details,
                related,
            )
        return Judgement(
            "suspected",
            f"{state}. The evidence does not show whether a bad bind or lost hardware caused it.",
            "An audit log of the binds and of the node's status will show which.",
            evidence,
            details,
            related,
        )
