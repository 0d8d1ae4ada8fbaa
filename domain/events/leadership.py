"""Who may append to the log, and act."""

from lahar.domain.aggregates.scheduler import SchedulerState
from lahar.domain.events.scheduler import SchedulerEvent


class EpochStarted(SchedulerEvent):
    """A replica took over, which fences the one before it."""

    topic = "scheduler.epoch-started.v1"
    epoch: int
    holder: str
    lease: str | None = None
    """namespace/name of the Lease that it won."""

    def apply(self, scheduler: SchedulerState) -> None:
        scheduler.epoch, scheduler.holder, scheduler.lease = self.epoch, self.holder, self.lease


class MarkedHypothetical(SchedulerEvent):
    """The log holds a simulation or a demo, so no real event may be added to it."""

    topic = "scheduler.marked-hypothetical.v1"
    tie_seed: int | None = None
    """From here on, the choice among equally good nodes is drawn from this, since Volcano's is random."""

    def apply(self, scheduler: SchedulerState) -> None:
        scheduler.is_hypothetical, scheduler.tie_seed = True, self.tie_seed
