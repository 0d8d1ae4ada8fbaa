"""Telling Volcano's cycles apart. It writes in bursts, and sleeps for a second between them."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from lahar.domain.events.base import Entry
from lahar.domain.events.podgroup import PodGroupStatusWritten
from lahar.domain.events.queue import QueueAllocationReported
from lahar.domain.events.task import TaskBound, TaskConditionWritten, TaskDeleted, TaskEvicted, TaskNominated
from lahar.domain.events.volcano import SessionOpened
from lahar.domain.instants import SECOND, parse_instant
from lahar.projections.history import EvictionRow
from lahar.replay.core.recording import Recording

QUIET = SECOND * 3 // 4
"""A silence this long ends a cycle."""
LONGEST_CYCLE = 30 * SECOND

SCHEDULER_WRITES = (
    TaskBound,
    TaskEvicted,
    TaskConditionWritten,
    TaskNominated,
    PodGroupStatusWritten,
    QueueAllocationReported,
)

_PIPELINED = re.compile(r"can possibly be assigned to (\S+?),? once resource is released")


def pipelined_to(message: str) -> str | None:
    """The node that a PodScheduled message says the pod is waiting for."""
    match = _PIPELINED.search(message)
    return match[1] if match else None


class EvictingCycle:
    """The evictions of one cycle, and what else the log holds from the first of them to the cycle's end."""

    def __init__(self, recording: Recording, rows: list[EvictionRow]) -> None:
        self._recording, self.rows = recording, rows
        self.before = rows[0].position - 1
        self.victims = {row.uid for row in rows}

    @cached_property
    def entries(self) -> list[Entry]:
        entries: list[Entry] = []
        last_write = parse_instant(self.rows[-1].at)
        deadline = last_write + LONGEST_CYCLE
        for entry in self._recording.entries(self.before):
            is_late = entry.logged_at > min(last_write + QUIET, deadline)
            if entry.position > self.rows[-1].position and (is_late or self._starts_another(entry)):
                break
            if isinstance(entry.event, SCHEDULER_WRITES):
                last_write = max(last_write, entry.logged_at)
            entries.append(entry)
        return entries

    @cached_property
    def binds(self) -> list[TaskBound]:
        """Decided in this cycle, though logged after its first eviction: the calls are made side by side."""
        binds = []
        for *_, event in self.entries:
            if isinstance(event, TaskDeleted) and event.uid in self.victims:
                break
            if isinstance(event, TaskBound):
                binds.append(event)
        return binds

    def _starts_another(self, entry: Entry) -> bool:
        """Without a clock, a victim's going is the only sign that time has passed."""
        event = entry.event
        has_gone = isinstance(event, TaskDeleted) and event.uid in self.victims
        return isinstance(event, SessionOpened) or (has_gone and event.precision != "exact")


def evicting_cycles(rows: Iterable[EvictionRow]) -> Iterator[list[EvictionRow]]:
    together: list[EvictionRow] = []
    first = last = 0
    for row in rows:
        at = parse_instant(row.at)
        if together and (at - last > QUIET or at - first > LONGEST_CYCLE):
            yield together
            together = []
        first, last = first if together else at, at
        together.append(row)
    if together:
        yield together
