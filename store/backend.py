"""What the log needs from a database, beyond eventsourcing's own recorder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from eventsourcing.persistence import ApplicationRecorder, Notification

from lahar.store.errors import LogUnavailable
from lahar.store.mapper import Row


class Appender(Protocol):
    """One transaction that holds the log's write lock."""

    def last(self) -> Notification | None: ...

    def versions(self, streams: Sequence[str]) -> dict[str, int]:
        """The latest version of those that exist."""

    def insert(self, first_position: int, rows: Sequence[Row]) -> None: ...


class GuardedRecorder(ApplicationRecorder, ABC):
    """A recorder whose notification ids are the log's gapless positions."""

    @abstractmethod
    def prepare(self) -> None:
        """Create the table, its triggers and the format version in one step, unless they exist."""

    @abstractmethod
    def appending(self) -> AbstractContextManager[Appender]:
        """Commits on a clean exit and rolls back on any other."""

    @abstractmethod
    def select_positions(self, positions: Sequence[int]) -> Sequence[Notification]:
        """In the order of the log."""

    @abstractmethod
    def is_protected(self) -> bool:
        """Whether the triggers that refuse changes are all in place."""

    @abstractmethod
    def size(self) -> int:
        """In bytes."""

    def checkpoint(self) -> bool:
        return True


class Backend(NamedTuple):
    name: str
    """Safe to print: never a password."""
    path: Path | None
    settings: Mapping[str, str]
    """For eventsourcing's factory."""
    recorder: Callable[[Any], GuardedRecorder]
    """Given the factory's datastore."""
    explain: Callable[[Exception], LogUnavailable]
    """Words a failure of the database."""
