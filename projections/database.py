"""The file that holds the projections of one log."""

import os
import sqlite3
from pathlib import Path

from sqlite_utils import Database

from lahar.store.log import Log

_BUSY_SECONDS = 2


def path_for(log: Log) -> Path:
    """Beside a SQLite log; for any other, or in a read-only folder, in the user's cache."""
    if log.path and os.access(log.path.parent, os.W_OK):
        return log.path.with_name(f"{log.path.name}.projections")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    first_hash = log.head_at(min(1, log.head.position)).hash
    return cache / "lahar" / f"{first_hash[:24]}.projections"


def connect(path: Path | None) -> Database:
    """Without a path, a database that lasts until it is closed."""
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    database = Database(sqlite3.connect(path or "", timeout=_BUSY_SECONDS), execute_plugins=False)
    try:
        database.enable_wal()
        database.execute("PRAGMA synchronous = NORMAL")
    except sqlite3.Error:
        database.close()
        raise
    return database


def discard(path: Path) -> None:
    for suffix in "", "-wal", "-shm":
        Path(f"{path}{suffix}").unlink(missing_ok=True)
