"""Triggers that look at one eviction. Each gives what it saw, as a clause, or None."""

from typing import NamedTuple

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.task import TaskEvicted
from lahar.domain.instants import format_duration
from lahar.domain.policy import flag
from lahar.domain.resources import shortfall
from lahar.domain.specs import PodSpec


class Displacement(NamedTuple):
    """The pods are as they were at the eviction. The cluster is a little later, when the other victims are known."""

    cluster: Cluster
    event: TaskEvicted
    victim: Task
    winner: PodSpec | None
    """The pod that the scheduler said it was for."""


def for_pod_that_never_preempts(case: Displacement) -> str | None:
    if not case.winner:
        return None
    own_class = case.cluster.priority_classes.get(case.winner.priority_class or "")
    may_preempt = case.winner.may_preempt and not (own_class and own_class.spec and not own_class.spec.may_preempt)
    return None if may_preempt else f"{_evicted(case)}, whose preemptionPolicy is Never"


def protected_pod_of_same_job(case: Displacement) -> str | None:
    spec = case.victim.spec
    is_met = case.winner and spec and not spec.preemptable and spec.group == case.winner.group
    return f"{_evicted(case)} of its own job, though it is not preemptable" if is_met else None


def reclaimed_in_cooldown(case: Displacement) -> str | None:
    cooldown, bound_at = case.victim.spec and case.victim.spec.cooldown, case.victim.bound_at
    if not (case.event.action == "reclaim" and cooldown and bound_at and case.cluster.policy.plugin("cdp")):
        return None
    is_met = case.event.occurred_at < bound_at + cooldown
    return f"{case.victim.name} was reclaimed within its cooldown of {format_duration(cooldown)}" if is_met else None


def reclaimed_for_closed_queue(case: Displacement) -> str | None:
    group = case.cluster.groups.get(case.winner.group or "") if case.winner else None
    queue = case.cluster.queues.get(group.queue or "") if group else None
    if case.event.action == "reclaim" and queue and queue.reported.state in ("Closing", "Closed"):
        return f"{_evicted(case)} of queue {queue.name}, which is {queue.reported.state}"
    return None


def for_hard_topology(case: Displacement) -> str | None:
    group = case.cluster.groups.get(case.winner.group or "") if case.winner else None
    topology = group.spec.network_topology if group and group.spec else None
    is_met = case.event.action == "preempt" and topology and topology.is_hard
    return f"{_evicted(case)}, which has a hard network topology" if is_met else None


def lower_pod_spared(case: Displacement) -> str | None:
    cluster, victim = case.cluster, case.victim
    is_dry_run = flag(cluster.policy.action_arguments.get("preempt", {}), "enableTopologyAwarePreemption", False)
    if not (is_dry_run and case.event.action == "preempt" and victim.spec and victim.node):
        return None
    for other in cluster.residents(victim.node).values():
        if other.spec and other.spec.preemptable and other.status == "Running":
            is_lower = (other.spec.priority or 0) < (victim.spec.priority or 0)
            is_alike = cluster.queue_of(other) == cluster.queue_of(victim) and not shortfall(
                victim.request, other.request
            )
            if is_lower and is_alike:
                return f"{victim.name} was preempted, while {other.name} of lower priority stayed on {victim.node}"
    return None


def _evicted(case: Displacement) -> str:
    return f"{case.victim.name} was evicted for {case.event.beneficiary}"
