from dataclasses import dataclass, field

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.specs import QueueSpec
from lahar.domain.statuses import QueueStatus


@dataclass(slots=True)
class Queue(Aggregate):
    """A queue. What it really holds is folded across streams: see `Cluster.allocated`."""

    spec: QueueSpec | None = None
    reported: QueueStatus = field(default_factory=QueueStatus)

    @property
    def is_open(self) -> bool:
        return self.reported.state == "Open"
