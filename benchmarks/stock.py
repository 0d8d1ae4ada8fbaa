"""The baseline for a rebuild: the same history as eventsourcing's stock `@event` aggregates."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from uuid import UUID

from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from lahar.domain.events.base import Event

_BATCH = 1000
_SECTION = 250
"""As Lahar reads."""


class Tracked(Aggregate):
    """It only keeps each event's fields, which is less than Lahar's fold does."""

    @event("Created")
    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields

    @event("Changed")
    def change(self, fields: dict[str, Any]) -> None:
        self.fields = {**self.fields, **fields}

    @event("Deleted")
    def delete(self, fields: dict[str, Any]) -> None:
        self.fields = fields


class StockLog(Application[UUID]):
    log_section_size = _BATCH

    def __init__(self, path: Path) -> None:
        super().__init__({"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(path)})

    def write(self, events: Iterable[Event]) -> None:
        live: dict[str, Tracked] = {}
        pending = []
        for each in events:
            fields = each.model_dump(mode="json", exclude_defaults=True)
            if (tracked := live.get(each.uid)) is None:
                tracked = live[each.uid] = Tracked(fields)
            elif each.effect == "delete":
                live.pop(each.uid).delete(fields)
            else:
                tracked.change(fields)
            pending += tracked.collect_events()
            if len(pending) >= _BATCH:
                self.save(*pending)
                pending = []
        self.save(*pending)

    def rebuild(self) -> dict[UUID, Tracked]:
        live: dict[UUID, Tracked] = {}
        start = 1
        while section := self.notification_log.select(start, _SECTION):
            for notification in section:
                each = self.mapper.to_domain_event(notification)
                live[each.originator_id] = each.mutate(live.get(each.originator_id))
                if type(each) is Tracked.Deleted:
                    del live[each.originator_id]
            start = section[-1].id + 1
        return live
