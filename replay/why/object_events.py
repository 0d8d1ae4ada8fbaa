"""Reading one object's own events."""

from collections.abc import Iterator

from lahar.domain.events.base import Creation, Entry
from lahar.domain.events.task import TaskConditionWritten, TaskCreated, TaskRespecified
from lahar.domain.events.writes import NoticePosted
from lahar.domain.identity import bare_name
from lahar.domain.instants import SECOND, Instant, format_duration
from lahar.domain.specs import PodSpec
from lahar.replay.core.moments import Moment
from lahar.replay.why.context import each
from lahar.replay.why.explanation import Fact, logged, when


def spec_of(history: list[Entry]) -> PodSpec | None:
    specs = [event.spec for *_, event in history if isinstance(event, TaskCreated | TaskRespecified) and event.spec]
    return specs[-1] if specs else None


def last_word(history: list[Entry]) -> Iterator[Fact]:
    """What a scheduler last wrote in a pod's PodScheduled condition, or else in a FailedScheduling Event."""
    said = [(entry, event.condition.message) for entry, event in each(history, TaskConditionWritten)] or [
        (entry, event.message) for entry, event in each(history, NoticePosted) if event.reason == "FailedScheduling"
    ]
    for entry, message in said[-1:]:
        if message:
            yield logged(f'The scheduler last wrote on {bare_name(entry.event.name)}{when(entry)}: "{message}"', entry)


def born(history: list[Entry]) -> Moment | None:
    """None when the evidence has no time for the object's creation."""
    position, _, _, event = history[0]
    if not isinstance(event, Creation) or event.precision == "assumed":
        return None
    if event.created_at is None:
        return Moment(position, event.occurred_at) if event.precision == "exact" and event.actor else None
    # creationTimestamp has whole seconds, so the event's own time is the better one if the two agree.
    is_witnessed = 0 <= event.occurred_at - event.created_at < 2 * SECOND
    return Moment(position, event.occurred_at if is_witnessed else event.created_at)


def lasted(since: Moment | None, until: Instant, word: str = "for") -> str:
    """With a leading space. Empty when it is not known."""
    return f" {word} {format_duration(until - since.at)}" if since and until - since.at >= SECOND // 10 else ""
