"""Events as a table."""

from collections.abc import Iterable, Mapping
from typing import Any

from lahar.cli.terminal import say, table
from lahar.domain.events.base import Entry
from lahar.domain.identity import subject
from lahar.domain.instants import format_instant
from lahar.domain.units import describe_resources
from lahar.replay.events import particulars

_AMOUNTS = {"request", "allocatable", "allocated", "min_resources", "capability", "guarantee", "deserved"}
_TOO_LONG = {"labels", "constraints", "owner", "template", "scoring_request", "tiers"}
_WIDTH = 140


def show_events(entries: Iterable[Entry]) -> None:
    rows = [_row(entry) for entry in entries]
    if rows:
        table(("POSITION", "AT", "EVENT", "OBJECT", "BY", "SOURCE", "DETAILS"), rows)
    else:
        say("No event matches.")


def _row(entry: Entry) -> tuple[object, ...]:
    event = entry.event
    details = " ".join(_words(particulars(event)))
    return (
        entry.position,
        ("" if event.precision == "exact" else "~") + format_instant(entry.logged_at)[:-4] + "Z",
        type(event).__name__,
        subject(event.kind, event.name),
        event.actor and event.actor.rpartition(":")[2],
        event.sources[0] if event.sources else event.basis,
        details if len(details) <= _WIDTH else f"{details[: _WIDTH - 3]}...",
    )


def _words(fields: Mapping[str, Any]) -> Iterable[str]:
    for name, value in fields.items():
        if name in _TOO_LONG:
            continue
        if name in _AMOUNTS and isinstance(value, dict):
            yield f"{name}=({describe_resources(value)})"
        elif isinstance(value, dict):
            inner = " ".join(_words(value))
            yield inner if name in ("spec", "status", "condition") else f"{name}=({inner})"
        elif isinstance(value, list):
            yield f"{name}=[{', '.join(' '.join(_words(v)) if isinstance(v, dict) else str(v) for v in value)}]"
        else:
            yield f'{name}="{value}"' if " " in str(value) else f"{name}={value}"
