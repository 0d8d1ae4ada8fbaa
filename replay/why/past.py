"""What a job waited for over a stretch of the log, and when Lahar's scheduler would have started it."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from lahar.domain.events.base import Entry
from lahar.domain.events.decisions import RefusalChanged
from lahar.domain.events.volcano import PreemptorsLost
from lahar.domain.instants import format_clock, format_duration
from lahar.domain.units import counted
from lahar.domain.wording import describe
from lahar.replay.causes.cause import Waiter
from lahar.replay.causes.history import ROUTINE, CauseSample, describe_hedged, main_cause, sample_causes
from lahar.replay.causes.obstacles import gates
from lahar.replay.causes.wording import doubts
from lahar.replay.core.moments import Moment
from lahar.replay.core.release_reruns import ReleaseReruns
from lahar.replay.faults import known_faults
from lahar.replay.why.context import Context, each
from lahar.replay.why.explanation import Fact, logged, stated

_FAULT = known_faults()["lost-preemptors"]
_MOST_LINES = 6
_MOVES = {"bind": "bound", "admit": "admitted", "preempt": "evicted for", "reclaim": "evicted for"}


def samples_of(context: Context, job: Waiter, start: Moment | None, end: Moment) -> list[CauseSample]:
    """May move the replayer."""
    if context.is_brief:
        context.replayer.seek(end.position)
        if context.replayer.is_large:
            return []
    if start is None:
        return []
    if (known := context.samples.get((job, start.at, end))) is not None:
        return known
    return sample_causes(context.recording, context.replayer, context.reports, {job: start.at}, end)[job]


def mostly(samples: Sequence[CauseSample]) -> Iterator[Fact]:
    """Of a wait that has ended."""
    if main := main_cause(samples):
        yield stated("recomputed", f"The cause for most of its wait: {describe_hedged(main)}.")


def explain_past(
    context: Context, group: str, samples: Sequence[CauseSample], start: Moment, end: Moment
) -> Iterator[Fact]:
    if end.at - start.at < ROUTINE:
        return
    history = [entry for entry in context.recording.history("podgroup", group) if entry.position <= end.position]
    if decided := _as_decided(history, start):
        yield decided
        return
    runs = [list(run) for _, run in groupby(samples, key=lambda sample: sample.cause.code)]
    if len(runs) > 1:
        text = f"Its cause at {counted(len(samples), 'moment')} of the wait:"
        yield stated("recomputed", text, details=_trimmed([_line(run) for run in runs]))
    lost = [entry for entry, _ in each(history, PreemptorsLost) if entry.position > start.position]
    yield from _delay(context, group, samples, lost)


def describe_skips(context: Context, lost: list[Entry]) -> Iterator[Fact]:
    if lost and _FAULT.may_affect(context.replayer.release):
        cycles = counted(len(lost), "cycle")
        yield logged(f"In {cycles}, Volcano's preempt found no pod to try for it, though it had one.", *lost[:3])
        yield stated("inferred", f"That is the trace of a known fault: {_FAULT.describe()}.")


def _as_decided(history: list[Entry], start: Moment) -> Fact | None:
    changes = each(history, RefusalChanged)
    standing = [pair for pair in changes if pair[0].position <= start.position][-1:]
    refused = [
        (entry, f"{format_clock(max(entry.logged_at, start.at))}: {describe(gates(event.refusals)[0].reason)}")
        for entry, event in (*standing, *(pair for pair in changes if pair[0].position > start.position))
        if gates(event.refusals)
    ]
    if not refused:
        return None
    entries, lines = zip(*refused, strict=True)
    text = "What it waited for, as the scheduler logged it:"
    return logged(text, *entries[-_MOST_LINES:], details=_trimmed(list(lines)))


def _move(sample: CauseSample) -> str | None:
    """What Lahar's scheduler would have done then, unless it had to skip something that may have refused."""
    cause = sample.cause
    is_sound = all(doubt.fetch or doubt.code == "report-trusted" for doubt in doubts(cause))
    forecast = cause.forecast if is_sound else None
    return forecast.move if forecast and (forecast.evicts or not cause.obstacles) else None


def _delay(context: Context, group: str, samples: Sequence[CauseSample], lost: list[Entry]) -> Iterator[Fact]:
    """A chance counts as missed only if it outlasted the cycles in which Volcano could have taken it."""
    runs = [(move, list(run)) for move, run in groupby(samples, key=_move) if move]
    for move, run in [(move, run) for move, run in runs if run[-1].at - run[0].at >= ROUTINE][:1]:
        verb, release = _MOVES[move], context.replayer.release
        since, lasted = format_clock(run[0].at), format_duration(run[-1].at - run[0].at)
        yield stated("recomputed", f"Lahar's scheduler would have {verb} it at {since}, and still {lasted} later.")
        if move == "preempt" and lost and _FAULT.may_affect(release):
            yield from describe_skips(context, lost)
            return
        then = context.replayer.at(context.recording.position_at(run[0].at))
        if difference := ReleaseReruns(then).why_it_may_wait(group):
            yield stated("recomputed", f"The log is from {release}, which may explain it. {difference.describe()}")


def _line(run: list[CauseSample]) -> str:
    since, until = format_clock(run[0].at), format_clock(run[-1].at)
    return f"{since}{f' to {until}' if until != since else ''}: {describe_hedged(run[-1].cause)}"


def _trimmed(lines: list[str]) -> list[str]:
    half = _MOST_LINES // 2
    if len(lines) <= _MOST_LINES + 1:
        return lines
    return [*lines[:half], f"({len(lines) - 2 * half} more changes)", *lines[-half:]]
