"""A leader's side of the placement lock: when it may place pods, and when it lets another scheduler do so."""

from collections.abc import Iterable

from lahar.cluster.clock import monotonic
from lahar.cluster.observing import News, Observer
from lahar.cluster.placement_lock import UNKNOWN_VERSION, PlacementLock
from lahar.cluster.resources import PODS
from lahar.cluster.watching import Changed, Listed
from lahar.domain.cluster import Cluster

_LONGEST_HOLD = 10
"""Seconds after another has asked. Binds that are still open then wait for the lock's return."""


class Sharing:
    def __init__(self, lock: PlacementLock, cluster: Cluster, observer: Observer) -> None:
        self._lock, self._cluster, self._observer = lock, cluster, observer
        self._unseen: dict[str, str] = {}
        """By name, the UID of each pod whose bind the watch has yet to show."""
        self._version = self._grant = 0
        self._may_lag = True
        """Behind the binds of an earlier term, until the watch shows one of this term's."""
        self._inherited = {task.uid for task in cluster.tasks.values() if task.binding}
        lock.begin_term()

    @property
    def is_held(self) -> bool:
        """Whether no other scheduler can have placed a pod that the cluster does not show."""
        return self._lock.is_held and self._grant == self._lock.grants

    @property
    def may_start(self) -> bool:
        """Whether new work may start. A scheduler that has waited for the lock gets one cycle."""
        asked_at = self._lock.asked_at
        return self.is_held and (asked_at is None or monotonic() - asked_at < _LONGEST_HOLD)

    @property
    def may_decide(self) -> bool:
        return self.may_start and (self._lock.asked_at is None or self._lock.is_wanted)

    @property
    def is_awaited(self) -> bool:
        return self._lock.is_wanted and not self.may_decide

    def want(self, is_wanted: bool) -> None:
        self._lock.is_wanted = is_wanted

    def has_arrived(self) -> bool:
        """True once for each time that the lock comes back, when earlier decisions may have gone stale."""
        lock, grant = self._lock, self._lock.grants
        if grant == self._grant or not lock.is_held:
            return False
        if not all(self._observer.has_reached(*each) for each in lock.versions.items()):
            return False
        self._grant = grant
        return True

    def expect(self, pods: Iterable[str]) -> None:
        self._unseen |= {name: self._cluster.tasks[name].uid for name in pods}

    def see(self, news: News) -> None:
        """A bookmark's version is not passed on, since another watch may take a minute to reach it."""
        if news.resource == PODS and isinstance(news, Changed | Listed):
            for pod in filter(None, news.items if isinstance(news, Listed) else [news.item]):
                self._version = max(self._version, pod.resource_version or 0)
                if self._unseen.get(pod.name) == pod.uid and pod.status and pod.status.node:
                    del self._unseen[pod.name]
                    self._may_lag &= pod.uid in self._inherited

    def tend(self, *, is_calling: bool, is_leaving: bool = False) -> None:
        """`is_calling`: whether a bind or an eviction is under way."""
        if is_calling:
            return
        tasks = self._cluster.tasks
        self._unseen = {
            name: uid
            for name, uid in self._unseen.items()
            if (task := tasks.get(name)) and task.uid == uid and task.occupied_node
        }
        if not self._lock.is_held:
            return
        asked_at = self._lock.asked_at
        if asked_at is not None and monotonic() - asked_at >= _LONGEST_HOLD:
            is_done = all(tasks[name].binding for name in self._unseen)
        else:
            is_done = not self._unseen and (is_leaving or (asked_at is not None and not self._lock.is_wanted))
        if is_done:
            self._lock.pass_on(UNKNOWN_VERSION if self._unseen or self._may_lag else self._version)
            self._lock.is_wanted = bool(self._unseen)
