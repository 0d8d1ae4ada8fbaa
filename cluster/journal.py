"""A log, the cluster that it folds to, and the events that are on their way into it."""

import logging
from collections.abc import Iterable
from contextlib import closing

from lahar.cluster.backoff import Backoff
from lahar.cluster.clock import monotonic
from lahar.domain.errors import LaharError
from lahar.domain.events.base import Event
from lahar.domain.events.gaps import LogRolledOver
from lahar.projections.database import path_for
from lahar.projections.projector import Projector
from lahar.store.errors import HeadMoved, LogUnavailable
from lahar.store.log import Log

logger = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 1
_LONGEST_PAUSE = 5


class Fenced(LaharError):
    """The log is not as the journal left it, so the journal's cluster no longer follows from it."""


class Journal:
    def __init__(self, log: Log) -> None:
        self.log = log
        self._head = log.head
        with closing(Projector(log, path_for(log))) as projector:
            self.cluster = projector.state(self.stored)
        self._require_real()
        self.has_rolled_over = bool(self.stored) and isinstance(log.entry(self.stored).event, LogRolledOver)
        self._waiting: list[Event] = []
        self._backoff = Backoff(longest=2)
        self.failure: LogUnavailable | None = None
        """Of the last append, if it failed."""
        self._failing_since: float | None = None
        self._checkpointed, self._checkpoint_at = self.stored, 0.0

    @property
    def stored(self) -> int:
        """The cluster is ahead of this position by the events that wait."""
        return self._head.position

    @property
    def is_stored(self) -> bool:
        return not self._waiting

    @property
    def backlog(self) -> int:
        return len(self._waiting)

    @property
    def outage_seconds(self) -> float:
        return 0 if self._failing_since is None else monotonic() - self._failing_since

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            self._apply(event)
            self._waiting.append(event)

    def follow(self) -> None:
        """Fold in what another process has appended. Raises Fenced."""
        if (head := self.log.head) == self._head:
            return
        if head.position < self.stored or self.log.head_at(self.stored) != self._head:
            raise Fenced(f"{self.log.name} has lost events that it held, as after a failover or a restore.")
        for entry in list(self.log.read(self.stored, head.position)):
            self._apply(entry.event)
        self._head = head
        self._require_real()

    def flush(self) -> bool:
        """Whether all is stored. While the database is away, events wait in order. Raises Fenced."""
        if self._waiting and not self._backoff.remaining:
            started = monotonic()
            try:
                self.store()
            except LogUnavailable as error:
                if self.failure is None:
                    self._failing_since = started
                    logger.warning("Holding events until the log is back: %s", error)
                self.failure = error
                # A database that hangs must leave the loop time for its other work.
                self._backoff.failed(at_least=min(monotonic() - started, _LONGEST_PAUSE))
        elif not self._waiting:
            self._checkpoint()
        return self.is_stored

    def store(self) -> None:
        """As `flush`, but raises LogUnavailable."""
        while self._waiting:
            try:
                head = self.log.append(self._waiting, after=self.stored)
            except HeadMoved:
                head = self.log.head_at(self.stored + self._already_stored())
            del self._waiting[: head.position - self.stored]
            self._head = head
        if self._failing_since is not None:
            logger.info("The log is back, and holds every event.")
        self._failing_since = self.failure = None
        self._backoff.succeeded()

    def _apply(self, event: Event) -> None:
        self.cluster.apply(event)
        self.has_rolled_over = type(event) is LogRolledOver

    def _checkpoint(self) -> None:
        """So that a plain copy of an idle log is whole. After every append, it would take longer than the append."""
        if self._checkpointed < self.stored and monotonic() >= self._checkpoint_at:
            self._checkpoint_at = monotonic() + _CHECKPOINT_SECONDS
            if self.log.checkpoint():
                self._checkpointed = self.stored

    def _require_real(self) -> None:
        if self.cluster.scheduler.is_hypothetical:
            raise LaharError(f"{self.log.name} holds a hypothetical run. A real cluster needs a log of its own.")

    def _already_stored(self) -> int:
        """An append whose answer was lost may have gone through."""
        found = [entry.event for entry in self.log.read(self.stored, self.stored + len(self._waiting))]
        is_ours = list(map(_mark, found)) == list(map(_mark, self._waiting[: len(found)]))
        if self._failing_since is None or not found or not is_ours:
            raise Fenced(f"Another process appended to {self.log.name}, which can have one writer at a time.")
        return len(found)


def _mark(event: Event) -> tuple[object, ...]:
    return event.topic, event.uid, event.occurred_at, event.actor
