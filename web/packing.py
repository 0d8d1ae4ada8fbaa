"""Stories as the compact lists that assets/model.js reads. Times become milliseconds."""

from collections.abc import Sequence
from typing import Any

from lahar.domain.identity import subject
from lahar.domain.instants import DAY, EPOCH, Instant, format_instant, parse_instant
from lahar.domain.resources import CPU, PODS, is_gpu
from lahar.domain.units import by_importance
from lahar.replay.core.subjects import job_name_of
from lahar.replay.report.reporting import IncidentReport
from lahar.replay.report.spans import JobLine
from lahar.replay.report.timeline import Timeline
from lahar.replay.why.explanation import Account

_LONGEST_SIMULATION = 3650 * DAY


def pack(reports: Sequence[IncidentReport]) -> dict[str, Any]:
    timelines = [report.timeline for report in reports]
    wanted = {row.resource for each in timelines for row in each.allocations if row.requested or row.reported}
    wanted.update(name for each in timelines for stay in each.stays for name in stay.request or ())
    return {
        "from": _ms(min(map(_first_activity, timelines))),
        "to": _ms(max(min(each.end for each in timelines), *map(_last_activity, timelines))),
        "resources": sorted(wanted - {PODS} or {CPU}, key=lambda name: (not is_gpu(name), by_importance(name))),
        "runs": [_Packer(report).run() for report in reports],
    }


def _first_activity(drawn: Timeline) -> Instant:
    """Nodes and queues may be months older than the incident, and undated objects sit at the fixed epoch."""
    starts = [span.start for line in drawn.jobs for span in line.spans] + [each.at for each in drawn.evictions]
    is_dated = drawn.end > EPOCH + _LONGEST_SIMULATION
    return min((start for start in starts if start > EPOCH or not is_dated), default=drawn.end)


def _last_activity(drawn: Timeline) -> Instant:
    return max((span.end or span.start for line in drawn.jobs for span in line.spans), default=drawn.start)


def _ms(instant: Instant) -> int:
    """Rounded up, so that `why --at` with this time sees the event."""
    return -(-instant // 1000)


def _optional_ms(instant: Instant | None) -> int | None:
    return None if instant is None else _ms(instant)


class _Packer:
    def __init__(self, report: IncidentReport) -> None:
        self._report, self._timeline = report, report.timeline
        self._explanations: list[Any] = []
        self._requests: dict[tuple[tuple[str, int], ...], int] = {}
        self._lines = report.timeline.jobs
        self._rows = {subject(line.kind, line.name): row for row, line in enumerate(self._lines)}

    def run(self) -> dict[str, Any]:
        stays, evictions = self._stays(), self._evictions()
        return {
            "label": self._report.label,
            "log": self._report.log,
            "end": _ms(self._timeline.end),
            "jobs": [self._job(line) for line in self._lines],
            "stays": stays,
            "requests": [dict(request) for request in self._requests],
            "evictions": evictions,
            "findings": self._findings(),
            "queues": self._queues(),
            "nodes": [
                (name, [(_ms(since), allocatable, trouble) for since, allocatable, trouble in conditions])
                for name, conditions in self._timeline.nodes.items()
            ],
            "explanations": self._explanations,
        }

    def _job(self, line: JobLine) -> tuple[Any, ...]:
        name, spans = subject(line.kind, line.name), []
        for span in line.spans:
            wait = self._report.waits.get((name, span.start))
            explanation = wait and (self._explanation(wait.account), format_instant(wait.at))
            spans.append((span.state, _ms(span.start), _ms(span.end or self._timeline.end), explanation))
        return name, job_name_of(line.name), line.queue, line.priority_class, spans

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

    def _findings(self) -> list[tuple[Any, ...]]:
        victims = {subject("pod", each.pod): self._row(each.podgroup, each.pod) for each in self._timeline.evictions}
        return [
            (
                finding.subject,
                self._rows.get(finding.subject, victims.get(finding.subject)),
                finding.verdict,
                finding.rule,
                finding.summary,
                _ms(finding.since),
                _ms(finding.until or self._timeline.end),
            )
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

    def _explanation(self, account: Account) -> int:
        statements = account.headline, *account.statements
        self._explanations.append([(each.text, each.basis, each.sources, each.details) for each in statements])
        return len(self._explanations) - 1
