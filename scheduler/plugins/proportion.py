"""Queues share the cluster by weight, and a queue's deserved share is a hard ceiling."""

import math
from collections.abc import Hashable, Mapping, Sequence

from lahar.domain.entitlements import Division, by_weight, is_within, tolerance
from lahar.domain.reasons import QueueLimit, QueueNotOpen, QueueOverused, Reason
from lahar.domain.resources import PODS, Resources
from lahar.scheduler.plugins.quota import QuotaPlugin, shortfall
from lahar.scheduler.views import QueueView, TaskView, add_to


class Proportion(QuotaPlugin):
    name = "proportion"
    reasons = (QueueLimit, QueueOverused, QueueNotOpen)
    victim_vote_reads = "queues"

    def divide(self, requested: Mapping[str, Resources]) -> Division:
        return by_weight(self.state.total, self.state.queue_specs, requested)

    def queue_key(self, queue: QueueView) -> tuple[int, float]:
        return -self.priority(queue), self.share(queue)

    def check_overused(self, queue: QueueView) -> Reason | None:
        deserved = self.deserved(queue)
        if not is_within(deserved, queue.allocated):
            return None
        shortfalls = tuple(
            shortfall(resource, amount - held, "deserved", math.floor(deserved.get(resource, 0)), held)
            for resource, amount in sorted(queue.requested.items())
            if amount > (held := queue.allocated[resource]) and resource != PODS
        )
        return QueueOverused(gate="proportion", shortfalls=shortfalls, queue=queue.name)

    def check_allocatable(self, task: TaskView) -> Reason | None:
        return self.check_usable(task.queue) or self.check_within(task.queue, task, "deserved")

    def check_may_reclaim(self, task: TaskView) -> Reason | None:
        return self.check_allocatable(task)

    def reclaimable(self, reclaimer: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        """Pods of a queue while it holds more than it deserves. The last may take it below that."""
        dues = ((queue, self.deserved(queue)) for queue in dict.fromkeys([task.queue for task in candidates]))
        above = {queue: (queue.allocated.copy(), due) for queue, due in dues if not is_within(queue.allocated, due)}
        victims = []
        for task in candidates:
            if task.queue in above:
                left, due = above[task.queue]
                if not (is_within(left, due) or self.is_spared(left, reclaimer)):
                    add_to(left, task.shape.request, -1)
                    victims.append(task)
        return victims

    def victim_basis(self, preemptor: TaskView) -> Hashable:
        return preemptor.shape if self.state.behaviour.victim_queue_must_cover else None

    def victim_queue_basis(self, queue: QueueView) -> Hashable:
        """The amounts matter only while one node's pods could bring the queue within its share."""
        deserved = self.deserved(queue)
        if self.state.behaviour.victim_queue_must_cover:
            return *queue.allocated.items(), *deserved.items()
        above = []
        for name, held in queue.allocated.items():
            if (excess := held - deserved.get(name, 0)) >= tolerance(name):
                if excess > self.state.table.load().promised[name].max(initial=0) + 1:
                    return "far above"
                above.append((name, held, deserved.get(name, 0)))
        return tuple(above)
