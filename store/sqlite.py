"""The log in a SQLite file."""

import os
import shlex
import sqlite3
import sys
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

from eventsourcing.persistence import Notification
from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteCursor, SQLiteDatastore

from lahar.domain.errors import LaharError
from lahar.store.backend import Backend, GuardedRecorder
from lahar.store.errors import LogFull, LogUnavailable
from lahar.store.files import create_private
from lahar.store.format import FORMAT_VERSION, require_readable
from lahar.store.mapper import Row

LOCK_SECONDS = 10

_APPLICATION_ID = int.from_bytes(b"LAHR")
_REFUSE = "BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END"
_TRIGGERS = {
    "refuse_update": f"BEFORE UPDATE ON stored_events {_REFUSE}",
    "refuse_delete": f"BEFORE DELETE ON stored_events {_REFUSE}",
    # REPLACE deletes without firing a delete trigger.
    "refuse_replace": f"""BEFORE INSERT ON stored_events
        WHEN EXISTS (SELECT 1 FROM stored_events WHERE rowid = NEW.rowid)
        OR EXISTS (SELECT 1 FROM stored_events
                   WHERE originator_id = NEW.originator_id AND originator_version = NEW.originator_version)
        {_REFUSE}""",
}
# SQLite stores any type in any column, so an altered row could hand us anything.
_COLUMNS = "originator_id, ifnull(originator_version, 0) | 0, topic, CAST(ifnull(state, '') AS BLOB), rowid"
_CACHE_KIB = 16_000
"""UIDs are random, so a long append writes all over the index of streams."""
_SELECT = f"SELECT {_COLUMNS} FROM stored_events"


class _Notification(NamedTuple):
    """Has a Notification's fields. Making real ones would take a quarter of a rebuild's time."""

    originator_id: str
    originator_version: int
    topic: str
    state: bytes
    id: int


_as_notification = cast(Callable[[object], Notification], partial(tuple.__new__, _Notification))


def _marks(values: Sized) -> str:
    return ",".join("?" * len(values))


def sqlite_backend(path: Path, *, create: bool, durable: bool = True) -> Backend:
    # Checked before eventsourcing connects, since that would switch a stranger's database to WAL.
    if not _holds_log(path):
        if not create:
            making = shlex.join(["lahar", "import", "FILES", "--log", str(path)])
            raise LaharError(f"{path} holds no log. Make one with:", making)
        try:
            create_private(path)
        except OSError as error:
            raise LogUnavailable(f"{path} cannot be created: {error.strerror}.") from None
    settings = {
        "PERSISTENCE_MODULE": "eventsourcing.sqlite",
        "SQLITE_DBNAME": _uri(path),
        "SQLITE_LOCK_TIMEOUT": str(LOCK_SECONDS),
    }
    return Backend(str(path), path, settings, partial(SQLiteRecorder, durable=durable), partial(_explain, path))


def _uri(path: Path) -> str:
    path = path.resolve()
    if not path.exists() or (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
        return path.as_uri()
    wal, shm = Path(f"{path}-wal"), Path(f"{path}-shm")
    if wal.exists() and shm.exists():
        return f"{path.as_uri()}?mode=ro"
    # A writer would have both side files.
    if not wal.exists() or not wal.stat().st_size:
        return f"{path.as_uri()}?immutable=1"
    if not os.access(path.parent, os.W_OK):
        raise LogUnavailable(
            f"{path} has events in {wal.name}. To read them SQLite must create {shm.name}, but the folder is "
            "read-only. Copy the log and its -wal file to a folder that you can write to."
        )
    return f"{path.as_uri()}?mode=ro"


def _holds_log(path: Path) -> bool:
    """False for a file that is absent or blank. Raises for one that holds anything else."""
    if path.is_dir():
        raise LaharError(f"{path} is a folder, and --log names a file.")
    if not path.exists():
        if not path.parent.is_dir():
            raise LaharError(f"{path} is in a folder that does not exist.")
        return False
    try:
        with closing(sqlite3.connect(_uri(path), uri=True, timeout=LOCK_SECONDS)) as database:
            application, version, tables = database.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            ).fetchone()
    except sqlite3.Error as error:
        raise _explain(path, error) from None
    if tables and application != _APPLICATION_ID:
        raise LaharError(f"{path} is a SQLite database, but not a Lahar log. It was left as it was.")
    require_readable(str(path), version)
    return bool(tables)


def _explain(path: Path, error: Exception) -> LogUnavailable:
    causes = {
        "not a database": "is not a Lahar log. Give evidence as an argument, and name a new file with --log",
        "locked": f"stayed locked by another process for {LOCK_SECONDS} s. Run the command again when that is done",
        "disk is full": "could not grow: the disk is full. The log is as it was; free some space and run this again",
        "disk i/o": "could not be read or written: the disk is full or failing. The log is as it was",
        "readonly": "is read-only. Copy it to a writable place, or name another file with --log",
        "unable to open": "cannot be opened: check the permissions of the file and its folder, and the free space",
        "malformed": "is damaged, or was copied while it was being written. To copy a log that is in use, run "
        "`lahar export`, or `sqlite3 LOG '.backup COPY'`",
    }
    cause = next((cause for clue, cause in causes.items() if clue in str(error).lower()), f"failed: {error}")
    return (LogFull if "disk is full" in cause else LogUnavailable)(f"{path} {cause}.")


class SQLiteRecorder(SQLiteApplicationRecorder, GuardedRecorder):
    def __init__(self, datastore: SQLiteDatastore, *, durable: bool) -> None:
        super().__init__(datastore)
        self._synchronous = "FULL" if durable else "OFF"

    def prepare(self) -> None:
        with self.datastore.transaction(commit=False) as cursor:
            cursor.execute("SELECT 1 FROM sqlite_master")
            if cursor.fetchone():
                return
        with self._locked() as cursor:
            self._create_table(cursor)
            for name, definition in _TRIGGERS.items():
                cursor.execute(f"CREATE TRIGGER IF NOT EXISTS {name} {definition}")
            cursor.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            cursor.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def appending(self) -> Iterator["_SQLiteAppender"]:
        with self._locked() as cursor:
            yield _SQLiteAppender(cursor, self.insert_events_statement)

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> Sequence[Notification]:
        first = (start or 0) + (not inclusive_of_start)
        of_topics = f"AND topic IN ({_marks(topics)})" if topics else ""
        return self._select(
            f"rowid BETWEEN ? AND ? {of_topics} ORDER BY rowid LIMIT ?",
            [first, sys.maxsize if stop is None else stop, *topics, limit],
        )

    def select_positions(self, positions: Sequence[int]) -> Sequence[Notification]:
        return self._select(f"rowid IN ({_marks(positions)}) ORDER BY rowid", positions)

    def is_protected(self) -> bool:
        with self.datastore.transaction(commit=False) as cursor:
            cursor.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
            return {name for (name,) in cursor.fetchall()} >= set(_TRIGGERS)

    def size(self) -> int:
        with self.datastore.transaction(commit=False) as cursor:
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            return int(cursor.fetchone()[0])

    def checkpoint(self) -> bool:
        with self.datastore.get_connection(commit=True) as connection:
            cursor = connection.cursor()
            cursor.execute("PRAGMA busy_timeout = 0")
            try:
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                [(was_blocked, *_)] = cursor.fetchall()
            except sqlite3.Error:
                was_blocked = True
            cursor.execute(f"PRAGMA busy_timeout = {LOCK_SECONDS * 1000}")
        return not was_blocked

    def _select(self, where: str, values: Sequence[object]) -> Sequence[Notification]:
        with self.datastore.transaction(commit=False) as wrapped:
            cursor = wrapped.sqlite_cursor
            cursor.row_factory = None
            return list(map(_as_notification, cursor.execute(f"{_SELECT} WHERE {where}", values)))

    @contextmanager
    def _locked(self) -> Iterator[SQLiteCursor]:
        """The library's own transactions take the write lock too late to guard the head."""
        with self.datastore.get_connection(commit=True) as connection:
            cursor = connection.cursor()
            cursor.execute(f"PRAGMA synchronous = {self._synchronous}")
            cursor.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            cursor.execute("BEGIN IMMEDIATE")
            try:
                yield cursor
                connection.commit()
            except BaseException:
                connection.rollback()
                raise


class _SQLiteAppender:
    def __init__(self, cursor: SQLiteCursor, insert_statement: str) -> None:
        self._cursor, self._insert_statement = cursor, insert_statement

    def last(self) -> Notification | None:
        self._cursor.execute(f"{_SELECT} ORDER BY rowid DESC LIMIT 1")
        return next(map(_as_notification, self._cursor.fetchall()), None)

    def versions(self, streams: Sequence[str]) -> dict[str, int]:
        # A subquery, not GROUP BY, which would walk the whole of a long stream.
        self._cursor.execute(
            "SELECT column1, (SELECT max(originator_version) FROM stored_events WHERE originator_id = column1) "
            f"FROM (VALUES {','.join(['(?)'] * len(streams))})",
            streams,
        )
        return {stream: version for stream, version in self._cursor.fetchall() if version}

    def insert(self, first_position: int, rows: Sequence[Row]) -> None:
        # Nothing is ever deleted, so SQLite's next rowid is `first_position`.
        self._cursor.executemany(self._insert_statement, rows)
        self._cursor.execute("PRAGMA user_version")
        if self._cursor.fetchone()[0] < FORMAT_VERSION:
            self._cursor.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
