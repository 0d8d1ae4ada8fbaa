"""What happens to a queue."""

from lahar.domain.aggregates.queue import Queue
from lahar.domain.events.base import Creation, Event
from lahar.domain.resources import Resources
from lahar.domain.specs import QueueSpec
from lahar.domain.statuses import QueueStatus


class QueueEvent(Event):
    kind = "queue"


class QueueCreated(Creation, QueueEvent):
    """A queue was created."""

    topic = "queue.created.v1"
    spec: QueueSpec | None = None

    def apply(self, queue: Queue) -> None:
        queue.created_at, queue.spec = self.created_at, self.spec


class QueueRespecified(QueueEvent):
    """A queue's weight, limits or parent changed, or its spec was seen for the first time."""

    topic = "queue.respecified.v1"
    spec: QueueSpec

    def apply(self, queue: Queue) -> None:
        queue.spec = self.spec


class QueueStateChanged(QueueEvent):
    """A queue was opened or closed."""

    topic = "queue.state-changed.v1"
    state: str

    def apply(self, queue: Queue) -> None:
        queue.reported = QueueStatus(state=self.state, allocated=queue.reported.allocated)


class QueueAllocationReported(QueueEvent):
    """A scheduler stored a queue's `status.allocated`."""

    topic = "queue.allocation-reported.v1"
    allocated: Resources
    decision: int | None = None

    def apply(self, queue: Queue) -> None:
        queue.reported = QueueStatus(state=queue.reported.state, allocated=self.allocated)
        if self.decision is not None:
            queue.settle(self.decision)


class QueueDeleted(QueueEvent):
    """A queue is gone."""

    topic = "queue.deleted.v1"
    effect = "delete"
