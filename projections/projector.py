"""Keeps the projection tables up to date with a log, and heals them."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from functools import cache
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from sqlite_utils import Database

from lahar import domain, projections
from lahar.domain.cluster import Cluster
from lahar.domain.errors import LaharError
from lahar.domain.events.base import Entry
from lahar.domain.progress import Progress
from lahar.projections import snapshots
from lahar.projections.database import ProjectionFile
from lahar.projections.fold import Fold
from lahar.projections.history import HistoryFold
from lahar.projections.snapshots import SNAPSHOTS
from lahar.projections.table import Row, Table
from lahar.store.log import Log

_FLUSH_EVERY = 5000
_MOST_KEPT_ENTRIES = 150_000
_T = TypeVar("_T")


class _Checkpoint(NamedTuple):
    fold: str
    code: str
    position: int
    hash: str


class _Unusable(sqlite3.DatabaseError):
    pass


@cache
def code_hash() -> str:
    """Of the code that shapes and fills the tables and snapshots. Tables that other code made are rebuilt."""
    files = (file for package in (domain, projections) for file in sorted(Path(package.__path__[0]).rglob("*.py")))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class Projector:
    """Any number of threads may ask, and what they are told of one position never changes.

    A damaged file is rebuilt. One that is locked, read-only or out of space is stood in for by a temporary one.
    """

    def __init__(self, log: Log, path: Path | None, progress: Progress | None = None) -> None:
        self.log, self._progress = log, progress
        self._file = ProjectionFile(path)
        self._replacing = Lock()
        self._entries: list[Entry] = []
        self._believed: dict[type[Fold], _Checkpoint] = {}
        self._furthest: tuple[Cluster, str] | None = None
        """The latest state that was built, with the log's hash there. Nobody else has it."""

    @property
    def path(self) -> Path | None:
        return self._file.path

    def close(self) -> None:
        self._replace(self._file, self.path)

    def keep_entries(self, upto: int) -> None:
        """For a caller that will pass over the log several times. A long log is still read afresh for each."""
        if len(self._entries) < upto <= _MOST_KEPT_ENTRIES:
            self._entries = list(self.entries(0, upto))

    def entries(self, after: int, upto: int) -> Iterator[Entry]:
        kept = self._entries
        if upto <= len(kept):
            return iter(kept[after:upto])
        return chain(kept[after:], self.log.read(max(after, len(kept)), upto))

    def entries_at(self, positions: Iterable[int]) -> Iterator[Entry]:
        """In the order of the log."""
        kept, wanted = self._entries, sorted(positions)
        if wanted and wanted[0] > 0 and wanted[-1] <= len(kept):
            return (kept[position - 1] for position in wanted)
        return self.log.entries(wanted)

    def select(
        self, fold: type[Fold], upto: int, table: Table[Row], where: str = "1", values: Sequence[object] = ()
    ) -> list[Row]:
        """Rows of one of the fold's tables, as they are when the log ends at a position."""

        def rows(database: Database, reached: int) -> list[Row]:
            settled = upto if reached == upto else fold.settled(self.log, upto)
            found = list(table.select(database, f"{table.stamp} <= ? AND ({where})", [settled, *values]))
            if settled < upto:
                with closing(Database(memory=True, execute_plugins=False)) as tail:
                    self._fold(fold, self._state(database, settled), upto, tail, is_new=True)
                    found += table.select(tail, where, values)
            return found

        return self._ask(fold, upto, rows)

    def query(self, fold: type[Fold], upto: int, sql: str, values: Sequence[object] = ()) -> list[dict[str, Any]]:
        """The tables may reach further than `upto`, so the SQL must limit the position itself."""
        return self._ask(fold, upto, lambda database, _: list(database.query(sql, values)))

    def state(self, position: int) -> Cluster:
        """The nearest snapshot, and the events after it."""
        if position >= snapshots.MIN_INTERVAL:
            self._ask(HistoryFold, position, lambda *_: None)
        known, link = self._furthest or (None, "")
        if known and 0 <= position - known.position < snapshots.MIN_INTERVAL and self._is_of_this_log(known, link):
            return self._replay(known.copy(), position)
        if position < snapshots.MIN_INTERVAL:
            cluster = self._replay(Cluster(), position)
        else:
            cluster = self._ask(HistoryFold, position, lambda database, _: self._state(database, position))
        if not known or position > known.position:
            self._furthest = cluster.copy(), self.log.head_at(position).hash
        return cluster

    def connection(self) -> AbstractContextManager[Database]:
        """For a table that is no fold's."""
        return self._file.connection()

    def checkpoint_of(self, fold: type[Fold]) -> int:
        """How far the fold's tables reach, without moving them on. -1 if there are none."""
        return self._ask(fold, -1, lambda _, reached: reached)

    def rebuild(self) -> None:
        """Forget everything. The next question folds the log again."""
        self._replace(self._file, self.path, delete=True)

    def _is_of_this_log(self, cluster: Cluster, link: str) -> bool:
        return self.log.head_at(cluster.position).hash == link

    def _replace(self, file: ProjectionFile, path: Path | None, *, delete: bool = False) -> None:
        """Unless another thread has done so already."""
        with self._replacing:
            if self._file is file:
                try:
                    file.delete() if delete else file.close()
                except OSError:
                    path = None
                self._file, self._furthest = ProjectionFile(path), None

    def _ask(self, fold: type[Fold], upto: int, answer: Callable[[Database, int], _T]) -> _T:
        was_rebuilt = False
        while True:
            file = self._file
            try:
                return self._answer(file, fold, upto, answer)
            except (sqlite3.Error, OSError) as error:
                if file.path is None:
                    raise LaharError(
                        f"The tables of {self.log.name} cannot be written, even to a temporary file: {error}. "
                        "Free some space, or set TMPDIR to a folder that has some."
                    ) from None
                gives_up = was_rebuilt or "locked" in str(error)
                self._replace(file, None if gives_up else file.path, delete=not gives_up)
                was_rebuilt = True

    def _answer(self, file: ProjectionFile, fold: type[Fold], upto: int, answer: Callable[[Database, int], _T]) -> _T:
        with file.connection() as database:
            while True:
                # One transaction, so that the answer comes from the very tables that the checkpoint vouches for.
                with database.atomic():
                    if (reached := self._reached(database, fold)) >= upto:
                        return answer(database, reached)
                with file.writing:
                    # Every fold resumes from the snapshots.
                    self._catch_up(database, HistoryFold, upto)
                    self._catch_up(database, fold, upto)

    def _reached(self, database: Database, fold: type[Fold]) -> int:
        """-1 unless the tables were made by this code, from this very log."""
        for row in database.table("checkpoints").rows_where("fold = ?", [fold.name]):
            if tuple(row) != _Checkpoint._fields or row["code"] != code_hash():
                raise _Unusable("the tables were made by another version")
            checkpoint = _Checkpoint(**row)
            if checkpoint == self._believed.get(fold) or (
                checkpoint.position in range(self.log.head.position + 1)
                and checkpoint.hash == self.log.head_at(checkpoint.position).hash
            ):
                self._believed[fold] = checkpoint
                return checkpoint.position
        return -1

    def _catch_up(self, database: Database, fold: type[Fold], upto: int) -> None:
        checkpoints = database.table("checkpoints").create(_Checkpoint.__annotations__, pk="fold", if_not_exists=True)
        with database.atomic():
            # The first write takes the lock, and another process may have moved on before it.
            database.execute("DELETE FROM checkpoints WHERE position IS NULL")
            if (reached := self._reached(database, fold)) >= upto:
                return
            cluster = self._state(database, fold.settled(self.log, reached)) if reached > 0 else Cluster()
            self._fold(fold, cluster, upto, database, is_new=reached <= 0)
            checkpoint = _Checkpoint(fold.name, code_hash(), upto, self.log.head_at(upto).hash)
            checkpoints.insert(checkpoint._asdict(), replace=True)
        if fold is HistoryFold:
            self._furthest = cluster, checkpoint.hash

    def _fold(self, fold_type: type[Fold], cluster: Cluster, upto: int, into: Database, *, is_new: bool) -> None:
        start = cluster.position
        for table in fold_type.tables:
            if is_new:
                table.create(into)
            else:
                table.forget_after(into, start)
        fold = fold_type(cluster, into)
        for entry in self.entries(start, upto):
            fold.advance(entry)
            if entry.position % _FLUSH_EVERY == 0:
                fold.flush()
                if self._progress:
                    self._progress(entry.position - start, upto - start)
        fold.finish()
        fold.flush()

    def _state(self, database: Database, position: int) -> Cluster:
        nearest = next(SNAPSHOTS.select(database, "position <= ?", [position], last=True), None)
        try:
            cluster = snapshots.restore(nearest) if nearest else Cluster()
        except ValueError as error:
            raise _Unusable(error) from error
        return self._replay(cluster, position)

    def _replay(self, cluster: Cluster, position: int) -> Cluster:
        for entry in self.entries(cluster.position, position):
            cluster.apply(entry.event)
        return cluster
