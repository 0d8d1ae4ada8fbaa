"""What a report tells of one log: its findings, its timeline, and the explanations behind its clicks."""

from dataclasses import dataclass
from typing import NamedTuple

from lahar.domain.identity import subject
from lahar.domain.instants import Instant, format_instant
from lahar.projections.projector import Progress
from lahar.replay.diagnosis import Diagnosis, diagnose
from lahar.replay.recording import Recording
from lahar.replay.subjects import Reference
from lahar.replay.timeline.building import Timeline, timeline
from lahar.replay.timeline.jobs import JobLine, Span
from lahar.replay.why.explainer import Explainer
from lahar.replay.why.statements import Account

MOST_EXPLAINED = 500

_WAITS = ("unadmitted", "waiting", "partial")


class ExplainedWait(NamedTuple):
    at: Instant
    account: Account


@dataclass
class Story:
    label: str
    log: str | None
    """The name to give to --log, unless the log was a temporary one."""
    diagnosis: Diagnosis
    timeline: Timeline
    evictions: dict[str, Account]
    """By the victim's UID."""
    waits: dict[tuple[str, Instant], ExplainedWait]
    """By the job's subject and the start of the wait."""


def tell(
    recording: Recording,
    label: str,
    *,
    is_kept: bool = True,
    most_explained: int = MOST_EXPLAINED,
    progress: Progress | None = None,
) -> Story:
    """Explanations run the scheduler, so only so many evictions and waits get one: those in findings come first."""
    diagnosis = diagnose(recording, progress=progress)
    drawn = timeline(recording, progress)
    flagged = {each for finding in diagnosis.findings for each in (finding.subject, *finding.related)}
    explainer = Explainer(recording)

    evictions = sorted(drawn.evictions, key=lambda each: subject("pod", each.pod) not in flagged)[:most_explained]
    accounts = {account.uid: account for account in explainer.evictions(evictions)}

    chosen = _worst_waits(drawn, flagged)[:most_explained]
    waits = {}
    for done, (line, span) in enumerate(sorted(chosen, key=lambda wait: _middle(wait[1], drawn.end)), 1):
        at = _middle(span, drawn.end)
        explanation = explainer.explain(Reference(line.kind, line.name), at=format_instant(at))
        waits[subject(line.kind, line.name), span.start] = ExplainedWait(at, explanation.accounts[0])
        if progress:
            progress(done, len(chosen))
    return Story(label, recording.log.name if is_kept else None, diagnosis, drawn, accounts, waits)


def _worst_waits(drawn: Timeline, flagged: set[str]) -> list[tuple[JobLine, Span]]:
    def urgency(wait: tuple[JobLine, Span]) -> tuple[bool, int]:
        line, span = wait
        return subject(line.kind, line.name) not in flagged, span.start - (span.end or drawn.end)

    return sorted(((line, span) for line in drawn.jobs for span in line.spans if span.state in _WAITS), key=urgency)


def _middle(span: Span, end_of_log: Instant) -> Instant:
    """Its last moments show the room that ended it, so its middle says more. One that lasts is told as it is now."""
    return end_of_log if span.end is None else (span.start + span.end) // 2
