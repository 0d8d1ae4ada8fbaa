"""What is known of the evidence as a whole, for use while one object's observations are merged."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from lahar.domain.events.base import Event
from lahar.domain.instants import Instant, format_instant
from lahar.evidence.kubernetes.transitions import Stamp
from lahar.evidence.merging.log_contents import ChangesThePast, LogContents
from lahar.evidence.merging.version_clock import SKEW, VersionClock
from lahar.evidence.observations import Observation
from lahar.evidence.survey import Survey

_TRUST = {"audit": 0, "klog": 1, "watch": 2, "object-file": 3, "read": 4, "notice": 5, "log": 6}


class MergeContext(NamedTuple):
    survey: Survey
    clock: VersionClock
    logged: LogContents

    def is_late(self, at: Instant) -> bool:
        return self.logged.head is not None and at < self.logged.head - SKEW

    def require_recent(self, observation: Observation, event: Event) -> None:
        if self.is_late(time_of(observation)):
            raise too_late(observation, event)


def too_late(observation: Observation, event: Event) -> ChangesThePast:
    what = f"{event.kind} {event.name} changed at {format_instant(event.occurred_at)}"
    return ChangesThePast(observation.source, what)


def time_of(observation: Observation) -> Instant:
    """Of an observation that the version clock has dated."""
    return observation.at or 0


def by_trust(observation: Observation) -> tuple[int, Instant, str]:
    """Whose time counts: the audit log's, else the scheduler's, else what the object and its neighbours show."""
    return _TRUST[observation.origin], observation.at or 0, observation.source


def sources_of(observations: Iterable[Observation], *more: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*(observation.source for observation in observations), *more)))


def stamp_of(observation: Observation, sources: tuple[str, ...]) -> Stamp:
    precision = "neighbour" if observation.origin == "read" else observation.precision
    is_witnessed = observation.origin in ("audit", "watch", "klog")
    actor = None if observation.origin == "read" else observation.actor
    return Stamp(observation.at or 0, precision, actor, sources, "observed", is_witnessed)


def header_of(uid: str, observation: Observation, sources: tuple[str, ...]) -> dict[str, Any]:
    """The fields that every event has."""
    return {
        "uid": uid,
        "name": observation.name,
        "occurred_at": observation.at,
        "precision": observation.precision,
        "actor": observation.actor,
        "sources": sources,
    }
