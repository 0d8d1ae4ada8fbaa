"""Keeps the projection tables up to date with a log, and heals them."""

import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from sqlite_utils import Database

from lahar.domain.cluster import Cluster
from lahar.domain.errors import LaharError
from lahar.projections import snapshots
from lahar.projections.database import connect, discard
from lahar.projections.fold import Fold
from lahar.projections.history import HistoryFold
from lahar.projections.snapshots import SNAPSHOTS
from lahar.projections.table import Row, Table
from lahar.store.log import Log

Progress: TypeAlias = Callable[[int, int], None]
"""Told how much is done, and of how much."""

_FLUSH_EVERY = 5000
_CHECKPOINT_COLUMNS = {"fold": str, "version": int, "position": int, "hash": str, "resume_from": int}
_T = TypeVar("_T")


class _DamagedSnapshot(sqlite3.DatabaseError):
    pass


class Projector:
    """A damaged file is rebuilt. One that is locked, read-only or out of space is stood in for by a temporary one."""

    def __init__(self, log: Log, path: Path | None, progress: Progress | None = None) -> None:
        self.log, self.path, self._progress = log, path, progress
        self._connection: Database | None = None
        self._reached: dict[type[Fold], int] = {}

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection, self._reached = None, {}

    def select(
        self, fold: type[Fold], upto: int, table: Table[Row], where: str = "1", values: Sequence[object] = ()
    ) -> list[Row]:
        """Rows of one of the fold's tables, as they are once it has reached a position."""
        return self._healing(
            fold, upto, lambda: list(table.select(self._database, f"position <= ? AND ({where})", [upto, *values]))
        )

    def query(self, fold: type[Fold], upto: int, sql: str, values: Sequence[object] = ()) -> list[dict[str, Any]]:
        return self._healing(fold, upto, lambda: list(self._database.query(sql, values)))

    def state(self, position: int) -> Cluster:
        """The nearest snapshot, and the events after it."""
        if position < snapshots.MIN_INTERVAL:
            return self._replay(Cluster(), position)
        return self._healing(HistoryFold, position, lambda: self._state(position))

    def checkpoint_of(self, fold: type[Fold]) -> int:
        """How far the fold's tables reach, without moving them on."""
        checkpoint = self._healing(None, 0, lambda: self._checkpoint(fold))
        return int(checkpoint["position"]) if checkpoint else 0

    def rebuild(self) -> None:
        """Forget everything. The next question folds the log again."""
        self.close()
        if self.path:
            try:
                discard(self.path)
            except OSError:
                self.path = None

    @property
    def _database(self) -> Database:
        if self._connection is None:
            self._connection = connect(self.path)
        return self._connection

    def _healing(self, fold: type[Fold] | None, upto: int, answer: Callable[[], _T]) -> _T:
        was_rebuilt = False
        while True:
            try:
                if fold:
                    self._catch_up(fold, upto)
                return answer()
            except (sqlite3.Error, OSError) as error:
                if self.path is None:
                    raise LaharError(
                        f"There is no room for the projections, even as a temporary file: {error}"
                    ) from None
                if was_rebuilt or "locked" in str(error):
                    self.close()
                    self.path = None
                else:
                    self.rebuild()
                    was_rebuilt = True

    def _catch_up(self, fold_type: type[Fold], upto: int) -> None:
        if self._reached.get(fold_type, -1) >= upto:
            return
        if fold_type is not HistoryFold:
            self._catch_up(HistoryFold, upto)
        checkpoint = self._checkpoint(fold_type)
        if checkpoint is None or checkpoint["position"] < upto:
            with self._database.atomic():
                checkpoints = self._database.table("checkpoints").create(_CHECKPOINT_COLUMNS, pk="fold", ignore=True)
                # The first write takes the lock, and another process may have moved on before it.
                checkpoints.delete_where("position IS NULL")
                checkpoint = self._advance(fold_type, self._checkpoint(fold_type), upto)
                checkpoints.insert(checkpoint, replace=True)
        self._reached[fold_type] = checkpoint["position"]

    def _checkpoint(self, fold_type: type[Fold]) -> dict[str, Any] | None:
        """None unless the tables were made by this version of the fold, from this very log."""
        for checkpoint in self._database.table("checkpoints").rows_where("fold = ?", [fold_type.name]):
            if (
                checkpoint.keys() == _CHECKPOINT_COLUMNS.keys()
                and all(isinstance(checkpoint[name], kind) for name, kind in _CHECKPOINT_COLUMNS.items())
                and checkpoint["version"] == fold_type.version
                and checkpoint["position"] in range(self.log.head.position + 1)
                and checkpoint["hash"] == self.log.head_at(checkpoint["position"]).hash
            ):
                return dict(checkpoint)
        return None

    def _advance(self, fold_type: type[Fold], checkpoint: dict[str, Any] | None, upto: int) -> dict[str, Any]:
        if checkpoint and checkpoint["position"] >= upto:
            return checkpoint
        start = checkpoint["resume_from"] if checkpoint else 0
        for table in fold_type.tables:
            if checkpoint:
                table.forget_after(self._database, start)
            else:
                table.create(self._database)
        fold = fold_type(self._state(start), self._database)
        for entry in self.log.read(start, upto):
            fold.advance(entry)
            if entry.position % _FLUSH_EVERY == 0:
                fold.flush()
                if self._progress:
                    self._progress(entry.position - start, upto - start)
        resume_from = fold.finish()
        fold.flush()
        values = fold_type.name, fold_type.version, upto, self.log.head_at(upto).hash, resume_from
        return dict(zip(_CHECKPOINT_COLUMNS, values, strict=True))

    def _state(self, position: int) -> Cluster:
        nearest = next(SNAPSHOTS.select(self._database, "position <= ?", [position], last=True), None)
        try:
            cluster = snapshots.restore(nearest) if nearest else Cluster()
        except ValueError as error:
            raise _DamagedSnapshot(error) from error
        return self._replay(cluster, position)

    def _replay(self, cluster: Cluster, position: int) -> Cluster:
        for entry in self.log.read(cluster.position, position):
            cluster.apply(entry.event)
        return cluster
