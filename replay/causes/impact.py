"""Who suffered: how far each queue fell below its share, what it lost to evictions, and what still waits in it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from lahar.domain.instants import SECOND, Duration, parse_instant
from lahar.domain.resources import PODS, Resources, total
from lahar.domain.units import by_importance
from lahar.projections.usage import QUEUE_ALLOCATIONS, QueueAllocation, UsageFold
from lahar.replay.causes.history import ROUTINE
from lahar.replay.causes.waits import WaitingJob
from lahar.replay.core.answer import Answer
from lahar.replay.core.gaps import Span, gaps_in, spans_between
from lahar.replay.core.recording import Recording


class Deficit(Answer):
    """Of the scarcest resource that a queue's pods asked for, were entitled to, and did not get."""

    resource: str
    most: int
    seconds: int
    """How long the queue was short of it in all."""
    amount_seconds: int


class QueueImpact(Answer):
    queue: str
    deficit: Deficit | None
    evictions: int
    waiting_jobs: int
    """At the end of the log."""
    requested: Resources
    """By those jobs."""
    longest_wait_seconds: int | None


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
                most=max(amount for amount, _ in short),
                seconds=sum(length for _, length in short) // SECOND,
                amount_seconds=sum(amount * length for amount, length in short) // SECOND,
            )
    return found


def _shortages(rows: list[QueueAllocation], watched: list[Span]) -> Iterator[tuple[int, Duration]]:
    """Each amount with how long it was lacking. A shortage no longer than a routine start is left out."""
    times = [*(parse_instant(row.at) for row in rows), watched[-1][1]]
    run: list[tuple[int, Duration]] = []
    for row, (start, end) in zip(rows, pairwise(times), strict=True):
        lacking = min(row.requested, row.deserved or 0) - row.allocated
        length = sum(max(min(end, until) - max(start, since), 0) for since, until in watched)
        if lacking > 0 and length:
            run.append((lacking, length))
        if (lacking <= 0 and length) or row is rows[-1]:
            yield from run if sum(length for _, length in run) > ROUTINE else ()
            run = []
