"""The append-only log, the same over SQLite and PostgreSQL."""

import re
import sqlite3
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self, TypeAlias, TypeVar

from eventsourcing.persistence import Notification, PersistenceError

from lahar.domain.errors import LaharError
from lahar.domain.events.base import Entry, Event
from lahar.domain.events.gaps import LogRolledOver
from lahar.domain.instants import Instant
from lahar.store.application import LogApplication
from lahar.store.backend import Backend
from lahar.store.errors import DamagedEvent, HeadMoved, MissingExtra
from lahar.store.mapper import FIRST_LINK, EncodedEvent, chained, encode, link_of, logged_at_of
from lahar.store.parts import FileParts, Parts
from lahar.store.sqlite import sqlite_backend

Location: TypeAlias = str | Path
"""A SQLite path or a postgresql:// URL."""

_BATCH = 999
"""The most values that SQLite before 3.32 takes in one statement."""
_STREAMS_KEPT = 100_000
_SECTION = 250
"""How many events are read at once. Many more would outlive a garbage collection, which slows a rebuild by half."""
_MEANT_AS_ADDRESS = re.compile(r"://|^\s*postgres(ql)?:|\bpassword\s*=", re.IGNORECASE)
_PART = re.compile(r"[?&]part=([0-9]{1,6})$")
_T = TypeVar("_T")


class Head(NamedTuple):
    position: int = 0
    hash: str = FIRST_LINK
    logged_at: Instant = 0


class Log:
    """One part of a log. Most logs have no other."""

    def __init__(self, backend: Backend, parts: Parts | None = None, part: int = 1) -> None:
        self.name = backend.name
        """Safe to print: never a password."""
        self.path = backend.path
        self.parts, self.part = parts or FileParts(self.path or Path()), part
        self.is_pinned = False
        """Whether this part alone was asked for."""
        self._explain = backend.explain
        self._resources = ExitStack()
        with self._translated(), ExitStack() as on_failure:
            self._application = LogApplication(backend)
            on_failure.callback(self._application.close)
            self._application.recorder.prepare()
            self._resources = on_failure.pop_all()

    @classmethod
    def open(cls, location: Location, *, create: bool = False, is_live: bool = False) -> Self:
        """Its newest part, or with `?part=N` at the end, that one.

        `is_live` is for a process that must keep turning, and so gives up on a silent database within seconds.
        """
        chosen = _PART.search(text := str(location))
        parts = _parts(text[: chosen.start()] if chosen else text, is_live=is_live)
        number = int(chosen[1]) if chosen else parts.first_to_try()
        log = cls(parts.backend(number, create=create and not chosen), parts, number)
        log.is_pinned = bool(chosen)
        while log.has_rolled_over and not chosen:
            with log:
                later = [each for each in parts.numbers() if each > log.part]
                if not (later or create):
                    return cls(parts.backend(log.part, create=False), parts, log.part)
                # The very last may still be waiting for its snapshot.
                log = log.open_part(later[-2:][0] if later else log.part + 1, create=create)
        if chosen or log.path:
            log.name = parts.address(number) if chosen else str(Path(text))
        return log

    def open_part(self, number: int, *, create: bool = False) -> Self:
        return type(self)(self.parts.backend(number, create=create), self.parts, number)

    @property
    def earlier_parts(self) -> list[int]:
        """Those that are kept, oldest first."""
        return [each for each in self.parts.numbers() if each < self.part] if self.part > 1 else []

    @property
    def has_rolled_over(self) -> bool:
        with self._translated():
            recorder = self._application.recorder
            last = recorder.select_positions([recorder.max_notification_id() or 0])
        return any(stored.topic == LogRolledOver.topic for stored in last)

    @property
    def size(self) -> int:
        with self._translated():
            return self._application.recorder.size()

    @classmethod
    def temporary(cls) -> Self:
        """A log that is deleted, with its projections, when it is closed."""
        folder = TemporaryDirectory(prefix="lahar-")
        log = cls(sqlite_backend(Path(folder.name, "log.db"), create=True, durable=False))
        connections, log._resources = log._resources, ExitStack()
        log._resources.enter_context(folder)
        log._resources.enter_context(connections)
        return log

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def head(self) -> Head:
        """Read afresh each time, since another process may be appending."""
        with self._translated():
            return self.head_at(self._application.recorder.max_notification_id() or 0)

    def head_at(self, position: int) -> Head:
        """The head as it was when the log had this many events."""
        return _head(self._stored_at(position) if position else None)

    @property
    def is_protected(self) -> bool:
        """Whether the database still refuses to change what is stored."""
        with self._translated():
            return self._application.recorder.is_protected()

    def append(self, events: Iterable[Event], after: int) -> Head:
        """Add all of the events or none. Raises HeadMoved unless the log's last position is `after`."""
        return self.append_encoded(map(encode, events), after)

    def append_encoded(self, events: Iterable[EncodedEvent], after: int) -> Head:
        with self._translated(), self._application.recorder.appending() as appender:
            head = _head(appender.last())
            if head.position != after:
                raise HeadMoved(self.name, after, head.position)
            # A new log holds no stream but those of this append, so there is nothing to look up.
            versions: dict[str, int] = {}
            is_new = after == 0
            for batch in _batches(events):
                if not (is_new := is_new and len(versions) < _STREAMS_KEPT):
                    versions = appender.versions(list({stream: None for stream, _, _, _ in batch}))
                rows, link, logged_at = chained(batch, head.hash, head.logged_at, versions)
                appender.insert(head.position + 1, rows)
                head = Head(head.position + len(rows), link, logged_at)
        return head

    def checkpoint(self) -> bool:
        """Move the newest events from SQLite's -wal file into the log's own. False if that would have to wait."""
        with self._translated():
            return self._application.recorder.checkpoint()

    def read(self, after: int = 0, upto: int | None = None, topics: Sequence[str] = ()) -> Iterator[Entry]:
        """Without topics, it raises DamagedEvent rather than pass over an event that was removed."""
        sections = self._sections(after, upto, topics)
        stored = chain.from_iterable(sections if topics else _gapless(sections, after))
        return map(self._application.mapper.to_domain_event, stored)

    def read_stored(self, after: int = 0, upto: int | None = None) -> Iterator[Notification]:
        """The rows as they are, however damaged."""
        return chain.from_iterable(self._sections(after, upto))

    def _sections(self, after: int, upto: int | None, topics: Sequence[str] = ()) -> Iterator[Sequence[Notification]]:
        # eventsourcing's NotificationLogReader does this, but importing it adds 10 ms to the start of every command.
        select = self._application.notification_log.select
        while True:
            with self._translated():
                section = select(after + 1, _SECTION, upto, topics)
            yield section
            if len(section) < _SECTION:
                return
            after = section[-1].id

    def entry(self, position: int) -> Entry:
        return self._application.mapper.to_domain_event(self._stored_at(position))

    def entries(self, positions: Iterable[int]) -> Iterator[Entry]:
        """The entries at these positions, in the order of the log."""
        for batch in _batches(sorted(positions)):
            with self._translated():
                stored = self._application.recorder.select_positions(batch)
            yield from map(self._application.mapper.to_domain_event, stored)

    def position_at(self, instant: Instant) -> int:
        """The last position whose log time is not after the instant: 0 if the log starts later."""
        positions = range(1, self.head.position + 1)
        return bisect_right(positions, instant, key=lambda position: logged_at_of(self._stored_at(position)))

    def _stored_at(self, position: int) -> Notification:
        with self._translated():
            found = self._application.recorder.select_positions([position])
        if not found:
            raise DamagedEvent(position, "it is missing")
        return found[0]

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (PersistenceError, sqlite3.Error) as error:
            raise self._explain(error) from None


def opened(log: Location | Log, *, create: bool = False) -> AbstractContextManager[Log]:
    """A log that is open already stays open afterwards."""
    return nullcontext(log) if isinstance(log, Log) else Log.open(log, create=create)


def is_file(location: Location) -> bool:
    return not _MEANT_AS_ADDRESS.search(str(location))


def _parts(location: str, *, is_live: bool) -> Parts:
    if location.startswith(("postgresql://", "postgres://")):
        try:
            from lahar.store.postgres_parts import TableParts
        except ImportError as error:
            raise MissingExtra("A PostgreSQL log", "postgres", str(error)) from None
        return TableParts(location, is_live=is_live)
    if not is_file(location):
        raise LaharError(
            "A log is a SQLite path or a postgresql:// URL, and this is neither. "
            "It is not shown, because it may hold a password."
        )
    return FileParts(Path(location))


def _head(last: Notification | None) -> Head:
    return Head(last.id, link_of(last), logged_at_of(last)) if last else Head()


def _gapless(sections: Iterable[Sequence[Notification]], after: int) -> Iterator[Sequence[Notification]]:
    for section in sections:
        if section and section[-1].id != after + len(section):
            missing = next(position for position, stored in enumerate(section, after + 1) if stored.id != position)
            raise DamagedEvent(missing, "it is missing")
        after += len(section)
        yield section


def _batches(items: Iterable[_T]) -> Iterator[list[_T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _BATCH)):
        yield batch
