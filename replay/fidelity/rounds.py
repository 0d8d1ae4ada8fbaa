"""Cutting a log into Volcano's cycles."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lahar.domain.events.base import Entry
from lahar.domain.events.task import TaskBound, TaskConditionWritten, TaskDeleted, TaskEvicted
from lahar.domain.events.volcano import SessionOpened
from lahar.replay.core.cycles import LONGEST_CYCLE, QUIET, SCHEDULER_WRITES, pipelined_to


class Round(NamedTuple):
    """From the opening of a cycle, or without a scheduler log from its first bind or eviction, to its last write."""

    entries: list[Entry]

    @property
    def decisions(self) -> list[Entry]:
        return [entry for entry in self.entries if isinstance(entry.event, TaskBound | TaskEvicted)]

    @property
    def pipelined(self) -> dict[str, str]:
        """The pods that it newly left waiting for a node to clear, with that node."""
        written = (entry.event for entry in self.entries if isinstance(entry.event, TaskConditionWritten))
        return {event.name: node for event in written if (node := pipelined_to(event.condition.message))}


def rounds(entries: Iterable[Entry]) -> Iterator[Entry | Round]:
    """Every entry once and in order, alone or as part of a round."""
    current: list[Entry] = []
    victims: set[str] = set()
    last_write, is_cleared = 0, False
    for entry in entries:
        event, at = entry.event, entry.logged_at
        is_decision = isinstance(event, TaskBound | TaskEvicted)
        # A bind after a victim has gone may be into its room, which only a later cycle can do.
        is_another = isinstance(event, SessionOpened) or (is_decision and is_cleared)
        if current and (is_another or at > min(last_write + QUIET, current[0].logged_at + LONGEST_CYCLE)):
            yield Round(current)
            current, victims, is_cleared = [], set(), False
        if not (current or is_decision or isinstance(event, SessionOpened)):
            yield entry
            continue
        if not current or isinstance(event, SCHEDULER_WRITES):
            last_write = at
        if isinstance(event, TaskEvicted):
            victims.add(event.uid)
        is_cleared = is_cleared or (isinstance(event, TaskDeleted) and event.uid in victims)
        current.append(entry)
    if current:
        yield Round(current)
