"""Events as a table."""

from collections.abc import Iterable, Mapping
from typing import Any

from lahar.cli.terminal import say, table
from lahar.domain.events.base import Entry
from lahar.domain.identity import subject
from lahar.domain.instants import format_instant
from lahar.domain.quantities import format_quantity
from lahar.domain.units import describe_resources
from lahar.replay.events import particulars

_AMOUNTS = {"request", "allocatable", "allocated", "min_resources", "capability", "guarantee", "deserved"}
_TOO_LONG = {"labels", "constraints", "owner", "template", "scoring_request", "tiers", "resources", "min_quota"}
_WIDTH = 140


def show_events(entries: Iterable[Entry]) -> None:
    rows = [_row(entry) for entry in entries]
    if rows:
        table(("POSITION", "AT", "EVENT", "OBJECT", "BY", "SOURCE", "DETAILS"), rows)
    else:
        say("No event matches.")


def _row(entry: Entry) -> tuple[object, ...]:
    event = entry.event
    return (
        entry.position,
        ("" if event.precision == "exact" else "~") + format_instant(entry.logged_at)[:-4] + "Z",
        type(event).__name__,
        subject(event.kind, event.name),
        event.actor and event.actor.rpartition(":")[2],
        event.sources[0] if event.sources else event.basis,
        details(particulars(event)),
    )


def details(fields: Mapping[str, Any]) -> str:
    """The fields of an event or an object, on one short line."""
    line = " ".join(_words(fields))
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 3]}..."


def _words(fields: Mapping[str, Any]) -> Iterable[str]:
    for name, value in fields.items():
        if name in _TOO_LONG and not (name == "labels" and isinstance(value, list)):
            continue
        if name in _AMOUNTS and isinstance(value, dict):
            yield f"{name}=({describe_resources(value)})"
        elif name == "size" and "access_modes" in fields:
            yield f"size={format_quantity('storage', value)}"
        elif isinstance(value, dict):
            inner = " ".join(_words(value))
            yield inner if name in ("spec", "status", "condition") else f"{name}=({inner})"
        elif isinstance(value, list):
            yield f"{name}=[{', '.join(' '.join(_words(v)) if isinstance(v, dict) else str(v) for v in value)}]"
        else:
            yield f'{name}="{value}"' if " " in str(value) else f"{name}={value}"
