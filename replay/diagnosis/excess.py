"""What the rules for nodes and for queue caps share: usage above a limit, and what took it there."""

from collections.abc import Iterable
from typing import NamedTuple

from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskBound
from lahar.domain.resources import Resources
from lahar.replay.diagnosis.rule import StateRule
from lahar.replay.diagnosis.scene import Scene


class ExcessTrigger(NamedTuple):
    event: Event
    position: int


class ExcessRule(StateRule):
    """An excess is a defect only when a bind caused it. A limit that drops under what is in use is not."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.triggers: dict[str, ExcessTrigger] = {}

    def excess(self, name: str, extra: Resources | None = None) -> dict[str, int]:
        """By how much it is over, or would be with `extra`."""
        raise NotImplementedError

    def charged_by(self, bind: TaskBound) -> Iterable[str]:
        raise NotImplementedError

    def is_followed(self) -> bool:
        return self.scene.follows("pod")

    def holds(self, name: str) -> bool:
        if self.scene.shows("pod") and self.excess(name):
            return True
        self.triggers.pop(name, None)
        return False

    def hear(self, event: Event, position: int) -> None:
        if isinstance(event, TaskBound):
            self._hear_bind(event, position)
        elif self.scene.shows(self.kind) and not self.is_settled_at_once(event.name):
            self.triggers[event.name] = ExcessTrigger(event, position)

    def _hear_bind(self, bind: TaskBound, position: int) -> None:
        task = self.cluster.tasks.get(bind.name)
        if not self.scene.follows("pod") or task is None or task.node or task.status != "Pending":
            return
        if bind.occurred_at < self.scene.seen_since:
            return
        self.scene.ledger.catch_up()
        for name in self.charged_by(bind):
            is_to_blame = any(task.request.get(resource) for resource in self.excess(name, task.request))
            if is_to_blame and not self.is_settled_at_once(name):
                self.triggers[name] = ExcessTrigger(bind, position)
                self.end(name)

    def is_settled_at_once(self, name: str) -> bool:
        return name in self.triggers and isinstance(self.triggers[name].event, TaskBound)

    def forget(self) -> None:
        super().forget()
        self.triggers.clear()
