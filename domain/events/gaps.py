"""How far a live observer has watched, and the stretches that it missed."""

from collections.abc import Mapping

from lahar.domain.events.evidence import EvidenceEvent
from lahar.domain.identity import Kind
from lahar.domain.instants import Instant


class GapMarked(EvidenceEvent):
    """Changes to one kind were missed. The events that follow give the net difference, not what led to it."""

    topic = "evidence.gap-marked.v1"
    about: Kind
    since: Instant
    cause: str


class ChangesArrivedLate(EvidenceEvent):
    """A resumed watch told of changes that carry no time. They happened between the previous event and this one."""

    topic = "evidence.changes-arrived-late.v1"


class WatchesAdvanced(EvidenceEvent):
    """The log holds every change up to these resource versions, so a restart can resume from them."""

    topic = "evidence.watches-advanced.v1"
    cluster: str | None = None
    """The UID of the kube-system namespace: versions mean nothing in another cluster."""
    versions: Mapping[str, int]
    """By API resource, such as `pods`."""


class LogRolledOver(EvidenceEvent):
    """This part of the log is complete, and the next one carries on."""

    topic = "evidence.log-rolled-over.v1"
