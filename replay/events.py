"""The log's events, filtered by object, type and time."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from lahar.domain.errors import LaharError
from lahar.domain.events.base import Entry, Event
from lahar.domain.events.registry import TOPICS
from lahar.domain.identity import namespace_of, subject
from lahar.domain.instants import format_instant
from lahar.domain.units import listed
from lahar.replay.core.moments import first_position_since, moment_of
from lahar.replay.core.recording import Recording
from lahar.replay.core.subjects import Reference, find

_TIMES = ("occurred_at", "created_at", "since")


def select_events(
    recording: Recording,
    about: Reference | None = None,
    *,
    uid: str | None = None,
    namespace: str | None = None,
    types: Sequence[str] = (),
    since: str | None = None,
    until: str | None = None,
) -> Iterator[Entry]:
    """A type is an event's name (`TaskBound`), its topic (`task.bound.v1`) or the start of topics (`task`)."""
    topics = [topic for name in types for topic in _topics_named(name)]
    first = first_position_since(recording, since) if since else 1
    last = moment_of(recording, until).position
    entries: Iterable[Entry]
    if about and about.name:
        chosen = find(recording, about, uid)
        entries = sorted(entry for each in chosen for entry in recording.history(each.kind, each.name, each.uid))
        namespace = None
    else:
        entries = recording.entries(first - 1, last)
    return (
        entry
        for entry in entries
        if first <= entry.position <= last
        and (not topics or entry.event.topic in topics)
        and (about is None or entry.event.kind == about.kind)
        and (namespace is None or namespace_of(entry.event.name) == namespace)
        and entry.event.uid.startswith(uid or "")
    )


def as_json(entry: Entry) -> dict[str, Any]:
    event = entry.event
    fields = event.model_dump(mode="json")
    return {
        **fields,
        **{name: format_instant(fields[name]) for name in _TIMES if fields.get(name) is not None},
        "position": entry.position,
        "at": format_instant(entry.logged_at),
        "type": type(event).__name__,
        "topic": event.topic,
        "subject": subject(event.kind, event.name),
        "version": entry.version,
    }


def particulars(event: Event) -> dict[str, Any]:
    """The fields that its type adds to those of every event, without defaults."""
    return event.model_dump(mode="json", exclude_defaults=True, exclude={*Event.model_fields, "about", "created_at"})


def _topics_named(name: str) -> list[str]:
    topics = [
        topic
        for topic, event_type in TOPICS.items()
        if name.lower() == event_type.__name__.lower() or f"{topic}.".startswith(f"{name.lower()}.")
    ]
    if not topics:
        close = get_close_matches(name, [event_type.__name__ for event_type in TOPICS.values()], cutoff=0.4)
        raise LaharError(f"No event is called {name}. Try {listed(close or ['TaskBound', 'TaskEvicted'], 'or')}.")
    return topics
