"""The base of the scheduler stream."""

from lahar.domain.events.base import Event


class SchedulerEvent(Event):
    uid: str = "scheduler"
    name: str = "volcano"
    kind = "scheduler"
