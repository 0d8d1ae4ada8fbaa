from dataclasses import dataclass, field
from typing import NamedTuple

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.resources import Resources
from lahar.domain.specs import QueueSpec
from lahar.domain.statuses import QueueStatus

ROOT = "root"


class AllocationIntent(NamedTuple):
    """A `status.allocated` that our scheduler decided and that no outcome has settled yet."""

    allocated: Resources
    position: int


@dataclass(slots=True)
class Queue(Aggregate):
    """A queue. What it really holds is folded across streams: see `Cluster.allocated`."""

    spec: QueueSpec | None = None
    reported: QueueStatus = field(default_factory=QueueStatus)
    writing: AllocationIntent | None = None

    def settle(self, decision: int | None) -> None:
        """A write ended. Somebody else's, or the outcome of an older decision, leaves the intent open."""
        if self.writing and decision is not None and decision >= self.writing.position:
            self.writing = None

    @property
    def expected_allocation(self) -> Resources | None:
        return self.writing.allocated if self.writing else self.reported.allocated

    @property
    def is_open(self) -> bool:
        return self.reported.state == "Open"
