"""Stretches that a recorder missed."""

from lahar.domain.events.evidence import EvidenceEvent
from lahar.domain.identity import Kind
from lahar.domain.instants import Instant


class GapMarked(EvidenceEvent):
    """Changes to one kind were missed. The events that follow give the net difference, not what led to it."""

    topic = "evidence.gap-marked.v1"
    about: Kind
    since: Instant
    cause: str
