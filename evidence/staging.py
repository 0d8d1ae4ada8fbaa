"""Sorting more than fits in memory, through a temporary on-disk table.

SQLite's ORDER BY needs a row for each item. On 70,000 audited observations that took seven times the CPU, since a spec
that many items share is then pickled and rebuilt for each of them.
"""

import heapq
import pickle
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

from lahar.domain.errors import LaharError

T = TypeVar("T")

RUN = 60_000
"""How many items a spool keeps in memory before it sorts them and writes them out."""

_BATCH = 250


class Stage:
    """The table. SQLite unlinks its file on creation, so nothing is left behind, even by a killed process."""

    def __init__(self) -> None:
        self._connection: sqlite3.Connection | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection:
            self._connection.close()

    def write(self, items: list[Any]) -> range:
        """The rows that now hold the items. They are pickled in batches, where equal specs are stored once."""
        batches = ((pickle.dumps(items[n : n + _BATCH], protocol=5),) for n in range(0, len(items), _BATCH))
        with self._table() as table:
            count = table.executemany("INSERT INTO staged VALUES (?)", batches).rowcount
            (last,) = table.execute("SELECT max(rowid) FROM staged").fetchone()
        return range(last - count + 1, last + 1)

    def read(self, rows: range) -> Iterator[Any]:
        for row in rows:
            with self._table() as table:
                (batch,) = table.execute("SELECT batch FROM staged WHERE rowid = ?", (row,)).fetchone()
            yield from pickle.loads(batch)

    @contextmanager
    def _table(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._connection is None:
                self._connection = sqlite3.connect("")
                self._connection.executescript("PRAGMA journal_mode = OFF; CREATE TABLE staged (batch BLOB)")
            with self._connection:
                yield self._connection
        except sqlite3.OperationalError as error:
            raise LaharError(
                f"The evidence could not be staged in the temporary folder: {error}. The log is unchanged. "
                "Free some space there, or set TMPDIR to a folder that has room."
            ) from None


class Spool(Generic[T]):
    """Takes items in any order, and gives them back sorted, as often as asked. Ties keep their order."""

    def __init__(self, stage: Stage | None, key: Callable[[T], Any]) -> None:
        """Without a stage, all stay in memory."""
        self._stage, self._key = stage, key
        self._runs: list[range] = []
        self._recent: list[T] = []
        self._spilled = 0

    def add(self, item: T) -> None:
        self._recent.append(item)
        if len(self._recent) >= RUN and self._stage:
            self._spill(self._stage)

    def __len__(self) -> int:
        return self._spilled + len(self._recent)

    def __iter__(self) -> Iterator[T]:
        if not (self._runs and self._stage):
            self._recent.sort(key=self._key)
            return iter(self._recent)
        if self._recent:
            self._spill(self._stage)
        return heapq.merge(*map(self._stage.read, self._runs), key=self._key)

    @property
    def has_spilled(self) -> bool:
        return bool(self._runs)

    def drain(self) -> Iterator[T]:
        """For the last reading: each item's memory is free once it has been given."""
        if self.has_spilled:
            yield from self
            return
        remaining, self._recent = list(self)[::-1], []
        while remaining:
            yield remaining.pop()

    def _spill(self, stage: Stage) -> None:
        self._recent.sort(key=self._key)
        self._runs.append(stage.write(self._recent))
        self._spilled += len(self._recent)
        self._recent = []
