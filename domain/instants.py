"""Times and durations, both in whole microseconds."""

import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TypeAlias

import durationpy

Instant: TypeAlias = int
"""Microseconds since 1970-01-01T00:00:00Z."""

Duration: TypeAlias = int

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

EPOCH: Instant = 946_684_800 * SECOND
"""2000-01-01T00:00:00Z: the time of undated evidence, and the start of virtual time."""

_UNIX = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
# durationpy also takes days, months and negatives. Go refuses the first two, and so Volcano ignores such a setting.
_GO_DURATION = re.compile(r"0|\+?(?:(?:[0-9]{1,18}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})(?:[nuµμm]?s|m|h))+")
_LATEST = (datetime(9999, 1, 1, tzinfo=UTC) - _UNIX) // _MICROSECOND


def from_datetime(moment: datetime) -> Instant:
    return (moment - _UNIX) // _MICROSECOND


def to_datetime(instant: Instant) -> datetime:
    return _UNIX + timedelta(microseconds=instant)


def parse_instant(text: str) -> Instant:
    """Read an RFC 3339 time. Raises ValueError."""
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(f"{text!r} is not an RFC 3339 time such as 2026-03-14T09:26:53Z") from None
    if moment.tzinfo is None:
        raise ValueError(f"{text!r} has no zone: end it with Z or an offset such as +08:00")
    instant = from_datetime(moment)
    if not 0 <= instant < _LATEST:
        raise ValueError(f"{text!r} is outside the years 1970 to 9998")
    return instant


@lru_cache(maxsize=256)
def format_instant(instant: Instant) -> str:
    """RFC 3339 in UTC, at a fixed width so that the text sorts as the times do."""
    return to_datetime(instant).isoformat(timespec="microseconds")[:-6] + "Z"


def format_clock(instant: Instant) -> str:
    return f"{to_datetime(instant):%H:%M:%S}"


def parse_duration(text: str) -> Duration:
    """Read a duration as Go writes it, such as 90s or 1h30m. Raises ValueError."""
    if not _GO_DURATION.fullmatch(text):
        raise ValueError(f"{text!r} is not a duration such as 90s or 1h30m")
    duration = durationpy.from_str(text) // _MICROSECOND
    if duration >= 2**63 // 1000:
        raise ValueError(f"{text!r} is longer than the longest duration, about 292 years")
    return duration


def format_duration(duration: Duration) -> str:
    """The two largest units, for people: 0.4 s, 12 s, 3 min 5 s, 2 d 4 h. humanize has no form as short."""
    if duration < 10 * SECOND:
        return f"{round(duration / SECOND, 1):g} s"
    duration = round(duration / SECOND) * SECOND
    for size, unit, next_size, next_unit in (
        (DAY, "d", HOUR, "h"),
        (HOUR, "h", MINUTE, "min"),
        (MINUTE, "min", SECOND, "s"),
    ):
        if duration >= size:
            rest = duration % size // next_size
            return f"{duration // size} {unit}" + (f" {rest} {next_unit}" if rest else "")
    return f"{duration // SECOND} s"
