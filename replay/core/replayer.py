"""One cluster and one warm scheduler, moved along a log."""

from typing import TYPE_CHECKING

from lahar.domain.cluster import Cluster
from lahar.domain.events.decisions import CycleDecided
from lahar.domain.policy import Policy
from lahar.domain.scope import EXPLAINING_SCOPE, Scope
from lahar.projections.history import HistoryFold
from lahar.projections.snapshots import MIN_INTERVAL
from lahar.replay.core.priorities import imply_classes, imply_classes_after
from lahar.replay.core.recording import Recording

if TYPE_CHECKING:
    from lahar.scheduler import Scheduler


class Cursor:
    """Moving forward a little costs only the events between. Any other move starts from the nearest snapshot."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.cluster = Cluster()
        self._own_cycle: CycleDecided | None = None
        self._scheduler: Scheduler | None = None

    def seek(self, position: int) -> Cluster:
        """The cluster is the cursor's: copy it before changing it."""
        if not 0 <= position - self.cluster.position <= MIN_INTERVAL:
            self.cluster, self._scheduler = self.recording.state(position), None
            self._own_cycle = self._last_own_cycle(position)
            imply_classes(self.cluster, self.cluster.tasks.values())
        for entry in self.recording.entries(self.cluster.position, position):
            self.cluster.apply(entry.event)
            imply_classes_after(self.cluster, entry.event)
            if isinstance(entry.event, CycleDecided):
                self._scheduler = self._scheduler if entry.event.scope == self.scope else None
                self._own_cycle = entry.event
        return self.cluster

    @property
    def is_own(self) -> bool:
        """Whether it is our scheduler that was deciding by now."""
        return self._own_cycle is not None

    @property
    def knows_config(self) -> bool:
        return self.is_own or self.cluster.config.policy is not None

    @property
    def policy(self) -> Policy:
        return (self._own_cycle.policy if self._own_cycle else None) or self.cluster.policy

    @property
    def scope(self) -> Scope:
        return self._own_cycle.scope if self._own_cycle else EXPLAINING_SCOPE

    @property
    def scheduler(self) -> "Scheduler":
        # numpy takes longer to load than most logs take to list their evictions.
        from lahar.extensions import plugins_for
        from lahar.scheduler import Scheduler

        self._scheduler = self._scheduler or Scheduler(self.cluster, self.scope, plugins_for(self.policy))
        return self._scheduler

    def _last_own_cycle(self, position: int) -> CycleDecided | None:
        sql = "SELECT max(position) AS position FROM history WHERE kind = 'scheduler' AND topic = ? AND position <= ?"
        found = self.recording.query(HistoryFold, sql, [CycleDecided.topic, position])[0]["position"]
        event = self.recording.log.entry(found).event if found else None
        return event if isinstance(event, CycleDecided) else None
