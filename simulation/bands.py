"""Each measure's spread over many reruns, and whether a change moves it out of that spread."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from statistics import median_low
from typing import Literal, NamedTuple, TypeAlias

from lahar.domain.errors import LaharError
from lahar.domain.instants import SECOND, parse_duration
from lahar.domain.resources import CPU, is_gpu
from lahar.domain.units import by_importance, listed
from lahar.replay.core.answer import Answer
from lahar.simulation.reports import Report, Work

MEASURES = (
    *("finished", "failed", "never_started", "evictions", "lost", "stranded", "redone"),
    *("wait_p50", "wait_p95", "utilisation", "fairness"),
)
"""`wait_p95/queue/NAME` and `wait_p95/priority/NAME` are measures too."""
_MORE_IS_BETTER = ("finished", "utilisation", "fairness")
_CONDITION = re.compile(r"([a-z][a-z0-9_.-]*)(/[^\s>+]+)?\s*(?:(?:>\s*\+?|\+)\s*(\d[\w.]*)\s*(%)?)?")

Figures: TypeAlias = Mapping[str, int | float]
Effect: TypeAlias = Literal["worse", "better", "noise"]


class Band(Answer):
    """About four in five reruns with nothing changed lie from `low` to `high`."""

    low: int | float
    high: int | float
    happened: int | float | None
    """None when the reruns go past the log's end."""
    unchanged: int | float
    """The median, as `changed` is."""
    changed: int | float | None = None
    effect: Effect | None = None


class FailCondition(NamedTuple):
    """That a measure gets worse by more than the noise, and by more than a margin."""

    measure: str
    margin: float = 0
    is_percentage: bool = False


class WhatIfCheck(Answer):
    outcome: Literal["passed", "failed", "undecided"]
    worse: list[str]
    unknown: list[str]
    """The measures that were asked for and that the reruns do not give."""


def figures_of(report: Report, resource: str) -> Figures:
    """Work is in GPU-hours or CPU-hours, and utilisation is of that resource."""

    def hours(work: Work) -> float:
        return work.gpu_hours if is_gpu(resource) else work.cpu_hours

    jobs, wait = report.jobs, report.wait
    groups = {"queue": wait.by_queue, "priority": wait.by_priority}
    figures = {
        "finished": jobs.finished,
        "failed": jobs.failed,
        "never_started": wait.never_started,
        "evictions": report.evictions,
        "lost": hours(report.lost),
        "stranded": hours(report.stranded),
        "redone": hours(report.redone),
        "wait_p50": wait.p50,
        "wait_p95": wait.p95,
        **{f"wait_p95/{by}/{name}": each.p95 for by, waits in groups.items() for name, each in waits.items()},
        "utilisation": report.utilisation.get(resource),
        "fairness": report.fairness,
    }
    return {name: figure for name, figure in figures.items() if figure is not None}


def main_resource(report: Report) -> str:
    return min(filter(is_gpu, report.utilisation), key=by_importance, default=CPU)


def spread(values: Sequence[float]) -> tuple[float, float]:
    """A further run falls between these with a chance of four in five, given nine runs or more."""
    ordered, dropped = sorted(values), max((len(values) + 1) // 10 - 1, 0)
    return ordered[dropped], ordered[-1 - dropped]


def bands_of(happened: Figures, unchanged: Sequence[Figures], changed: Sequence[Figures]) -> dict[str, Band]:
    bands = {}
    for name in dict.fromkeys(name for run in unchanged for name in run):
        before, after = ([run[name] for run in runs if name in run] for runs in (unchanged, changed))
        low, high = spread(before)
        middle = median_low(after) if after else None
        effect: Effect | None = None
        if middle is not None:
            is_worse = middle < low if name in _MORE_IS_BETTER else middle > high
            effect = "noise" if low <= middle <= high else "worse" if is_worse else "better"
        bands[name] = Band(
            low=low, high=high, happened=happened.get(name), unchanged=median_low(before), changed=middle, effect=effect
        )
    return bands


def most_typical(*ensembles: Sequence[Figures]) -> int:
    """The index of the run that is nearest to the medians, in all the ensembles together."""
    distances = [0.0] * len(ensembles[0])
    for runs in filter(None, ensembles):
        for name in MEASURES:
            values = [run.get(name, 0) for run in runs]
            middle, width = median_low(values), max(values) - min(values)
            for index, value in enumerate(values):
                distances[index] += ((value - middle) / width) ** 2 if width else 0
    return distances.index(min(distances))


def parse_conditions(expressions: Sequence[str]) -> list[FailCondition]:
    """Such as `evictions`, `wait_p95>30s` or `lost>10%`, with commas between them. Raises LaharError."""
    return [each for expression in expressions for text in expression.split(",") for each in _parse(text.strip())]


def _parse(text: str) -> Iterator[FailCondition]:
    if not (match := _CONDITION.fullmatch(text)):
        raise LaharError(f"--fail-if takes a measure and perhaps a margin, such as evictions>10%, and got {text!r}.")
    name, group, amount, percent = re.sub(r"[.-]", "_", match[1]), match[2] or "", match[3] or "0", match[4]
    if name not in (*MEASURES, "any") or (group and name != "wait_p95"):
        guess = "".join(f" Did you mean {each}?" for each in get_close_matches(name, MEASURES, 1))
        raise LaharError(f"{name}{group} is no measure.{guess} There are {listed([*MEASURES, 'any'])}.")
    try:
        is_time = name.startswith("wait") and not percent and amount[-1].isalpha()
        margin = parse_duration(amount) / SECOND if is_time else float(amount)
    except ValueError:
        raise LaharError(f"The margin in {text!r} is not a number, a percentage or, for a wait, a duration.") from None
    yield FailCondition(name + group, margin, bool(percent))


def check_of(conditions: Sequence[FailCondition], bands: Mapping[str, Band]) -> WhatIfCheck:
    judged = {name: band for name, band in bands.items() if band.effect}
    worse = [
        name
        for name, band in judged.items()
        if any(each.measure in (name, "any") and _is_met(each, band) for each in conditions)
    ]
    unknown = [
        each.measure for each in conditions if each.measure not in judged and (each.measure != "any" or not judged)
    ]
    return WhatIfCheck(
        outcome="failed" if worse else "undecided" if unknown else "passed", worse=worse, unknown=unknown
    )


def _is_met(condition: FailCondition, band: Band) -> bool:
    margin = condition.margin * band.unchanged / 100 if condition.is_percentage else condition.margin
    return band.effect == "worse" and abs((band.changed or 0) - band.unchanged) > margin
