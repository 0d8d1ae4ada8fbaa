"""Reasons as sentences: for the terminal, the report, conditions and Kubernetes Events."""

from collections.abc import Sequence

from lahar.domain import reasons as r
from lahar.domain.gangs import ROLLBACK
from lahar.domain.identity import bare_name
from lahar.domain.policy import EVICTING, is_reclaim
from lahar.domain.resources import PODS
from lahar.domain.units import by_importance, counted, describe_amount, figure, listed, some_of

_HELD = {
    "scheduling-gates": "scheduling gates hold it back: {}",
    "queue-gate": "the scheduler has yet to lift the gate {}",
    "unmodelled": "it needs what Lahar does not model: {}",
    "other-scheduler": "its schedulerName is {}, which is another scheduler",
}
_MAY_NOT_EVICT = {
    "policy-never": "its preemptionPolicy is Never",
    "nominated": "it is already nominated to {}",
    "not-starving": "no plugin counts the job as starving, so it may not evict",
    "topology": "it has a network topology, which only gangpreempt and gangreclaim heed",
}
_PASSED_OVER = {
    "not-needed": "was not needed",
    "vetoed": "was not allowed by the plugins",
    "not-running": "was not running",
    "no-podgroup": "has no PodGroup in an existing queue",
    "other-scheduler": "belongs to another scheduler",
    "not-preemptable": "is marked as not preemptable",
    "not-best-effort": "has requests, and a pod without any may not evict it",
    "other-queue": "is in another queue",
    "same-queue": "is in the same queue",
    "queue-not-reclaimable": "is in a queue that is not reclaimable",
    "same-job": "is in the same job",
    "other-job": "is in another job",
    "not-lower": "is in a job whose priority is not lower",
    "breaks-gang": "could go only with its whole gang, which was not allowed",
}
_LIMITS = {"capability": "capability", "deserved": "deserved share"}


def summarise(reason: r.Reason) -> str:
    """A clause without the figures that move, so that a condition which holds it is not rewritten in every cycle."""
    short = listed(sorted((shortfall.resource for shortfall in reason.shortfalls), key=by_importance))
    match reason:
        case r.QueueLimit():
            return f"queue {reason.queue} would exceed its {_LIMITS[reason.limit]} of {short}"
        case r.QueueOverused():
            return f"queue {reason.queue} already holds its deserved share"
        case r.ClusterFull():
            return f"the cluster has too little {short} left to admit it"
        case r.QuotaExceeded():
            return f"ResourceQuota {reason.quota} has too little {short} left to admit it"
        case r.NoNode():
            if not reason.nodes:
                return "there is no node of known size"
            if not short and (at_fault := reason.blocking_filter) and at_fault.names:
                return f"the nodes that it could use are {at_fault.cause} ({some_of(at_fault.names)})"
            return f"no suitable node has enough {short}" if short else "no node passes its filters"
        case r.GangIncomplete():
            return "too few of its pods can be placed together"
        case r.NoHyperNode():
            return _no_hypernode(reason)
        case r.AwaitingRoom():
            return "it waits for terminating pods to make room"
        case r.NoVictims():
            return "no node can be cleared for it"
    return _describe_fixed(reason)


def _describe_fixed(reason: r.Reason) -> str:
    match reason:
        case r.QueueNotOpen():
            return f"queue {reason.queue} is {reason.state}"
        case r.QueueTreeBroken():
            return f"the queue tree is broken: {reason.fault}"
        case r.TopologyBroken():
            return f"the HyperNodes cannot be used: {reason.fault}"
        case r.Missing():
            what = f"{'PodGroup' if reason.gate == 'podgroup' else reason.gate} {reason.name}"
            return f"the spec of {what} is not in the evidence" if reason.is_named_only else f"{what} does not exist"
        case r.TooFewPods():
            return f"it has {_members(reason.has, 'live pod', reason)} and needs {reason.needs}"
        case r.Held():
            return _HELD[reason.by].format(listed(list(reason.names)))
        case r.ActionMissing():
            return f"the config has no {reason.action} action"
        case r.ActionTooEarly():
            return (
                f"the config runs {reason.action} before allocate, which skips the pods that {reason.action} pipelined"
            )
        case r.MayNotEvict():
            return _MAY_NOT_EVICT[reason.because].format(reason.node)
        case r.NodeFiltered():
            return f"the node was {reason.cause}"
        case r.PluginRefused():
            return reason.message
        case r.PluginReason() | r.UnregisteredReason() if reason.wording:
            return reason.wording.message
    return f"{reason.gate} refuses it"


def describe(reason: r.Reason) -> str:
    """A clause with the figures."""
    if isinstance(reason, r.AwaitingRoom):
        return f"{summarise(reason)} on {some_of(list(reason.nodes))}"
    figures = figures_of(reason)
    return f"{summarise(reason)}: {'; '.join(figures)}" if figures else summarise(reason)


def figures_of(reason: r.Reason) -> list[str]:
    """The clauses that `describe` adds to the summary."""
    match reason:
        case r.NoNode():
            return _why_no_node(reason)
        case r.GangIncomplete():
            return [f"{reason.has} of the {_members(reason.needs, 'pod', reason)} that it needs"]
        case r.NoHyperNode():
            return _room_in_hypernodes(reason)
        case r.NoVictims():
            return _obstacles(reason)
    return [describe_shortfall(shortfall) for shortfall in reason.shortfalls]


def describe_shortfall(shortfall: r.Shortfall) -> str:
    """it needs 4 GPUs and has 1 left (capability 8 - allocated 6 - inqueue 1)"""
    resource = shortfall.resource
    terms = " ".join(
        f"{'' if index == 0 else '- ' if amount < 0 else '+ '}{name} {figure(resource, abs(amount))}"
        for index, (name, amount) in enumerate(shortfall.terms.items())
        if amount or index == 0
    )
    left = _left(shortfall)
    return f"it needs {describe_amount(resource, shortfall.needed)} and has {left} left" + (terms and f" ({terms})")


def describe_refusal(refusal: r.Refusal) -> str:
    pods = "" if refusal.pod is None else f", {bare_name(refusal.pod)}"
    others = f" and {refusal.pods - 1:,} more" if refusal.pods > 1 else ""
    return f"{refusal.action} ({refusal.reason.gate}){pods}{others}: {describe(refusal.reason)}"


def condition_message(refusals: Sequence[r.Refusal]) -> str:
    """For PodScheduled=False, Unschedulable and their Events. It holds no figure that moves."""
    clauses = dict.fromkeys(
        f"{refusal.action} does not help: {summarise(refusal.reason)}"
        if refusal.action in EVICTING and not isinstance(refusal.reason, r.AwaitingRoom)
        else summarise(refusal.reason)
        for refusal in refusals
    )
    return "; ".join(clauses)


def unschedulable_message(missing: int, pods: int, refusals: Sequence[r.Refusal]) -> str:
    """For a PodGroup's Unschedulable condition. It opens as Volcano's does, since alerts match on that."""
    return f"{missing}/{pods} tasks in gang unschedulable: {condition_message(refusals) or 'pod group is not ready'}"


ROLLED_BACK = "Its gang held nodes and could not run, since another pod's bind failed or its node had gone."


def eviction_message(action: str, beneficiary: str, reason: r.EvictionReason | None) -> str:
    """For the Evict Event and the DisruptionTarget condition."""
    if action == ROLLBACK:
        return ROLLED_BACK
    opening = f"{'Reclaimed' if is_reclaim(action) else 'Preempted'} to make room for {beneficiary}."
    return f"{opening} {describe_ranking(action, reason)}" if reason else opening


def describe_ranking(action: str, reason: r.EvictionReason) -> str:
    """The priorities or shares that were compared, or failing that, who allowed it."""
    victim, winner = reason.victim, reason.beneficiary
    deciders = [vote.plugin for vote in reason.votes if vote.tier == reason.deciding_tier and vote.allows]
    if "priority" in deciders and action != "gangreclaim" and victim.group != winner.group:
        return describe_priorities(winner, victim)
    if "priority" in deciders and victim.group == winner.group and winner.task_priority > victim.task_priority:
        return f"Within {bare_name(victim.group)}, priority {winner.task_priority} outranks {victim.task_priority}."
    if "drf" in deciders and victim.job_share is not None and winner.job_share is not None:
        return (
            f"By dominant share, {bare_name(victim.group)} held {victim.job_share:.0%} of the cluster"
            f" and {bare_name(winner.group)} {winner.job_share:.0%}."
        )
    allowed = f"{listed(deciders)} allowed it (tier {reason.deciding_tier})."
    if is_reclaim(action) and victim.queue_deserved is not None:
        return f"{describe_holdings(reason)}; {allowed}"
    return f"Plugin{'s' if len(deciders) > 1 else ''} {allowed}"


def describe_priorities(winner: r.Standing, victim: r.Standing) -> str:
    return f"{_ranked(winner, 'priority ')} outranks {_ranked(victim)} in queue {victim.queue}."


def describe_holdings(reason: r.EvictionReason) -> str:
    """Queue a held 8 GPUs and deserved 4; b held 0 GPUs and deserved 4"""
    victim = reason.victim
    lacked, deserved = {shortfall.resource for shortfall in reason.lacked}, victim.queue_deserved or {}
    borrowed = {name for name, has in victim.queue_allocated.items() if has > deserved.get(name, 0)} - {PODS}
    held = victim.queue_allocated.keys() - {PODS}
    resource = min((borrowed & lacked) or borrowed or lacked or held or {PODS}, key=by_importance)
    return f"Queue {_holding(victim, resource)}; {_holding(reason.beneficiary, resource)}"


def describe_lack(node: str, beneficiary: str, reason: r.EvictionReason) -> list[str]:
    """What stood in the beneficiary's way, a sentence each."""
    lines = [
        f"{node} had {figure(s.resource, max(s.available, 0))} of"
        f" {describe_amount(s.resource, s.terms.get('allocatable', 0))} free;"
        f" {bare_name(beneficiary)} needs {figure(s.resource, s.needed)}."
        for s in reason.lacked
    ]
    if reason.obstacle:
        lines.append(f"For {bare_name(beneficiary)}, {describe(reason.obstacle)}.")
    if reason.hypernode:
        lines.append(f"{bare_name(reason.beneficiary.group)} needed its room within HyperNode {reason.hypernode}.")
    if reason.bundle == "whole":
        lines.append(f"{bare_name(reason.victim.group)} could not spare this pod, so it was evicted as a gang.")
    return lines


def describe_votes(reason: r.EvictionReason) -> str:
    """tier 1: priority yes, gang no; tier 2 (decided): drf yes"""
    return "; ".join(
        f"tier {tier}{' (decided)' if tier == reason.deciding_tier else ''}: "
        + ", ".join(f"{vote.plugin} {'yes' if vote.allows else 'no'}" for vote in reason.votes if vote.tier == tier)
        for tier in sorted({vote.tier for vote in reason.votes})
    )


def describe_passed_over(other: r.PassedOver) -> str:
    cause = f"was protected by {listed(list(other.vetoed_by))}" if other.vetoed_by else _PASSED_OVER[other.cause]
    return f"{other.pod} {cause}"


def _why_no_node(reason: r.NoNode) -> list[str]:
    details = [
        f"it needs {describe_amount(s.resource, s.needed)} and the emptiest has {_left(s)} free"
        for s in reason.shortfalls
    ]
    counts = {**reason.filtered, **{f"short of {resource}": count for resource, count in reason.lacking.items()}}
    if reason.nodes == 1 and counts:
        details.append(f"the only node is {listed(list(counts))}")
    elif counts:
        causes = [f"{count:,} {'is' if count == 1 else 'are'} {cause}" for cause, count in counts.items()]
        details.append(f"of {counted(reason.nodes, 'node')}, {listed(causes)}")
    return details


def _no_hypernode(reason: r.NoHyperNode) -> str:
    pods = f"each of its {reason.subgroup} subgroups" if reason.subgroup else "it"
    if reason.highest_tier is None:
        return f"its soft topology needs a HyperNode of any tier with room for all pods of {pods}, and none has it"
    tier = f"tier {reason.highest_tier}" + (f" ({reason.tier_name})" if reason.tier_name else "")
    rule = f"{pods} must stay within one HyperNode of {tier} or lower"
    if not reason.hypernodes:
        return f"{rule}, and " + ("its placed pods are in none" if reason.placed_in else "there is none")
    if reason.placed_in:
        return f"{rule}, and there is no room near its pods in {reason.placed_in}"
    return f"{rule}, and none has room"


def _room_in_hypernodes(reason: r.NoHyperNode) -> list[str]:
    where = reason.emptiest or "the cluster"
    if reason.emptiest and not reason.shortfalls:
        return [f"{where} has enough free in all, but not on nodes that can take its pods"]
    where = f"the emptiest of {reason.hypernodes:,}, {where}," if reason.hypernodes > 1 and reason.emptiest else where
    scarcest = sorted(reason.shortfalls, key=lambda short: by_importance(short.resource))[:1]
    return [f"it needs {describe_amount(s.resource, s.needed)} and {where} has {_left(s)} free" for s in scarcest]


def _obstacles(reason: r.NoVictims) -> list[str]:
    counts = {
        "no eviction would make it suitable": reason.filtered,
        "no pod is a candidate": reason.without_candidates,
        **{
            f"{plugin} allows no victim" if plugin else "no plugin votes on victims": count
            for plugin, count in reason.vetoed.items()
        },
        "the allowed victims free too little": reason.too_small,
        "its queue or a filter would still refuse it": reason.still_refused,
    }
    return [f"on {counted(count, 'node')} {cause}" for cause, count in counts.items() if count]


def _ranked(standing: r.Standing, lead: str = "") -> str:
    named = f"{standing.priority_class}, " if standing.priority_class else ""
    return f"{bare_name(standing.group)} ({lead}{named}{standing.job_priority})"


def _holding(standing: r.Standing, resource: str) -> str:
    held = describe_amount(resource, standing.queue_allocated.get(resource, 0))
    deserved = figure(resource, (standing.queue_deserved or {}).get(resource, 0))
    return f"{standing.queue} held {held} and deserved {deserved}"


def _members(count: int, noun: str, reason: r.TooFewPods | r.GangIncomplete) -> str:
    if reason.subgroup:
        return counted(count, f"{reason.subgroup} subgroup")
    return counted(count, noun) + (f" of role {reason.role}" if reason.role else "")


def _left(shortfall: r.Shortfall) -> str:
    return figure(shortfall.resource, shortfall.available) if shortfall.available > 0 else "none"
