"""Queue allocations and node usage over time: a row whenever a figure changes."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

from sqlite_utils import Database

from lahar.domain.cluster import Cluster
from lahar.domain.entitlements import Division, divide
from lahar.domain.events.base import Entry
from lahar.domain.instants import SECOND, format_instant
from lahar.domain.quantities import LARGEST
from lahar.domain.resources import Resources, nonzero, total
from lahar.projections.fold import Fold
from lahar.projections.ledger import Ledger
from lahar.projections.table import Table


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


def whole_shares(division: Division | None, queues: Iterable[str]) -> dict[str, Resources]:
    """Deserved amounts, rounded down as a request would meet them. Empty when they are unknown."""
    if division is None or division.fault:
        return {}
    deserved = {queue: division.queues[queue].deserved if queue in division.queues else {} for queue in queues}
    return {queue: nonzero({name: int(due) for name, due in amounts.items()}) for queue, amounts in deserved.items()}


class UsageFold(Fold):
    """Deserved shares are worked out at the end of each second, as often as Volcano does it."""

    name = "usage"
    version = 1
    tables = (QUEUE_ALLOCATIONS, NODE_USAGE)

    def __init__(self, cluster: Cluster, database: Database) -> None:
        super().__init__(cluster, database)
        self._ledger = Ledger(cluster)
        self._second_began_after = cluster.position
        self._deserved = self._divide()
        self._shown: dict[tuple[Table[Any], str], dict[str, tuple[int | None, ...]]] = {}
        self._ledger.touched_queues.update(dict.fromkeys(cluster.queues))
        self._ledger.touched_nodes.update(dict.fromkeys(cluster.nodes))
        # The tables already end with this state.
        self._note_changes()
        for table in self.tables:
            self.rows(table).clear()

    def advance(self, entry: Entry) -> None:
        if entry.logged_at // SECOND != self.cluster.now // SECOND:
            self._end_second()
            self._second_began_after = self.cluster.position
        self._ledger.apply(entry.event)
        self._note_changes()

    def finish(self) -> int:
        self._end_second()
        return self._second_began_after

    def _end_second(self) -> None:
        if self._ledger.shares_are_stale:
            self._ledger.shares_are_stale = False
            before, self._deserved = self._deserved, self._divide()
            for queue in before | self._deserved:
                if before.get(queue) != self._deserved.get(queue):
                    self._ledger.touched_queues[queue] = None
            self._note_changes()

    def _divide(self) -> dict[str, Resources]:
        cluster, ledger = self.cluster, self._ledger
        sizes = [node.allocatable for node in cluster.nodes.values() if node.allocatable is not None]
        specs = {name: queue.spec for name, queue in cluster.queues.items() if queue.spec}
        active = {
            name: ledger.own_requests[name] for name in specs if ledger.own_requests[name] or ledger.jobs_in[name]
        }
        division = divide(cluster.policy, total(sizes), specs, active) if sizes else None
        return whole_shares(division, specs)

    def _note_changes(self) -> None:
        ledger = self._ledger
        for name in ledger.touched_queues:
            queue = self.cluster.queues.get(name)
            columns = ledger.requested[name], ledger.allocated[name], self._deserved.get(name)
            limits = queue.spec.capability if queue and queue.spec else {}
            self._note(QUEUE_ALLOCATIONS, name, (*columns, queue.reported.allocated if queue else None), limits)
        for name in ledger.touched_nodes:
            node = self.cluster.nodes.get(name)
            self._note(NODE_USAGE, name, (ledger.used[name], node.allocatable if node else None))
        ledger.touched_queues.clear()
        ledger.touched_nodes.clear()

    def _note(self, table: Table[Any], name: str, columns: _Columns, limits: Resources | None = None) -> None:
        shown = self._shown.pop((table, name), {})
        current = {resource for amounts in columns if amounts for resource in nonzero(amounts)}.union(limits or ())
        for resource in sorted(current.union(shown)):
            figures = tuple(_figure(amounts, resource) for amounts in columns)
            figures += () if limits is None else (limits.get(resource),)
            if figures != shown.get(resource):
                self.rows(table).append(
                    (self.cluster.position, format_instant(self.cluster.now), name, resource, *figures)
                )
            shown[resource] = figures
        if current:
            self._shown[table, name] = {resource: shown[resource] for resource in current}


def _figure(amounts: Mapping[str, int] | None, resource: str) -> int | None:
    return None if amounts is None else max(-LARGEST, min(amounts.get(resource, 0), LARGEST))
