"""What proportion and capacity share: admission and placement against a queue's limits."""

import math
from collections.abc import Hashable, Mapping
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

    def divide(self, requested: Mapping[str, Resources]) -> Division:
        raise NotImplementedError

    def open(self) -> None:
        queues = self.state.queues
        self.division = self.divide({name: q.requested for name, q in queues.items() if q.jobs or q.requested[PODS]})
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
        return share_of(self.allocated(queue), self.deserved(queue), self.division.plugin, self.state.behaviour)

    def priority(self, queue: QueueView) -> int:
        return 0 if self.state.behaviour.queue_priority_ignored else queue.spec.priority

    def is_spared(self, held: Resources, reclaimer: TaskView) -> bool:
        """Whether an old release takes nothing more from a queue that is left with this."""
        return self.state.behaviour.victim_queue_must_cover and not is_within(reclaimer.shape.request, held)

    def standing(self, task: TaskView) -> Mapping[str, Any]:
        return {"queue_share": self.share(task.queue), "queue_deserved": self.deserved(task.queue)}

    def victim_basis(self, preemptor: TaskView) -> Hashable:
        return None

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
        shortfalls = []
        for resource, needed in compared(minimum, (allocated, self._inqueue[queue]), self.state.behaviour):
            if capability.get(resource, math.inf if self.state.behaviour.limits_compare_everything else 0) == math.inf:
                continue
            terms = {
                "capability": math.floor(capability.get(resource, 0)),
                "allocated": -allocated.get(resource, 0),
                "inqueue": -self._inqueue[queue][resource],
                "elastic": self._elastic[queue][resource],
            }
            if needed > (available := sum(terms.values())):
                shortfalls.append(Shortfall(resource=resource, needed=needed, available=available, terms=terms))
        return self._over(queue, "capability", shortfalls)

    def kept_in(self, queue: QueueView, task: TaskView) -> Resources | None:
        """What counts as allocated when this pod asks, though no pod holds it yet."""
        return None

    def check_within(self, queue: QueueView, task: TaskView, limit: Literal["capability", "deserved"]) -> Reason | None:
        entitlement, allocated = self.division.queues[queue.name], self.allocated(queue)
        if kept := self.kept_in(queue, task) if limit == "capability" else None:
            allocated = total((allocated, kept))
        limits = entitlement.deserved if limit == "deserved" else entitlement.real_capability
        short = []
        for resource, needed in task.shape.needs if self.state.behaviour.limits_compare_everything else task.shape.asks:
            if (held := allocated.get(resource, 0)) + needed > limits.get(resource, 0) and needed:
                short.append((resource, needed, held))
        if not short:
            return None
        if (key := (queue, limit, *short)) not in self._refused:
            shortfalls = [shortfall(resource, needed, limit, limits, allocated) for resource, needed, _ in short]
            self._refused[key] = self._over(queue, limit, shortfalls)
        return self._refused[key]

    def _over(
        self, queue: QueueView, limit: Literal["capability", "deserved"], short: list[Shortfall]
    ) -> Reason | None:
        return (
            QueueLimit(gate=self.option.name, shortfalls=tuple(short), queue=queue.name, limit=limit) if short else None
        )


def shortfall(resource: str, needed: int, limit: str, limits: Amounts, allocated: Resources) -> Shortfall:
    terms = {limit: math.floor(limits.get(resource, 0)), "allocated": -allocated.get(resource, 0)}
    return Shortfall(resource=resource, needed=needed, available=sum(terms.values()), terms=terms)
