from dataclasses import dataclass
from typing import NamedTuple

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.instants import Instant
from lahar.domain.reasons import Refusal
from lahar.domain.specs import PodGroupSpec
from lahar.domain.statuses import PodGroupStatus


class StatusIntent(NamedTuple):
    """A status that our scheduler decided and that no outcome has settled yet."""

    status: PodGroupStatus
    position: int


class Stranding(NamedTuple):
    since: Instant
    cause: str
    pod: str
    had_started: bool


@dataclass(slots=True)
class PodGroup(Aggregate):
    """A gang. Its members are folded across streams: see `Cluster.members`."""

    spec: PodGroupSpec | None = None
    reported: PodGroupStatus | None = None
    writing: StatusIntent | None = None
    refusals: tuple[Refusal, ...] = ()
    """Why our scheduler last said that it waits."""
    stranding: Stranding | None = None
    """Set while it holds nodes and cannot run."""
    was_rolled_back: bool = False
    """Since it was last whole."""

    def settle(self, decision: int | None) -> None:
        """A write ended. Somebody else's, or the outcome of an older decision, leaves the intent open."""
        if self.writing and decision is not None and decision >= self.writing.position:
            self.writing = None

    @property
    def expected_status(self) -> PodGroupStatus | None:
        return self.writing.status if self.writing else self.reported

    @property
    def expected_phase(self) -> str:
        """As a scheduler reads it."""
        status = self.expected_status
        return (status.phase if status else None) or "Pending"

    @property
    def phase(self) -> str | None:
        """As reported. A group without a status has just been created; of one that is only named, nothing is known."""
        if self.reported and not self.reported.is_known:
            return None
        if self.reported and self.reported.phase:
            return self.reported.phase
        return "Pending" if self.spec else None

    @property
    def queue(self) -> str | None:
        return self.spec.queue if self.spec else None
