"""Each object's history, the evictions, and the snapshots."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlite_utils import Database

from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Entry
from lahar.domain.events.task import EvictionExplained, TaskEvicted
from lahar.domain.instants import format_instant
from lahar.projections import snapshots
from lahar.projections.fold import Fold
from lahar.projections.snapshots import SNAPSHOTS
from lahar.projections.table import Table


class HistoryRow(NamedTuple):
    position: int
    at: str
    kind: str
    name: str
    uid: str
    topic: str
    actor: str | None


class EvictionRow(NamedTuple):
    """What the log itself says. Nothing here is inferred."""

    position: int
    at: str
    pod: str
    uid: str
    node: str | None
    action: str | None
    podgroup: str | None
    queue: str | None
    beneficiary: str | None
    beneficiary_uid: str | None
    beneficiary_podgroup: str | None
    decision: int | None
    known_at: int
    """The position of the last event that told of it."""


HISTORY = Table("history", HistoryRow, indexes=(("kind", "name"),))
EVICTIONS = Table(
    "eviction_versions",
    EvictionRow,
    key=("position", "known_at"),
    indexes=(("uid",),),
    stamp="known_at",
    view="evictions",
)


def latest(versions: Iterable[EvictionRow]) -> list[EvictionRow]:
    return list({row.position: row for row in versions}.values())


class HistoryFold(Fold):
    name = "history"
    tables = (HISTORY, EVICTIONS, SNAPSHOTS)

    def __init__(self, cluster: Cluster, database: Database) -> None:
        super().__init__(cluster, database)
        self._last_snapshot = next((row.position for row in SNAPSHOTS.select(database, last=True)), 0)

    def advance(self, entry: Entry) -> None:
        event, at = entry.event, format_instant(entry.logged_at)
        self.rows(HISTORY).append((entry.position, at, event.kind, event.name, event.uid, event.topic, event.actor))
        if type(event) is TaskEvicted:
            self._note_eviction(event, entry.position, at)
        elif type(event) is EvictionExplained:
            self._complete_eviction(event, entry.position)
        self.cluster.apply(event)
        if snapshots.is_due(self.cluster, self._last_snapshot):
            self.rows(SNAPSHOTS).append(snapshots.take(self.cluster))
            self._last_snapshot = entry.position

    def _note_eviction(self, event: TaskEvicted, position: int, at: str) -> None:
        victim = self.cluster.tasks.get(event.name)
        if victim and victim.uid != event.uid:
            victim = None
        if victim and victim.evicted_by:
            return
        beneficiary = self.cluster.tasks.get(event.beneficiary or "")
        self.rows(EVICTIONS).append(
            EvictionRow(
                position=position,
                at=at,
                pod=event.name,
                uid=event.uid,
                node=event.node or (victim.node if victim else None),
                action=event.action,
                podgroup=victim.group if victim else None,
                queue=self.cluster.queue_of(victim) if victim else None,
                beneficiary=event.beneficiary,
                beneficiary_uid=beneficiary.uid if beneficiary else None,
                beneficiary_podgroup=beneficiary.group if beneficiary else None,
                decision=event.decision,
                known_at=position,
            )
        )

    def _complete_eviction(self, event: EvictionExplained, position: int) -> None:
        self.flush()
        for row in latest(EVICTIONS.select(self.database, "uid = ?", [event.uid])):
            row = row._replace(action=row.action or event.action, node=row.node or event.node, known_at=position)
            if event.beneficiary and not row.beneficiary:
                uid = self._uid_at(event.beneficiary, row.position)
                still_there = (task := self.cluster.tasks.get(event.beneficiary)) and task.uid == uid
                group = task.group if task and still_there else None
                row = row._replace(beneficiary=event.beneficiary, beneficiary_uid=uid, beneficiary_podgroup=group)
            self.rows(EVICTIONS).append(row)

    def _uid_at(self, pod: str, position: int) -> str | None:
        where = "kind = 'pod' AND name = ? AND position < ?"
        return next((row.uid for row in HISTORY.select(self.database, where, [pod, position], last=True)), None)
