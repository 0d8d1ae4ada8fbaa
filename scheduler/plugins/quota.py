"""What proportion and capacity share: admission and placement against a queue's limits."""

import math
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any, Literal

from lahar.domain.entitlements import Amounts, Division, is_within, share_of
from lahar.domain.reasons import NoVictims, QueueLimit, QueueNotOpen, QueueTreeBroken, Reason, Shortfall
from lahar.domain.resources import PODS, Resources, total
from lahar.domain.shares import compared, excess
from lahar.scheduler.declarations import SetSwitch
from lahar.scheduler.plugin import Plugin, Verdict
from lahar.scheduler.views import JobView, QueueView, Sums, TaskView, add_to


class QuotaPlugin(Plugin):
    remedies = (
        SetSwitch("enableReclaimable", True, NoVictims, "reclaim"),
        SetSwitch("enableJobEnqueued", False, QueueLimit, "enqueue"),
    )

    division: Division
    _divided: object = None

    def divide(self, requested: Mapping[str, Resources]) -> Division:
        raise NotImplementedError

    def open(self) -> None:
        queues = self.state.queues
        requested = {name: q.requested.copy() for name, q in queues.items() if q.jobs or q.requested[PODS]}
        if (divided := (self.state.total, self.state.queue_specs, requested)) != self._divided:
            self._divided, self.division = divided, self.divide(requested)
            self._within: dict[Hashable, tuple[int, Reason | None]] = {}
            """Each answer, with the version of the queue for which it holds."""
            self._shares: dict[QueueView, tuple[int, float]] = {}
        self._refused: dict[Hashable, Reason | None] = {}
        """A backlog asks the same few questions. The answers are dropped when `_inqueue` grows."""
        self._inqueue: dict[QueueView, Sums] = {queue: queue.inqueue.copy() for queue in queues.values()}
        self._elastic: dict[QueueView, Sums] = {queue: queue.elastic.copy() for queue in queues.values()}
        for queue in queues.values():
            for ancestor in self.lineage(queue)[1:]:
                add_to(self._inqueue[ancestor], queue.inqueue)
                add_to(self._elastic[ancestor], queue.elastic)

    def lineage(self, queue: QueueView) -> tuple[QueueView, ...]:
        """The queue, then each ancestor whose limits bind it."""
        return (queue, *queue.ancestors) if self.division.is_tree and not self.division.fault else (queue,)

    def allocated(self, queue: QueueView) -> Resources:
        if self.division.is_tree and queue.allocated_below:
            return total((queue.allocated, queue.allocated_below))
        return queue.allocated

    def deserved(self, queue: QueueView) -> Amounts:
        entitlement = self.division.queues.get(queue.name)
        return entitlement.deserved if entitlement else {}

    def share(self, queue: QueueView) -> float:
        version, share = self._shares.get(queue, (None, 0.0))
        if version != queue.version:
            share = share_of(self.allocated(queue), self.deserved(queue), self.division.plugin, self.state.behaviour)
            self._shares[queue] = queue.version, share
        return share

    def priority(self, queue: QueueView) -> int:
        return 0 if self.state.behaviour.queue_priority_ignored else queue.spec.priority

    def is_spared(self, held: Resources, reclaimer: TaskView) -> bool:
        """Whether an old release takes nothing more from a queue that is left with this."""
        return self.state.behaviour.victim_queue_must_cover and not is_within(reclaimer.shape.request, held)

    def standing(self, task: TaskView) -> Mapping[str, Any]:
        return {"queue_share": self.share(task.queue), "queue_deserved": self.deserved(task.queue)}

    def victim_basis(self, preemptor: TaskView) -> Hashable:
        return None

    def queue_basis(self, queue: QueueView) -> object:
        entitlements = [(self.division.queues.get(each.name), each) for each in self.lineage(queue)]
        limits = [due and (due.deserved, due.real_capability, dict(self.allocated(each))) for due, each in entitlements]
        return self.check_usable(queue), limits

    def admission_basis(self, queue: QueueView) -> object:
        limits = [(due := self.division.queues.get(each.name)) and due.real_capability for each in self.lineage(queue)]
        taken = [(self.allocated(each), self._inqueue[each], self._elastic[each]) for each in self.lineage(queue)]
        return self.check_usable(queue), limits, [list(map(dict, sums)) for sums in taken]

    def check_usable(self, queue: QueueView) -> Reason | None:
        if self.division.fault:
            return QueueTreeBroken(gate=self.option.name, fault=self.division.fault)
        if queue.source and not queue.source.is_open and not self.state.behaviour.queue_state_ignored:
            return QueueNotOpen(gate=self.option.name, queue=queue.name, state=queue.source.reported.state)
        return None

    def vote_enqueue(self, job: JobView) -> Verdict:
        minimum = job.spec.min_resources or {}
        key = job.queue, self.state.table.version, *minimum.items()
        reason = self._refused.get(key) or self.check_usable(job.queue)
        for queue in () if reason else self.lineage(job.queue):
            reason = reason or self._check_admission(queue, minimum)
        if reason:
            self._refused[key] = reason
            return reason
        self._refused.clear()
        # As in Volcano, this stands for the rest of the cycle even if a later plugin rejects the job.
        for queue in self.lineage(job.queue):
            add_to(self._inqueue[queue], excess(minimum, job.gated))
        return True

    def _check_admission(self, queue: QueueView, minimum: Resources) -> Reason | None:
        capability, allocated = self.division.queues[queue.name].real_capability, self.allocated(queue)
        inqueue, elastic, behaviour, short = self._inqueue[queue], self._elastic[queue], self.state.behaviour, []
        for resource, needed in compared(minimum, (allocated, inqueue), behaviour):
            most = capability.get(resource, math.inf if behaviour.limits_compare_everything else 0)
            held, promised, spare = allocated.get(resource, 0), inqueue.get(resource, 0), elastic.get(resource, 0)
            if needed + held + promised - spare > most:
                short.append((resource, needed, math.floor(most), held, promised, spare))
        return _not_admitted(self.option.name, queue.name, *short) if short else None

    def kept_in(self, queue: QueueView, task: TaskView) -> Resources | None:
        """What counts as allocated when this pod asks, though no pod holds it yet."""
        return None

    def check_within(self, queue: QueueView, task: TaskView, limit: Literal["capability", "deserved"]) -> Reason | None:
        kept = self.kept_in(queue, task) if limit == "capability" else None
        key = queue, task.shape, limit
        if not kept and (known := self._within.get(key)) and known[0] == queue.version:
            return known[1]
        entitlement, allocated = self.division.queues[queue.name], self.allocated(queue)
        if kept:
            allocated = total((allocated, kept))
        limits = entitlement.deserved if limit == "deserved" else entitlement.real_capability
        short = []
        for resource, needed in task.shape.needs if self.state.behaviour.limits_compare_everything else task.shape.asks:
            if (held := allocated.get(resource, 0)) + needed > (most := limits.get(resource, 0)) and needed:
                short.append((resource, needed, math.floor(most), held))
        reason = _past_limit(self.option.name, queue.name, limit, *short) if short else None
        if not kept:
            self._within[key] = queue.version, reason
        return reason


@lru_cache(maxsize=4096)
def _not_admitted(gate: str, queue: str, *short: tuple[str, int, int, int, int, int]) -> QueueLimit:
    shortfalls = []
    for resource, needed, most, held, inqueue, elastic in short:
        terms = {"capability": most, "allocated": -held, "inqueue": -inqueue, "elastic": elastic}
        shortfalls.append(Shortfall(resource=resource, needed=needed, available=sum(terms.values()), terms=terms))
    return QueueLimit(gate=gate, shortfalls=tuple(shortfalls), queue=queue, limit="capability")


@lru_cache(maxsize=4096)
def _past_limit(
    gate: str, queue: str, limit: Literal["capability", "deserved"], *short: tuple[str, int, int, int]
) -> QueueLimit:
    shortfalls = tuple(shortfall(resource, needed, limit, most, held) for resource, needed, most, held in short)
    return QueueLimit(gate=gate, shortfalls=shortfalls, queue=queue, limit=limit)


@lru_cache(maxsize=4096)
def shortfall(resource: str, needed: int, limit: str, most: int, held: int) -> Shortfall:
    return Shortfall(resource=resource, needed=needed, available=most - held, terms={limit: most, "allocated": -held})
