"""What a report shows of one log: its findings, its timeline, and the explanations behind its clicks."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple, TypeAlias, TypeVar, get_args

from lahar.domain.causes import CauseCode
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.identity import UNNAMED, subject
from lahar.domain.instants import SECOND, Duration, Instant, format_instant
from lahar.domain.progress import Progress
from lahar.replay.causes import Confidence
from lahar.replay.causes.history import ROUTINE
from lahar.replay.causes.reports import Reports
from lahar.replay.core.answer import Answer
from lahar.replay.core.recording import Recording
from lahar.replay.core.subjects import Reference, job_name_of
from lahar.replay.diagnosis import Diagnosis
from lahar.replay.diagnosis.examination import Examiner
from lahar.replay.report.spans import JobLine, Span
from lahar.replay.report.timeline import Timeline, timeline
from lahar.replay.usage import Grouping, Usage, usages
from lahar.replay.why.explainer import Explainer
from lahar.replay.why.explanation import Account, stated

EXPLAINING_TIME = 60 * SECOND

_WAITS = ("unadmitted", "waiting", "partial")
_MOST_EXPLAINED = 5000
"""Of evictions, and of waits. It bounds the size of the page."""
_FOR_REMEDIES = 1 / 4
_T = TypeVar("_T")
_Wait: TypeAlias = tuple[JobLine, Span]


class ExplainedWait(NamedTuple):
    at: Instant
    cause: CauseCode
    confidence: Confidence | None
    account: Account
    remedies_untried: bool


@dataclass
class IncidentReport:
    label: str
    log: str | None
    """The name to give to --log, unless the log was a temporary one."""
    diagnosis: Diagnosis
    timeline: Timeline
    evictions: dict[str, Account] = field(default_factory=dict)
    """By the victim's UID."""
    waits: dict[tuple[str, Instant], ExplainedWait] = field(default_factory=dict)
    """By the job's subject and the start of the wait."""
    usage: list[Usage] = field(default_factory=list)
    """By queue, and by namespace."""
    starts: Mapping[str, Answer] = field(default_factory=dict)
    """What `forecast_starts` gives. It runs a simulation, so the caller adds it."""

    @property
    def unexplained(self) -> int:
        """Evictions and waits that there was no time or room for."""
        waits = sum(span.state in _WAITS for line in self.timeline.jobs for span in line.spans)
        return len(self.timeline.evictions) - len(self.evictions) + waits - len(self.waits)


def report_of(recording: Recording, diagnosis: Diagnosis, label: str, after: int = 0) -> IncidentReport:
    """For a page that asks for explanations and usage when it needs them. The timeline starts at a position."""
    return IncidentReport(label, recording.log.name, diagnosis, timeline(recording, after=after))


def build_report(
    recording: Recording,
    label: str,
    *,
    is_kept: bool = True,
    explaining_time: Duration = EXPLAINING_TIME,
    progress: Progress | None = None,
) -> IncidentReport:
    examiner = Examiner(recording)
    diagnosis = examiner.diagnose(progress)
    report = IncidentReport(label, recording.log.name if is_kept else None, diagnosis, timeline(recording, progress))
    report.usage = usages(recording, get_args(Grouping))
    report.waits = dict(_unseen_waits(recording, report.timeline))
    _explain(report, Explainer(recording, replayer=examiner.replayer), explaining_time, progress)
    return report


def _unseen_waits(recording: Recording, drawn: Timeline) -> Iterator[tuple[tuple[str, Instant], ExplainedWait]]:
    """Those that ended before the first list or history of pods, and that no scheduler spoke of.

    The log has only the objects that survived from then, so a rerun would be of a cluster that never was.
    """
    changes = recording.entries(topics=[CoverageEstablished.topic])
    seen_at = next((e.logged_at for e in changes if recording.coverage(e.position).covers("pod", "changes")), 0)
    text = f"The cause is unknown: the evidence shows the cluster only from {format_instant(seen_at)} on."
    advice = stated("unknown", "An audit log, Events or the scheduler's log from the time of this wait would tell.")
    account = Account(uid="", headline=stated("unknown", text), statements=(advice,))
    reported_at = Reports(recording).first_times()
    for line in drawn.jobs:
        names = line.name, job_name_of(line.name), *line.pods, f"default/{UNNAMED}"
        until = min(seen_at, *(reported_at.get(name, seen_at) for name in names))
        for span in line.spans:
            if span.state in _WAITS and (span.end or seen_at) < seen_at and (at := _middle(span, drawn.end)) < until:
                yield (subject(line.kind, line.name), span.start), ExplainedWait(at, "unknown", None, account, False)


def _explain(report: IncidentReport, explainer: Explainer, allowed: Duration, progress: Progress | None) -> None:
    """Explaining runs the scheduler, so its CPU time is limited. Jobs that still wait come first, the longest first."""
    started, total, end = time.process_time(), report.unexplained + len(report.waits), report.timeline.end
    flagged = {each for finding in report.diagnosis.findings for each in (finding.subject, *finding.related)}
    by_urgency = sorted(report.timeline.evictions, key=lambda each: subject("pod", each.pod) not in flagged)
    evictions = _in_sweeps(by_urgency, lambda each: each.at)
    lasting, ended = _worst_waits(report, flagged)
    current, past = islice(lasting, _MOST_EXPLAINED), _in_sweeps(ended, lambda wait: _middle(wait[1], end))

    def within(part: float, pending: Iterator[_T]) -> Iterator[_T]:
        while (time.process_time() - started) * SECOND < allowed * part and (each := next(pending, None)) is not None:
            yield each
            if progress:
                progress(len(report.evictions) + len(report.waits), total)

    def explain_waits(waits: Iterator[_Wait]) -> None:
        for line, span in waits:
            at = _middle(span, end)
            # Remedies cost far more than causes, so they get only the first part of the time.
            tries = None if (time.process_time() - started) * SECOND < allowed * _FOR_REMEDIES else False
            answer = explainer.explain(Reference(line.kind, line.name), at=format_instant(at), remedies=tries)
            explained = ExplainedWait(at, answer.cause, answer.confidence, answer.accounts[0], answer.remedies_untried)
            report.waits[subject(line.kind, line.name), span.start] = explained

    def explain_evictions(part: float) -> None:
        for eviction in within(part, evictions):
            report.evictions.update((account.uid, account) for account in explainer.evictions([eviction]))

    explainer.prepare_for(report.diagnosis.waits[:_MOST_EXPLAINED] if allowed else ())
    explain_waits(within(1 / 2, current))
    explain_evictions(3 / 4)
    explain_waits(within(1, chain(current, past)))
    explain_evictions(1)


def _in_sweeps(by_urgency: Sequence[_T], moment: Callable[[_T], Instant]) -> Iterator[_T]:
    """In ever larger batches, each in the order of time: going back costs far more than going on."""
    start = 0
    while start < min(len(by_urgency), _MOST_EXPLAINED):
        stop = min(2 * start + 4, _MOST_EXPLAINED)
        yield from sorted(by_urgency[start:stop], key=moment)
        start = stop


def _worst_waits(report: IncidentReport, flagged: set[str]) -> tuple[list[_Wait], list[_Wait]]:
    """Those that last, and those that ended. A lasting wait may be older than its span, as when a pod has finished."""
    places = {wait.subject: place for place, wait in enumerate(report.diagnosis.waits)}
    lasting: list[tuple[tuple[int, int], _Wait]] = []
    ended: list[tuple[tuple[int, int], _Wait]] = []
    for line in report.timeline.jobs:
        name = subject(line.kind, line.name)
        for span in (span for span in line.spans if span.state in _WAITS and (name, span.start) not in report.waits):
            if span.end is None:
                lasting.append(((places.get(name, len(places)), span.start), (line, span)))
            else:
                length = span.end - span.start
                ended.append(((name not in flagged or length <= ROUTINE, -length), (line, span)))
    first, second = ([wait for _, wait in sorted(waits, key=itemgetter(0))] for waits in (lasting, ended))
    return first, second


def _middle(span: Span, end_of_log: Instant) -> Instant:
    """A wait's last moments show the room that ended it, so its middle says more. An open one is taken at its end."""
    return end_of_log if span.end is None else (span.start + span.end) // 2
