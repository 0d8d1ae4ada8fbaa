"""Pods that are first seen finished, with no time of finishing. The log keeps them running until that sight."""

from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskFinished, TaskStarted
from lahar.domain.identity import Kind
from lahar.domain.instants import Instant


class UnseenEnds:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._backdated: dict[str, int] = {}
        """By UID, the version from which a pod's start was read afterwards."""
        self._latest: dict[tuple[Kind, str | None], tuple[Instant, str]] = {}

    def follow(self, event: Event) -> None:
        if type(event) is TaskStarted and event.precision == "second" and event.resource_version is not None:
            self._backdated[event.uid] = event.resource_version
        elif type(event) is TaskFinished and event.uid in self._backdated:
            is_same_sight = self._backdated.pop(event.uid) == event.resource_version
            if is_same_sight and event.precision == "neighbour" and (task := self._cluster.tasks.get(event.name)):
                queue = self._cluster.queue_of(task)
                queues = (queue, *self._cluster.ancestors(queue)) if queue else ()
                holders: list[tuple[Kind, str | None]] = [("node", task.node), ("podgroup", task.group)]
                holders += [("queue", name) for name in queues]
                self._latest.update(dict.fromkeys(holders, (self._cluster.now, task.name)))

    def witness_against(self, kind: Kind, name: str, since: Instant) -> str | None:
        """A pod that this object was taken to hold at that time, and that may have finished already."""
        until, pod = self._latest.get((kind, name), (0, None))
        return pod if since < until else None
