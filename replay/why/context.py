"""What all explanations share."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from lahar.domain.events.base import Entry, Event
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.instants import Instant
from lahar.replay.causes import Cause, CauseFinder
from lahar.replay.causes.cause import Waiter
from lahar.replay.causes.history import CauseSample
from lahar.replay.causes.reports import Reports
from lahar.replay.core import fetching
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.moments import Moment
from lahar.replay.core.recording import Recording
from lahar.replay.core.replayer import Replayer
from lahar.replay.core.subjects import job_name_of
from lahar.replay.core.sufficiency import assumptions
from lahar.replay.evictions.listing import EvictionIndex
from lahar.replay.remedies import Remedy
from lahar.replay.why.explanation import Account, Blocker, Fact, stated

SNAPSHOT_HINT = f"To find out, add the output of `{fetching.SNAPSHOT}`."

_E = TypeVar("_E", bound=Event)


class Explained(NamedTuple):
    """An account, with what it adds to the explanation as a whole."""

    account: Account
    blockers: tuple[Blocker, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    next: tuple[tuple[str, ...], ...] = ()
    cause: Cause = Cause(code="none")
    is_untried: bool = False


class Context:
    def __init__(self, recording: Recording, replayer: Replayer, is_brief: bool = False) -> None:
        self.recording, self.replayer, self.is_brief = recording, replayer, is_brief
        self.evictions = EvictionIndex(recording)
        self.reports = Reports(recording)
        self.tries_remedies: bool | None = None
        self.samples: dict[tuple[Waiter, Instant, Moment], list[CauseSample]] = {}
        """Those taken beforehand, by the job and the start and end of its wait."""

    def entry(self, position: int | None) -> Entry | None:
        return self.recording.log.entry(position) if position else None

    def config_entry(self) -> Entry | None:
        return self.entry(self.replayer.cluster.config.position)

    def finder(self, moment: Moment) -> CauseFinder:
        """Good until the replayer moves again."""
        self.replayer.seek(moment.position)
        return CauseFinder.shared(self.replayer, self.reports, moment.at)

    def caveats(self) -> Iterator[Fact]:
        return self.assumed(assumptions(self.replayer))

    def assumed(self, found: Iterable[Assumption]) -> Iterator[Fact]:
        for each in found:
            if each.code == "config-assumed":
                # The default config never evicts.
                doubt = " The evictions show that the real one differs." * bool(self.evictions.rows)
                yield stated("assumed", f"{each.text}{doubt} `{each.fetch}` gets it.")
            else:
                yield stated("assumed", each.text)


def first(history: list[Entry], *event_types: type[Event]) -> Entry | None:
    return next((entry for entry in history if isinstance(entry.event, event_types)), None)


def last(history: list[Entry], *event_types: type[Event]) -> Entry | None:
    return first(history[::-1], *event_types)


def each(history: list[Entry], event_type: type[_E]) -> list[tuple[Entry, _E]]:
    return [(entry, entry.event) for entry in history if isinstance(entry.event, event_type)]


def short(name: str, beside: str) -> str:
    """A pod or job as it reads next to another: without a UID, and without the namespace that they share."""
    name = job_name_of(name)
    return bare_name(name) if namespace_of(name) == namespace_of(beside) else name


def why(kind: str, name: str, position: int | None = None) -> tuple[str, ...]:
    return ("lahar", "why", kind, name, *(("--at", str(position)) if position else ()))
