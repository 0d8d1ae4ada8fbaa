from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from operator import attrgetter
from typing import Any, Self

from lahar.domain.instants import Instant


@dataclass(slots=True)
class Aggregate:
    """One incarnation of a Kubernetes object. A spec of None means that the evidence names it and shows no more."""

    uid: str
    name: str
    created_at: Instant | None = None
    """Its own creationTimestamp, which is what schedulers order by."""
    position: int = 0
    """Of the last event about it."""

    def copy(self) -> Self:
        """As `dataclasses.replace` makes it, several times faster: a search for remedies copies whole clusters."""
        own_type: type = type(self)
        return type(self)(*_reader_of_fields(own_type)(self))

    def restore(self, saved: Self) -> None:
        for each in fields(self):
            setattr(self, each.name, getattr(saved, each.name))


@cache
def _reader_of_fields(aggregate_type: type) -> Callable[[Aggregate], tuple[Any, ...]]:
    return attrgetter(*(each.name for each in fields(aggregate_type)))
