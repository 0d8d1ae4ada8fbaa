"""The one place that decides why a job waits, and how sure that is."""

from collections.abc import Sequence

from lahar.domain.causes import CauseCode
from lahar.replay.causes.cause import Cause, Confidence, Forecast, Obstacle, SchedulerReport
from lahar.replay.core.assumptions import Assumption, blocking


def weigh(
    reports: Sequence[SchedulerReport],
    obstacles: Sequence[Obstacle],
    forecast: Forecast | None,
    assumptions: Sequence[Assumption],
) -> Cause:
    """Weigh what the scheduler said, what the objects and a rerun show, and what had to be assumed.

    Less evidence must never give another answer that is `confirmed` or `likely`.
    """
    doubts = blocking(assumptions, evicting=False)
    lacks_evidence = any(doubt.fetch for doubt in doubts)
    obstacle = obstacles[0] if obstacles else None
    is_settled = obstacle is not None and (obstacle.is_certain or not doubts)
    is_ambiguous = len({code for report in reports for code in report.codes}) > 1

    def cause(
        code: CauseCode, confidence: Confidence | None, report: SchedulerReport | None = None, *more: Assumption
    ) -> Cause:
        return Cause(
            code=code,
            confidence=confidence,
            report=report,
            obstacles=tuple(obstacles),
            forecast=forecast,
            assumptions=(*more, *assumptions),
            evidence=(report.position,) if report else (),
        )

    # 1. The scheduler and the rerun agree. The rerun also picks among the causes that a message allows.
    for each in obstacles:
        for report in reports:
            if each.code in report.codes and (is_settled or report.codes[0] != "unknown"):
                is_sure = each.is_certain or not lacks_evidence or (report.is_current and not is_ambiguous)
                if is_sure or each is obstacle or not is_settled:
                    return cause(each.code, "confirmed" if is_sure else "possible", report)

    # 2. The scheduler's word stands, unless it may be out of date and a rerun without doubts finds something else.
    if reports and not (is_settled and (not reports[0].is_current or reports[0].codes[0] == "unknown")):
        report, code = reports[0], reports[0].codes[0]
        if code == "unknown":
            return cause(code, None, report)
        is_contradicted = (is_settled or not doubts) and report.source not in ("bind", "controller")
        if is_contradicted or is_ambiguous or (lacks_evidence and not report.is_current):
            return cause(code, "possible", report, Assumption(code="report-trusted"))
        return cause(code, "confirmed", report)

    # 3. The scheduler gave no reason, and the objects or the rerun have one.
    if obstacle and obstacle.code != "unknown":
        return cause(obstacle.code, "likely" if is_settled else "possible")

    # 4. A rerun that finds no obstacle proves something only if it lacked nothing.
    return cause("passed-over", "likely") if forecast and not (doubts or obstacle) else cause("unknown", None)
