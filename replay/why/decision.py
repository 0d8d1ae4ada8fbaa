"""Why this victim was chosen for this beneficiary: as Lahar's scheduler logged it, or recomputed."""

from collections.abc import Iterator
from itertools import groupby

from lahar.domain.entitlements import is_within
from lahar.domain.events.base import Entry
from lahar.domain.events.decisions import EvictionDecided
from lahar.domain.identity import bare_name
from lahar.domain.policy import EVICTING, is_preempt, is_reclaim
from lahar.domain.reasons import EvictionReason, PassedOver, Standing
from lahar.domain.units import counted, some_of
from lahar.domain.wording import (
    describe_holdings,
    describe_lack,
    describe_passed_over,
    describe_priorities,
    describe_ranking,
    describe_votes,
)
from lahar.replay.core.cycles import EvictingCycle
from lahar.replay.core.relaxed_policy import QUEUE_PLUGINS
from lahar.replay.core.rerun import Rerunnable
from lahar.replay.core.subjects import job_name_of
from lahar.replay.evictions.comparison import CycleComparison, eviction_difference
from lahar.replay.evictions.listing import Eviction
from lahar.replay.why.context import Context, short
from lahar.replay.why.explanation import Basis, Fact, stated

_MOST_NEIGHBOURS = 8


def explain_decision(context: Context, eviction: Eviction, decision: Entry | None) -> list[Fact]:
    """Moves the replayer."""
    cycle = context.evictions.cycle_of(eviction.position)
    if decision and isinstance(decision.event, EvictionDecided) and decision.event.reason:
        return list(_describe(eviction, decision.event.beneficiary, decision.event.reason, cycle, "decided", decision))
    if not eviction.beneficiaries or eviction.action not in EVICTING:
        return []
    return list(_recompute(context, eviction, eviction.beneficiaries[0], cycle))


def _recompute(context: Context, eviction: Eviction, beneficiary: str, cycle: EvictingCycle) -> Iterator[Fact]:
    """On the cluster before the cycle's first eviction, with the binds that the same cycle had already decided."""
    cluster = context.replayer.seek(cycle.before)
    if beneficiary not in cluster.tasks or eviction.pod not in cluster.tasks:
        context.replayer.seek(eviction.position - 1)
    sandbox = context.replayer.fork(eviction.at)
    sandbox.apply(bind for bind in cycle.binds if bind.name != beneficiary)
    scheduler, config = sandbox.scheduler, context.config_entry()
    action = eviction.action or ""
    audit = scheduler.audit(sandbox.policy, eviction.at, action, beneficiary, eviction.pod)
    if audit is None:
        lacking = "Priorities, shares and votes need both pods, their PodGroups and queues, and the node, as they were."
        yield stated("unknown", f"{lacking} An audit log with bodies has them, or a watch.")
        return
    if context.replayer.knows_config:
        yield from _describe(eviction, beneficiary, audit.reason, cycle, "recomputed", config)
    else:
        yield from _without_votes(eviction, beneficiary, audit.reason, cycle)
    if not audit.reason.lacked and not audit.reason.obstacle:
        yield stated(
            "recomputed", f"When the cycle began, {eviction.node} had room for {short(beneficiary, eviction.pod)}."
        )
    if action in sandbox.policy.actions:
        yield from _second_opinion(sandbox, eviction)
    elif context.replayer.cluster.config.policy:
        yield stated("recomputed", f"The config has no {action} action, so it was not the one in force then.", config)
    yield from context.caveats()


def _without_votes(
    eviction: Eviction, beneficiary: str, reason: EvictionReason, cycle: EvictingCycle
) -> Iterator[Fact]:
    """Which plugins were asked is all in the config, and the default is not the one that evicted."""
    if is_reclaim(eviction.action) and reason.victim.queue_deserved is not None:
        yield stated("recomputed", f"{describe_holdings(reason)}.")
    elif is_preempt(eviction.action) and reason.beneficiary.job_priority > reason.victim.job_priority:
        yield stated("recomputed", describe_priorities(_named(reason.beneficiary), _named(reason.victim)))
    yield from _describe(
        eviction, beneficiary, reason.model_copy(update={"votes": (), "passed_over": ()}), cycle, "recomputed", None
    )
    yield stated("unknown", "Which plugins allowed it, and why its neighbours were spared, depends on the config.")


def _second_opinion(view: Rerunnable, eviction: Eviction) -> Iterator[Fact]:
    rerun = f"A rerun as Volcano {view.behaviour.release}" if view.behaviour.release else "Lahar's scheduler"
    if objection := CycleComparison(view, eviction.at).eviction(eviction):
        yield stated("recomputed", f"{rerun} differs: it {objection}.")
    else:
        yield stated("recomputed", f"{rerun} agrees: it would have evicted this pod, or one as good on a tied node.")
    if difference := eviction_difference(view, eviction.at, eviction):
        lead = "Another release would have evicted it" if objection else "Lahar by itself would not have"
        yield stated("recomputed", f"{lead}. {difference.describe()} The log is from {view.release}.")


def _describe(
    eviction: Eviction,
    beneficiary: str,
    reason: EvictionReason,
    cycle: EvictingCycle,
    basis: Basis,
    source: Entry | None,
) -> Iterator[Fact]:
    reason = reason.model_copy(update={"victim": _named(reason.victim), "beneficiary": _named(reason.beneficiary)})
    cited = source if basis == "decided" else None
    if any(vote.allows and vote.tier == reason.deciding_tier for vote in reason.votes):
        yield stated(basis, describe_ranking(eviction.action or "", reason), cited)
    if lacks := describe_lack(eviction.node or "Its node", beneficiary, reason):
        yield stated(basis, lacks[0], cited, details=lacks[1:])
    if reason.votes:
        yield stated(basis, f"Votes on it: {describe_votes(reason)}.", source)
    if _was_within_share(eviction, reason):
        text = f"Queue {reason.victim.queue} held no more than it deserved, but that tier does not look at shares."
        yield stated(basis, text, source)
    fellows = {row.pod for row in cycle.rows}
    if spared := [other for other in reason.passed_over if other.pod not in fellows]:
        order = (
            "Victims go in the reverse of scheduling order. "
            if not reason.bundle and (basis == "decided" or eviction.action == "preempt")
            else ""
        )
        yield stated(
            basis, f"{order}Its neighbours on {eviction.node}:", cited, details=_neighbours(spared, eviction.pod)
        )
    victim = reason.victim
    left = victim.ready - sum(row.podgroup == eviction.podgroup for row in cycle.rows)
    if victim.min_member > 1 and left < victim.min_member <= victim.ready:
        needs = f"{max(left, 0)} of the {counted(victim.min_member, 'pod')} that it needs"
        yield stated(basis, f"That cycle broke {bare_name(victim.group)}'s gang: it kept {needs}.", cited)


def _was_within_share(eviction: Eviction, reason: EvictionReason) -> bool:
    asked = {vote.plugin for vote in reason.votes if vote.tier == reason.deciding_tier}
    victim = reason.victim
    is_within_share = victim.queue_deserved is not None and is_within(victim.queue_allocated, victim.queue_deserved)
    return is_reclaim(eviction.action) and is_within_share and bool(asked) and asked.isdisjoint(QUEUE_PLUGINS)


def _neighbours(spared: list[PassedOver], victim: str) -> list[str]:
    def cause(other: PassedOver) -> tuple[bool, str, tuple[str, ...]]:
        return other.cause not in ("not-needed", "vetoed"), other.cause, other.vetoed_by

    lines = []
    for _, alike in groupby(sorted(spared, key=cause), key=cause):
        one, *rest = alike
        line = describe_passed_over(one.model_copy(update={"pod": short(one.pod, victim)}))
        lines.append(line + (f"; likewise {some_of([short(other.pod, victim) for other in rest])}" if rest else ""))
    return lines[:_MOST_NEIGHBOURS]


def _named(standing: Standing) -> Standing:
    return standing.model_copy(update={"group": job_name_of(standing.group)})
