"""The account of a wait: its cause, the remedy, the figures behind it, and what it rests on."""

from collections.abc import Iterator, Sequence
from itertools import chain

from lahar.domain import reasons as r
from lahar.replay.causes import Cause, CauseFinder
from lahar.replay.causes.cause import Waiter
from lahar.replay.causes.history import CauseSample, describe_wait
from lahar.replay.causes.remedy import can_try_changes, describe_remedy, remedies_for
from lahar.replay.causes.wording import describe_cause, describe_forecast, doubts
from lahar.replay.remedies import Remedy
from lahar.replay.remedies.trials import run_trial
from lahar.replay.why.blockers import RefusedJob
from lahar.replay.why.context import Context, Explained, why
from lahar.replay.why.explanation import Account, Basis, Blocker, Fact, stated
from lahar.replay.why.gates import describe_bars, describe_further, describe_gates


def explain_wait(
    context: Context,
    finder: CauseFinder,
    job: Waiter,
    uid: str,
    opening: str,
    samples: Sequence[CauseSample] = (),
    more: Sequence[Fact] = (),
) -> Explained:
    """`opening` names the job and says that it waits. `more` are the facts that follow those of the cause."""
    cause = finder.cause(job)
    cited = [context.entry(position) for position in cause.evidence if cause.report]
    basis = cited[0].event.basis if cited and cited[0] and cause.code != "unknown" else _basis(cause)
    headline = stated(basis, f"{opening}: {describe_wait(cause, samples)}.", *cited)
    if (tries := context.tries_remedies) is None:
        tries = not (context.replayer.is_large if context.is_brief else context.replayer.has_long_backlog)
    remedies = remedies_for(context.recording, finder, job, cause) if tries else ()
    facts, blockers = [*_remedy(cause, remedies), *_rerun(cause)], list(_reported_blocker(cause))
    if cause.obstacles:
        rerun, goal = finder.rerun(job), finder.goal(job)
        view = rerun.view if finder.shares_sandbox(job) else finder.sandbox(job)
        refused = RefusedJob(view, rerun.cycle_for(goal), goal)
        further = refused.further(cause.obstacles, rerun.now) if finder.has_nodes else []
        met = [[] if obstacle.limit == "node-size" else refused.blockers(obstacle) for obstacle in cause.obstacles]
        blockers += chain(*met, *(other.blockers(obstacle) for other, obstacle in further))
        facts += [*describe_gates(refused, cause, met), *describe_further(further)]
        if cause.obstacle and finder.has_nodes and not (cause.forecast and cause.forecast.evicts):
            facts += describe_bars(refused, cause.obstacle)
        if tries and can_try_changes(finder, job, cause) and not remedies:
            facts.append(_without_change(finder, job))
    account = Account(uid=uid, headline=headline, statements=(*facts, *more, *context.assumed(cause.assumptions)))
    is_untried = not tries and can_try_changes(finder, job, cause)
    return Explained(account, tuple(blockers), remedies, _next(context, cause), cause, is_untried)


def _basis(cause: Cause) -> Basis:
    if cause.code in ("unknown", "none"):
        return "unknown" if cause.code == "unknown" else "decided"
    return "inferred" if cause.obstacle and cause.obstacle.limit == "reported" else "recomputed"


def _remedy(cause: Cause, remedies: Sequence[Remedy]) -> Iterator[Fact]:
    if text := describe_remedy(cause, remedies):
        basis: Basis = "recomputed" if remedies else "unknown" if cause.code == "unknown" else "inferred"
        yield stated(basis, text, details=(other.describe("Or") for other in remedies[1:]))


def _rerun(cause: Cause) -> Iterator[Fact]:
    """What Lahar's scheduler would do, where the headline does not say."""
    if not (forecast := cause.forecast) or forecast.evicts or cause.obstacles:
        return
    gaps = [doubt.gap for doubt in doubts(cause) if doubt.code != "report-trusted"]
    would = f"Lahar's scheduler would {describe_forecast(forecast)}"
    yield stated("recomputed", f"{would}, but that proves nothing, because {gaps[0]}." if gaps else f"{would}.")


def _without_change(finder: CauseFinder, job: Waiter) -> Fact:
    """No remedy was found, either because it needs none or because none works."""
    if run_trial(finder.sandbox(job), finder.goal(job)).starts:
        return stated("recomputed", "Lahar's scheduler would start it within a few cycles, with nothing changed.")
    return stated("unknown", "None of the changes that Lahar tried would start it.")


def _reported_blocker(cause: Cause) -> Iterator[Blocker]:
    """For a gate that only the scheduler that ran has met."""
    if cause.report and cause.confidence and not cause.obstacle:
        action = "enqueue" if cause.code in ("queue-capability", "admission", "resource-quota") else "allocate"
        gate = "volumes" if cause.code == "volume" else cause.code
        yield Blocker(gate=gate, action=action, reason=describe_cause(cause))


def _next(context: Context, cause: Cause) -> tuple[tuple[str, ...], ...]:
    reason = cause.obstacle.reason if cause.obstacle else None
    if cause.code == "passed-over" or (cause.forecast and cause.forecast.evicts):
        return (("lahar", "diagnose"),)
    if isinstance(reason, r.QueueLimit | r.QueueOverused | r.QueueNotOpen):
        return (why("queue", reason.queue),) if reason.queue in context.replayer.cluster.queues else ()
    return ()
