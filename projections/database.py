"""The file that holds the projections of one log."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from weakref import WeakValueDictionary

from sqlite_utils import Database

from lahar.store.files import create_private
from lahar.store.log import Log

_BUSY_SECONDS = 2
_WRITERS: "WeakValueDictionary[Path, Lock]" = WeakValueDictionary()


def path_for(log: Log) -> Path | None:
    """Beside a SQLite log; for any other, or where that is not ours to write, in the user's cache, if any."""
    if log.path:
        # The link of a rolling recording moves on to another log.
        file = log.path.resolve() if log.path.is_symlink() else log.path
        beside = file.with_name(f"{file.name}.projections")
        if os.access(file.parent, os.W_OK) and (os.access(beside, os.W_OK) or not beside.exists()):
            return beside
    from platformdirs import user_cache_path

    try:
        cache = user_cache_path("lahar")
    except RuntimeError:
        return None
    # Logs of one incident start alike, so the first hash alone would have them overwrite each other's tables.
    identity = log.path.resolve() if log.path else log.name, log.head_at(min(1, log.head.position)).hash
    name = f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:24]}.projections"
    return cache / name if cache.is_absolute() else None  # Older versions leave a ~ when there is no home.


class ProjectionFile:
    """It lends each reader a connection of its own. Without a path, it is a temporary file."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.writing = _WRITERS.setdefault(path.absolute(), Lock()) if path else Lock()
        """Shared by all who have this file open in the process, so that none gives up on waiting for another."""
        self._folder: TemporaryDirectory[str] | None = None
        self._idle: list[Database] = []
        self._is_closed = False

    @contextmanager
    def connection(self) -> Iterator[Database]:
        try:
            database = self._idle.pop()
        except IndexError:
            database = self._connect()
        try:
            yield database
        finally:
            self._idle.append(database)
            if self._is_closed:
                self.close()

    def close(self) -> None:
        """A connection that is on loan is closed when it comes back."""
        self._is_closed = True
        idle, self._idle = self._idle, []
        for database in idle:
            database.close()
        if self._folder:
            self._folder.cleanup()

    def delete(self) -> None:
        self.close()
        for suffix in ("", "-wal", "-shm") if self.path else ():
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)

    def _connect(self) -> Database:
        if (path := self.path) is None:
            with self.writing:
                self._folder = self._folder or TemporaryDirectory(prefix="lahar-")
            path = Path(self._folder.name, "projections")
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        create_private(path)
        connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)
        with ExitStack() as on_failure:
            on_failure.callback(connection.close)
            database = Database(connection, execute_plugins=False)
            if database.journal_mode != "wal":
                with self.writing:
                    database.enable_wal()
            database.execute("PRAGMA synchronous = NORMAL")
            on_failure.pop_all()
        return database
