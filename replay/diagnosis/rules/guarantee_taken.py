"""By the queues' own statuses, siblings together hold what a queue is guaranteed.

Quiet while the parent has the guarantee left, and where the pods show that the queue asks for nothing.
"""

from collections.abc import Iterator

from lahar.domain.aggregates.queue import Queue
from lahar.domain.identity import subject
from lahar.domain.instants import Instant
from lahar.domain.units import describe_amount, figure, listed
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Finding, Judgement
from lahar.replay.diagnosis.rule import Rule


class GuaranteeTaken(Rule):
    name = "guarantee-taken"
    rank = 135
    purpose = "Sibling queues together hold what a queue is guaranteed"
    requires = (needs.SNAPSHOT._replace(is_met=lambda scene: scene.shows("queue")),)
    verdicts = ("policy",)
    fix = "Lower the siblings' capabilities, or make them reclaimable"

    def findings(self, now: Instant) -> Iterator[Finding]:
        if self.scene.follows("pod"):
            return
        groups = self.cluster.groups
        asking = {group.queue for name, group in groups.items() if self.scene.is_waiting(name)}
        for name, queue in sorted(self.cluster.queues.items()):
            if (name in asking or not self.scene.shows("podgroup", "complete")) and (found := self._judge(queue)):
                yield self.finding(subject("queue", name), found, now, now)

    def _judge(self, queue: Queue) -> Judgement | None:
        queues = self.cluster.queues
        parent = queues.get(queue.spec.parent or "") if queue.spec else None
        if not (queue.spec and parent and parent.spec and queue.reported.allocated is not None):
            return None
        siblings = [
            each
            for _, each in sorted(queues.items())
            if each.spec and each.spec.parent == parent.name and each != queue
        ]
        for resource, promised in sorted(queue.spec.guarantee.items()):
            holders = {each.name: held for each in siblings if (held := (each.reported.allocated or {}).get(resource))}
            limit, taken = parent.spec.capability.get(resource), sum(holders.values())
            if limit is None or promised > limit or limit - taken >= promised:
                continue
            fixed = [each.name for each in siblings if each.name in holders and each.spec and not each.spec.reclaimable]
            return Judgement(
                "policy",
                f"Queue {queue.name} is guaranteed {describe_amount(resource, promised)}, but {listed(list(holders))}"
                f" hold {figure(resource, taken)} of the {figure(resource, limit)} of their parent {parent.name}, which"
                f" leaves it {figure(resource, max(limit - taken, 0))}."
                " A guarantee limits each sibling alone, not their sum.",
                f"Lower their capabilities to a sum of {figure(resource, limit - promised)},"
                " or let reclaim take from them.",
                [queue.position, parent.position],
                [f"Not reclaimable: {listed(fixed)}."] * bool(fixed),
                [subject("queue", name) for name in holders],
            )
        return None
