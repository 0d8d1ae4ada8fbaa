"""Running totals over a cluster, changed by each event and never summed afresh."""

from collections import Counter, defaultdict
from typing import NamedTuple

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.resources import Resources

Totals = defaultdict[str, dict[str, int]]

REQUESTING = ("Pending", "Bound", "Running")


class _Charge(NamedTuple):
    """Where one pod counts."""

    request: Resources
    requested_in: str | None
    allocated_in: str | None
    node: str | None


class Ledger:
    """Totals hold no zeros. A queue's `requested` and `allocated` include its descendants'."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.touched_queues: dict[str, None] = {}
        self.touched_nodes: dict[str, None] = {}
        self.shares_are_stale = False
        self.jobs_in: Counter[str] = Counter(group.queue for group in cluster.groups.values() if group.queue)
        self.used: Totals = defaultdict(dict)
        self.own_requests: Totals = defaultdict(dict)
        self.requested: Totals = defaultdict(dict)
        self.allocated: Totals = defaultdict(dict)
        self._charges: dict[str, _Charge] = {}
        self._lineages: dict[str, list[str]] = {}
        for name in cluster.tasks:
            self._recharge(name)

    def apply(self, event: Event) -> None:
        """Apply the event to the cluster, and follow it."""
        cluster, name = self._cluster, event.name
        match event.kind:
            case "pod":
                cluster.apply(event)
                self._recharge(name)
            case "podgroup":
                self._apply_to_group(event)
            case "queue":
                self._apply_to_queue(event)
            case "node":
                cluster.apply(event)
                self.touched_nodes[name] = None
                self.shares_are_stale = True
            case kind:
                cluster.apply(event)
                self.shares_are_stale |= kind == "policy"

    def _apply_to_group(self, event: Event) -> None:
        groups = self._cluster.groups
        old_queue = groups[event.name].queue if event.name in groups else None
        self._cluster.apply(event)
        new_queue = groups[event.name].queue if event.name in groups else None
        if new_queue != old_queue:
            self.jobs_in.subtract([old_queue] if old_queue else [])
            self.jobs_in.update([new_queue] if new_queue else [])
            self.shares_are_stale = True
        if new_queue != old_queue or event.effect != "change":
            for member in self._cluster.members(event.name):
                self._recharge(member)

    def _apply_to_queue(self, event: Event) -> None:
        queues = self._cluster.queues
        old_spec = queues[event.name].spec if event.name in queues else None
        self._cluster.apply(event)
        self.touched_queues[event.name] = None
        if event.effect == "change" and old_spec is (queues[event.name].spec if event.name in queues else None):
            return
        self.shares_are_stale = True
        lineages = {queue: [queue, *self._cluster.ancestors(queue)] for queue in self._lineages}
        if lineages != self._lineages:
            self._post_all(-1)
            self._lineages = lineages
            self._post_all(1)

    def _recharge(self, pod: str) -> None:
        task = self._cluster.tasks.get(pod)
        old, new = self._charges.pop(pod, None), self._charge_for(task) if task else None
        if new:
            self._charges[pod] = new
        if old != new:
            self.shares_are_stale |= (old and old[:2]) != (new and new[:2])
            for charge, sign in (old, -1), (new, 1):
                if charge:
                    self._post(charge, sign)

    def _charge_for(self, task: Task) -> _Charge:
        queue = self._cluster.queue_of(task)
        return _Charge(
            task.request,
            requested_in=queue if task.expected_status in REQUESTING else None,
            allocated_in=queue if task.is_allocated else None,
            node=None if task.is_finished else task.node,
        )

    def _post_all(self, sign: int) -> None:
        for charge in self._charges.values():
            self._post(charge, sign)

    def _post(self, charge: _Charge, sign: int) -> None:
        if charge.node:
            _add(self.used[charge.node], charge.request, sign)
            self.touched_nodes[charge.node] = None
        if charge.requested_in:
            _add(self.own_requests[charge.requested_in], charge.request, sign)
        for totals, queue in (self.requested, charge.requested_in), (self.allocated, charge.allocated_in):
            if queue:
                if queue not in self._lineages:
                    self._lineages[queue] = [queue, *self._cluster.ancestors(queue)]
                for each in self._lineages[queue]:
                    _add(totals[each], charge.request, sign)
                    self.touched_queues[each] = None


def _add(amounts: dict[str, int], request: Resources, sign: int) -> None:
    for name, amount in request.items():
        if total := amounts.pop(name, 0) + sign * amount:
            amounts[name] = total
