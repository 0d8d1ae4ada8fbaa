"""What of each answer is a team's to see. Whatever is kept then goes through the screen, so no name rests on this."""

from dataclasses import replace

from lahar.domain.identity import subject
from lahar.replay.diagnosis import Diagnosis
from lahar.replay.live.hiding import Screen
from lahar.replay.report.reporting import IncidentReport
from lahar.replay.usage import Usage


def team_diagnosis(diagnosis: Diagnosis, screen: Screen) -> Diagnosis:
    return screen.hide(_own_diagnosis(diagnosis, screen))


def team_usage(usage: Usage, screen: Screen) -> Usage:
    tables = {name: getattr(usage, name) for name in ("rows", "losses", "waits")}
    own = {name: [row for row in rows if screen.shows(f"{usage.by}/{row.name}")] for name, rows in tables.items()}
    return screen.hide(usage.model_copy(update=own))


def team_report(report: IncidentReport, screen: Screen) -> IncidentReport:
    """Other teams' pods stay on their nodes, without their jobs, so that a full node is drawn full."""
    drawn = report.timeline

    def is_own(*pods: str | None) -> bool:
        return any(pod and screen.shows(subject("pod", pod)) for pod in pods)

    own = replace(
        drawn,
        jobs=[line for line in drawn.jobs if screen.shows(subject(line.kind, line.name))],
        stays=[stay if is_own(stay.pod) else replace(stay, job=None) for stay in drawn.stays],
        allocations=[row for row in drawn.allocations if screen.shows(subject("queue", row.queue))],
        evictions=[each for each in drawn.evictions if is_own(each.pod, each.for_pod)],
    )
    return screen.hide(replace(report, log=None, diagnosis=_own_diagnosis(report.diagnosis, screen), timeline=own))


def _own_diagnosis(diagnosis: Diagnosis, screen: Screen) -> Diagnosis:
    """What is about the scheduler itself quotes its log, which may name anything, so it is left out."""
    return Diagnosis(
        findings=tuple(each for each in diagnosis.findings if screen.shows(each.subject)),
        unchecked=tuple(each for each in diagnosis.unchecked if each.subject is None or screen.shows(each.subject)),
        checked=diagnosis.checked,
        check=diagnosis.check,
        waits=tuple(each for each in diagnosis.waits if screen.shows(each.subject)),
        impact=tuple(each for each in diagnosis.impact if screen.shows(subject("queue", each.queue))),
    )
