"""Resources over time: what the nodes offered, what each queue held, and what it was owed."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from lahar.domain.cluster import Cluster
from lahar.domain.entitlements import by_weight
from lahar.domain.instants import Instant
from lahar.domain.resources import PODS, Resources
from lahar.domain.specs import QueueSpec

_PLAIN_QUEUE = QueueSpec()


def accrue(sums: Counter[str], amounts: Resources, factor: int) -> None:
    for name, amount in amounts.items():
        sums[name] += amount * factor


@dataclass(slots=True)
class _Demand:
    queue: str | None
    request: Resources
    is_holding: bool = False


class Meter:
    """Sums are in resource-microseconds. Pods outside any queue are under None."""

    def __init__(self, since: Instant) -> None:
        self.since = self.now = since
        self.offered: Counter[str] = Counter()
        self.used: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        self.contended: Counter[str] = Counter()
        """For each queue, how long it wanted something while it or another queue waited."""
        self.served: defaultdict[str, float] = defaultdict(float)
        """That time, weighted by the part of its fair share that the queue held."""
        self._nodes: dict[str, Resources] = {}
        self._capacity: Counter[str] = Counter()
        self._demands: dict[str, _Demand] = {}
        self._held: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        self._asked: defaultdict[str | None, Counter[str]] = defaultdict(Counter)

    def advance(self, now: Instant, cluster: Cluster) -> None:
        elapsed, self.now = now - self.now, now
        accrue(self.offered, self._capacity, elapsed)
        for queue, held in self._held.items():
            accrue(self.used[queue], held, elapsed)
        if len(self._asked) > 1:
            self._weigh_shares(elapsed, cluster)

    def resize(self, node: str, allocatable: Resources) -> None:
        accrue(self._capacity, self._nodes.get(node, {}), -1)
        accrue(self._capacity, allocatable, 1)
        self._nodes[node] = allocatable

    def ask(self, key: str, queue: str | None, request: Resources) -> None:
        demand = _Demand(queue, request, self.is_holding(key))
        self.forget(key)
        self._demands[key] = demand
        self._count(demand, 1)

    def move(self, key: str, queue: str) -> None:
        if (demand := self._demands.get(key)) and demand.queue != queue:
            self.ask(key, queue, demand.request)

    def hold(self, key: str) -> None:
        if (demand := self._demands.get(key)) and not demand.is_holding:
            demand.is_holding = True
            accrue(self._held[demand.queue], demand.request, 1)

    def is_holding(self, key: str) -> bool:
        return key in self._demands and self._demands[key].is_holding

    def forget(self, key: str) -> None:
        if demand := self._demands.pop(key, None):
            self._count(demand, -1)

    def _count(self, demand: _Demand, sign: int) -> None:
        accrue(self._asked[demand.queue], demand.request, sign)
        if demand.is_holding:
            accrue(self._held[demand.queue], demand.request, sign)

    def _weigh_shares(self, elapsed: int, cluster: Cluster) -> None:
        """Fair shares are always by weight, whatever the config, so that configs are judged by one standard."""
        asking = {queue: wanted for queue, asked in self._asked.items() if queue and (wanted := +asked)}
        if cluster.coverage.covers("queue", "complete"):
            asking = {queue: wanted for queue, wanted in asking.items() if queue in cluster.queues}
        if len(asking) < 2 or all(asked == self._held[queue] for queue, asked in asking.items()):
            return
        specs = {name: (name in cluster.queues and cluster.queues[name].spec) or _PLAIN_QUEUE for name in asking}
        for queue, entitlement in by_weight(+self._capacity, specs, asking).queues.items():
            held = self._held[queue]
            fair = {name: min(entitlement.deserved.get(name, 0), asked) for name, asked in asking[queue].items()}
            parts = [held[name] / amount for name, amount in fair.items() if amount > 0 and name != PODS]
            if parts:
                self.contended[queue] += elapsed
                self.served[queue] += min(max(parts), 1) * elapsed
