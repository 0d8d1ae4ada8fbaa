"""What a report shows of one log: its findings, its timeline, and the explanations behind its clicks."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from lahar.domain.identity import subject
from lahar.domain.instants import SECOND, Duration, Instant, format_instant
from lahar.domain.progress import Progress
from lahar.replay.core.recording import Recording
from lahar.replay.core.subjects import Reference
from lahar.replay.diagnosis import Diagnosis, diagnose
from lahar.replay.report.spans import JobLine, Span
from lahar.replay.report.timeline import Timeline, timeline
from lahar.replay.why.explainer import Explainer
from lahar.replay.why.explanation import Account

EXPLAINING_TIME = 60 * SECOND

_WAITS = ("unadmitted", "waiting", "partial")
_MOST_EXPLAINED = 5000
"""Of evictions, and of waits. It bounds the size of the page."""
_T = TypeVar("_T")


class ExplainedWait(NamedTuple):
    at: Instant
    account: Account


@dataclass
class IncidentReport:
    label: str
    log: str | None
    """The name to give to --log, unless the log was a temporary one."""
    diagnosis: Diagnosis
    timeline: Timeline
    evictions: dict[str, Account]
    """By the victim's UID."""
    waits: dict[tuple[str, Instant], ExplainedWait]
    """By the job's subject and the start of the wait."""
    unexplained: int
    """Evictions and waits that there was no time or room for."""


def build_report(
    recording: Recording,
    label: str,
    *,
    is_kept: bool = True,
    explaining_time: Duration = EXPLAINING_TIME,
    progress: Progress | None = None,
) -> IncidentReport:
    """Explaining runs the scheduler, so its time is limited. What findings name comes first, then the longest waits."""
    diagnosis = diagnose(recording, progress=progress)
    drawn = timeline(recording, progress)
    flagged = {each for finding in diagnosis.findings for each in (finding.subject, *finding.related)}
    evictions = sorted(drawn.evictions, key=lambda each: subject("pod", each.pod) not in flagged)
    waits = _worst_waits(drawn, flagged)
    report = IncidentReport(
        label, recording.log.name if is_kept else None, diagnosis, drawn, {}, {}, len(evictions) + len(waits)
    )
    explainer, started, total = Explainer(recording), time.monotonic(), report.unexplained

    def has_time(part: float) -> bool:
        if progress:
            progress(total - report.unexplained, total)
        return (time.monotonic() - started) * SECOND < explaining_time * part

    for eviction in _in_sweeps(evictions, lambda each: each.at):
        if not has_time(1 / 2 if waits else 1):
            break
        report.evictions.update((account.uid, account) for account in explainer.evictions([eviction]))
        report.unexplained -= 1
    for line, span in _in_sweeps(waits, lambda wait: _middle(wait[1], drawn.end)):
        if not has_time(1):
            break
        at = _middle(span, drawn.end)
        explanation = explainer.explain(Reference(line.kind, line.name), at=format_instant(at))
        report.waits[subject(line.kind, line.name), span.start] = ExplainedWait(at, explanation.accounts[0])
        report.unexplained -= 1
    return report


def _in_sweeps(by_urgency: Sequence[_T], moment: Callable[[_T], Instant]) -> Iterator[_T]:
    """In ever larger batches, each in the order of time: going back costs far more than going on."""
    start = 0
    while start < min(len(by_urgency), _MOST_EXPLAINED):
        stop = min(2 * start + 16, _MOST_EXPLAINED)
        yield from sorted(by_urgency[start:stop], key=moment)
        start = stop


def _worst_waits(drawn: Timeline, flagged: set[str]) -> list[tuple[JobLine, Span]]:
    def urgency(wait: tuple[JobLine, Span]) -> tuple[bool, int]:
        line, span = wait
        return subject(line.kind, line.name) not in flagged, span.start - (span.end or drawn.end)

    return sorted(((line, span) for line in drawn.jobs for span in line.spans if span.state in _WAITS), key=urgency)


def _middle(span: Span, end_of_log: Instant) -> Instant:
    """A wait's last moments show the room that ended it, so its middle says more. An open one is taken at its end."""
    return end_of_log if span.end is None else (span.start + span.end) // 2
