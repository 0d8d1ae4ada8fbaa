"""The text of `whatif`."""

from lahar.cli.terminal import say, suggest, table
from lahar.cli.views.doubts import describe_no_figures, show_doubts
from lahar.cli.views.simulation import (
    describe_ending,
    describe_seconds,
    describe_work,
    has_gpus,
    show_broken_gangs,
    show_notes,
    show_side_by_side,
)
from lahar.domain.instants import SECOND, format_clock, format_duration, to_datetime
from lahar.domain.units import counted, listed, some_of
from lahar.simulation.reports import Report
from lahar.simulation.whatif import SAME_START, JobDifference, JobRun, WhatIf

_SHOWN = 8
_EDITS = {"added": "Added", "changed": "Changed", "deleted": "Deleted", "unchanged": "Already so in the log"}


def caveats_of(result: WhatIf) -> list[str]:
    """What must be read before the figures, or in their place."""
    if result.unmodelled_change:
        return [describe_no_figures(listed(result.change), result.unmodelled_change)]
    return result.doubts


def show_whatif(result: WhatIf, *, everything: bool) -> None:
    show_doubts(caveats_of(result))
    if result.unmodelled_change:
        say("To try the rest of the change, leave that part as it is in the log.")
        return
    runs = [result.happened, result.unchanged, *([result.changed] if result.changed else [])]
    before, after = runs[-2:]
    lead = f"With {listed(result.change)}" if result.changed else "With Lahar's scheduler and nothing changed"
    say(f"{lead}, {_verdict(result, before, after)}.", "strong")
    _show_evictions(before, after)
    show_broken_gangs(after)
    for report in runs[1:]:
        if report.looping:
            say(f"{report.name}: {describe_ending(report)}", "warning", indent=2)
    _show_edits(result)
    span = f"{format_duration(result.until - result.at)} from {to_datetime(result.at):%Y-%m-%d %H:%M:%S} UTC"
    say(f"The rerun covers {span}.", indent=2)
    if result.agreement.jobs and result.changed:
        say(
            f"As a check, with nothing changed it retraces {result.agreement.same_start:,} of "
            f"{counted(result.agreement.jobs, 'job')}: each starts within {SAME_START // SECOND} s of its real start, "
            "or in neither.",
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
        "that otherwise would not": sum(_starts(new) and not _starts(old) for old, new, _ in pairs),
    }
    clauses = [f"{counted(n, 'job starts', 'jobs start')} {words}" for words, n in counts.items() if n]
    if stopped := sum(_starts(old) and not _starts(new) for old, new, _ in pairs):
        clauses.append(f"{counted(stopped, 'job no longer starts', 'jobs no longer start')} by the end")
    if failing := sum(_fails(new) and not _fails(old) for old, new, _ in pairs):
        clauses.append(f"{counted(failing, 'job fails', 'jobs fail')} that otherwise would not")
    return listed(clauses) or f"no job's start moves by more than {SAME_START // SECOND} s"


def _show_evictions(before: Report, after: Report) -> None:
    if not (before.evictions or after.evictions):
        return
    old, new = (describe_work(report.lost, in_gpus=has_gpus(after)) for report in (before, after))
    than = "with nothing changed" if before.name == "unchanged" else "in reality"
    say(f"{counted(after.evictions, 'eviction')} ({new} lost), against {before.evictions:,} ({old}) {than}.", indent=2)
    victims = [dict.fromkeys(eviction.job or eviction.pod for eviction in report.evicted) for report in (before, after)]
    for words, (those, others) in (("Newly evicted", victims[::-1]), ("Spared", victims)):
        if names := [name for name in those if name not in others]:
            say(f"{words}: {some_of(names)}.", indent=2)


def _show_edits(result: WhatIf) -> None:
    for effect, words in _EDITS.items():
        edits = [edit for edit in result.edits if edit.effect == effect]
        if names := [f"{edit.subject} ({', '.join(edit.fields)})" if edit.fields else edit.subject for edit in edits]:
            say(f"{words}: {some_of(names)}.", "warning" if effect == "unchanged" else "plain", indent=2)


def _starts(job_run: JobRun | None) -> bool:
    return job_run is not None and job_run.started_at is not None


def _fails(job_run: JobRun | None) -> bool:
    return job_run is not None and job_run.outcome == "failed"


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


def _cell(job_run: JobRun | None) -> str | None:
    if job_run is None:
        return None
    start = "not started"
    if job_run.started_at is not None:
        start = f"{format_clock(job_run.started_at)} ({describe_seconds(job_run.wait)})"
    evicted = [f"{job_run.evictions:,} evicted"] if job_run.evictions else []
    outcome = [job_run.outcome] if job_run.outcome not in ("running", "waiting") else []
    return ", ".join([start, *evicted, *outcome])
