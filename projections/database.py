"""The file that holds the projections of one log."""

import hashlib
import os
import sqlite3
from pathlib import Path

from sqlite_utils import Database

from lahar.store.log import Log

_BUSY_SECONDS = 2


def path_for(log: Log) -> Path | None:
    """Beside a SQLite log; for any other, or in a read-only folder, in the user's cache. None without a home."""
    if log.path and os.access(log.path.parent, os.W_OK):
        return log.path.with_name(f"{log.path.name}.projections")
    try:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    except RuntimeError:
        return None
    # Logs of one incident start alike, so the first hash alone would have them overwrite each other's tables.
    identity = log.path.resolve() if log.path else log.name, log.head_at(min(1, log.head.position)).hash
    return cache / "lahar" / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:24]}.projections"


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
