"""Admits jobs while their minimums fit in the cluster, taken to be somewhat larger than it is."""

import math
from collections.abc import Hashable

from lahar.domain.policy import PluginOption, number
from lahar.domain.reasons import ClusterFull, Shortfall
from lahar.domain.resources import Resources, nonzero, total
from lahar.domain.shares import compared, excess
from lahar.scheduler.declarations import Argument, RaiseArgument, SetSwitch
from lahar.scheduler.plugin import Plugin, Verdict
from lahar.scheduler.views import JobView, QueueView, add_to, sums

_FACTOR = "overcommit-factor"
_DEFAULT_FACTOR = 1.2


class Overcommit(Plugin):
    name = "overcommit"
    arguments = (Argument(_FACTOR, "a number"),)
    reasons = (ClusterFull,)
    remedies = (
        SetSwitch("enableJobEnqueued", False, ClusterFull, "enqueue"),
        RaiseArgument(_FACTOR, 0.1, 200, ClusterFull),
    )

    def __init__(self, option: PluginOption) -> None:
        super().__init__(option)
        self._factor = self.argument(_FACTOR)

    def argument(self, key: str) -> float:
        factor = number(self.option.arguments, key, _DEFAULT_FACTOR)
        return min(factor, 1e18) if factor >= 1 else _DEFAULT_FACTOR

    def open(self) -> None:
        self._inqueue = sums()
        self._verdicts: dict[Hashable, Verdict] = {}
        self._used: dict[str, int] = {}
        if any(job.phase == "Pending" and job.spec.min_resources for job in self.state.waiting.values()):
            used, uncounted = self.state.table.load().used, total(node.used for node in self.state.uncounted_nodes)
            self._used = {name: int(used[name].sum()) - uncounted.get(name, 0) for name in self.state.total}
            for queue in self.state.queues.values():
                add_to(self._inqueue, queue.admitted)

    def vote_enqueue(self, job: JobView) -> Verdict:
        minimum = job.spec.min_resources or {}
        key = tuple(minimum.items())
        return self._verdicts.get(key) or self._verdicts.setdefault(key, self._judge(minimum))

    def admission_basis(self, queue: QueueView) -> object:
        return self._used, nonzero(self._inqueue)

    def _judge(self, minimum: Resources) -> Verdict:
        shortfalls = []
        for resource, needed in compared(minimum, (self._inqueue,), self.state.behaviour):
            size = self.state.total.get(resource, 0)
            terms = {
                "cluster": size,
                "overcommit": math.floor(size * self._factor + 1e-9) - size,
                "used": -self._used.get(resource, 0),
                "inqueue": -self._inqueue[resource],
            }
            if needed > (available := sum(terms.values())):
                shortfalls.append(Shortfall(resource=resource, needed=needed, available=available, terms=terms))
        return ClusterFull(gate="overcommit", shortfalls=tuple(shortfalls), factor=self._factor) if shortfalls else True

    def admitted(self, job: JobView) -> None:
        self._verdicts.clear()
        add_to(self._inqueue, excess(job.spec.min_resources or {}, job.gated))
