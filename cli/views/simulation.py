"""The text of `simulate`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from lahar.cli.terminal import say, suggest, table
from lahar.cli.views.doubts import describe_no_figures, show_doubts
from lahar.domain.instants import SECOND, format_duration
from lahar.domain.resources import CPU, GPU, MEMORY, is_gpu
from lahar.domain.units import by_importance, counted, describe_resources, some_of
from lahar.simulation.reports import Report, Waits, Work
from lahar.simulation.simulate import Simulated

_SHOWN = 5
_CAUSES_SHOWN = 3
_RESOURCES = {CPU: "CPU", GPU: "GPU", MEMORY: "memory"}
_UNFINISHED = {
    "waiting": "still waiting",
    "running": "still running",
    "lost": "left without pods that nothing replaces",
    "deleted": "deleted before finishing",
}
_FOR_EVER = {"waiting": "would wait for ever", "running": "would run for ever"}


def show_simulated(result: Simulated) -> None:
    show_doubts(caveats_of(result))
    if len(result.runs) + len(result.not_run) == 1:
        _show_run(result.runs[0])
    else:
        for report in result.runs:
            say(f"{report.name}: {_headline(report)}", "strong")
            if ending := describe_ending(report):
                say(ending, "warning", indent=2)
            show_broken_gangs(report)
        say()
        show_side_by_side(result.runs)
    show_notes([*result.notes, *(warning for report in result.runs for warning in report.warnings)])
    say()
    if not result.runs[0].log:
        say("Add --log FILE to keep the run, and ask `why`, `diagnose` and `state` about it.", "faint")
    for report in result.runs:
        stuck = next((row for row in report.unfinished if row.outcome == "waiting"), None)
        if report.log:
            words = ("why", stuck.kind, stuck.name) if stuck and not report.looping else ("diagnose",)
            suggest("lahar", *words, "--log", report.log)


def caveats_of(result: Simulated) -> list[str]:
    """What must be read before the figures."""
    first = result.runs[0]
    caveats = [describe_no_figures(f"{name} against {first.name}", gaps) for name, gaps in result.not_run.items()]
    if first.shared_gpus:
        caveats.append(
            f"{counted(first.shared_gpus.tasks, 'task')} asked for part of a GPU. The figures give each a whole one, "
            "as Volcano does without GPU sharing. Those marked 'GPUs shared' are the best case with it."
        )
    withheld = {each.text for gaps in result.not_run.values() for each in gaps}
    return [*caveats, *(doubt for doubt in result.doubts if doubt not in withheld)]


def show_side_by_side(reports: Sequence[Report]) -> None:
    table(*side_by_side(reports))


def side_by_side(reports: Sequence[Report]) -> tuple[list[str], list[list[object]]]:
    """The header, and a row for each measure. A cell of None is unknown."""
    rows = [[label, *map(cell, reports)] for label, cell in _measures(reports)]
    return ["", *(report.name for report in reports)], rows


def show_notes(notes: Sequence[str]) -> None:
    if notes:
        say()
    for note in dict.fromkeys(notes):
        say(note, "faint")


def show_broken_gangs(report: Report) -> None:
    gangs = list({gang.job: gang for gang in report.broken_gangs}.values())
    for gang in gangs[:_CAUSES_SHOWN]:
        say(
            f"An eviction breaks the gang {gang.job}, which keeps {gang.pods_left:,} of the {gang.minimum:,} pods that "
            f"it needs. All of its work is lost, and those pods hold {describe_resources(gang.holding)} to no use.",
            "warning",
            indent=2,
        )
    if others := [gang.job for gang in gangs[_CAUSES_SHOWN:]]:
        say(f"Also broken: {some_of(others)}.", "warning", indent=2)


def describe_ending(report: Report) -> str | None:
    if report.ending == "eviction-loop":
        return f"Stopped in an eviction loop: {some_of(report.looping)} evicted again and again without finishing."
    if report.ending == "restart-loop":
        return f"Stopped in a restart loop: {some_of(report.looping)} restarted again and again, within maxRetry."
    return "Stopped at the horizon, with more still to happen." if report.ending == "horizon" else None


def describe_seconds(seconds: float | None) -> str:
    return "-" if seconds is None else format_duration(round(seconds * SECOND))


def describe_work(work: Work, *, in_gpus: bool) -> str:
    hours = work.gpu_hours if in_gpus else work.cpu_hours
    is_slight = hours < 0.01 and any(is_gpu(name) if in_gpus else name == CPU for name in work.resource_seconds)
    figure = "under 0.01" if is_slight else f"{hours:,.{2 if 0 < hours < 100 else 0}f}"
    return f"{figure} {'GPU' if in_gpus else 'CPU'}-hours"


def has_gpus(report: Report) -> bool:
    return any(map(is_gpu, report.utilisation))


def _headline(report: Report) -> str:
    jobs = report.jobs
    failed = f" ({jobs.failed:,} of them failed)" if jobs.failed else ""
    return (
        f"{jobs.finished:,} of {counted(jobs.submitted, 'job')} finished{failed} in "
        f"{format_duration(report.until - report.since)} of virtual time, with {counted(report.evictions, 'eviction')}."
    )


def _show_run(report: Report) -> None:
    say(_headline(report), "strong")
    if ending := describe_ending(report):
        say(ending, "warning", indent=2)
    for outcome, words in _UNFINISHED.items():
        if names := [row.name for row in report.unfinished if row.outcome == outcome]:
            label = _FOR_EVER.get(outcome, words) if report.ending == "settled" else words
            say(f"{len(names):,} {label}: {some_of(names)}.", "warning" if outcome == "waiting" else "plain", indent=2)
            for line in _causes(report, outcome):
                say(line, indent=4)
    in_gpus = has_gpus(report)
    if report.evictions:
        say(f"Evictions cost {describe_work(report.lost, in_gpus=in_gpus)} of work.", indent=2)
    show_broken_gangs(report)
    if report.redone.resource_seconds:
        say(f"Restarts and lost nodes cost {describe_work(report.redone, in_gpus=in_gpus)}.", indent=2)
    if used := [f"{_noun(name)} {_percent(report.utilisation[name])}" for name in _resources([report])]:
        say(f"Utilisation: {', '.join(used)}.", indent=2)
    if shared := report.shared_gpus:
        wait = describe_seconds(shared.wait.p95)
        say(f"GPUs shared: GPU utilisation {_percent(shared.gpu_utilisation)}, p95 wait {wait}.", indent=2)
    if report.fairness is not None:
        say(f"Fairness among queues: {report.fairness:.2f}, where 1 is even.", indent=2)
    if report.queues:
        _show_tables(report)


def _causes(report: Report, outcome: str) -> list[str]:
    if outcome == "running" and report.ending == "settled":
        return ["A pod without lahar/duration never ends."]
    rows = (row for row in report.unfinished if row.outcome == outcome and row.waits_because)
    return [f"{row.name}: {row.waits_because}." for row in rows][:_CAUSES_SHOWN]


def _show_tables(report: Report) -> None:
    waits = ["STARTED", "NEVER", "WAIT-P50", "WAIT-P95", "WAIT-MAX"]
    main = _resources([report])[:1]
    say()
    table(
        ["QUEUE", *waits, "EVICTIONS", *(f"{_noun(name).upper()}-USE" for name in main), "FAIR-SHARE"],
        (
            [
                name,
                *_wait_cells(queue.wait),
                queue.evictions,
                *(_percent(queue.utilisation[resource]) for resource in main),
                _percent(queue.fair_share),
            ]
            for name, queue in report.queues.items()
        ),
    )
    if len(report.wait.by_priority) > 1:
        say()
        table(["PRIORITY", *waits], ([name, *_wait_cells(wait)] for name, wait in report.wait.by_priority.items()))


def _wait_cells(wait: Waits) -> list[object]:
    return [wait.started, wait.never_started, *map(describe_seconds, (wait.p50, wait.p95, wait.max))]


def _measures(reports: Sequence[Report]) -> Iterator[tuple[str, Callable[[Report], object]]]:
    in_gpus = any(map(has_gpus, reports))
    yield "jobs finished", lambda report: f"{report.jobs.finished:,} of {report.jobs.submitted:,}"
    if any(report.jobs.failed for report in reports):
        yield "  of them failed", lambda report: report.jobs.failed
    yield "jobs never started", lambda report: report.wait.never_started
    yield "evictions", lambda report: report.evictions
    yield "lost to eviction", lambda report: describe_work(report.lost, in_gpus=in_gpus)
    if any(report.broken_gangs for report in reports):
        yield "held by broken gangs", lambda report: describe_work(report.stranded, in_gpus=in_gpus)
    if any(report.redone.resource_seconds for report in reports):
        yield "lost to restarts", lambda report: describe_work(report.redone, in_gpus=in_gpus)
    yield "wait, median", lambda report: describe_seconds(report.wait.p50)
    yield "wait, p95", lambda report: describe_seconds(report.wait.p95)
    for label, grouping in (("queue", "by_queue"), ("priority", "by_priority")):
        names = list(dict.fromkeys(name for report in reports for name in getattr(report.wait, grouping)))
        worst = sorted(names, key=partial(_worst_wait, grouping, reports), reverse=True)[:_SHOWN]
        for name in names if len(names) > 1 else ():
            if name in worst:
                yield f"  {label} {name}", partial(_group_wait, grouping, name)
        if len(names) > _SHOWN:
            yield f"  ({len(names) - _SHOWN:,} more in -o json)", lambda _: ""
    for resource in _resources(reports)[:2]:
        yield f"{_noun(resource)} utilisation", partial(_use_of, resource)
    if any(report.fairness is not None for report in reports):
        yield "fairness", lambda report: None if report.fairness is None else f"{report.fairness:.2f}"
    if any(report.shared_gpus for report in reports):
        yield "GPUs shared: wait, p95", lambda run: run.shared_gpus and describe_seconds(run.shared_gpus.wait.p95)
        yield "GPUs shared: utilisation", lambda run: run.shared_gpus and _percent(run.shared_gpus.gpu_utilisation)


def _worst_wait(grouping: str, reports: Sequence[Report], name: str) -> tuple[int, float]:
    waits = [wait for report in reports if (wait := getattr(report.wait, grouping).get(name))]
    return max(wait.never_started for wait in waits), max(wait.p95 or 0 for wait in waits)


def _group_wait(grouping: str, name: str, report: Report) -> str | None:
    if (wait := getattr(report.wait, grouping).get(name)) is None:
        return None
    return describe_seconds(wait.p95) + (f" ({wait.never_started:,} never)" if wait.never_started else "")


def _use_of(resource: str, report: Report) -> str:
    return _percent(report.utilisation.get(resource))


def _resources(reports: Sequence[Report]) -> list[str]:
    names = {name for report in reports for name, part in report.utilisation.items() if part or name == CPU}
    return sorted(names, key=by_importance)


def _noun(resource: str) -> str:
    return _RESOURCES.get(resource, resource)


def _percent(part: float | None) -> str:
    return "-" if part is None else f"{part:.{1 if 0 < part < 0.1 else 0}%}"
