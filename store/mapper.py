"""Entries to stored bytes and back, with the hash chain that links them.

The stored state is `{"link":"<sha-256>","logged_at":<padded>,"event":{...}}`. It is JSON for those who query it,
and its head has a fixed width, so reading parses the event alone.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

from eventsourcing.persistence import JSONTranscoder, Mapper, Notification, StoredEvent
from pydantic import ValidationError

from lahar.domain.events.base import Entry, Event
from lahar.domain.events.registry import TOPICS, UPCASTERS
from lahar.domain.identity import Kind
from lahar.domain.instants import SECOND, Instant
from lahar.store.errors import DamagedEvent

FIRST_LINK = "0" * 64

_LINK = slice(9, 73)
_SEALED = slice(75, None)
_LOGGED_AT = slice(87, 105)
_EVENT = slice(114, -1)
_YEAR_10000 = 253_402_300_800 * SECOND
_NO_TIME = "it has no log time"


EncodedEvent: TypeAlias = tuple[str, str, Instant, bytes]
"""Its stream, its topic, when it occurred, and its JSON. It takes a fraction of an event's memory."""

Chained: TypeAlias = tuple[EncodedEvent, int, Instant, str]
"""An event with its version, its log time and the link of the one before it."""


def stream_of(kind: Kind, uid: str) -> str:
    return f"{kind}/{uid}"


def encode(event: Event) -> EncodedEvent:
    if TOPICS.get(topic := event.topic) is not type(event):
        raise TypeError(f"{type(event).__name__} is not in the registry of topics")
    fields = event.__pydantic_serializer__.to_json(event, exclude_defaults=True)
    return stream_of(event.kind, event.uid), topic, event.occurred_at, fields


def link_of(stored: StoredEvent) -> str:
    return stored.state[_LINK].decode(errors="replace")


def logged_at_of(stored: Notification) -> Instant:
    with suppress(ValueError):
        if 0 <= (logged_at := int(stored.state[_LOGGED_AT])) < _YEAR_10000:
            return logged_at
    raise DamagedEvent(stored.id, _NO_TIME)


def is_linked(stored: StoredEvent, previous_link: str) -> bool:
    sealed = stored.state[_SEALED]
    return stored.state == _state(previous_link, stored.originator_id, stored.originator_version, stored.topic, sealed)


def _state(previous_link: str, stream: object, version: int, topic: str, sealed: bytes) -> bytes:
    link = hashlib.sha256(f"{previous_link}\n{stream}\n{version}\n{topic}\n".encode() + sealed).hexdigest()
    return b'{"link":"%s",%s' % (link.encode(), sealed)


def decoder_for(topic: str) -> Callable[[bytes], Event]:
    """Reads the JSON of an event with this topic. It raises ValueError."""
    if event_type := TOPICS.get(topic):
        event_type.model_rebuild()
        return event_type.__pydantic_validator__.validate_json
    if topic not in UPCASTERS:
        raise ValueError(f"its topic {topic!r} is unknown; a newer Lahar may have written it")

    def upcast(stored: bytes) -> Event:
        next_topic, fields = UPCASTERS[topic](json.loads(stored))
        return decoder_for(next_topic)(json.dumps(fields).encode())

    return upcast


def first_fault(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc'])) or 'event'}: {fault['msg']}"


class EntryMapper(Mapper[str]):
    def __init__(self) -> None:
        super().__init__(JSONTranscoder())
        self._decoders: dict[str, Callable[[bytes], Event]] = {}

    def to_stored_event(self, domain_event: Chained) -> StoredEvent:  # type: ignore[override]
        (stream, topic, _, fields), version, logged_at, previous_link = domain_event
        sealed = b'"logged_at":%18d,"event":%s}' % (logged_at, fields)
        return StoredEvent(stream, version, topic, _state(previous_link, stream, version, topic, sealed))

    def to_domain_event(self, stored_event: Notification) -> Entry:  # type: ignore[override]
        topic, state = stored_event.topic, stored_event.state
        try:
            decode = self._decoders.get(topic) or self._decoders.setdefault(topic, decoder_for(topic))
            if not 0 <= (logged_at := int(state[_LOGGED_AT])) < _YEAR_10000:
                raise ValueError(_NO_TIME)
            fields = stored_event.id, stored_event.originator_version, logged_at, decode(state[_EVENT])
            return tuple.__new__(Entry, fields)
        except ValueError as error:
            raise DamagedEvent(stored_event.id, first_fault(error)) from None
