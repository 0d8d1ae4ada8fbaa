"""A log, opened for questions."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, Self, TypeVar, cast

from lahar.domain.aggregates.coverage import Coverage
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Entry
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.identity import Kind
from lahar.domain.instants import Instant
from lahar.domain.progress import Progress
from lahar.projections import answers
from lahar.projections.database import path_for
from lahar.projections.fold import Fold
from lahar.projections.history import EVICTIONS, HISTORY, EvictionRow, HistoryFold, latest
from lahar.projections.projector import Projector
from lahar.projections.table import Row, Table
from lahar.store.log import Head, Location, Log

_T = TypeVar("_T")


class Recording:
    """It sees the log up to its `head`, so its answers agree with each other while the log grows.

    Threads may share one that nobody advances. Otherwise give each its own, on the same Log.
    """

    def __init__(self, log: Log, progress: Progress | None = None) -> None:
        self.log = log
        self.head = log.head
        self.projector = Projector(log, path_for(log), progress)
        self._progress, self._given_log = progress, log
        self._coverage: tuple[Head | None, list[Entry]] = None, []
        self._answers: tuple[Head | None, dict[str, Any]] = None, {}
        self._times: tuple[Head | None, Callable[[int], Instant]] = None, int

    @classmethod
    @contextmanager
    def open(cls, location: Location, progress: Progress | None = None) -> Iterator[Self]:
        with Log.open(location) as log, cls(log, progress) as recording:
            yield recording

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Closes the projections. The log stays open."""
        self.projector.close()
        if self.log is not self._given_log:
            self.log.close()

    def advance(self) -> bool:
        """Move the head to the end of the log. Gives whether anything was new.

        If the log has rolled over, `log` becomes its next part, whose positions start again from 1.
        """
        before = self.log.part, self.head
        while not self.log.is_pinned and self.log.has_rolled_over:
            later = [each for each in self.log.parts.numbers() if each > self.log.part]
            if not later:
                break
            following = self.log.open_part(later[0])
            self.__exit__()
            following.name = self.log.name
            self.log, self.projector = following, Projector(following, path_for(following), self._progress)
        self.head = self.log.head
        return (self.log.part, self.head) != before

    @contextmanager
    def part(self, number: int) -> Iterator["Recording"]:
        """This part, or one of `log.earlier_parts`."""
        if number == self.log.part:
            yield self
            return
        with self.log.open_part(number) as log, Recording(log, self._progress) as recording:
            log.name, log.is_pinned = log.parts.address(number), True
            yield recording

    @property
    def started_at(self) -> Instant:
        return self._time_at(min(1, self.head.position))

    def position_at(self, instant: Instant) -> int:
        """The last position whose log time is not after the instant."""
        return bisect_right(range(1, self.head.position + 1), instant, key=self._time_at)

    @property
    def _time_at(self) -> Callable[[int], Instant]:
        """Searches share the times that they read."""
        if self._times[0] != self.head:
            self._times = self.head, cache(lambda position: self.log.head_at(position).logged_at)
        return self._times[1]

    def entries(self, after: int = 0, upto: int | None = None, topics: Sequence[str] = ()) -> Iterator[Entry]:
        if topics:
            return self.log.read(after, self._within(upto), topics)
        return self.projector.entries(after, self._within(upto))

    def state(self, position: int | None = None) -> Cluster:
        """The cluster once the event at this position has been applied. It is the caller's own to change."""
        return self.projector.state(self._within(position))

    def coverage(self, position: int) -> Coverage:
        """What the evidence shows at this position, without rebuilding the cluster."""
        coverage = Coverage()
        for entry in self._coverage_changes():
            if entry.position <= position:
                entry.event.apply(coverage)
        return coverage

    def ever_follows(self, kind: Kind) -> bool:
        """False for a log of snapshots, which shows nothing of the time between them."""
        coverage = Coverage()
        for entry in self._coverage_changes():
            entry.event.apply(coverage)
            if coverage.follows(kind):
                return True
        return False

    def _coverage_changes(self) -> list[Entry]:
        if self._coverage[0] != self.head:
            rows = self.rows(HistoryFold, HISTORY, "kind = 'evidence' AND topic = ?", [CoverageEstablished.topic])
            self._coverage = self.head, list(self.log.entries(row.position for row in rows))
        return self._coverage[1]

    def stored(self, question: str, answer_type: type[_T], work: Callable[[], _T]) -> _T:
        """An answer about the end of the log. It is worked out once, and kept with the projections."""
        if self._answers[0] != self.head:
            self._answers = self.head, {}
        if question not in (known := self._answers[1]):
            known[question] = answers.stored(self.projector, self.head, question, answer_type, work)
        return cast(_T, known[question])

    def history(self, kind: Kind, name: str, uid: str | None = None) -> list[Entry]:
        """Every event about a name, or about one incarnation of it."""
        rows = self.rows(HistoryFold, HISTORY, "kind = ? AND name = ?", [kind, name])
        return list(self.projector.entries_at(row.position for row in rows if uid in (None, row.uid)))

    def spans(self, kind: Kind, name: str) -> list[tuple[str, int, int]]:
        """Each UID that has had a name, with its first and last positions, oldest first."""
        sql = """SELECT uid, min(position) AS first, max(position) AS last FROM history
                 WHERE kind = ? AND name = ? AND position <= ? GROUP BY uid ORDER BY first"""
        rows = self.query(HistoryFold, sql, [kind, name, self.head.position])
        return [(row["uid"], row["first"], row["last"]) for row in rows]

    def names(self, kind: Kind) -> list[str]:
        """Of every object that the log ever mentions, sorted."""
        sql = "SELECT name FROM history WHERE kind = ? GROUP BY name HAVING min(position) <= ? ORDER BY name"
        return [row["name"] for row in self.query(HistoryFold, sql, [kind, self.head.position])]

    def eviction_rows(self) -> list[EvictionRow]:
        return latest(self.rows(HistoryFold, EVICTIONS))

    def rows(self, fold: type[Fold], table: Table[Row], where: str = "1", values: Sequence[object] = ()) -> list[Row]:
        """Rows of a projection table, in the order of the log."""
        return self.projector.select(fold, self.head.position, table, where, values)

    def query(self, fold: type[Fold], sql: str, values: Sequence[object] = ()) -> list[dict[str, Any]]:
        return self.projector.query(fold, self.head.position, sql, values)

    def _within(self, position: int | None) -> int:
        return self.head.position if position is None else min(position, self.head.position)
