"""What happens to a priority class."""

from lahar.domain.events.base import Event, SpecChange, SpecCreation
from lahar.domain.specs import PriorityClassSpec


class PriorityClassEvent(Event):
    kind = "priorityclass"


class PriorityClassCreated(SpecCreation, PriorityClassEvent):
    """A priority class was created."""

    topic = "priority-class.created.v1"
    spec: PriorityClassSpec | None = None


class PriorityClassChanged(SpecChange, PriorityClassEvent):
    """A priority class's value or default flag changed."""

    topic = "priority-class.changed.v1"
    spec: PriorityClassSpec


class PriorityClassDeleted(PriorityClassEvent):
    """A priority class is gone."""

    topic = "priority-class.deleted.v1"
    effect = "delete"
