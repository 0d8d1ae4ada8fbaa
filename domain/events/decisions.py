"""What our scheduler decided. A decision reserves; an outcome that cites it settles it."""

from lahar.domain.aggregates.task import Intent, Task
from lahar.domain.events.task import TaskEvent


class BindDecided(TaskEvent):
    """The scheduler chose a node for a pod."""

    topic = "task.bind-decided.v1"
    node: str

    def apply(self, task: Task) -> None:
        task.binding = Intent(self.node, task.position)


class EvictionDecided(TaskEvent):
    """The scheduler chose a pod as a victim."""

    topic = "task.eviction-decided.v1"
    node: str
    action: str
    beneficiary: str

    def apply(self, task: Task) -> None:
        task.evicting = Intent(self.node, task.position)
