"""The base of the scheduler stream."""

from lahar.domain.events.base import Event
from lahar.domain.identity import Kind


class SchedulerEvent(Event):
    uid: str = "scheduler"
    name: str = "volcano"

    @property
    def kind(self) -> Kind:
        return "scheduler"
