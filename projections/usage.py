"""Queue allocations and node usage over time: a row whenever a figure changes."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from sqlite_utils import Database

from lahar.domain.cluster import Cluster
from lahar.domain.entitlements import Division, divide
from lahar.domain.events.base import Entry
from lahar.domain.instants import SECOND, format_instant
from lahar.domain.quantities import LARGEST
from lahar.domain.resources import Resources, nonzero
from lahar.projections.fold import Fold
from lahar.projections.table import Table
from lahar.projections.totals import Totals
from lahar.store.log import Log


class QueueAllocation(NamedTuple):
    """None is unknown, or for `capability`, unlimited."""

    position: int
    at: str
    queue: str
    resource: str
    requested: int
    allocated: int
    deserved: int | None
    reported: int | None
    capability: int | None


class NodeUsage(NamedTuple):
    position: int
    at: str
    node: str
    resource: str
    used: int
    allocatable: int | None


QUEUE_ALLOCATIONS = Table(
    "queue_allocations", QueueAllocation, key=("position", "queue", "resource"), indexes=(("queue", "resource"),)
)
NODE_USAGE = Table("node_usage", NodeUsage, key=("position", "node", "resource"), indexes=(("node", "resource"),))

_Columns: TypeAlias = tuple[Resources | None, ...]
_Figures: TypeAlias = dict[str, list[int | None]]


def whole_shares(division: Division | None, queues: Iterable[str]) -> dict[str, Resources]:
    """Deserved amounts, rounded down as a request would meet them. Empty when they are unknown."""
    if division is None or division.fault:
        return {}
    deserved = {queue: division.queues[queue].deserved if queue in division.queues else {} for queue in queues}
    return {queue: nonzero({name: int(due) for name, due in amounts.items()}) for queue, amounts in deserved.items()}


def shares_to_show(cluster: Cluster, division: Division | None) -> dict[str, Resources]:
    """A parent's allocation counts its descendants', and only a capacity tree gives it a share to set against that."""
    queues = [name for name, queue in cluster.queues.items() if queue.spec]
    parents = () if division and division.is_tree else {each for name in queues for each in cluster.ancestors(name)}
    return whole_shares(division, (name for name in queues if name not in parents))


def current_division(cluster: Cluster, totals: Totals) -> Division | None:
    specs = {name: queue.spec for name, queue in cluster.queues.items() if queue.spec}
    active = {name: totals.requested[name] for name in specs if totals.requested[name] or totals.jobs_in[name]}
    return divide(cluster.policy, totals.capacity, specs, active) if totals.sizes else None


class UsageTracker:
    """Adds a row to these lists for each figure that has changed, beginning with the cluster as it is.

    Deserved shares are worked out at the end of each second, as often as Volcano does it.
    """

    def __init__(self, cluster: Cluster, queue_rows: list[Any], node_rows: list[Any] | None = None) -> None:
        self._cluster, self._queue_rows, self._node_rows = cluster, queue_rows, node_rows
        self.totals = Totals(cluster)
        self.totals.catch_up()
        self._deserved = self._divide()
        self._queues_shown: dict[str, _Figures] = {}
        self._nodes_shown: dict[str, _Figures] = {}
        self._shares_are_stale = False
        self.note_changes()

    def note_changes(self) -> None:
        touched, totals = self.totals.drain(), self.totals
        self._shares_are_stale |= touched.shares
        for name in touched.queues | touched.trees:
            self._note_queue(name)
        if self._node_rows is not None:
            for name in touched.nodes:
                self._node_rows += self._changed(self._nodes_shown, name, (totals.used[name], totals.sizes.get(name)))

    def end_second(self) -> None:
        if self._shares_are_stale:
            self._shares_are_stale = False
            before, self._deserved = self._deserved, self._divide()
            for queue in before | self._deserved:
                if before.get(queue) != self._deserved.get(queue):
                    self._note_queue(queue)

    def _divide(self) -> dict[str, Resources]:
        return shares_to_show(self._cluster, current_division(self._cluster, self.totals))

    def _note_queue(self, name: str) -> None:
        queue, totals = self._cluster.queues.get(name), self.totals
        reported = queue.reported.allocated if queue else None
        columns = totals.requested_in_tree[name], totals.allocated_in_tree[name], self._deserved.get(name), reported
        limits = queue.spec.capability if queue and queue.spec else {}
        self._queue_rows += self._changed(self._queues_shown, name, columns, limits)

    def _changed(
        self, shown: dict[str, _Figures], name: str, columns: _Columns, limits: Resources | None = None
    ) -> Iterator[tuple[Any, ...]]:
        before = shown.pop(name, {})
        current = {resource for amounts in columns if amounts for resource, amount in amounts.items() if amount}
        current.update(limits or ())
        for resource in sorted(current.union(before)):
            figures = [None if amounts is None else amounts.get(resource, 0) for amounts in columns]
            figures = [each if not each or abs(each) <= LARGEST else LARGEST * (each // abs(each)) for each in figures]
            if limits is not None:
                figures.append(limits.get(resource))
            if figures != before.get(resource):
                yield self._cluster.position, format_instant(self._cluster.now), name, resource, *figures
            if resource in current:
                shown.setdefault(name, {})[resource] = figures


class UsageFold(Fold):
    name = "usage"
    tables = (QUEUE_ALLOCATIONS, NODE_USAGE)

    def __init__(self, cluster: Cluster, database: Database) -> None:
        super().__init__(cluster, database)
        self._tracker = UsageTracker(cluster, self.rows(QUEUE_ALLOCATIONS), self.rows(NODE_USAGE))
        # The tables already end with this state.
        for table in self.tables:
            self.rows(table).clear()

    def advance(self, entry: Entry) -> None:
        if entry.logged_at // SECOND != self.cluster.now // SECOND:
            self._tracker.end_second()
        self.cluster.apply(entry.event)
        self._tracker.note_changes()

    def finish(self) -> None:
        self._tracker.end_second()

    @staticmethod
    def settled(log: Log, position: int) -> int:
        """The last second may go on."""
        return log.position_at(log.head_at(position).logged_at // SECOND * SECOND - 1)
