"""What has really changed in the views. A move that was undone is no change."""

from dataclasses import dataclass, field

from lahar.scheduler.nodes import NodeView
from lahar.scheduler.views import JobView, Status, TaskView

_MOST_UNREAD = 4096


@dataclass(slots=True)
class Unread:
    """The changes that one reader has yet to take in."""

    everything: bool = False
    nodes: set[NodeView | None] = field(default_factory=set)
    """Where a pod came, went or changed its status."""
    jobs: set[JobView] = field(default_factory=set)
    """Whose pod that was."""
    respecified: set[JobView] = field(default_factory=set)


class NetChanges:
    def __init__(self) -> None:
        self.moved: dict[TaskView, tuple[Status, NodeView | None, int]] = {}
        """How each pod stood before its first move since `settle`."""
        self._version = 0
        self._unread: dict[str, Unread] = {}

    def settle(self) -> int:
        """Returns a number that rises with every change."""
        if self.moved:
            for task, before in self.moved.items():
                if before != (task.status, task.node, task.copies):
                    self.note_pod(task, before[1])
            self.moved.clear()
        return self._version

    def read(self, reader: str) -> Unread:
        """Since its last call. A reader that is new, or far behind, is told that everything has changed."""
        self.settle()
        unread, self._unread[reader] = self._unread.get(reader), Unread()
        return unread or Unread(everything=True)

    def note_pod(self, task: TaskView, left: NodeView | None = None) -> None:
        self._version += 1
        for unread in self._unread.values():
            unread.nodes.update((task.node, left))
            unread.jobs.add(task.job)

    def note_job(self, job: JobView) -> None:
        self._version += 1
        for unread in self._unread.values():
            unread.respecified.add(job)

    def note_other(self) -> None:
        """It changes neither room nor votes."""
        self._version += 1

    def note_everything(self) -> None:
        self._version += 1
        self._unread.clear()

    def drop_backlog(self) -> None:
        """An action that no job needs reads nothing, and must not keep every finished job in memory."""
        for reader, unread in list(self._unread.items()):
            if len(unread.nodes) + len(unread.jobs) + len(unread.respecified) > _MOST_UNREAD:
                del self._unread[reader]
