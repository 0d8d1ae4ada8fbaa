"""What happens to a priority class."""

from lahar.domain.aggregates.priority_class import PriorityClass
from lahar.domain.events.base import Creation, Event
from lahar.domain.identity import Kind
from lahar.domain.specs import PriorityClassSpec


class PriorityClassEvent(Event):
    @property
    def kind(self) -> Kind:
        return "priorityclass"


class PriorityClassCreated(Creation, PriorityClassEvent):
    """A priority class was created."""

    topic = "priority-class.created.v1"
    spec: PriorityClassSpec | None = None

    def apply(self, priority_class: PriorityClass) -> None:
        priority_class.created_at, priority_class.spec = self.created_at, self.spec


class PriorityClassChanged(PriorityClassEvent):
    """A priority class's value or default flag changed."""

    topic = "priority-class.changed.v1"
    spec: PriorityClassSpec

    def apply(self, priority_class: PriorityClass) -> None:
        priority_class.spec = self.spec


class PriorityClassDeleted(PriorityClassEvent):
    """A priority class is gone."""

    topic = "priority-class.deleted.v1"
    effect = "delete"
