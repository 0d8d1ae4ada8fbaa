"""The year and zone that a klog header lacks."""

import re
from calendar import isleap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import islice
from typing import NamedTuple, TypeAlias
from zoneinfo import ZoneInfo

from lahar.domain.errors import LaharError
from lahar.domain.instants import DAY, EPOCH, HOUR, MINUTE, SECOND, Duration, Instant, from_datetime, to_datetime
from lahar.evidence.formats.klog_lines import Line, LocalTime
from lahar.evidence.observations import Observation

_STEP = 15 * MINUTE
_LARGEST_OFFSET = 14 * HOUR
_LAG = 20 * SECOND
_LONGEST_DELAY = 50 * MINUTE
"""A shipper may stamp a line when it arrives. No zone is less than an hour behind UTC."""
_MOST_MARKS = 2000
_MOST_REPEATS = 5
_ACTS = {"added": "create", "place": "bind", "evict": "delete", "group-update": "reject", "queue-call": "reject"}
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])([01]?[0-9])(?::?([0-5][0-9]))?", re.IGNORECASE)


_Marks: TypeAlias = dict[tuple[str, str], list[LocalTime]]
"""When the log shows each act on each name."""


class _Pair(NamedTuple):
    """Two times that may be those of one act."""

    name: str
    local: LocalTime
    at: Instant


@dataclass(frozen=True)
class Calendar:
    year: int
    """Of the log's first line."""
    first_month: int
    zone: tzinfo
    year_from: str | None
    """None when nothing says, and the year is a stand-in."""
    zone_from: str | None

    def instant(self, local: LocalTime) -> Instant:
        first = datetime(self.year + (local.month < self.first_month), local.month, 1, tzinfo=self.zone)
        return from_datetime(first + timedelta(days=local.day - 1, microseconds=local.microsecond))

    def time_of(self, line: Line) -> Instant | None:
        if line.local is None:
            return line.wrapper_time
        if line.wrapper_time is None:
            return self.instant(line.local)
        # The wrapper gives the date and zone; the header, written first, is the more exact.
        if (delay := (line.wrapper_time - line.local.microsecond) % DAY) < _LONGEST_DELAY:
            return line.wrapper_time - delay
        drift = (line.local.microsecond - line.wrapper_time + _STEP // 2) % _STEP - _STEP // 2
        return line.wrapper_time + drift


NO_CALENDAR = Calendar(2000, 1, UTC, None, None)
"""For lines that are all dated by their wrappers, or not at all."""


def parse_zone(name: str) -> tzinfo:
    if name.upper() in ("Z", "UTC", "GMT"):
        return UTC
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise LaharError(f"{name!r} is not a time zone such as UTC, +08:00 or Asia/Shanghai.") from None


def work_out_calendar(
    lines: Iterable[Line],
    others: Iterable[Observation],
    reference: Instant | None,
    year: int | None,
    zone: tzinfo | None,
) -> Calendar | None:
    """None when no line needs one. `reference` is any time that other evidence shows."""
    dates, marks, wrapped = _dates_and_acts(lines)
    if not dates:
        return None
    first = _first_date(dates)
    year_from, zone_from = "--year" if year else None, "--tz" if zone else None
    pairs = wrapped or (list(_coincidences(marks, others)) if not (year and zone) else [])
    offset, anchor = _likeliest_offset(pairs)
    if zone is None and offset is not None:
        zone, zone_from = timezone(timedelta(microseconds=offset)), "the other evidence"
    if year is None and (near := anchor or reference) is not None:
        year, year_from = _nearest_year(first, near), "the other evidence"
    if year is None:
        # The stand-in is a leap year, so that it has every date.
        year = to_datetime(EPOCH).year - any(date[:2] == (2, 29) and first.month > 2 for date in dates)
    return Calendar(year, first.month, zone or UTC, year_from, zone_from)


def _dates_and_acts(lines: Iterable[Line]) -> tuple[set[LocalTime], _Marks, list[_Pair]]:
    """The dates that need a year, the happenings that other evidence may date, and one line that has both times."""
    dates: set[LocalTime] = set()
    marks: _Marks = {}
    wrapped: list[_Pair] = []
    running: set[str] = set()
    for line in lines:
        if line.local is None:
            continue
        if line.wrapper_time is not None:
            wrapped = wrapped or [_Pair("", line.local, line.wrapper_time)]
            continue
        dates.add(line.local._replace(microsecond=0))
        if line.form == "open":
            running.add(line.replica)
        # Before its first cycle a scheduler adds every pod to its cache, however old.
        if line.form in _ACTS and len(marks) < _MOST_MARKS and (line.form != "added" or line.replica in running):
            known = marks.setdefault((_ACTS[line.form], line.values[0]), [])
            if len(known) < _MOST_REPEATS:
                known.append(line.local)
    return dates, marks, wrapped


def _first_date(dates: set[LocalTime]) -> LocalTime:
    """The one after the longest silence, so that a log may cross New Year."""
    ordered = sorted(dates)
    days = [date.month * 31 + date.day for date in ordered]
    return ordered[max(range(len(days)), key=lambda n: ((days[n] - days[n - 1]) % 372 or 372, -n))]


def _nearest_year(local: LocalTime, near: Instant) -> int:
    around = min(max(to_datetime(near).year, 1975), 9990)
    years = [year for year in range(around - 4, around + 5) if isleap(year) or local[:2] != (2, 29)]
    return min(years, key=lambda year: abs(Calendar(year, 1, UTC, None, None).instant(local) - near))


def _coincidences(marks: _Marks, others: Iterable[Observation]) -> Iterator[_Pair]:
    """Where the log and other evidence show the same act on the same name."""
    names = {name for _, name in marks}
    pairs = (
        _Pair(other.name, local, at)
        for other in (others if marks else ())
        if other.name in names and other.precision != "assumed"
        for act, at in dated_acts(other)
        if at is not None
        for local in marks.get((act, other.name), ())
    )
    return islice(pairs, 50 * _MOST_MARKS)


def dated_acts(other: Observation) -> Iterator[tuple[str, Instant | None]]:
    if other.origin == "log":
        yield from ((act, other.at) for act in dict.fromkeys(_ACTS.values()))
    yield "delete" if other.act == "evict" else other.act, other.at
    if other.version and other.kind == "pod" and other.origin != "audit":
        state = other.version.status
        yield from (("create", other.version.created_at), ("bind", state.bound_at), ("delete", state.deleting_since))


def _likeliest_offset(pairs: list[_Pair]) -> tuple[Duration | None, Instant | None]:
    """The zone that most pairs agree on, and one of their times. A few agree on some zone by chance."""
    agreeing: dict[Duration, list[_Pair]] = {}
    for pair in pairs:
        ahead = pair.local.microsecond - pair.at % DAY
        for offset in (ahead - DAY, ahead, ahead + DAY):
            rounded = round(offset / _STEP) * _STEP
            if abs(rounded) <= _LARGEST_OFFSET and abs(offset - rounded) <= _LAG:
                date = to_datetime(pair.at + offset)
                if (date.month, date.day) == pair.local[:2]:
                    agreeing.setdefault(rounded, []).append(pair)
    best = min(agreeing, key=lambda offset: (-len(agreeing[offset]), abs(offset), offset), default=None)
    if best is None or 2 * len({pair.name for pair in agreeing[best]}) < len({pair.name for pair in pairs}):
        return None, None
    return best, agreeing[best][0].at
