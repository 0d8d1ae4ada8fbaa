"""What our scheduler decided. A decision reserves; an outcome that cites it settles it."""

from lahar.domain.aggregates.podgroup import PodGroup, StatusIntent
from lahar.domain.aggregates.queue import AllocationIntent, Queue
from lahar.domain.aggregates.task import Intent, Pipelining, Task
from lahar.domain.behaviour import FLAGS, Behaviour
from lahar.domain.events.podgroup import PodGroupEvent
from lahar.domain.events.queue import QueueEvent
from lahar.domain.events.scheduler import SchedulerEvent
from lahar.domain.events.task import TaskEvent
from lahar.domain.policy import Policy
from lahar.domain.reasons import EvictionReason, Refusal
from lahar.domain.reservations import Reservation
from lahar.domain.resources import Resources
from lahar.domain.scope import DEFAULT_SCOPE, Scope
from lahar.domain.statuses import PodGroupStatus


class CycleDecided(SchedulerEvent):
    """A cycle had something new to say. Its decisions follow at once, and this is all it takes to make them again."""

    topic = "scheduler.cycle-decided.v1"
    read: int
    """The position of the cluster that it saw."""
    decisions: int
    version: str
    policy: Policy | None = None
    """None: the one in force at `read`."""
    scope: Scope = DEFAULT_SCOPE
    extensions: tuple[str, ...] = ()
    """Plugins that took part and are not built in."""
    release: str | None = None
    """The release of Volcano that it decided as. None for Lahar's own behaviour."""
    flags: tuple[str, ...] = ()

    @property
    def behaviour(self) -> Behaviour:
        return Behaviour.having(filter(FLAGS.__contains__, self.flags), self.release)


class BindDecided(TaskEvent):
    """The scheduler chose a node for a pod."""

    topic = "task.bind-decided.v1"
    node: str
    action: str = "allocate"
    score: float | None = None
    """None when the node was the pod's nominated one, which is taken without comparing."""
    reservation: Reservation | None = None

    def apply(self, task: Task) -> None:
        task.binding, task.reservation = Intent(self.node, task.position), self.reservation
        task.pipelined = task.pipelined and Pipelining(None, None)


class EvictionDecided(TaskEvent):
    """The scheduler chose a pod as a victim."""

    topic = "task.eviction-decided.v1"
    node: str
    action: str
    beneficiary: str
    reason: EvictionReason | None = None

    def apply(self, task: Task) -> None:
        task.evicting = Intent(self.node, task.position)


class PipeliningDecided(TaskEvent):
    """A pod now waits for room that is being freed on a node, or no longer does. It reserves nothing."""

    topic = "task.pipelining-decided.v1"
    node: str | None = None
    action: str | None = None
    nominated_node: str | None = None
    """What its nominatedNodeName should be: the node, if pods were evicted there for it."""
    changes_nomination: bool = False

    def apply(self, task: Task) -> None:
        task.pipelined = Pipelining(self.node, self.nominated_node)


class UngatingDecided(TaskEvent):
    """A pod's queue has room for it, so the scheduler will lift its queue allocation gate."""

    topic = "task.ungating-decided.v1"

    def apply(self, task: Task) -> None:
        task.ungating = task.position


class RefusalChanged(PodGroupEvent):
    """What was last said of why a job waits is no longer true. Figures are as they were at this change."""

    topic = "podgroup.refusal-changed.v1"
    refusals: tuple[Refusal, ...] = ()

    def apply(self, group: PodGroup) -> None:
        group.refusals = self.refusals


class PodGroupStatusDecided(PodGroupEvent):
    """The scheduler worked out a new status for a PodGroup."""

    topic = "podgroup.status-decided.v1"
    status: PodGroupStatus

    def apply(self, group: PodGroup) -> None:
        group.writing = StatusIntent(self.status, group.position)


class QueueAllocationDecided(QueueEvent):
    """The scheduler worked out a new `status.allocated` for a queue."""

    topic = "queue.allocation-decided.v1"
    allocated: Resources

    def apply(self, queue: Queue) -> None:
        queue.writing = AllocationIntent(self.allocated, queue.position)


DECISIONS = (
    BindDecided,
    EvictionDecided,
    PipeliningDecided,
    UngatingDecided,
    RefusalChanged,
    PodGroupStatusDecided,
    QueueAllocationDecided,
)
"""What can follow a CycleDecided."""
