"""What has really changed in the views. A move that was undone is no change."""

from dataclasses import dataclass, field
from typing import TypeAlias

from lahar.scheduler.nodes import NodeView
from lahar.scheduler.views import HOLDING, JobView, QueueView, Status, TaskView

_MOST_UNREAD = 4096

_Place: TypeAlias = tuple[Status | None, NodeView | None, int]
"""A pod's status, node and copies. The status is None if it has come or gone."""


@dataclass(slots=True)
class Unread:
    """The changes that one reader has yet to take in."""

    everything: bool = False
    other: bool = False
    """Something that changes neither room nor votes."""
    pods: dict[TaskView, _Place] = field(default_factory=dict)
    """How each stood before."""
    respecified: set[JobView] = field(default_factory=set)
    queues: set[QueueView] = field(default_factory=set)
    """Whose jobs or pods have changed in any way."""

    @property
    def nodes(self) -> list[NodeView | None]:
        return [node for task, (_, left, _) in self.pods.items() for node in (left, task.node)]

    @property
    def changes_room(self) -> bool:
        """A pod that only starts does not."""
        return any(
            (node or task.node)
            and not (node is task.node and copies == task.copies and {status, task.status} <= HOLDING)
            for task, (status, node, copies) in self.pods.items()
        )


class NetChanges:
    def __init__(self) -> None:
        self.moved: dict[TaskView, _Place] = {}
        """How each pod stood before its first move since `settle`."""
        self._version = 0
        self._unread: dict[str, Unread] = {}

    def settle(self) -> int:
        """Returns a number that rises with every change."""
        if self.moved:
            for task, before in self.moved.items():
                if before != (task.status, task.node, task.copies):
                    self._version += 1
                    for unread in self._unread.values():
                        unread.pods.setdefault(task, before)
            self.moved.clear()
        return self._version

    def read(self, reader: str) -> Unread:
        """Since its last call. A reader that is new, or far behind, is told that everything has changed."""
        self.settle()
        unread, self._unread[reader] = self._unread.get(reader), Unread()
        if unread is None:
            return Unread(everything=True)
        unread.pods = {task: was for task, was in unread.pods.items() if was != (task.status, task.node, task.copies)}
        unread.queues.update([task.queue for task in unread.pods])
        return unread

    def note_pod(self, task: TaskView) -> None:
        """It has come or gone."""
        self._version += 1
        for unread in self._unread.values():
            _, left, _ = unread.pods.get(task) or self.moved.get(task) or (None, task.node, 0)
            unread.pods[task] = None, left, 0

    def note_record(self, task: TaskView) -> None:
        self._version += 1
        for unread in self._unread.values():
            unread.queues.add(task.queue)

    def note_job(self, job: JobView) -> None:
        self._version += 1
        for unread in self._unread.values():
            unread.respecified.add(job)
            unread.queues.add(job.queue)

    def note_other(self) -> None:
        self._version += 1
        for unread in self._unread.values():
            unread.other = True

    def note_everything(self) -> None:
        self._version += 1
        self._unread.clear()

    def drop_backlog(self) -> None:
        """An action that no job needs reads nothing, and must not keep every finished job in memory."""
        for reader, unread in list(self._unread.items()):
            if len(unread.pods) + len(unread.respecified) > _MOST_UNREAD:
                del self._unread[reader]
