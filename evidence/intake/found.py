"""What unwrapping finds, before it is given a place and becomes a record."""

from typing import Any, NamedTuple, TypeAlias

from lahar.domain.instants import Instant


class Origin(NamedTuple):
    """What the wrappers around a line say of it."""

    time: Instant | None = None
    pod: str | None = None

    def within(self, outer: "Origin") -> "Origin":
        """The innermost wrapper was nearest to the writer, so it wins."""
        return Origin(outer.time if self.time is None else self.time, self.pod or outer.pod)


UNWRAPPED = Origin()


class AuditEvent(NamedTuple):
    event: dict[str, Any]
    format: str = "audit"


class Object(NamedTuple):
    value: dict[str, Any]
    format: str = "objects"
    watch_type: str | None = None
    listed: bool = False
    partial: bool = False


class Text(NamedTuple):
    """What a wrapper held, which may be wrapped again."""

    text: str
    origin: Origin
    unfinished: bool = False
    """The line goes on in the next wrapper."""


class Irrelevant(NamedTuple):
    """Recognised, with nothing in it: an empty List, a watch's bookmark."""


class Unclear(NamedTuple):
    cause: str
    fragment: dict[str, Any] | None = None
    """Fields of an object, which the command that printed them may yet name."""


Found: TypeAlias = AuditEvent | Object | Text | Irrelevant | Unclear
