"""What the evidence itself covers."""

from pydantic import Field

from lahar.domain.aggregates.coverage import Coverage, Extent, Room, StatedWait
from lahar.domain.events.base import Event
from lahar.domain.identity import Kind


class EvidenceEvent(Event):
    uid: str = "evidence"
    name: str = "evidence"
    kind = "evidence"


class CoverageEstablished(EvidenceEvent):
    """From here on, the log shows this much of each kind."""

    topic = "evidence.coverage-established.v1"
    extents: dict[Kind, Extent]
    unfollowed: tuple[Kind, ...] = ()
    """Those of the kinds that are shown as of this moment only."""
    denied: tuple[Kind, ...] = Field(default=(), exclude_if=lambda denied: not denied)

    def apply(self, coverage: Coverage) -> None:
        coverage.extents.update(self.extents)
        coverage.unfollowed = coverage.unfollowed.difference(self.extents).union(self.unfollowed)
        listed = (kind for kind, extent in self.extents.items() if extent == "complete")
        coverage.denied = coverage.denied.difference(listed).union(self.denied)


class RoomStated(EvidenceEvent):
    """A sentence of a ticket gives the size of the cluster."""

    topic = "evidence.room-stated.v1"
    room: Room

    def apply(self, coverage: Coverage) -> None:
        coverage.stated_room = self.room


class WaitStated(EvidenceEvent):
    """A sentence of a ticket says that a job waits."""

    topic = "evidence.wait-stated.v1"
    wait: StatedWait

    def apply(self, coverage: Coverage) -> None:
        coverage.stated_wait = self.wait


class ObservationEnded(EvidenceEvent):
    """The evidence reaches this far, so whatever was true at the last change lasted until now."""

    topic = "evidence.observation-ended.v1"
