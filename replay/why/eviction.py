"""The account of an eviction: who did it, for whom, why this victim, and what came of it."""

from collections.abc import Iterator

from lahar.domain.events.base import Entry
from lahar.domain.events.task import EvictionExplained, TaskBound, TaskDeleted, TaskEvicted
from lahar.domain.gangs import ROLLBACK
from lahar.domain.instants import format_clock, format_duration
from lahar.domain.units import describe_resources, listed, some_of
from lahar.domain.wording import ROLLED_BACK
from lahar.projections.history import EvictionRow
from lahar.replay.core.subjects import job_name_of
from lahar.replay.evictions.inference import WITHOUT_BENEFICIARY
from lahar.replay.evictions.listing import Eviction
from lahar.replay.evictions.outcomes import EvictionOutcome, outcome_of
from lahar.replay.why.context import Context, Explained, each, first, short, why
from lahar.replay.why.decision import explain_decision
from lahar.replay.why.explanation import Account, Fact, logged, stated, when
from lahar.replay.why.object_events import spec_of

_VERBS = {"preempt": "preempted", "gangpreempt": "preempted", "reclaim": "reclaimed", "gangreclaim": "reclaimed"}
_GROUNDS = {
    "only-claimant": "{job} was the only one of {reach} that the cycle left waiting for room on {node}",
    "only-allowed-claimant": "of the jobs waiting for room on {node}, only {job} was allowed to evict it",
    "first-in-line": "of the jobs waiting for room on {node}, {job} ranked highest, and it needed this pod gone",
    "only-entitled": "{job} was the only waiting job that was entitled to evict it",
    "rerun": "Lahar's scheduler, run at that moment, evicts this very pod for {job}",
}
_REACH = {"preempted": "its queue's jobs", "reclaimed": "the other queues' jobs"}
_LONGEST_CHAIN = 5
_MOST_NAMED = 6


def explain_eviction(context: Context, row: EvictionRow, history: list[Entry], *, in_depth: bool = True) -> Explained:
    """`history` is all of the victim's events. Without depth, nothing is recomputed."""
    eviction = context.evictions.resolve(row)
    evicted = [entry for entry in history if isinstance(entry.event, TaskEvicted | EvictionExplained)]
    outcome = outcome_of(context.recording, context.evictions, eviction)
    statements = [
        *_link(context, eviction),
        *(explain_decision(context, eviction, context.entry(row.decision)) if in_depth or row.decision else ()),
        *_fellows(context, eviction),
        *(_outcome(context, eviction, outcome) if outcome else ()),
        *_cost(eviction, history),
        *_chain(context, eviction, outcome),
    ]
    account = Account(uid=eviction.uid, headline=_headline(eviction, evicted), statements=tuple(statements))
    if outcome and outcome.code != "started":
        return Explained(account, next=(why("pod", outcome.beneficiary, eviction.position),))
    return Explained(account, next=(why("node", eviction.node, eviction.position),) if eviction.node else ())


def describe_briefly(eviction: Eviction, beside: str) -> str:
    """One line of a list."""
    beneficiary = eviction.for_pod or eviction.for_podgroup
    link = f" for {short(beneficiary, beside)}{' (inferred)' * (eviction.basis == 'inferred')}" if beneficiary else ""
    place = f" on {eviction.node}" if eviction.node else ""
    return f"{format_clock(eviction.at)}: {short(eviction.pod, beside)}{place} was {_verb(eviction)}{link}"


def _verb(eviction: Eviction) -> str:
    return _VERBS.get(eviction.action or "", "evicted")


def _headline(eviction: Eviction, evicted: list[Entry]) -> Fact:
    opening = f"{eviction.pod} was {_verb(eviction)}{when(evicted[0])}"
    if eviction.basis == "inferred":
        beneficiary = eviction.for_pod or f"a pod of {job_name_of(eviction.for_podgroup or '')}"
        return stated("inferred", f"{opening}, evidently to make room for {beneficiary}.", *evicted)
    if eviction.for_pod:
        return logged(f"{opening} to make room for {eviction.for_pod}.", *evicted)
    if eviction.action == ROLLBACK:
        return logged(f"{opening}. {ROLLED_BACK}", *evicted)
    if eviction.action in WITHOUT_BENEFICIARY:
        return logged(f"{opening} by the scheduler's {eviction.action} step, which evicts for no other pod.", *evicted)
    unsaid = "for whom" if eviction.action else "by which action, or for whom"
    return logged(f"{opening} by the scheduler. The evidence does not say {unsaid}.", *evicted)


def _link(context: Context, eviction: Eviction) -> Iterator[Fact]:
    if eviction.basis in ("observed", "decided") or eviction.action in WITHOUT_BENEFICIARY:
        return
    entries = list(context.recording.log.entries(eviction.evidence))
    names = [short(pod, eviction.pod) for pod in eviction.candidates]
    more = len(names[_MOST_NAMED:]) + eviction.more_candidates
    candidates = listed([*names[:_MOST_NAMED], *[f"{more:,} more"] * bool(more)], "or")
    if eviction.grounds:
        job = short(eviction.for_podgroup or "", eviction.pod)
        reach = _REACH.get(_verb(eviction), "all jobs") if eviction.queue else "all jobs"
        grounds = _GROUNDS[eviction.grounds].format(job=job, node=eviction.node or "its node", reach=reach)
        details = [f"Which pod is not clear: {candidates}."] if names else []
        yield stated("inferred", f"The evidence names no beneficiary, but {grounds}.", *entries, details=details)
        return
    if names:
        is_closed = eviction.evidence or context.replayer.seek(eviction.position).coverage.covers("pod", "changes")
        others = "" if is_closed else ", or for a pod that the evidence does not show"
        yield stated("inferred", f"It may have been for {candidates}{others}.", *entries)
    if eviction.action is None:
        yield stated("unknown", "An audit log has the action and the node only if it records bodies.")
    yield stated("unknown", "The scheduler's own log names the beneficiary, at its default -v=3. Import it to be sure.")


def _fellows(context: Context, eviction: Eviction) -> Iterator[Fact]:
    """The other victims of the same cycle for the same job."""
    beneficiary = eviction.for_podgroup or eviction.for_pod
    together = context.evictions.resolve_all(context.evictions.cycle_of(eviction.position).rows) if beneficiary else []
    if others := [e for e in together if e.uid != eviction.uid and beneficiary in (e.for_podgroup, e.for_pod)]:
        named = some_of([short(e.pod, eviction.pod) + (f" on {e.node}" if e.node else "") for e in others])
        text = f"Evicted with it for {short(beneficiary or '', eviction.pod)}: {named}."
        basis = "inferred" if any(e.basis == "inferred" for e in (eviction, *others)) else others[0].basis
        yield stated(basis, text, *context.recording.log.entries(other.position for other in others[:3]))


def _outcome(context: Context, eviction: Eviction, outcome: EvictionOutcome) -> Iterator[Fact]:
    end, event = context.entry(outcome.settled_position), outcome.settled_by
    pod = short(event.name if isinstance(event, TaskBound) else outcome.beneficiary, eviction.pod)
    after = format_duration(max((end.logged_at if end else context.recording.head.logged_at) - eviction.at, 0))
    later = f"{after} later" if end and when(end) else "later"
    place = f" to {event.node}" if isinstance(event, TaskBound) and event.node else ""
    match outcome.code:
        case "started" if end:
            yield logged(f"It paid off: {pod} was bound{place} {later}.", end)
        case "started-elsewhere" if end:
            yield logged(f"{pod} did not use the room: it was bound{place} {later}.", end)
        case "room-taken" if end:
            yield logged(f"It did not pay off: {pod} lost the room, and had to evict there again {later}.", end)
        case "never-started" if end:
            yield logged(f"It did not pay off: {pod} was deleted {later}, and never had a node.", end)
        case "still-waiting":
            yield stated("observed", f"It had not paid off when the log ended, {after} later: {pod} still waited.")
        case _:
            yield stated("unknown", f"The evidence does not show whether {pod} got a node.")
    if outcome.code not in ("started", "unknown") and outcome.takers:
        names = [
            "its own replacement" if t.name == eviction.pod else short(t.name, eviction.pod) for t in outcome.takers
        ]
        yield stated("observed", f"The room on {eviction.node} went to {some_of(names)}.")


def _chain(context: Context, eviction: Eviction, outcome: EvictionOutcome | None) -> Iterator[Fact]:
    links: list[Eviction] = []
    while len(links) < _LONGEST_CHAIN and outcome and outcome.code != "room-taken" and outcome.settled_by:
        if not (row := context.evictions.row_of(outcome.settled_by.uid)):
            break
        if row.position <= (links[-1] if links else eviction).position:
            break
        links.append(context.evictions.resolve(row))
        outcome = outcome_of(context.recording, context.evictions, links[-1])
    if links:
        entries = list(context.recording.log.entries(link.position for link in links))
        lines = [describe_briefly(link, eviction.pod) for link in links]
        yield logged(f"{short(links[0].pod, eviction.pod)} was evicted in turn:", *entries, details=lines)


def _cost(eviction: Eviction, history: list[Entry]) -> Iterator[Fact]:
    spec, gone = spec_of(history), first(history, TaskDeleted)
    for bound, _ in each(history, TaskBound)[:1]:
        if when(bound) and spec and eviction.node:
            held = f"{describe_resources(spec.request)} on {eviction.node}"
            held += f" for {format_duration(eviction.at - bound.logged_at)}"
            left = f", and took {format_duration(gone.logged_at - eviction.at)} to terminate" if gone else ""
            yield logged(f"It had held {held}{left}.", bound, gone)
