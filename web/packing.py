"""Reports as the compact lists that assets/model.js reads. Times become milliseconds."""

from collections.abc import Sequence
from typing import Any

from lahar.domain.identity import subject
from lahar.domain.instants import DAY, EPOCH, Instant, format_duration, format_instant, parse_instant, to_datetime
from lahar.domain.resources import CPU, PODS, is_gpu
from lahar.domain.units import by_importance, counted
from lahar.replay.causes import WaitingJob
from lahar.replay.causes.impact import QueueImpact
from lahar.replay.core.answer import Answer
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis import Diagnosis
from lahar.replay.report.reporting import IncidentReport
from lahar.replay.report.spans import JobLine
from lahar.replay.report.timeline import Timeline
from lahar.replay.why.explanation import Account

_LONGEST_SIMULATION = 3650 * DAY
_UNREAD: dict[str, Any] = {"uid": True, "headline": {"positions"}, "statements": {"__all__": {"positions"}}}


def pack(reports: Sequence[IncidentReport]) -> dict[str, Any]:
    timelines = [report.timeline for report in reports]
    wanted = {row.resource for each in timelines for row in each.allocations if row.requested or row.reported}
    wanted.update(name for each in timelines for stay in each.stays for name in stay.request or ())
    return {
        "subtitle": _subtitle(reports[0]),
        "from": _ms(min(map(_first_activity, timelines))),
        "to": _ms(max(min(each.end for each in timelines), *map(_last_activity, timelines))),
        "resources": sorted(wanted - {PODS} or {CPU}, key=lambda name: (not is_gpu(name), by_importance(name))),
        "runs": [_Packer(report).run() for report in reports],
    }


def _subtitle(report: IncidentReport) -> str:
    drawn = report.timeline
    counts = (
        counted(len(drawn.jobs), "job"),
        counted(len(drawn.nodes), "node"),
        counted(len(drawn.evictions), "eviction"),
    )
    span = f"{format_duration(drawn.end - drawn.start)} up to {to_datetime(drawn.end):%Y-%m-%d %H:%M:%S} UTC"
    return " · ".join((span if drawn.end > EPOCH else "undated", *counts))


def _first_activity(drawn: Timeline) -> Instant:
    """Nodes and queues may be months older than the incident, and undated objects sit at the fixed epoch."""
    starts = [span.start for line in drawn.jobs for span in line.spans] + [each.at for each in drawn.evictions]
    return min((start for start in starts if start > EPOCH or not _is_dated(drawn)), default=drawn.end)


def _is_dated(drawn: Timeline) -> bool:
    return drawn.end > EPOCH + _LONGEST_SIMULATION


def _last_activity(drawn: Timeline) -> Instant:
    return max((span.end or span.start for line in drawn.jobs for span in line.spans), default=drawn.start)


def _ms(instant: Instant) -> int:
    """Rounded up, so that `why --at` with this time sees the event."""
    return -(-instant // 1000)


def _optional_ms(instant: Instant | None) -> int | None:
    return None if instant is None else _ms(instant)


def without_findings(diagnosis: Diagnosis) -> str:
    """What stands in their place."""
    if not diagnosis.unchecked:
        return "No rule found a fault."
    rules = len(diagnosis.checked) + len({each.rule for each in diagnosis.unchecked} - set(diagnosis.checked))
    return f"No fault was found, but that is no all-clear: {len(diagnosis.checked)} of {rules} rules could be checked."


def _impact(harmed: QueueImpact) -> dict[str, Any]:
    times = {"since": _ms(harmed.deficit.since), "until": _ms(harmed.deficit.until)} if harmed.deficit else {}
    return {"queue": harmed.queue, "text": harmed.describe(), **times}


def _wait(wait: WaitingJob, forecast: Answer | None) -> dict[str, Any]:
    return {
        **wait.model_dump(
            include={"subject", "cause", "confidence", "summary", "remedy", "seconds", "queue", "to_settle"}
        ),
        "label": job_name_of(wait.subject.partition("/")[2]),
        "since": _optional_ms(wait.since),
        "forecast": forecast,
    }


class _Packer:
    def __init__(self, report: IncidentReport) -> None:
        self._report, self._timeline = report, report.timeline
        self._explanations: list[Any] = []
        self._requests: dict[tuple[tuple[str, int], ...], int] = {}
        self._lines = report.timeline.jobs
        self._rows = {subject(line.kind, line.name): row for row, line in enumerate(self._lines)}

    def run(self) -> dict[str, Any]:
        stays, evictions, diagnosis = self._stays(), self._evictions(), self._report.diagnosis
        placed = {stay.pod for stay in self._timeline.stays if stay.job}
        return {
            "label": self._report.label,
            "log": self._report.log,
            "end": _ms(self._timeline.end),
            "cut": _ms(self._timeline.start) if self._timeline.is_cut else None,
            "undated": _ms(EPOCH) if self._timeline.end == EPOCH or _is_dated(self._timeline) else None,
            "jobs": [self._job(line, placed) for line in self._lines],
            "stays": stays,
            "requests": [dict(request) for request in self._requests],
            "evictions": evictions,
            "findings": self._findings(),
            "crashes": [
                {"cause": each.cause, "sources": each.sources, "since": _ms(each.since), "until": _ms(each.until)}
                for each in diagnosis.crashes
            ],
            "without_findings": without_findings(diagnosis),
            "unchecked": diagnosis.unchecked,
            "impact": [_impact(each) for each in diagnosis.impact],
            "waits": [_wait(each, self._report.starts.get(each.subject)) for each in diagnosis.waits],
            "usage": self._report.usage,
            "queues": self._queues(),
            "nodes": [
                (name, [(_ms(since), allocatable, trouble) for since, allocatable, trouble in conditions])
                for name, conditions in self._timeline.nodes.items()
            ],
            "explanations": self._explanations,
        }

    def _job(self, line: JobLine, placed: set[str]) -> tuple[Any, ...]:
        name, spans = subject(line.kind, line.name), []
        for span in line.spans:
            wait = self._report.waits.get((name, span.start))
            explanation = wait and self._explanation(
                wait.account,
                at=format_instant(wait.at),
                cause=wait.cause,
                confidence=wait.confidence,
                remedies_untried=wait.remedies_untried,
            )
            spans.append((span.state, _ms(span.start), _ms(span.end or self._timeline.end), explanation))
        return name, job_name_of(line.name), line.queue, line.priority_class, spans, sorted(line.pods - placed)

    def _stays(self) -> list[tuple[Any, ...]]:
        return [
            (
                stay.pod,
                stay.job and self._rows[subject(stay.job.kind, stay.job.name)],
                stay.node,
                stay.request and self._requests.setdefault(tuple(stay.request.items()), len(self._requests)),
                _ms(stay.start),
                _optional_ms(stay.leaving_since),
                _optional_ms(stay.end),
            )
            for stay in self._timeline.stays
        ]

    def _evictions(self) -> list[tuple[Any, ...]]:
        packed = []
        for each in self._timeline.evictions:
            account = self._report.evictions.get(each.uid)
            rows = self._row(each.podgroup, each.pod), self._row(each.for_podgroup, each.for_pod)
            explanation = account and self._explanation(account)
            packed.append((_ms(each.at), each.pod, each.uid, *rows, each.basis == "inferred", explanation))
        return packed

    def _findings(self) -> list[dict[str, Any]]:
        rows = {subject("pod", pod): row for row, line in enumerate(self._lines) for pod in line.pods} | self._rows
        rows_of_victims = {
            subject("pod", each.pod): self._row(each.podgroup, each.pod) for each in self._timeline.evictions
        }
        return [
            {
                **finding.model_dump(
                    include={"subject", "verdict", "rule", "summary", "details", "remedy", "ongoing", "sources"}
                ),
                "label": job_name_of(finding.subject),
                "job": rows_of_victims.get(finding.subject, rows.get(finding.subject)),
                "since": _ms(finding.since),
                "until": _ms(finding.until),
            }
            for finding in self._report.diagnosis.findings
        ]

    def _queues(self) -> list[tuple[Any, ...]]:
        queues: dict[str, dict[str, dict[int, tuple[int | None, ...]]]] = {}
        for row in self._timeline.allocations:
            at = _ms(parse_instant(row.at))
            figures = at, row.requested, row.allocated, row.deserved, row.reported, row.capability
            queues.setdefault(row.queue, {}).setdefault(row.resource, {})[at] = figures
        return [
            (queue, [(resource, list(rows.values())) for resource, rows in series.items()])
            for queue, series in sorted(queues.items())
        ]

    def _row(self, group: str | None, pod: str | None) -> int | None:
        return self._rows.get(subject("podgroup", group) if group else subject("pod", pod or ""))

    def _explanation(self, account: Account, **rest: object) -> int:
        """The part of `why -o json` that the page reads."""
        self._explanations.append({"accounts": [account.model_dump(exclude=_UNREAD)], **rest})
        return len(self._explanations) - 1
