"""What components reported. It is kept apart from what the events add up to, since the difference is a finding."""

from typing import Literal, TypeAlias

from lahar.domain.resources import Resources
from lahar.domain.value import Value

PodPhase: TypeAlias = Literal["Pending", "Running", "Succeeded", "Failed", "Unknown"]
TaskStatus: TypeAlias = Literal["Pending", "Bound", "Running", "Releasing", "Succeeded", "Failed", "Unknown"]


class Condition(Value):
    """Without its times and transition id, which change when nothing else does."""

    type: str
    status: str = "True"
    reason: str = ""
    message: str = ""


class PodGroupStatus(Value):
    phase: str | None = None
    """None when the stored object has no phase, which a scheduler reads as Pending."""
    conditions: tuple[Condition, ...] = ()
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    is_known: bool = True
    """False for the time before the evidence first shows the group."""


class QueueStatus(Value):
    state: str = "Open"
    allocated: Resources | None = None
    """None when nobody has reported it."""


class JobStatus(Value):
    phase: str | None = None
    retries: int = 0
