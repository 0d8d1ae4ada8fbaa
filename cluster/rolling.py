"""When a log that `record` or `serve` writes rolls over to a new part, and which old parts are deleted."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lahar.cluster.clock import monotonic, now
from lahar.cluster.journal import Journal
from lahar.domain.errors import LaharError
from lahar.domain.events.gaps import LogRolledOver
from lahar.domain.quantities import parse_amount
from lahar.domain.resources import MEMORY
from lahar.store.errors import LogFull, LogUnavailable
from lahar.store.log import Location, Log, is_file
from lahar.store.parts import FileParts

logger = logging.getLogger(__name__)

_DEFAULT_SIZE = 1 << 30
_SMALLEST = 64 * 1024
_CHECK_SECONDS = 1
_RETRY_SECONDS = 300


class Retention(NamedTuple):
    roll_at: int | None = None
    """In bytes. None is 1 GiB."""
    keep: int | None = None
    """How many parts. None is all of them."""


KEEP_ALL = Retention()


class Roller:
    def __init__(self, retention: Retention) -> None:
        self._retention = retention
        self._snapshot_size, self._check_at = 0, 0.0

    def open(self, location: Location) -> Log:
        """With --roll-at, a new file is a link to its newest part from the start."""
        path = Path(location)
        if self._retention.roll_at and is_file(location) and path.parent.is_dir() and not path.exists():
            FileParts(path).publish(max(FileParts(path).numbers(), default=1))
        return Log.open(location, create=True, is_live=True)

    def note_snapshot(self, log: Log) -> None:
        """A part holds at least as much history as snapshot, or a large cluster would roll over without end."""
        self._snapshot_size = log.size

    def next_part(self, journal: Journal) -> Log | None:
        """Opens it, if this one is full. One that cannot be made costs nothing but a warning."""
        if monotonic() < self._check_at or not journal.is_stored:
            return None
        self._check_at, log = monotonic() + _CHECK_SECONDS, journal.log
        try:
            is_full = log.size >= max(self._retention.roll_at or _DEFAULT_SIZE, 2 * self._snapshot_size)
        except LogUnavailable:
            self._check_at = monotonic() + _RETRY_SECONDS
            return None
        try:
            return log.open_part(log.part + 1, create=True) if is_full else None
        except LogFull:
            raise
        except LaharError as error:
            self.postpone(str(error))
            return None

    def postpone(self, cause: str) -> None:
        logger.warning("The log will roll over later: %s", cause)
        self._check_at = monotonic() + _RETRY_SECONDS

    def seal(self, journal: Journal) -> None:
        """Readers and standbys move on to the next part when they see this."""
        log = journal.log
        journal.add([LogRolledOver(occurred_at=now(), basis="decided")])
        journal.store()
        log.parts.publish(log.part + 1)

    def prune(self, newest: Log) -> None:
        """Once the newest part has its snapshot."""
        try:
            for number in newest.parts.numbers() if self._retention.keep else ():
                if number <= newest.part - (self._retention.keep or 0):
                    newest.parts.delete(number)
        except (LaharError, OSError) as error:
            logger.warning("An old part of the log could not be deleted: %s", error)


def read_retention(roll_at: str | None, keep: int | None) -> Retention:
    if roll_at is None:
        return Retention(None, keep)
    with suppress(ValueError):
        if (size := parse_amount(MEMORY, roll_at)) >= _SMALLEST:
            return Retention(size, keep)
    raise LaharError(f"--roll-at takes a size of at least 64Ki, such as 500Mi or 2G, not {roll_at!r}.")
