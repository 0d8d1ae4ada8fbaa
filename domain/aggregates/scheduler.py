from dataclasses import dataclass


@dataclass(slots=True)
class SchedulerState:
    """The scheduler stream: what is known of the process that decides, ours or Volcano's."""

    epoch: int = 0
    """Rises each time that a replica takes over."""
    holder: str | None = None
    lease: str | None = None
    is_hypothetical: bool = False
    tie_seed: int | None = None
    position: int = 0
