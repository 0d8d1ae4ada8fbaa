"""The room that nodes have, or would have without some of their pods, as sets of nodes."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from lahar.scheduler.node_sets import AtLeast, NodeSet, rows_in
from lahar.scheduler.nodes import NodeTable
from lahar.scheduler.views import Shape, TaskView

Amounts: TypeAlias = Iterable[tuple[str, int]]


class Evictable:
    """Some pods on each node, and what evicting them all would give."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        self.pods: dict[int, Sequence[TaskView]] = {}
        self.nodes: NodeSet = 0
        """The rows of `pods`. Nothing is known about the others."""
        self.loaded: NodeSet = 0
        """Where the idle room has changed since `reload`."""
        self._totals: dict[int, dict[str, int]] = {}
        self._fitting: dict[Shape, NodeSet] = {}
        self._room = _Thresholds(self._room_on, self.pods, len(table))
        self._freed = _Thresholds(self._freed_on, self.pods, len(table))

    def put(self, row: int, pods: Sequence[TaskView]) -> None:
        self.pods[row] = pods
        self.nodes |= 1 << row
        totals = self._totals[row] = dict(pods[0].shape.request) if pods else {}
        for pod in pods[1:]:
            for resource, amount in pod.shape.request.items():
                totals[resource] = totals.get(resource, 0) + amount
        for resource, amounts in self._freed.items():
            amounts.put(row, totals.get(resource, 0))
        self._reload(row)

    def reload(self) -> None:
        for row in rows_in(self.loaded & self.nodes):
            self._reload(row)
        self.loaded = 0

    def fitting(self, shape: Shape) -> NodeSet:
        if (nodes := self._fitting.get(shape)) is None:
            nodes = self._fitting[shape] = self._with_room(shape.needs, 1)
        return nodes & self.nodes

    def count_fitting(self, nodes: NodeSet, shape: Shape, most: int) -> int:
        """How many such pods these nodes have room for. It stops counting at `most`."""
        count, each = nodes.bit_count(), 1
        while nodes and count < most:
            nodes &= self._with_room(shape.needs, each := each + 1)
            count += nodes.bit_count()
        return count

    def freeing(self, nodes: NodeSet, amounts: Amounts) -> NodeSet:
        for resource, amount in amounts:
            nodes &= self._freed[resource][amount]
        return nodes

    def freed(self, nodes: NodeSet, resource: str) -> int:
        return sum(self._freed_on(row, resource) for row in rows_in(nodes))

    def _with_room(self, needs: Amounts, pods: int) -> NodeSet:
        nodes, room = (1 << len(self._table.nodes)) - 1, self._room
        for resource, amount in needs:
            nodes &= room[resource][amount * pods]
        return nodes

    def _reload(self, row: int) -> None:
        self._fitting.clear()
        node, totals = self._table.nodes[row], self._totals[row]
        for resource, room in self._room.items():
            room.put(row, node.allocatable[resource] - node.promised[resource] + totals.get(resource, 0))

    def _room_on(self, row: int, resource: str) -> int:
        node = self._table.nodes[row]
        return node.allocatable[resource] - node.promised[resource] + self._freed_on(row, resource)

    def _freed_on(self, row: int, resource: str) -> int:
        return self._totals[row].get(resource, 0)


class IdleRoom(Evictable):
    """What needs no eviction."""

    def __init__(self, table: NodeTable) -> None:
        super().__init__(table)
        self._version = table.version
        for row in range(len(table)):
            self.put(row, ())

    def fitting(self, shape: Shape) -> NodeSet:
        if self._version != (table := self._table).version:
            rows = table.changed_since(self._version, at_most=len(table))
            for row in range(len(table)) if rows is None else rows:
                self._reload(row)
            self._version = table.version
        return super().fitting(shape)


class _Thresholds(dict[str, AtLeast]):
    """By resource. Each is built when it is first read."""

    def __init__(self, amount_on: Callable[[int, str], int], rows: Iterable[int], size: int) -> None:
        self._amount_on, self._rows, self._size = amount_on, rows, size

    def __missing__(self, resource: str) -> AtLeast:
        amounts = [0] * self._size
        for row in self._rows:
            amounts[row] = self._amount_on(row, resource)
        return self.setdefault(resource, AtLeast(amounts))
