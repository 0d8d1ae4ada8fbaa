"""The text of `whatif`."""

from lahar.cli.terminal import say, suggest, table
from lahar.cli.views.doubts import describe_no_figures, show_doubts
from lahar.cli.views.simulation import (
    describe_ending,
    describe_seconds,
    show_broken_gangs,
    show_notes,
)
from lahar.domain.instants import SECOND, format_clock, format_duration, to_datetime
from lahar.domain.resources import is_gpu
from lahar.domain.units import counted, listed, some_of
from lahar.simulation.bands import Band
from lahar.simulation.job_differences import SAME_START, JobDifference, JobRun
from lahar.simulation.reports import Report
from lahar.simulation.whatif import WhatIf

_SHOWN = 8
_GROUPS_SHOWN = 5
_LABELS = {
    "finished": "jobs finished",
    "failed": "  of them failed",
    "never_started": "jobs never started",
    "lost": "lost to eviction",
    "stranded": "held by broken gangs",
    "redone": "lost to restarts",
    "wait_p50": "wait, median",
    "wait_p95": "wait, p95",
}
_WORK = ("lost", "stranded", "redone")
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
        _show_check(result)
        return
    runs = [result.happened, result.unchanged, *([result.changed] if result.changed else [])]
    before, after = runs[-2:]
    lead = f"With {listed(result.change)}" if result.changed else "With Lahar's scheduler and nothing changed"
    say(f"{lead}, {_verdict(result, before, after)}.", "strong")
    _show_evictions(result, before, after)
    if result.changed and result.bands["stranded"].effect == "worse":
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
    table(*bands_table(result))
    if result.runs > 1:
        say(f"Reruns show the median of {result.runs:,}. The noise is where most fall with nothing changed.", "faint")
    _show_differences(result, runs, everything)
    show_notes([*result.notes, *(warning for report in runs for warning in report.warnings)])
    say()
    if after.log:
        job = result.differences[0] if result.differences else None
        suggest("lahar", *(("why", job.kind, job.name) if job else ("diagnose",)), "--log", after.log)
    else:
        say("Add --into FILE to keep the rerun, and ask `why` and `diagnose` about it.", "faint")
    _show_check(result)


def bands_table(result: WhatIf) -> tuple[list[str], list[list[object]]]:
    """The header, and a row for each measure that is worth one. A cell of None is unknown."""
    columns = [
        "happened",
        "unchanged",
        *["noise"] * (result.runs > 1),
        *(["changed", "effect"] if result.changed else []),
    ]
    if all(band.happened is None for band in result.bands.values()):
        columns.remove("happened")
    rows: list[list[object]] = []
    for name, band in _worth_showing(result.bands).items():
        low, high, *figures = (
            _figure(name, each) for each in (band.low, band.high, band.happened, band.unchanged, band.changed)
        )
        cells = dict(zip(("happened", "unchanged", "changed"), figures, strict=True))
        cells |= {
            "noise": f"{low} to {high}" if low != high else "",
            "effect": "" if band.effect == "noise" else band.effect,
        }
        rows.append([_label(name, result.resource), *(cells[column] for column in columns)])
    return ["", *columns], rows


def _worth_showing(bands: dict[str, Band]) -> dict[str, Band]:
    hidden = {
        name for name in ("failed", *_WORK[1:]) if not (bands[name].high or bands[name].happened or bands[name].changed)
    }
    for grouping in "wait_p95/queue/", "wait_p95/priority/":
        names = [name for name in bands if name.startswith(grouping)]
        names.sort(key=lambda name: (bands[name].effect != "worse", bands[name].effect != "better", -bands[name].high))
        hidden.update(names[_GROUPS_SHOWN:] if len(names) > 1 else names)
    return {name: band for name, band in bands.items() if name not in hidden}


def _label(name: str, resource: str) -> str:
    noun = "GPU" if is_gpu(resource) else "CPU"
    if name in _WORK:
        return f"{_LABELS[name]}, {noun}-hours"
    if "/" in name:
        return "  " + " ".join(name.split("/", 2)[1:])
    return f"{noun} {name}" if name == "utilisation" else _LABELS.get(name, name)


def _figure(name: str, value: float | None) -> str | None:
    if value is None:
        return None
    if name.startswith("wait"):
        return describe_seconds(value)
    if name == "utilisation":
        return f"{value:.{1 if 0 < value < 0.1 else 0}%}"
    places = 0 if isinstance(value, int) or not 0 < value < 100 else 2 if value >= 0.1 else 4 if value < 0.001 else 3
    return f"{value:,.{places}f}"


def _show_check(result: WhatIf) -> None:
    if not (check := result.check):
        return
    if check.outcome == "failed":
        changes = [
            f"{name} from {_figure(name, band.unchanged)} to {_figure(name, band.changed)}"
            for name, band in result.bands.items()
            if name in check.worse
        ]
        say(f"The check failed: the change takes {listed(changes)}.", "bad")
    elif check.outcome == "undecided":
        say(f"The check could not decide: the reruns give no figure for {listed(check.unknown)}.", "warning")
    else:
        say("The check passed: nothing that it names gets worse by more than the noise and its margin.", "good")


def _verdict(result: WhatIf, before: Report, after: Report) -> str:
    real = [job for job in result.differences if job.is_real]
    pairs = [(getattr(job, before.name), getattr(job, after.name), job) for job in real]
    shifts = [job.starts_later_by or 0 for job in real]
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
    return (
        listed(clauses)
        or f"no job's start moves by more than {'the noise' if result.runs > 1 else f'{SAME_START // SECOND} s'}"
    )


def _show_evictions(result: WhatIf, before: Report, after: Report) -> None:
    band = result.bands["evictions"]
    old, new = (band.unchanged, band.changed) if result.changed else (band.happened, band.unchanged)
    if old is not None and new is not None and (old or new):
        than = "with nothing changed" if result.changed else "in reality"
        is_noise = old != new and band.low <= (new if result.changed else old) <= band.high
        say(f"{counted(int(new), 'eviction')}, against {old:,} {than}{': within the noise' * is_noise}.", indent=2)
    real = {job.name for job in result.differences if job.is_real}
    victims = [dict.fromkeys(eviction.job or eviction.pod for eviction in report.evicted) for report in (before, after)]
    for words, (those, others) in (("Newly evicted", victims[::-1]), ("Spared", victims)):
        if names := [name for name in those if name not in others and name in real]:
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
    shown = result.differences if everything else [job for job in result.differences if job.is_real][:_SHOWN]
    if not shown:
        return
    say()
    table(
        ["JOB", "QUEUE", *(report.name.upper() for report in runs)],
        ([_marked(job), job.queue, *(_cell(getattr(job, report.name)) for report in runs)] for job in shown),
    )
    if hidden := len(result.differences) - len(shown):
        chance = sum(not job.is_real for job in result.differences)
        say(
            f"{hidden:,} more differ{f', {chance:,} of them within the noise' * bool(chance)}: --all lists them.",
            "faint",
        )
    legend = f"Each cell is when the job starts, and its wait{', in the most typical rerun' * (result.runs > 1)}."
    say(legend + " * marks a job whose run time is not known." * any(not job.run_time_known for job in shown), "faint")


def _marked(job: JobDifference) -> str:
    return job.name + " *" * (not job.run_time_known) + " (noise)" * (not job.is_real)


def _cell(job_run: JobRun | None) -> str | None:
    if job_run is None:
        return None
    start = "not started"
    if job_run.started_at is not None:
        start = f"{format_clock(job_run.started_at)} ({describe_seconds(job_run.wait)})"
    evicted = [f"{job_run.evictions:,} evicted"] if job_run.evictions else []
    outcome = [job_run.outcome] if job_run.outcome not in ("running", "waiting") else []
    return ", ".join([start, *evicted, *outcome])
