"""The running totals over time: what the nodes offered, what each queue held, and what it was owed."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from lahar.domain.cluster import Cluster
from lahar.domain.entitlements import Division, by_weight
from lahar.domain.instants import Instant
from lahar.domain.resources import PODS, Resources
from lahar.domain.specs import QueueSpec
from lahar.projections.totals import Sums, Totals, accrue

_PLAIN_QUEUE = QueueSpec()


class Meter:
    """Sums are in resource-microseconds."""

    def __init__(self, since: Instant) -> None:
        self.since = self.now = since
        self.offered: Counter[str] = Counter()
        self.used: Sums = defaultdict(Counter)
        """By queue, as `Totals.held` is."""
        self.contended: Counter[str] = Counter()
        """For each queue, how long it wanted something while it or another queue waited."""
        self.served: defaultdict[str, float] = defaultdict(float)
        """That time, weighted by the part of its fair share that the queue held."""
        self._cluster = Cluster()
        self._totals = Totals(self._cluster)
        self._divided: tuple[object, Division] | None = None

    def advance(self, now: Instant, cluster: Cluster) -> None:
        """The cluster has been as it is since the last call. After a simulated crash, it is a rebuilt one."""
        if cluster is not self._cluster:
            self._cluster, self._totals = cluster, Totals(cluster)
        elapsed, self.now = now - self.now, now
        self._totals.drain()
        accrue(self.offered, self._totals.capacity, elapsed)
        for queue, held in self._totals.held.items():
            accrue(self.used[queue], held, elapsed)
        self._weigh_shares(elapsed)

    def _division(self, specs: dict[str, QueueSpec], asking: Mapping[str, Resources]) -> Division:
        """Most events change nothing that it depends on."""
        given = dict(self._totals.capacity), specs, {queue: dict(wanted) for queue, wanted in asking.items()}
        if not self._divided or self._divided[0] != given:
            self._divided = given, by_weight(*given)
        return self._divided[1]

    def _weigh_shares(self, elapsed: int) -> None:
        """Fair shares are always by weight, whatever the config, so that configs are judged by one standard."""
        cluster, totals = self._cluster, self._totals
        asking = {queue: wanted for queue, wanted in totals.wanted.items() if wanted}
        if cluster.coverage.covers("queue", "complete"):
            asking = {queue: wanted for queue, wanted in asking.items() if queue in cluster.queues}
        if len(asking) < 2 or all(asked == totals.held[queue] for queue, asked in asking.items()):
            return
        specs = {name: (name in cluster.queues and cluster.queues[name].spec) or _PLAIN_QUEUE for name in asking}
        for queue, entitlement in self._division(specs, asking).queues.items():
            held = totals.held[queue]
            fair = {name: min(entitlement.deserved.get(name, 0), asked) for name, asked in asking[queue].items()}
            parts = [held[name] / amount for name, amount in fair.items() if amount > 0 and name != PODS]
            if parts:
                self.contended[queue] += elapsed
                self.served[queue] += min(max(parts), 1) * elapsed
