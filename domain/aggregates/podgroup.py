from dataclasses import dataclass

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.specs import PodGroupSpec
from lahar.domain.statuses import PodGroupStatus


@dataclass(slots=True)
class PodGroup(Aggregate):
    """A gang. Its members are folded across streams: see `Cluster.members`."""

    spec: PodGroupSpec | None = None
    reported: PodGroupStatus | None = None

    @property
    def phase(self) -> str | None:
        """As reported. A group without a status has just been created; of one that is only named, nothing is known."""
        if self.reported and self.reported.phase:
            return self.reported.phase
        return "Pending" if self.spec else None

    @property
    def queue(self) -> str | None:
        return self.spec.queue if self.spec else None
