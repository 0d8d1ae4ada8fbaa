from dataclasses import dataclass

from lahar.domain.policy import Policy


@dataclass(slots=True)
class Config:
    """The policy stream: the scheduler config in force, if the evidence holds one."""

    policy: Policy | None = None
    position: int = 0
