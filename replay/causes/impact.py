"""Who suffered: how far each queue fell below its share, what it lost to evictions, and what still waits in it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from lahar.domain.instants import SECOND, Duration, Instant, format_duration, parse_instant
from lahar.domain.resources import PODS, Resources, total
from lahar.domain.units import by_importance, counted, describe_amount, describe_resources
from lahar.projections.usage import QUEUE_ALLOCATIONS, QueueAllocation, UsageFold
from lahar.replay.causes.history import ROUTINE
from lahar.replay.causes.waits import WaitingJob
from lahar.replay.core.answer import Answer, Time
from lahar.replay.core.gaps import Span, gaps_in, spans_between
from lahar.replay.core.recording import Recording


class Deficit(Answer):
    """Of the scarcest resource that a queue's pods asked for, were entitled to, and did not get."""

    resource: str
    most: int
    seconds: int
    """How long the queue was short of it in all."""
    amount_seconds: int
    since: Time
    until: Time
    """The end of the last shortage."""


class QueueImpact(Answer):
    queue: str
    deficit: Deficit | None
    evictions: int
    waiting_jobs: int
    """At the end of the log."""
    requested: Resources
    """By those jobs."""
    longest_wait_seconds: int | None

    def describe(self) -> str:
        harms = []
        if deficit := self.deficit:
            amount, length = describe_amount(deficit.resource, deficit.most), deficit.seconds * SECOND
            harms.append(f"up to {amount} below its share for {format_duration(length)}")
        if self.evictions:
            harms.append(f"{counted(self.evictions, 'pod')} evicted")
        if self.waiting_jobs:
            jobs = counted(self.waiting_jobs, "job still waits", "jobs still wait")
            asked = f" for {describe_resources(self.requested)}" if any(self.requested.values()) else ""
            longest = self.longest_wait_seconds
            harms.append(f"{jobs}{asked}{f' (up to {format_duration(longest * SECOND)})' if longest else ''}")
        return "; ".join(harms)


class _Shortage(NamedTuple):
    amount: int
    length: Duration
    """Without the time that the log does not show."""
    since: Instant
    until: Instant


def impact(recording: Recording, waits: Sequence[WaitingJob]) -> tuple[QueueImpact, ...]:
    """The queues that suffered, worst first."""
    deficits = _deficits(recording)
    evictions = Counter(row.queue for row in recording.eviction_rows() if row.queue)
    waiting: dict[str, list[WaitingJob]] = {}
    for wait in waits:
        if wait.queue:
            waiting.setdefault(wait.queue, []).append(wait)
    found = [
        QueueImpact(
            queue=queue,
            deficit=deficits.get(queue),
            evictions=evictions[queue],
            waiting_jobs=len(own := waiting.get(queue, [])),
            requested=total(wait.requested for wait in own),
            longest_wait_seconds=max((wait.seconds for wait in own if wait.seconds), default=None),
        )
        for queue in sorted({*deficits, *evictions, *waiting})
    ]
    return tuple(sorted(found, key=_worst_first))


def _worst_first(each: QueueImpact) -> tuple[object, ...]:
    deficit = (by_importance(each.deficit.resource), -each.deficit.amount_seconds) if each.deficit else ()
    return each.deficit is None, deficit, -each.waiting_jobs, -each.evictions


def _deficits(recording: Recording) -> dict[str, Deficit]:
    period = recording.started_at, recording.head.logged_at
    if not (watched := spans_between(gaps_in(recording, *period), *period)):
        return {}
    series: dict[tuple[str, str], list[QueueAllocation]] = {}
    for row in recording.rows(UsageFold, QUEUE_ALLOCATIONS, "resource != ?", [PODS]):
        series.setdefault((row.resource, row.queue), []).append(row)
    cluster = recording.state()
    parents = {parent for queue in cluster.queues for parent in cluster.ancestors(queue)}
    found: dict[str, Deficit] = {}
    for resource, queue in sorted(series, key=lambda key: by_importance(key[0])):
        if (
            queue not in found
            and queue not in parents
            and (short := list(_shortages(series[resource, queue], watched)))
        ):
            found[queue] = Deficit(
                resource=resource,
                most=max(each.amount for each in short),
                seconds=sum(each.length for each in short) // SECOND,
                amount_seconds=sum(each.amount * each.length for each in short) // SECOND,
                since=short[0].since,
                until=short[-1].until,
            )
    return found


def _shortages(rows: list[QueueAllocation], watched: list[Span]) -> Iterator[_Shortage]:
    """A shortage no longer than a routine start is left out."""
    times = [*(parse_instant(row.at) for row in rows), watched[-1][1]]
    run: list[_Shortage] = []
    for row, (start, end) in zip(rows, pairwise(times), strict=True):
        lacking = min(row.requested, row.deserved or 0) - row.allocated
        length = sum(max(min(end, until) - max(start, since), 0) for since, until in watched)
        if lacking > 0 and length:
            run.append(_Shortage(lacking, length, start, end))
        if (lacking <= 0 and length) or row is rows[-1]:
            yield from run if sum(each.length for each in run) > ROUTINE else ()
            run = []
