"""Reading `--at`: an RFC 3339 time, a time of day within the log, or a position."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, time
from typing import NamedTuple

from lahar.domain.errors import LaharError
from lahar.domain.instants import (
    DAY,
    MINUTE,
    SECOND,
    Instant,
    format_instant,
    from_datetime,
    parse_instant,
    to_datetime,
)
from lahar.replay.core.recording import Recording

_POSITION = re.compile(r"[0-9]{1,18}")


class Moment(NamedTuple):
    position: int
    """Of the last event at or before it. 0 when the log starts later."""
    at: Instant


def moment_of(recording: Recording, text: str | int | None) -> Moment:
    """None is the end of the log."""
    head = recording.head
    if text is None:
        return Moment(head.position, head.logged_at)
    text = str(text).strip()
    if _POSITION.fullmatch(text):
        if int(text) > head.position:
            raise LaharError(f"There is no position {text}: the log has {head.position} events.")
        return Moment(int(text), max(recording.log.head_at(int(text)).logged_at, recording.started_at))
    at = _instant(recording, text, recording.started_at)
    return Moment(recording.position_at(at), at)


@contextmanager
def part_for(
    recording: Recording, text: str | int | None, has_answer: Callable[[Recording], bool] | None = None
) -> Iterator[Recording]:
    """The part of a rolled log that holds the moment or, if that has no answer, the latest before it that has.

    A position is one of the newest part.
    """
    numbers = [*([] if recording.log.is_pinned else recording.log.earlier_parts), recording.log.part]
    if len(numbers) > 1 and text is not None:
        numbers = numbers[-1:] if _POSITION.fullmatch(text := str(text).strip()) else _up_to(recording, numbers, text)
    for number in reversed(numbers) if has_answer and len(numbers) > 1 else ():
        with recording.part(number) as part:
            if has_answer and has_answer(part):
                yield part
                return
    with recording.part(numbers[-1]) as part:
        yield part


def _up_to(recording: Recording, numbers: list[int], text: str) -> list[int]:
    """By where each part ends. Its start says little, since a snapshot dates objects by their creation."""
    with recording.part(numbers[0]) as oldest:
        start = oldest.started_at
    at = _instant(recording, text, start)
    for count, number in enumerate(numbers[:-1], 1):
        with recording.log.open_part(number) as log:
            if at <= log.head.logged_at:
                return numbers[:count]
    return numbers


def _instant(recording: Recording, text: str, start: Instant) -> Instant:
    try:
        return (
            _within_log(text, start, recording.head.logged_at)
            if re.match(r"[0-9]{1,2}:", text)
            else parse_instant(text)
        )
    except ValueError as error:
        raise LaharError(f"{error}. A time of day (09:26:53) or a log position will also do.") from None


def first_position_since(recording: Recording, text: str) -> int:
    """Of the first event at or after a moment."""
    moment = moment_of(recording, text)
    return (
        max(moment.position, 1) if _POSITION.fullmatch(text.strip()) else recording.log.position_at(moment.at - 1) + 1
    )


def _within_log(text: str, start: Instant, end: Instant) -> Instant:
    try:
        clock = time.fromisoformat(re.sub(r"^(?=[0-9]:)", "0", text.upper()))
    except ValueError:
        raise ValueError(f"{text!r} is not a time") from None
    on_first_day = from_datetime(datetime.combine(to_datetime(start).date(), clock, clock.tzinfo or UTC))
    # People read the log's first and last times without their fractions, and round them either way.
    slack = SECOND if text.count(":") - bool(re.search(r"[+-]\d\d:", text)) > 1 else MINUTE
    matches = [at for at in range(on_first_day - DAY, end + slack, DAY) if at > start - slack]
    span = f"the log runs from {format_instant(start)} to {format_instant(end)}"
    if not matches:
        raise LaharError(f"{text} is not within the log: {span}. Times of day are UTC unless they have an offset.")
    if len(matches) > 1:
        raise LaharError(
            f"{text} comes {len(matches)} times, since {span}. Add the date: {format_instant(matches[-1])}"
        )
    return matches[0]
