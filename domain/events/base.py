"""What all events share."""

from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

from lahar.domain.identity import Kind
from lahar.domain.instants import Instant
from lahar.domain.value import Value

Basis: TypeAlias = Literal["decided", "observed", "assumed"]

Precision: TypeAlias = Literal["exact", "second", "neighbour", "assumed"]
"""Where `occurred_at` is from: a log's clock, the object's own fields, the versions around it, or nowhere."""

Effect: TypeAlias = Literal["create", "change", "delete"]


class Event(Value):
    """Something that happened to one object."""

    topic: ClassVar[str]
    kind: ClassVar[Kind]
    """The kind of object that it happens to."""
    effect: ClassVar[Effect] = "change"

    uid: str
    name: str
    """namespace/name, or the bare name of a cluster-wide object."""
    occurred_at: Instant
    precision: Precision = "exact"
    basis: Basis = "observed"
    actor: str | None = None
    """Who did it: a user, or the pod of a replica where the evidence names one."""
    sources: tuple[str, ...] = ()
    """Where it was read, each as `base name:line`."""
    resource_version: int | None = None

    def apply(self, aggregate: Any) -> None:
        """Change the aggregate. Never fails: a production log holds states that should not exist."""


class Creation(Event):
    """The first event of an incarnation. Only these bring an object into the cluster, so late news revives nothing."""

    effect = "create"

    created_at: Instant | None = None
    """The object's own creationTimestamp."""


class SpecCreation(Creation):
    """For a kind whose aggregate starts with just its spec. A subclass narrows the type of `spec`."""

    spec: Any = None

    def apply(self, aggregate: Any) -> None:
        aggregate.created_at, aggregate.spec = self.created_at, self.spec


class SpecChange(Event):
    spec: Any

    def apply(self, aggregate: Any) -> None:
        aggregate.spec = self.spec


class StatusChange(Event):
    status: Any

    def apply(self, aggregate: Any) -> None:
        aggregate.status = self.status


class Entry(NamedTuple):
    """An event at its place in the log."""

    position: int
    version: int
    """Its number within its object's stream, from 1."""
    logged_at: Instant
    """The latest `occurred_at` so far: it never decreases."""
    event: Event
