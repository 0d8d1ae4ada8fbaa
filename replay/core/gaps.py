"""The stretches of time in which a log does not show what pods did."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

from lahar.domain.aggregates.coverage import Coverage
from lahar.domain.events.evidence import CoverageEstablished, ObservationEnded
from lahar.domain.events.gaps import ChangesArrivedLate, GapMarked
from lahar.domain.instants import Instant
from lahar.replay.core.answer import Answer, Time
from lahar.replay.core.recording import Recording

Span: TypeAlias = tuple[Instant, Instant]
GapCause: TypeAlias = Literal["outside-log", "not-followed", "missed", "partial"]
"""not-followed: only a snapshot, or names. partial: changes are shown, but not the pods that nobody touched."""


class EvidenceGap(Answer):
    since: Time
    until: Time
    cause: GapCause


def gaps_in(recording: Recording, since: Instant, until: Instant) -> list[EvidenceGap]:
    """In order of time. Those of different causes may overlap."""
    found: dict[GapCause, list[EvidenceGap]] = {}
    for start, end, cause in sorted(_gaps(recording, since, until)):
        start, end, earlier = max(start, since), min(end, until), found.setdefault(cause, [])
        if start < end:
            if earlier and earlier[-1].until >= start:
                start, end = earlier[-1].since, max(end, earlier.pop().until)
            earlier.append(EvidenceGap(since=start, until=end, cause=cause))
    return sorted((gap for gaps in found.values() for gap in gaps), key=lambda gap: gap.since)


def spans_between(gaps: Iterable[EvidenceGap], since: Instant, until: Instant) -> list[Span]:
    spans = []
    for gap in gaps:
        spans.append((since, min(gap.since, until)))
        since = max(since, gap.until)
    return [(start, end) for start, end in (*spans, (since, until)) if start < end]


def _gaps(recording: Recording, since: Instant, until: Instant) -> Iterator[tuple[Instant, Instant, GapCause]]:
    head, log = recording.head, recording.log
    yield since, recording.started_at, "outside-log"
    yield head.logged_at, until, "outside-log"
    coverage, start = Coverage(), recording.started_at
    topics = [each.topic for each in (CoverageEstablished, GapMarked, ChangesArrivedLate, ObservationEnded)]
    for entry in recording.entries(topics=topics):
        match event := entry.event:
            case CoverageEstablished():
                yield from _uncovered(coverage, start, entry.logged_at)
                event.apply(coverage)
                start = entry.logged_at
            case GapMarked() if event.about in ("pod", "podgroup", "node"):
                yield event.since, entry.logged_at, "missed"
            case ChangesArrivedLate() if entry.position > 1:
                yield log.head_at(entry.position - 1).logged_at, entry.logged_at, "missed"
            case ObservationEnded() if entry.position < head.position:
                yield entry.logged_at, log.head_at(entry.position + 1).logged_at, "missed"
    yield from _uncovered(coverage, start, head.logged_at)


def _uncovered(coverage: Coverage, since: Instant, until: Instant) -> Iterator[tuple[Instant, Instant, GapCause]]:
    if not coverage.follows("pod"):
        yield since, until, "not-followed"
    elif not coverage.covers("pod", "complete"):
        yield since, until, "partial"
