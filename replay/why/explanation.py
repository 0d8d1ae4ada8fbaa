"""An explanation, as data."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from pydantic import Field, computed_field, field_validator

from lahar.domain.causes import CauseCode
from lahar.domain.events.base import Entry
from lahar.domain.instants import SECOND, format_clock
from lahar.domain.resources import Resources
from lahar.domain.units import capitalised
from lahar.replay.causes import Cause, Confidence
from lahar.replay.core.answer import Answer, Time
from lahar.replay.core.assumptions import Assumption
from lahar.replay.evictions.listing import Eviction
from lahar.replay.remedies.changes import Remedy

Basis: TypeAlias = Literal["observed", "decided", "assumed", "recomputed", "inferred", "unknown"]
"""observed: the evidence says so. decided: Lahar's scheduler logged it. recomputed: its code says so of the cluster
as it was. inferred: it is the only reading that the evidence leaves. assumed: it stands in for what is missing.
"""

Holding: TypeAlias = Literal["holds", "admitted", "ahead"]
"""admitted: enqueue let it in for this much, and it does not have it yet. ahead: a rerun would serve it first."""


class Fact(Answer):
    text: str
    basis: Basis
    details: tuple[str, ...] = ()
    """Lines that belong under it, on the same basis."""
    sources: tuple[str, ...] = ()
    """Where its events were read, as file:line."""
    positions: tuple[int, ...] = ()


class Account(Answer):
    """Of one incarnation."""

    uid: str
    headline: Fact
    statements: tuple[Fact, ...] = ()

    @field_validator("statements")
    @classmethod
    def _once_each_and_assumptions_last(cls, statements: tuple[Fact, ...]) -> tuple[Fact, ...]:
        return tuple(sorted(dict.fromkeys(statements), key=lambda fact: fact.basis == "assumed"))

    def extended(self, *statements: Fact) -> "Account":
        return Account(uid=self.uid, headline=self.headline, statements=(*self.statements, *statements))


class Holder(Answer):
    name: str
    """A PodGroup, or a pod that has none."""
    amount: int
    how: Holding


class Blocker(Answer):
    gate: str
    action: str
    resource: str | None = None
    """None, as are the amounts, at a gate that counts nothing."""
    needed: int | None = None
    """What the job asks for, to reach its minimum."""
    available: int | None = None
    """What the gate has left for it."""
    holders: tuple[Holder, ...] = ()
    ahead: tuple[Holder, ...] = ()
    """Jobs that hold nothing yet, and that a rerun would serve first."""
    terms: Resources = Field(default_factory=dict)
    """Signed amounts that add up to what the gate has left, before that is cut off at 0."""
    reason: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def held_by(self) -> list[str]:
        return list(dict.fromkeys(holder.name for holder in self.holders))


class Explanation(Answer):
    subject: str
    summary: str
    cause: CauseCode
    """Why it waits. `none` for a queue, a node, and a job or pod that does not wait."""
    confidence: Confidence | None
    assumptions: tuple[Assumption, ...]
    details: Cause
    at: Time
    position: int
    accounts: tuple[Account, ...]
    """Newest first."""
    evictions: tuple[Eviction, ...] = ()
    """Of the subject or its pods, newest first."""
    earlier_evictions: int = 0
    """How many more there are."""
    blockers: tuple[Blocker, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    remedies_untried: bool = False
    """Changes could be tried for it, and were not asked for."""
    evidence: tuple[int, ...] = ()
    """Log positions."""
    next: tuple[tuple[str, ...], ...] = ()
    """Commands to run next, as words, without --log."""


def stated(basis: Basis, text: str, *entries: Entry | None, details: Iterable[str] = ()) -> Fact:
    cited = [entry for entry in entries if entry]
    return Fact(
        text=text,
        basis=basis,
        details=tuple(details),
        sources=tuple(dict.fromkeys(source for entry in cited for source in entry.event.sources)),
        positions=tuple(dict.fromkeys(entry.position for entry in cited)),
    )


def logged(text: str, entry: Entry, *others: Entry | None, details: Iterable[str] = ()) -> Fact:
    """What an event says, on that event's own basis."""
    return stated(entry.event.basis, text, entry, *others, details=details)


def when(entry: Entry, word: str = "at") -> str:
    """With a leading space. Empty when the evidence has no time for it."""
    precision = entry.event.precision
    # A time with a fraction is from a log's clock, and only its year was assumed.
    if precision == "assumed" and not entry.event.occurred_at % SECOND:
        return ""
    return f" {word} {'about ' if precision == 'neighbour' else ''}{format_clock(entry.event.occurred_at)}"


def when_seen(entry: Entry) -> str:
    """For a state that a listing shows without saying since when, so that a neighbour's time would mislead."""
    return "" if entry.event.precision == "neighbour" else when(entry)


def by(entry: Entry) -> str:
    return f" by {entry.event.actor}" if entry.event.actor else ""


def sentence(clause: str) -> str:
    return f"{capitalised(clause)}."
