"""What a job waited for over a stretch of the log, and when our scheduler would have started it."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from lahar.domain.events.base import Entry
from lahar.domain.events.decisions import RefusalChanged
from lahar.domain.events.volcano import PreemptorsLost
from lahar.domain.instants import SECOND, Instant, format_clock, format_duration
from lahar.domain.reasons import AwaitingRoom, Refusal, TooFewPods
from lahar.domain.units import counted, some_of
from lahar.domain.wording import describe
from lahar.projections.snapshots import MIN_INTERVAL
from lahar.replay.causes import Causes
from lahar.replay.core.moments import Moment
from lahar.replay.core.releases import LOST_PREEMPTORS, Topic, differences
from lahar.replay.remedies.trials import Goal
from lahar.replay.why.blockers import gates
from lahar.replay.why.context import Context, each, has_nodes, short
from lahar.replay.why.statements import Statement, logged, stated

ROUTINE = 3 * SECOND
"""Admission, the making of pods and a bind take a cycle each, so a shorter wait needs no explaining."""

_MOST_SAMPLES = 30
_SAMPLES_FAR_APART = 4
_MOST_LINES = 6
_PODS_TO_COME = "its controller had yet to create its pods"


class _Sample(NamedTuple):
    at: Instant
    cause: str
    move: Topic | None = None
    """What our scheduler would have done for it then."""


def explain_past(context: Context, goal: Goal, start: Moment, end: Moment) -> Iterator[Statement]:
    """Moves the replayer."""
    if end.at - start.at < ROUTINE:
        return
    history = [e for e in context.recording.history("podgroup", goal.group) if e.position <= end.position]
    if decided := _as_decided(history, start):
        yield decided
        return
    samples = list(_sample(context, goal, start, end))
    if samples:
        lines = [_line(list(run)) for _, run in groupby(samples, key=lambda sample: sample.cause)]
        text = f"During the wait, by running our scheduler at {counted(len(samples), 'moment')}:"
        yield stated("recomputed", text, details=_trimmed(lines))
    lost = [entry for entry, _ in each(history, PreemptorsLost) if entry.position > start.position]
    yield from _delay(context, samples, lost)


def _as_decided(history: list[Entry], start: Moment) -> Statement | None:
    changes = each(history, RefusalChanged)
    standing = [pair for pair in changes if pair[0].position <= start.position][-1:]
    told = [
        (entry, f"{format_clock(max(entry.logged_at, start.at))}: {describe(gates(event.refusals)[0].reason)}")
        for entry, event in (*standing, *(pair for pair in changes if pair[0].position > start.position))
        if gates(event.refusals)
    ]
    if not told:
        return None
    entries, lines = zip(*told, strict=True)
    return logged(
        "What it waited for, as the scheduler logged it:", *entries[-_MOST_LINES:], details=_trimmed(list(lines))
    )


def _sample(context: Context, goal: Goal, start: Moment, end: Moment) -> Iterator[_Sample]:
    replayer, span = context.replayer, end.at - start.at
    most = _MOST_SAMPLES if end.position - start.position < 2 * MIN_INTERVAL else _SAMPLES_FAR_APART
    count = min(span // SECOND, most)
    for index in range(count):
        # The first is soon after the start, once a job's pods have all been made.
        at = start.at + SECOND // 2 + span * index // count
        cluster = replayer.seek(min(context.recording.log.position_at(at), end.position))
        if goal.group not in cluster.groups or not (cluster.coverage.covers("pod", "changes") and has_nodes(cluster)):
            continue
        cycle, members = replayer.preview(now=at), cluster.members(goal.group)
        victims = [eviction for eviction in cycle.evictions if eviction.beneficiary in members]
        if any(pod in members and goal.pod in (None, pod) for pod in cycle.binds):
            yield _Sample(at, "our scheduler would have bound it", "placement")
        elif victims:
            names = some_of([short(victim.name, goal.group) for victim in victims])
            is_reclaim = victims[0].action == "reclaim"
            cause = f"our scheduler would have {'reclaimed' if is_reclaim else 'preempted'} {names} for it"
            yield _Sample(at, cause, "reclaim" if is_reclaim else "preempt")
        elif goal.group in cycle.admitted and not members:
            yield _Sample(at, "our scheduler would have admitted it", "admission")
        elif refusals := gates(cycle.refusals.get(goal.group, ())):
            yield _Sample(
                at, _cause(Causes(cluster, replayer.policy), cycle.pod_refusals.get(goal.pod or ""), refusals[0])
            )
        elif not members:
            yield _Sample(at, _PODS_TO_COME)


def _cause(causes: Causes, own: Refusal | None, first: Refusal) -> str:
    reason = (own if own and gates((own,)) else first).reason
    if isinstance(reason, AwaitingRoom):
        return "room was being freed for it"
    return _PODS_TO_COME if isinstance(reason, TooFewPods) else causes.summarise(reason)


def _delay(context: Context, samples: list[_Sample], lost: list[Entry]) -> Iterator[Statement]:
    """A chance counts as missed only if it outlasted the cycles in which Volcano could have taken it."""
    runs = [list(run) for move, run in groupby(samples, key=lambda sample: sample.move) if move]
    missed = next((run for run in runs if run[-1].at - run[0].at >= ROUTINE), None)
    if not missed or not (move := missed[0].move):
        return
    verb = {"placement": "bound", "admission": "admitted"}.get(move, "evicted for")
    lasted = format_duration(missed[-1].at - missed[0].at)
    text = f"Our scheduler would have {verb} it at {format_clock(missed[0].at)}, and still would {lasted} later."
    yield stated("recomputed", text)
    if move == "preempt" and lost and LOST_PREEMPTORS.may_affect(context.replayer.release):
        yield from describe_skips(context, lost)
    elif not context.replayer.is_own and (possible := differences(context.replayer.release, move)):
        text = (
            f"The log is from {context.replayer.release}, which may differ from 1.15 in ways that would explain that:"
        )
        yield stated("unknown", text, details=(known.describe() for known in possible[:3]))


def describe_skips(context: Context, lost: list[Entry]) -> Iterator[Statement]:
    if lost and LOST_PREEMPTORS.may_affect(context.replayer.release):
        cycles = counted(len(lost), "cycle")
        yield logged(f"In {cycles}, Volcano's preempt found no pod to try for it, though it had one.", *lost[:3])
        yield stated("inferred", f"That is the trace of a known fault: {LOST_PREEMPTORS.describe()}.")


def _line(run: list[_Sample]) -> str:
    since, until = format_clock(run[0].at), format_clock(run[-1].at)
    return f"{since}{f' to {until}' if until != since else ''}: {run[0].cause}"


def _trimmed(lines: list[str]) -> list[str]:
    half = _MOST_LINES // 2
    if len(lines) <= _MOST_LINES + 1:
        return lines
    return [*lines[:half], f"({len(lines) - 2 * half} more changes)", *lines[-half:]]
