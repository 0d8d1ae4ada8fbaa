"""What each queue of a cluster asks for, holds and deserves."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from lahar.domain.aggregates.task import Task
from lahar.domain.behaviour import OWN_BEHAVIOUR, Behaviour
from lahar.domain.cluster import Cluster
from lahar.domain.entitlements import Amounts, Division, Entitlement, divide, share_of
from lahar.domain.policy import Policy
from lahar.domain.resources import CPU, MEMORY, PODS, Resources, nonzero, total
from lahar.domain.specs import QUEUE_GATE, PodGroupSpec, PodSpec


class QueueUsage(NamedTuple):
    """What a job adds to the sums that admission compares."""

    inqueue: Resources
    """What it was admitted for and does not hold yet."""
    elastic: Resources
    """What it holds beyond its minimum, which admission takes as free."""
    admitted: Resources
    """As `inqueue`, but an Inqueue job counts whole. This is what overcommit adds up."""


NO_USAGE = QueueUsage({}, {}, {})


def is_gated(spec: PodSpec | None, behaviour: Behaviour) -> bool:
    """Whether admission keeps no room for the pod. It does for one that only the queue allocation gate holds."""
    return bool(spec and spec.gates and (spec.gates != (QUEUE_GATE,) or behaviour.queue_gate_ignored))


def claim_of(
    spec: PodGroupSpec,
    phase: str,
    held: Resources,
    pods_holding: int,
    gated: Resources,
    behaviour: Behaviour = OWN_BEHAVIOUR,
) -> QueueUsage:
    minimum = spec.min_resources or {}
    elastic = excess(held, minimum)
    if not minimum or not (phase == "Inqueue" or (phase == "Running" and pods_holding >= spec.min_member)):
        return QueueUsage({}, elastic, {})
    inqueue = excess(excess(minimum, held), gated)
    if behaviour.inqueue_drops_gpus:
        inqueue = {name: amount for name, amount in inqueue.items() if name in (CPU, MEMORY)}
    admitted = excess(minimum, gated) if phase == "Inqueue" else inqueue
    return QueueUsage(admitted if behaviour.inqueue_whole else inqueue, elastic, admitted)


def compared(minimum: Resources, taken: Iterable[Resources], behaviour: Behaviour) -> list[tuple[str, int]]:
    """The resources that admission compares for a job, each with what the job needs of it."""
    if behaviour.limits_compare_everything:
        return list({**dict.fromkeys(sorted(nonzero(total(taken))), 0), **minimum}.items())
    return [(resource, needed) for resource, needed in minimum.items() if needed > 0 and resource != PODS]


def excess(amounts: Resources, over: Resources) -> dict[str, int]:
    return {name: amount - over.get(name, 0) for name, amount in amounts.items() if amount > over.get(name, 0)}


@dataclass(slots=True)
class QueueShare:
    """In a capacity tree the sums include the queue's descendants. Decisions that are not settled yet count."""

    requested: Resources
    allocated: Resources
    inqueue: Resources
    elastic: Resources
    entitlement: Entitlement | None
    """None when there is no division, the tree is broken, or proportion leaves out a queue that has no job."""
    share: float | None

    @property
    def deserved(self) -> Amounts | None:
        return self.entitlement.deserved if self.entitlement else None

    @property
    def real_capability(self) -> Amounts | None:
        return self.entitlement.real_capability if self.entitlement else None


class Shares(NamedTuple):
    queues: dict[str, QueueShare]
    division: Division | None
    """None when no node's size is known, or the policy has neither proportion nor capacity."""


def shares(cluster: Cluster, policy: Policy, behaviour: Behaviour = OWN_BEHAVIOUR) -> Shares:
    tasks = cluster.tasks_by_queue()
    claims: dict[str, list[QueueUsage]] = {}
    for name, group in cluster.groups.items():
        if group.spec:
            members = list(cluster.members(name).values())
            holding = [task.request for task in members if _holds(task)]
            gated = total(task.request for task in members if is_gated(task.spec, behaviour) and _waits(task))
            claim = claim_of(group.spec, group.expected_phase, total(holding), len(holding), gated, behaviour)
            claims.setdefault(group.spec.queue, []).append(claim)
    held = {queue: total(task.request for task in own if _holds(task)) for queue, own in tasks.items()}
    requested = {queue: total([held[queue], *(t.request for t in own if _waits(t))]) for queue, own in tasks.items()}
    counted = (node for node in cluster.nodes.values() if node.spec.ready or not behaviour.not_ready_dropped)
    sizes = [node.allocatable for node in counted if node.allocatable is not None]
    specs = {name: queue.spec for name, queue in cluster.queues.items() if queue.spec}
    active = {name: requested[name] for name in specs if requested[name] or name in claims}
    division = divide(policy, total(sizes), specs, active, behaviour) if sizes else None
    entitlements = division.queues if division else {}

    families = {name: [name] for name in tasks}
    for name, entitlement in entitlements.items():
        for ancestor in entitlement.ancestors:
            families[ancestor].append(name)
    queues = {}
    for name, family in families.items():
        allocated = nonzero(total(held[queue] for queue in family))
        due = entitlements.get(name)
        queues[name] = QueueShare(
            requested=nonzero(total(requested[queue] for queue in family)),
            allocated=allocated,
            inqueue=total(claim.inqueue for queue in family for claim in claims.get(queue, ())),
            elastic=total(claim.elastic for queue in family for claim in claims.get(queue, ())),
            entitlement=due,
            share=share_of(allocated, due.deserved, division.plugin, behaviour) if due and division else None,
        )
    return Shares(queues, division)


def _holds(task: Task) -> bool:
    return task.expected_status in ("Bound", "Running")


def _waits(task: Task) -> bool:
    return task.expected_status == "Pending"
