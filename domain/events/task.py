"""What happens to a pod."""

from typing import Literal

from lahar.domain.aggregates.task import Task
from lahar.domain.events.base import Creation, Event
from lahar.domain.specs import QUEUE_GATE, PodSpec
from lahar.domain.statuses import Condition


class TaskEvent(Event):
    kind = "pod"


class TaskCreated(Creation, TaskEvent):
    """A pod was created."""

    topic = "task.created.v1"
    spec: PodSpec | None = None

    def apply(self, task: Task) -> None:
        task.created_at, task.spec = self.created_at, self.spec


class TaskRespecified(TaskEvent):
    """A pod was resized, relabelled, ungated or given a group, or its spec was seen for the first time."""

    topic = "task.respecified.v1"
    spec: PodSpec

    def apply(self, task: Task) -> None:
        if self.spec.group != task.group:
            task.outlived_group = False
        task.spec = self.spec


class TaskBound(TaskEvent):
    """A pod was bound to a node."""

    topic = "task.bound.v1"
    node: str | None = None
    decision: int | None = None
    """The position of the decision that this settles."""

    def apply(self, task: Task) -> None:
        task.node = self.node or task.node
        if task.binding and task.binding.node != task.node:
            task.reservation = None
        task.binding = task.condition = None
        task.has_failed_bind, task.refused_nodes = False, ()
        if task.bound_at is None:
            task.bound_at = self.occurred_at


class BindFailed(TaskEvent):
    """A bind did not take effect."""

    topic = "task.bind-failed.v1"
    node: str | None = None
    code: int | None = None
    message: str = ""
    decision: int | None = None

    def apply(self, task: Task) -> None:
        if task.binding:
            task.binding = task.reservation = None
            task.has_failed_bind = True
            if self.code and self.node:
                task.refused_nodes += (self.node,)


class BindRefusalsLapsed(TaskEvent):
    """The nodes that refused a pod's bind may be tried again."""

    topic = "task.bind-refusals-lapsed.v1"

    def apply(self, task: Task) -> None:
        task.refused_nodes = ()


class TaskStarted(TaskEvent):
    """A pod began to run."""

    topic = "task.started.v1"

    def apply(self, task: Task) -> None:
        task.phase = "Running"
        if task.started_at is None:
            task.started_at = self.occurred_at


class TaskFinished(TaskEvent):
    """A pod succeeded or failed."""

    topic = "task.finished.v1"
    phase: Literal["Succeeded", "Failed"]
    reason: str = ""
    exit_code: int | None = None

    def apply(self, task: Task) -> None:
        task.phase = self.phase


class TaskLost(TaskEvent):
    """A pod's phase became Unknown."""

    topic = "task.lost.v1"

    def apply(self, task: Task) -> None:
        task.phase = "Unknown"


class TaskUngated(TaskEvent):
    """Our scheduler lifted a pod's queue allocation gate."""

    topic = "task.ungated.v1"
    decision: int | None = None

    def apply(self, task: Task) -> None:
        task.ungating = None
        if task.spec and task.spec.gates == (QUEUE_GATE,):
            task.spec = task.spec.model_copy(update={"gates": ()})


class TaskEvicted(TaskEvent):
    """A scheduler evicted a pod. It holds its node until it is deleted."""

    topic = "task.evicted.v1"
    action: str | None = None
    """preempt, reclaim and so on. None when the evidence does not say."""
    node: str | None = None
    beneficiary: str | None = None
    """The pod that it was evicted for, only where the scheduler itself named it."""
    decision: int | None = None

    def apply(self, task: Task) -> None:
        task.evicted_by = self.action or "evict"
        task.evicting = None
        task.node = task.node or self.node
        if task.releasing_since is None:
            task.releasing_since = self.occurred_at


class EvictionExplained(TaskEvent):
    """The scheduler's log tells more of an eviction that the log learns of apart from it, earlier or a moment later."""

    topic = "task.eviction-explained.v1"
    action: str | None = None
    node: str | None = None
    beneficiary: str | None = None


class EvictionFailed(TaskEvent):
    """An eviction did not take effect."""

    topic = "task.eviction-failed.v1"
    code: int | None = None
    message: str = ""
    decision: int | None = None

    def apply(self, task: Task) -> None:
        task.evicting = None


class TaskDeletionRequested(TaskEvent):
    """Someone other than a scheduler started a pod's grace period."""

    topic = "task.deletion-requested.v1"
    via: Literal["delete", "eviction-api", "unknown"] = "unknown"
    """`kubectl drain` uses the eviction API."""
    reason: str = ""
    """Of its DisruptionTarget condition."""

    def apply(self, task: Task) -> None:
        if task.releasing_since is None:
            task.releasing_since = self.occurred_at


class TaskDeleted(TaskEvent):
    """A pod is gone."""

    topic = "task.deleted.v1"
    effect = "delete"


class TaskConditionWritten(TaskEvent):
    """A scheduler wrote on a pod why it is not scheduled."""

    topic = "task.condition-written.v1"
    condition: Condition

    def apply(self, task: Task) -> None:
        task.condition = self.condition


class TaskNominated(TaskEvent):
    """A pod's nominatedNodeName changed."""

    topic = "task.nominated.v1"
    node: str | None = None

    def apply(self, task: Task) -> None:
        task.nominated_node = self.node
