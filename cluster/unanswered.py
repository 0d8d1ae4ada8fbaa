"""Binds that were sent and have no sure answer. Their room stays reserved until the API server says how they ended."""

from lahar.cluster.clock import monotonic
from lahar.cluster.pod_writes import Bind, UndoBind
from lahar.cluster.writes import Write
from lahar.domain.cluster import Cluster
from lahar.domain.events.task import BindFailed

LANDING_SECONDS = 5
"""For how long a call that got no answer may still take effect."""


class UnansweredBinds:
    def __init__(self, cluster: Cluster) -> None:
        """A predecessor may have sent any bind that is open."""
        self._cluster, soon = cluster, monotonic() + LANDING_SECONDS
        self._landed_by = {(name, task.binding.position): soon for name, task in cluster.tasks.items() if task.binding}
        self._withdrawn: dict[tuple[str, int | None], BindFailed] = {}

    @property
    def may_land(self) -> bool:
        return max(self._landed_by.values(), default=0) > monotonic()

    def note(self, bind: Bind, *, may_land: bool) -> None:
        """Even one that cannot land any more may have written its claims."""
        key = bind.name, bind.position
        self._landed_by[key] = monotonic() + LANDING_SECONDS if may_land else self._landed_by.get(key, 0)

    def withdraw(self, failure: BindFailed) -> bool:
        """False if the failure is sure, and can be told at once."""
        if is_unsure := (key := (failure.name, failure.decision)) in self._landed_by:
            self._withdrawn.setdefault(key, failure)
        return is_unsure

    def step(self, bind: Bind) -> UndoBind | None:
        cause = self._withdrawn.get((bind.name, bind.position))
        return UndoBind(bind.name, bind.uid, bind.position, bind, cause) if cause else None

    def must_wait(self, write: Write) -> bool:
        """Nothing is taken back while a call that needs it may land. A plain bind takes nothing back."""
        takes_back = isinstance(write, UndoBind) or (isinstance(write, Bind) and bool(write.preparations))
        return takes_back and monotonic() < self._landed_by.get((write.name, write.position), 0)

    def forget_settled(self) -> None:
        for name, position in list(self._landed_by):
            task = self._cluster.tasks.get(name)
            if not (task and task.binding and task.binding.position == position):
                del self._landed_by[name, position]
                self._withdrawn.pop((name, position), None)
