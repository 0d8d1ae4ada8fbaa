"""How much rerunning of the scheduler a history pays for. It counts work and not time, so answers are repeatable."""

from collections.abc import Collection

from lahar.domain.cluster import Cluster
from lahar.domain.instants import Instant
from lahar.replay.diagnosis.scene import Scene

_ALLOWANCE = 12_000
"""In attempts to place a pod on a small cluster. It covers a few busy minutes in full."""
_PER_EVENT = 1
_OVERHEAD = 10
_NODES_PER_ATTEMPT = 500
_LONG_LULL = 4
"""A lull longer than this fraction of the history so far is always looked at. There cannot be many."""


class RerunBudget:
    def __init__(self) -> None:
        self._spent = 0
        self._first_spent_at: Instant | None = None

    def allows(self, cluster: Cluster, until: Instant) -> bool:
        if self._first_spent_at is None or self._spent < _ALLOWANCE + _PER_EVENT * cluster.position:
            return True
        return (until - cluster.now) * _LONG_LULL > cluster.now - self._first_spent_at

    def spend(self, scene: Scene, waiting: Collection[str], cycles: int = 1) -> None:
        pods = sum(scene.headcount(name)["Pending"] + 1 for name in waiting)
        self._spent += cycles * (_OVERHEAD + pods + pods * len(scene.cluster.nodes) // _NODES_PER_ATTEMPT)
        self._first_spent_at = self._first_spent_at or scene.cluster.now
