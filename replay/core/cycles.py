"""Telling Volcano's cycles apart. It writes in bursts, and sleeps for a second between them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from lahar.domain.events.base import Entry, Event
from lahar.domain.events.podgroup import PodGroupStatusWritten
from lahar.domain.events.queue import QueueAllocationReported
from lahar.domain.events.task import TaskBound, TaskConditionWritten, TaskDeleted, TaskEvicted, TaskNominated
from lahar.domain.events.volcano import SessionOpened
from lahar.domain.instants import SECOND
from lahar.projections.history import EvictionRow

QUIET = SECOND * 3 // 4
"""A silence this long ends a cycle."""
LONGEST_CYCLE = 30 * SECOND

_SCHEDULER_WRITES = (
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


@dataclass
class ObservedCycle:
    """From the opening of a cycle, or without a scheduler log from its first bind or eviction, to its last write."""

    entries: list[Entry]

    @property
    def before(self) -> int:
        return self.entries[0].position - 1

    @property
    def decisions(self) -> list[Entry]:
        return [entry for entry in self.entries if isinstance(entry.event, TaskBound | TaskEvicted)]

    @cached_property
    def binds(self) -> list[TaskBound]:
        return [event for *_, event in self.entries if isinstance(event, TaskBound)]

    @cached_property
    def victims(self) -> set[str]:
        return {event.uid for *_, event in self.entries if isinstance(event, TaskEvicted)}

    @property
    def pipelined(self) -> dict[str, str]:
        """The pods that it newly left waiting for a node to clear, with that node."""
        written = (entry.event for entry in self.entries if isinstance(entry.event, TaskConditionWritten))
        return {event.name: node for event in written if (node := pipelined_to(event.condition.message))}


@dataclass
class EvictingCycle(ObservedCycle):
    """A cycle from its first eviction on, with a row for each of its evictions."""

    rows: list[EvictionRow]


def split_cycles(entries: Iterable[Entry]) -> Iterator[Entry | ObservedCycle]:
    """Every entry once and in order, alone or as part of a cycle."""
    current: list[Entry] = []
    victims: set[str] = set()
    last_write, departure = 0, None
    for entry in entries:
        event, at = entry.event, entry.logged_at
        is_late = current and at > min(last_write + QUIET, current[0].logged_at + LONGEST_CYCLE)
        if current and (is_late or _starts_another(event, departure)):
            yield ObservedCycle(current)
            current, victims, departure = [], set(), None
        if not (current or isinstance(event, TaskBound | TaskEvicted | SessionOpened)):
            yield entry
            continue
        if not current or isinstance(event, _SCHEDULER_WRITES):
            last_write = at
        if isinstance(event, TaskEvicted):
            victims.add(event.uid)
        elif isinstance(event, TaskDeleted) and event.uid in victims:
            departure = event
        current.append(entry)
    if current:
        yield ObservedCycle(current)


def _starts_another(event: Event, departure: TaskDeleted | None) -> bool:
    """`departure` is that of one of the cycle's victims. Only a later cycle can bind a pod into its room."""
    if departure is None or isinstance(event, TaskEvicted) or not isinstance(event, _SCHEDULER_WRITES):
        return isinstance(event, SessionOpened)
    # Without a clock, a victim's going is the only sign that time has passed.
    return isinstance(event, TaskBound) or departure.precision != "exact"
