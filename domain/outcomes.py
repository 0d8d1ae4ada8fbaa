"""What the log gains when decisions take effect."""

from collections.abc import Iterable, Iterator
from typing import Any

from lahar.domain.events.base import Event
from lahar.domain.events.decisions import (
    BindDecided,
    EvictionDecided,
    PipeliningDecided,
    PodGroupStatusDecided,
    QueueAllocationDecided,
    UngatingDecided,
)
from lahar.domain.events.podgroup import PodGroupStatusWritten
from lahar.domain.events.queue import QueueAllocationReported
from lahar.domain.events.task import TaskBound, TaskEvicted, TaskNominated, TaskUngated
from lahar.domain.instants import Instant


def successes(decisions: Iterable[Event], after: int, at: Instant) -> Iterator[Event]:
    """The outcomes when every call succeeds. `decisions` are a cycle's events, appended at position `after` + 1."""
    for position, decision in enumerate(decisions, after + 1):
        if outcome := success(decision, position, at):
            yield outcome


def success(decision: Event, position: int, at: Instant, **common: Any) -> Event | None:
    """None for a decision that needs no call. `common` sets fields that all events have, such as `actor`."""
    common = {"uid": decision.uid, "name": decision.name, "occurred_at": at, "basis": "decided", **common}
    match decision:
        case BindDecided():
            return TaskBound(node=decision.node, decision=position, **common)
        case EvictionDecided(action=action, node=node, beneficiary=beneficiary):
            return TaskEvicted(action=action, node=node, beneficiary=beneficiary, decision=position, **common)
        case PipeliningDecided(changes_nomination=True):
            return TaskNominated(node=decision.nominated_node, **common)
        case UngatingDecided():
            return TaskUngated(decision=position, **common)
        case PodGroupStatusDecided():
            return PodGroupStatusWritten(status=decision.status, decision=position, **common)
        case QueueAllocationDecided():
            return QueueAllocationReported(allocated=decision.allocated, decision=position, **common)
    return None
