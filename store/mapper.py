"""Entries to stored bytes and back, with the hash chain that links them.

The stored state is `{"link":"<sha-256>","logged_at":<padded>,"event":{...}}`. It is JSON for those who query it,
and its head has a fixed width, so reading parses the event alone.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeAlias

from eventsourcing.persistence import JSONTranscoder, Mapper, Notification, StoredEvent
from pydantic import ValidationError

from lahar.domain.constraints import Constraints
from lahar.domain.events.base import Entry, Event
from lahar.domain.events.registry import TOPICS, UPCASTERS
from lahar.domain.events.task import TaskCreated, TaskRespecified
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

Row: TypeAlias = tuple[str, int, str, bytes]
"""A StoredEvent's fields: its stream, version, topic and state. Real ones take a tenth of a long append's time."""


def encode(event: Event) -> EncodedEvent:
    if TOPICS.get(topic := event.topic) is not type(event):
        raise TypeError(f"{type(event).__name__} is not in the registry of topics")
    fields = event.__pydantic_serializer__.to_json(event, exclude_defaults=True)
    return f"{event.kind}/{event.uid}", topic, event.occurred_at, fields


def link_of(stored: StoredEvent) -> str:
    return stored.state[_LINK].decode(errors="replace")


def logged_at_of(stored: Notification) -> Instant:
    with suppress(ValueError):
        if 0 <= (logged_at := int(stored.state[_LOGGED_AT])) < _YEAR_10000:
            return logged_at
    raise DamagedEvent(stored.id, _NO_TIME)


def chained(
    events: Iterable[EncodedEvent], link: str, logged_at: Instant, versions: dict[str, int]
) -> tuple[list[Row], str, Instant]:
    """The rows that follow an event with this link and log time, and those of the last row. Counts on in `versions`."""
    rows = []
    for stream, topic, occurred_at, fields in events:
        if occurred_at > logged_at:
            logged_at = occurred_at
        version = versions[stream] = versions.get(stream, 0) + 1
        link, state = _linked(link, stream, version, topic, b'"logged_at":%18d,"event":%s}' % (logged_at, fields))
        rows.append((stream, version, topic, state))
    return rows, link, logged_at


def is_linked(stored: StoredEvent, previous_link: str) -> bool:
    _, state = _linked(
        previous_link, stored.originator_id, stored.originator_version, stored.topic, stored.state[_SEALED]
    )
    return stored.state == state


def _linked(previous_link: str, stream: object, version: int, topic: str, sealed: bytes) -> tuple[str, bytes]:
    """The event's own link, and its state."""
    link = hashlib.sha256(f"{previous_link}\n{stream}\n{version}\n{topic}\n".encode() + sealed).hexdigest()
    return link, b'{"link":"%s",%s' % (link.encode(), sealed)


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


class _SharingConstraints:
    """Reads events that hold a pod's spec. Most pods have the same few constraints, which are costly to build."""

    _KEY = b',"constraints":'
    _KEPT = 16

    def __init__(self, decode: Callable[[bytes], Any]) -> None:
        self._decode = decode
        self._recent: tuple[tuple[bytes, Constraints], ...] = ()

    def __call__(self, stored: bytes) -> Any:
        before, key, rest = stored.partition(self._KEY)
        for written, constraints in self._recent:
            # A JSON object ends itself, so text that starts with it holds no other.
            if rest.startswith(written) and (event := self._decode(before + rest[len(written) :])).spec:
                vars(event.spec)["constraints"] = constraints
                return event
        event = self._decode(stored)
        if key and event.spec:
            constraints = event.spec.constraints
            written = constraints.__pydantic_serializer__.to_json(constraints, exclude_defaults=True)
            if rest.startswith(written):
                self._recent = ((written, constraints), *self._recent[: self._KEPT - 1])
        return event


def first_fault(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    fault = error.errors()[0]
    return f"{'.'.join(map(str, fault['loc'])) or 'event'}: {fault['msg']}"


class EntryMapper(Mapper[str]):
    def __init__(self) -> None:
        super().__init__(JSONTranscoder())
        self._decoders: dict[str, Callable[[bytes], Event]] = {}

    def to_domain_event(self, stored_event: Notification) -> Entry:  # type: ignore[override]
        topic, state = stored_event.topic, stored_event.state
        try:
            decode = self._decoders.get(topic) or self._new_decoder(topic)
            if not 0 <= (logged_at := int(state[_LOGGED_AT])) < _YEAR_10000:
                raise ValueError(_NO_TIME)
            fields = stored_event.id, stored_event.originator_version, logged_at, decode(state[_EVENT])
            return tuple.__new__(Entry, fields)
        except ValueError as error:
            raise DamagedEvent(stored_event.id, first_fault(error)) from None

    def _new_decoder(self, topic: str) -> Callable[[bytes], Event]:
        decode, holds_pod_spec = decoder_for(topic), topic in (TaskCreated.topic, TaskRespecified.topic)
        return self._decoders.setdefault(topic, _SharingConstraints(decode) if holds_pod_spec else decode)
