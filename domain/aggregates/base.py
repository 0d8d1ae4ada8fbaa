from dataclasses import dataclass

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
