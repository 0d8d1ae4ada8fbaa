"""A line of the scheduler's log, as it is staged."""

from typing import Any, NamedTuple

from lahar.domain.instants import Instant


class LocalTime(NamedTuple):
    """All that a klog header holds: no year, and no zone."""

    month: int
    day: int
    microsecond: int
    """Of the day."""


class Line(NamedTuple):
    replica: str
    """The file stands in for the pod when nothing names it."""
    local: LocalTime | None
    wrapper_time: Instant | None
    form: str
    values: tuple[Any, ...]
    file: str
    """Of Volcano's source, such as preempt.go."""
    source: str
    actor: str | None
    run: int = 0
    """Tells apart the stretches of lines that share one cut time, as where files overlap."""


def line_order(line: Line) -> tuple[object, ...]:
    return line.replica, line.local or (), 0 if line.local else line.wrapper_time or 0


def is_cut(line: Line) -> bool:
    """Whether its time may have been cut to the millisecond."""
    return line.local is not None and line.local.microsecond % 1000 == 0
