"""The log as JSON lines: a header, then one line for each event."""

import json
from collections.abc import Iterable, Iterator

from pydantic_core import from_json, to_json

from lahar.domain.errors import InputError
from lahar.domain.events.base import Entry, Event
from lahar.domain.instants import format_instant
from lahar.store.format import FORMAT_VERSION, require_readable
from lahar.store.log import Log
from lahar.store.mapper import decoder_for, first_fault

_MARK = "lahar_export"


def export_lines(log: Log) -> Iterator[bytes]:
    count = log.head.position
    return lines_of(log.read(upto=count), count)


def lines_of(entries: Iterable[Entry], count: int) -> Iterator[bytes]:
    """Each ends in a newline. The header has the count, so that a copy cut short is noticed."""
    yield to_json({_MARK: FORMAT_VERSION, "events": count}) + b"\n"
    for position, version, logged_at, event in entries:
        yield b'{"position":%d,"at":"%s","topic":"%s","version":%d,"event":%s}\n' % (
            position,
            format_instant(logged_at).encode(),
            event.topic.encode(),
            version,
            # Escaped, so that no control character in a name reaches a terminal.
            event.model_dump_json(exclude_defaults=True, ensure_ascii=True).encode(),
        )


def is_export(first_line: bytes) -> bool:
    return first_line.lstrip().startswith(b"{") and f'"{_MARK}"'.encode() in first_line[:80]


def read_export(lines: Iterable[bytes], file: str) -> Iterator[Event]:
    """The events of an export, from its header on. Raises InputError."""
    promised, position, number = None, 0, 0
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            fields = from_json(line)
            if promised is None:
                require_readable(file, int(fields[_MARK]))
                promised = int(fields["events"])
                continue
            position += 1
            if fields["position"] != position:
                raise ValueError(f"event {position} should be here, and this is event {fields['position']}")
            event = decoder_for(fields["topic"])(json.dumps(fields["event"]).encode())
        except (KeyError, TypeError):
            raise InputError(file, number, "this is not a line of a Lahar export") from None
        except ValueError as error:
            raise InputError(file, number, first_fault(error)) from None
        yield event
    if position != promised:
        raise InputError(file, number, f"the export should hold {promised} events, and holds {position}")
