"""The jobs that fare differently in two runs, and whether that is more than chance."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median_low, mode

from lahar.domain.instants import SECOND
from lahar.replay.core.answer import Answer, Time
from lahar.simulation.bands import spread
from lahar.simulation.measures.job_metrics import Outcome
from lahar.simulation.reports import JobRow, Report, seconds

SAME_START = 5 * SECOND
"""Starts this close count as the same: a real scheduler's cycles and controllers drift by a few seconds."""


class JobRun(Answer):
    """One job in one run."""

    started_at: Time | None
    wait: float | None
    ended_at: Time | None
    outcome: Outcome
    evictions: int


class JobDifference(Answer):
    kind: str
    name: str
    queue: str
    priority_class: str | None
    happened: JobRun | None
    unchanged: JobRun | None
    changed: JobRun | None
    """None when the job is not in that run."""
    starts_later_by: float | None
    """In seconds, and negative when sooner. None unless it starts on both sides of the comparison."""
    run_time_known: bool
    is_real: bool
    """Whether it lies outside what the reruns with nothing changed give for this job."""


class Agreement(Answer):
    """How well our scheduler, with nothing changed, retraces what happened."""

    jobs: int
    """That had not started at the moment. 0 when the log does not outlast it."""
    same_start: int
    """Of those, the ones that start when they really did, and the ones that start in neither."""


def job_differences(
    shown: Mapping[str, Report], ensemble: Mapping[str, Sequence[Report]], guessed: set[str]
) -> list[JobDifference]:
    """Between the last two of the runs shown. The real ones first, and then the largest."""
    return sorted(_differences(shown, ensemble, guessed), key=lambda job: (not job.is_real, _largest_first(job)))


def _differences(
    runs: Mapping[str, Report], ensemble: Mapping[str, Sequence[Report]], guessed: set[str]
) -> Iterator[JobDifference]:
    usual, compared = (
        [{row.key: row for row in report.timeline} for report in reports]
        for reports in (ensemble["unchanged"], ensemble["changed"] or [runs["happened"]])
    )
    rows = {name: {row.key: row for row in report.timeline} for name, report in runs.items()}
    before, after = (rows[name] for name in list(runs)[-2:])
    for key, row in {**before, **after}.items():
        old, new = before.get(key), after.get(key)
        if old and new and _same_start(old, new) and (old.outcome, old.evictions) == (new.outcome, new.evictions):
            continue
        shift = new.started_at - old.started_at if old and new and old.started_at and new.started_at else None
        yield JobDifference(
            kind=row.kind,
            name=row.name,
            queue=row.queue,
            priority_class=row.priority_class,
            happened=_job_run(rows["happened"].get(key)),
            unchanged=_job_run(rows["unchanged"].get(key)),
            changed=_job_run(rows.get("changed", {}).get(key)),
            starts_later_by=None if shift is None else seconds(shift),
            run_time_known=not guessed & {key, row.name},
            is_real=_is_beyond_noise([run.get(key) for run in usual], [run.get(key) for run in compared]),
        )


def _is_beyond_noise(usual: Sequence[JobRow | None], compared: Sequence[JobRow | None]) -> bool:
    """In when the job starts, in how often it is evicted, or in how it ends."""
    before, after = ([row for row in rows if row] for rows in (usual, compared))
    if not (before and after):
        return True
    for measure, slack in (_start, SAME_START), (_evictions, 0):
        low, high = spread([measure(row) for row in before])
        if not low - slack <= median_low(map(measure, after)) <= high + slack:
            return True
    return mode(row.outcome for row in after) not in {row.outcome for row in before}


def _start(row: JobRow) -> float:
    return row.started_at or float("inf")


def _evictions(row: JobRow) -> float:
    return row.evictions


def _same_start(one: JobRow, other: JobRow) -> bool:
    if one.started_at is None or other.started_at is None:
        return one.started_at == other.started_at
    return abs(one.started_at - other.started_at) <= SAME_START


def _job_run(row: JobRow | None) -> JobRun | None:
    if row is None:
        return None
    wait = None if row.started_at is None else seconds(max(row.started_at - row.submitted_at, 0))
    return JobRun(
        started_at=row.started_at, wait=wait, ended_at=row.ended_at, outcome=row.outcome, evictions=row.evictions
    )


def _largest_first(difference: JobDifference) -> tuple[float, str]:
    """A job that starts in one run and not in the other comes before any that merely moves."""
    job_runs = [job_run for job_run in (difference.happened, difference.unchanged, difference.changed) if job_run]
    if difference.starts_later_by is None and any(job_run.started_at for job_run in job_runs[-2:]):
        return float("-inf"), difference.name
    return -abs(difference.starts_later_by or 0), difference.name


def agreement_of(happened: Report, unchanged: Report) -> Agreement:
    if happened.until - happened.since <= SAME_START:
        return Agreement(jobs=0, same_start=0)
    ours = {row.key: row for row in unchanged.timeline}
    undecided = [row for row in happened.timeline if row.started_at is None or row.started_at >= happened.since]
    same = 0
    for row in undecided:
        if rerun := ours.get(row.key):
            same += _same_start(row, rerun) or (row.started_at is None and (rerun.started_at or 0) > happened.until)
    return Agreement(jobs=len(undecided), same_start=same)
