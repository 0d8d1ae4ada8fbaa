"""The text of `whatif`."""

from lahar.cli.terminal import say, suggest, table
from lahar.cli.views.simulation import (
    describe_ending,
    describe_seconds,
    describe_work,
    has_gpus,
    show_notes,
    show_side_by_side,
)
from lahar.domain.instants import SECOND, format_clock, format_duration, to_datetime
from lahar.domain.units import counted, listed
from lahar.replay.simulation.reports import Report
from lahar.replay.simulation.whatif import SAME_START, Course, JobDifference, WhatIf

_SHOWN = 10


def show_whatif(result: WhatIf, *, everything: bool) -> None:
    runs = [result.happened, result.unchanged, *([result.changed] if result.changed else [])]
    before, after = runs[-2:]
    lead = f"With {listed(result.change)}" if result.changed else "With Lahar's scheduler and nothing changed"
    say(f"{lead}, {_verdict(result, before, after)}.", "strong")
    if before.evictions or after.evictions:
        old, new = (describe_work(report.lost, in_gpus=has_gpus(after)) for report in (before, after))
        say(f"Evictions go from {before.evictions:,} ({old} lost) to {after.evictions:,} ({new}).", indent=2)
    for report in runs[1:]:
        if report.ending == "eviction-loop":
            say(f"{report.name}: {describe_ending(report)}", "warning", indent=2)
    span = f"{to_datetime(result.at):%Y-%m-%d %H:%M:%S} UTC, for {format_duration(result.until - result.at)}"
    say(f"Rerun from {span}.", indent=2)
    if result.agreement.jobs:
        say(
            f"Unchanged, {result.agreement.same_start:,} of {counted(result.agreement.jobs, 'job')} start within "
            f"{SAME_START // SECOND} s of when they really did, or never in both. Trust the rest that far.",
            indent=2,
        )
    say()
    show_side_by_side(runs)
    _show_differences(result, runs, everything)
    show_notes([*result.notes, *(warning for report in runs for warning in report.warnings)])
    say()
    if after.log:
        job = result.differences[0] if result.differences else None
        suggest("lahar", *(("why", job.kind, job.name) if job else ("diagnose",)), "--log", after.log)
    else:
        say("Add --into FILE to keep the rerun, and ask `why` and `diagnose` about it.", "faint")


def _verdict(result: WhatIf, before: Report, after: Report) -> str:
    pairs = [(getattr(job, before.name), getattr(job, after.name), job) for job in result.differences]
    shifts = [job.starts_later_by or 0 for job in result.differences]
    counts = {
        "sooner": sum(shift < -SAME_START / SECOND for shift in shifts),
        "later": sum(shift > SAME_START / SECOND for shift in shifts),
        "that did not": sum(_starts(new) and not _starts(old) for old, new, _ in pairs),
    }
    clauses = [f"{counted(n, 'job starts', 'jobs start')} {words}" for words, n in counts.items() if n]
    if stopped := sum(_starts(old) and not _starts(new) for old, new, _ in pairs):
        clauses.append(f"{counted(stopped, 'job no longer starts', 'jobs no longer start')} by the end")
    return listed(clauses) or f"no job's start moves by more than {SAME_START // SECOND} s"


def _starts(course: Course | None) -> bool:
    return course is not None and course.started_at is not None


def _show_differences(result: WhatIf, runs: list[Report], everything: bool) -> None:
    if not result.differences:
        return
    shown = result.differences if everything else result.differences[:_SHOWN]
    say()
    table(
        ["JOB", "QUEUE", *(report.name.upper() for report in runs)],
        ([_marked(job), job.queue, *(_cell(getattr(job, report.name)) for report in runs)] for job in shown),
    )
    if hidden := len(result.differences) - len(shown):
        say(f"{hidden:,} more differ: --all lists them.", "faint")
    legend = "Each cell is when the job starts, and its wait."
    say(legend + " * marks a job whose run time is not known." * any(not job.run_time_known for job in shown), "faint")


def _marked(job: JobDifference) -> str:
    return job.name if job.run_time_known else f"{job.name} *"


def _cell(course: Course | None) -> str | None:
    if course is None:
        return None
    start = "not started"
    if course.started_at is not None:
        start = f"{format_clock(course.started_at)} ({describe_seconds(course.wait)})"
    evicted = [f"{course.evictions:,} evicted"] if course.evictions else []
    outcome = [course.outcome] if course.outcome not in ("running", "waiting") else []
    return ", ".join([start, *evicted, *outcome])
