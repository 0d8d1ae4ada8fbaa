"""Deciding every recorded cycle again, from the events before it."""

from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lahar.domain.behaviour import FLAGS, Behaviour
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Entry, Event
from lahar.domain.events.decisions import DECISIONS, CycleDecided, EvictionDecided
from lahar.domain.gangs import ROLLBACK
from lahar.domain.instants import format_instant
from lahar.domain.scope import Scope
from lahar.domain.units import counted, listed

if TYPE_CHECKING:
    from lahar.scheduler import Scheduler

_PROVENANCE = {"actor", "sources", "resource_version", "precision"}
_LONGEST_VALUE = 200


@dataclass
class Redecision:
    cycles: int = 0
    """Those that were decided the same way again."""
    difference: str | None = None
    """The first. Checking stops there."""
    skipped: Counter[str] = field(default_factory=Counter)

    @property
    def unchecked(self) -> list[str]:
        return [f"{counted(count, 'cycle')} not decided again: {why}." for why, count in self.skipped.items()]


def redecide(entries: Iterable[Entry]) -> Redecision:
    """`entries` are a whole log, from its first event."""
    checker = _Checker()
    for entry in entries:
        if difference := checker.check(entry):
            checker.result.difference = f"Event {entry.position} {difference}."
            return checker.result
        checker.cluster.apply(entry.event)
    if checker.expected:
        checker.result.difference = f"The log ends where the scheduler decides {_named(checker.expected[0])}."
    return checker.result


class _Checker:
    def __init__(self) -> None:
        self.cluster = Cluster()
        self.result = Redecision()
        self.expected: deque[Event] = deque()
        self._excused = 0
        self._other_version: str | None = None
        """Why a difference in this cycle would prove nothing."""
        self._schedulers: dict[tuple[Scope, tuple[str, ...], Behaviour], Scheduler | str] = {}

    def check(self, entry: Entry) -> str | None:
        event = entry.event
        if self.expected:
            difference = _compare(event, self.expected.popleft(), may_have_grown=bool(self._other_version))
            if difference and self._other_version:
                self._skip(self._other_version, len(self.expected))
                return None
            self.result.cycles += not (difference or self.expected)
            return difference
        if isinstance(event, CycleDecided):
            return self._open_cycle(event)
        if isinstance(event, EvictionDecided) and event.action == ROLLBACK:
            task = self.cluster.tasks.get(event.name)
            group = self.cluster.groups.get(task.group or "") if task else None
            return None if group and group.stranding else f"rolls back {event.name}, whose gang is not stranded"
        if isinstance(event, DECISIONS):
            self._excused -= 1
            return f"is {_named(event)}, which the scheduler does not decide" if self._excused < 0 else None
        return None

    def _open_cycle(self, record: CycleDecided) -> str | None:
        from lahar.scheduler import VERSION

        scheduler = self._scheduler_for(record)
        if isinstance(scheduler, str):
            self._skip(scheduler, record.decisions)
            return None
        is_ours = record.version == VERSION
        self._other_version = (
            None if is_ours else f"scheduler version {record.version} decided, and this is version {VERSION}"
        )
        self._excused = 0
        self.expected.extend(scheduler.decide(record.policy or self.cluster.policy, record.occurred_at).events[1:])
        if self._other_version and len(self.expected) != record.decisions:
            self._skip(self._other_version, record.decisions)
        elif not self.expected:
            return f"records a cycle at {format_instant(record.occurred_at)}, when the scheduler decides nothing"
        return None

    def _skip(self, why: str, decisions_left: int) -> None:
        self.result.skipped[why] += 1
        self._excused = decisions_left
        self.expected.clear()

    def _scheduler_for(self, record: CycleDecided) -> "Scheduler | str":
        """Or why this cycle cannot be checked."""
        from lahar.extensions import installed_plugins
        from lahar.scheduler import Scheduler

        if unknown := [name for name in record.flags if name not in FLAGS]:
            return f"this version of Lahar has no behaviour flag {listed(unknown, 'or')}"
        if record.read != self.cluster.position:
            return "positions differ from those of the log where the deciding was done"
        key = record.scope, record.extensions, record.behaviour
        if key not in self._schedulers:
            plugins = installed_plugins(record.extensions) if record.extensions else {}
            missing = [name for name in record.extensions if name not in plugins]
            self._schedulers[key] = (
                f"the plugin {listed(missing)} is not installed"
                if missing
                else Scheduler(self.cluster, record.scope, plugins, record.behaviour)
            )
        return self._schedulers[key]


def _compare(recorded: Event, decided: Event, *, may_have_grown: bool) -> str | None:
    """With `may_have_grown`, a field that only this version fills in is no difference."""
    if recorded == decided:
        return None
    if (type(recorded), recorded.name) != (type(decided), decided.name):
        return f"is {_named(recorded)}, where the scheduler decides {_named(decided)}"
    logged, again = (e.model_dump(mode="json", exclude=_PROVENANCE, exclude_defaults=True) for e in (recorded, decided))
    for path, was, now in _differences("", logged, again):
        if was is not None or not may_have_grown:
            was, now = (str(value)[:_LONGEST_VALUE] for value in (was, now))
            return f"is {_named(recorded)} with {path} {was}, where the scheduler decides {now}"
    return None


def _differences(path: str, logged: object, again: object) -> Iterable[tuple[str, object, object]]:
    if isinstance(logged, dict) and isinstance(again, dict):
        for key in logged | again:
            yield from _differences(f"{path}.{key}" if path else key, logged.get(key), again.get(key))
    elif isinstance(logged, list) and isinstance(again, list) and len(logged) == len(again):
        for index, pair in enumerate(zip(logged, again, strict=True)):
            yield from _differences(f"{path}[{index}]", *pair)
    elif logged != again:
        yield path, logged, again


def _named(event: Event) -> str:
    return f"{type(event).__name__} for {event.name}"
