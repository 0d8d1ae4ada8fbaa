"""The text and the CSV of `usage`."""

import csv
import re
import sys
from collections.abc import Callable, Iterator, Mapping

from lahar.cli.terminal import say, table, visible, warn
from lahar.domain.instants import HOUR, SECOND, Instant, format_duration, format_instant, to_datetime
from lahar.domain.resources import CPU, GPU, is_bytes, is_gpu
from lahar.domain.units import counted
from lahar.replay.core.gaps import GapCause
from lahar.replay.usage import Usage

_SHOWN = 5
_MEASURES = ("used", "deserved", "guaranteed", "waited", "lost")
_GAPS: Mapping[GapCause, str] = {
    "outside-log": "is not counted: it is outside the log",
    "not-followed": "is not counted: the evidence does not follow pods, as an audit log with bodies or `record` does",
    "missed": "is not counted: changes were missed",
    "partial": "shows only the pods that changed, so the figures are lower bounds",
}
_IDLE = {
    "fragmentation": "enough were free, but not on nodes with room for the pods",
    "caps": "the job's queue was at its capability or share, or closed",
    "constraints": "the nodes with room were cordoned, not ready, tainted or not selected",
    "too_few": "fewer were free than any waiting job needed",
    "other": "the job fitted: it awaited the next cycle, or `why` names the cause",
}
_READS_AS_TEXT = re.compile(
    r"(?!(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-./ ]*\d[-./\d ]*$)([a-z]|\([a-z])",
    re.IGNORECASE,
)


def show_usage(result: Usage, *, everything: bool) -> None:
    length = result.until - result.since
    say(f"From {_time(result.since)} to {_time(result.until)} UTC ({format_duration(length)}).", "strong")
    for caveat in _caveats(result):
        say(caveat, "warning", indent=2)
    resources = list(dict.fromkeys(row.resource for row in result.rows))
    shown = resources if everything else [name for name in resources if is_gpu(name)] or resources[:1]
    period = "hours" if result.seconds_counted * SECOND >= HOUR else "seconds"
    measures = [each for each in _MEASURES if result.by == "queue" or each not in ("deserved", "guaranteed")]
    for resource in shown:
        unit, cell = _unit(resource, period)
        say()
        say(f"In {unit}:")
        rows = (row for row in result.rows if row.resource == resource)
        table(
            [result.by.upper(), *map(str.upper, measures), "EVICTIONS"],
            ([row.name, *(cell(getattr(row, each)) for each in measures), row.evictions] for row in rows),
        )
    if result.losses:
        main = shown[0] if shown else CPU
        unit, cell = _unit(main, period)
        say()
        table(
            ["EVICTED", "FOR", "EVICTIONS", f"LOST ({unit})"],
            (
                [loss.name, loss.caused_by or "unknown", loss.evictions, cell(_part(loss.lost, main))]
                for loss in result.losses
            ),
        )
    _show_waits(result)
    _show_idle(result, period)
    if not result.rows and result.seconds_counted:
        say("No pod ran or waited.")
    if len(shown) < len(resources):
        say()
        say(f"--all also shows {counted(len(resources) - len(shown), 'other resource')}.", "faint")


def print_usage_csv(result: Usage) -> None:
    """Each row carries the time that it covers, since a spreadsheet has no place for a warning."""
    for caveat in _caveats(result):
        warn(caveat)
    period = [format_instant(result.since), format_instant(result.until), result.seconds_counted]
    is_complete = str(not result.gaps).lower()
    writer = csv.writer(sys.stdout, lineterminator="\n")
    columns = [*_MEASURES, "evictions"]
    writer.writerow(["name", "resource", *columns, "parent", "since", "until", "seconds_counted", "complete"])
    for row in result.rows:
        figures = (getattr(row, column) for column in columns)
        writer.writerow([_text(row.name), _text(row.resource), *figures, _text(row.parent or ""), *period, is_complete])


def _text(name: str) -> str:
    """An apostrophe stops a spreadsheet from reading a name as a formula, a number, a date or a truth value."""
    name = visible(name).encode("ascii", "backslashreplace").decode().replace(";", r"\x3b")
    return name if not name or _READS_AS_TEXT.match(name) else f"'{name}"


def _caveats(result: Usage) -> Iterator[str]:
    for gap in result.gaps[:_SHOWN]:
        yield f"The {format_duration(gap.until - gap.since)} from {_time(gap.since)} {_GAPS[gap.cause]}."
    if hidden := result.gaps[_SHOWN:]:
        yield f"-o json lists {counted(len(hidden), 'more gap')}."
    if not result.seconds_counted:
        yield "The log shows none of this period, so usage is unknown. `lahar state` shows a single moment."
    yield from result.notes


def _show_waits(result: Usage) -> None:
    if result.waits:
        say()
        table(
            [result.by.upper(), "STARTED", "NOT-STARTED", "WAIT-P50", "WAIT-P95", "WAIT-MAX"],
            (
                [each.name, each.started, each.not_started]
                + [format_duration(round(wait * SECOND)) for wait in (each.p50, each.p95, each.max)]
                for each in result.waits
            ),
        )
    if any(each.not_started for each in result.waits):
        say("A job that has not started counts with its wait so far.", "faint")


def _show_idle(result: Usage, period: str) -> None:
    if result.idle_while_waiting is None and result.seconds_counted:
        say()
        say("Idle GPUs are unknown, since the log does not show every node and pod.")
    for idle in result.idle_while_waiting or ():
        unit, cell = _unit(idle.resource, period)
        say()
        say(f"Idle while jobs waited: {cell(idle.total)} {unit}.")
        causes = [cause for cause in sorted(_IDLE, key=lambda cause: -getattr(idle, cause)) if getattr(idle, cause)]
        for cause in causes:
            say(f"{cell(getattr(idle, cause))} {cause.replace('_', ' ')}: {_IDLE[cause]}.", indent=2)


def _unit(resource: str, period: str) -> tuple[str, Callable[[int | None], str]]:
    noun, size = {GPU: ("GPU", 1), CPU: ("CPU", 1000)}.get(resource, (resource, 1))
    if is_bytes(resource):
        noun, size = f"{resource} GiB", 2**30
    size, places = (size * 3600, 1) if period == "hours" else (size, 0)
    return f"{noun}-{period}", lambda amount: "unknown" if amount is None else f"{amount / size:,.{places}f}"


def _part(amounts: Mapping[str, int] | None, resource: str) -> int | None:
    return None if amounts is None else amounts.get(resource, 0)


def _time(at: Instant) -> str:
    return f"{to_datetime(at):%Y-%m-%d %H:%M:%S}"
