"""Nodes, one at a time in integers and all at once in arrays."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lahar.domain.constraints import Requirement
from lahar.domain.specs import NodeSpec
from lahar.scheduler.views import Shape, Status, Sums, TaskView, sums

Mask: TypeAlias = NDArray[np.bool_]
Numbers: TypeAlias = NDArray[np.float64]
Amount: TypeAlias = Any
"""A number for one node, or an array of them for all nodes."""

_JOURNAL_LENGTH = 4096
_LEAVING = ("Releasing", "Evicted")


class Load(Protocol):
    """One node or all of them. A formula that uses only arithmetic and these functions serves both."""

    @property
    def allocatable(self) -> Mapping[str, Amount]: ...

    @property
    def has(self) -> Mapping[str, Amount]:
        """1 where the node offers the resource, else 0. Multiply by it to leave one out without a branch."""

    @property
    def divisor(self) -> Mapping[str, Amount]:
        """As `allocatable`, with 1 in place of 0."""

    @property
    def used(self) -> Mapping[str, Amount]:
        """Now: terminating pods count, and pipelined ones do not."""

    @property
    def promised(self) -> Mapping[str, Amount]:
        """Once terminating pods are gone and pipelined ones have come."""

    @property
    def requested(self) -> Mapping[str, Amount]:
        """As Kubernetes' own plugins count: every pod but the victims of this cycle."""

    @property
    def scored(self) -> Mapping[str, Amount]:
        """As `requested`, with defaults for containers that leave cpu or memory unset."""

    def floor(self, amount: Amount, /) -> Amount: ...

    def sqrt(self, amount: Amount, /) -> Amount: ...

    def least(self, amount: Amount, other: Amount, /) -> Amount: ...


class _Derived(dict[str, Amount]):
    """A function of each allocatable amount, worked out when it is first read."""

    def __init__(self, allocatable: Mapping[str, Amount], function: Callable[[Amount], Amount]) -> None:
        self._allocatable, self._function = allocatable, function

    def __missing__(self, resource: str) -> Amount:
        return self.setdefault(resource, self._function(self._allocatable[resource]))


def _has_and_divisor(allocatable: Mapping[str, Amount]) -> tuple[_Derived, _Derived]:
    return _Derived(allocatable, lambda size: (size > 0) * 1.0), _Derived(allocatable, lambda size: size + (size == 0))


class NodeView:
    floor, sqrt, least = staticmethod(math.floor), staticmethod(math.sqrt), staticmethod(min)

    def __init__(self, name: str) -> None:
        self.name = name
        self.tasks: dict[str, TaskView] = {}
        self.used, self.promised, self.requested, self.scored = sums(), sums(), sums(), sums()
        self._leaving = 0
        self.respecify(None)

    def respecify(self, spec: NodeSpec | None) -> None:
        """None when it does not exist or its size is unknown. It has no row until a new table gives it one."""
        self.spec, self.row = spec, -1
        self.allocatable: Sums = defaultdict(int, (spec and spec.schedulable) or {})
        self.has, self.divisor = _has_and_divisor(self.allocatable)

    def count(self, task: TaskView, sign: int) -> None:
        now, later = sign * (task.status != "Pipelined"), sign * (task.status not in _LEAVING)
        self._add(task.shape, now, later, sign * task.copies)
        self._leaving += sign - later
        if sign > 0:
            self.tasks[task.name] = task
        else:
            del self.tasks[task.name]

    def recount(self, task: TaskView, status: Status, copies: int) -> None:
        """One of its pods stays, and is about to get this status."""
        later = (task.status in _LEAVING) - (status in _LEAVING)
        self._add(task.shape, (task.status == "Pipelined") - (status == "Pipelined"), later, copies - task.copies)
        self._leaving -= later

    def _add(self, shape: Shape, now: int, later: int, copies: int) -> None:
        used, promised, requested, scored = self.used, self.promised, self.requested, self.scored
        for resource, amount in shape.request.items():
            if now:
                used[resource] += amount * now
            promised[resource] += amount * later
            requested[resource] += amount * copies
        for resource, amount in shape.scored.items():
            scored[resource] += amount * copies

    @property
    def is_freeing_room(self) -> bool:
        return self._leaving > 0


class _Columns(dict[str, Numbers]):
    """One of the nodes' sums by resource. A column is built when it is first read."""

    def __init__(self, nodes: list[NodeView], sum_name: str) -> None:
        self._sums: list[Sums] = [getattr(node, sum_name) for node in nodes]

    def __missing__(self, resource: str) -> Numbers:
        self[resource] = np.array([amounts.get(resource, 0) for amounts in self._sums], dtype=np.float64)
        return self[resource]

    def update_rows(self, rows: set[int]) -> None:
        for resource, column in self.items():
            for row in rows:
                column[row] = self._sums[row].get(resource, 0)


class _AllNodes:
    floor, sqrt, least = np.floor, np.sqrt, np.minimum

    def __init__(self, nodes: list[NodeView]) -> None:
        self.allocatable, self.used, self.promised, self.requested, self.scored = (
            _Columns(nodes, name) for name in ("allocatable", "used", "promised", "requested", "scored")
        )
        self.has, self.divisor = _has_and_divisor(self.allocatable)


class Partition(NamedTuple):
    """Nodes sorted into classes, so that a test is run once per class."""

    values: list[Any]
    codes: NDArray[np.intp]
    """For each node, the index of its value."""

    def spread(self, function: Callable[[Any], Any], dtype: type = bool) -> NDArray[Any]:
        return np.array([function(value) for value in self.values], dtype=dtype)[self.codes]

    def pool(self, counts: Numbers) -> Numbers:
        """For each node, the sum over its class."""
        return np.bincount(self.codes, weights=counts, minlength=len(self.values)).astype(np.float64)[self.codes]


class NodeTable:
    """The nodes of known size, by name. A change to any node's spec makes a new table."""

    def __init__(self, nodes: list[NodeView]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        for row, node in enumerate(self.nodes):
            node.row = row
        self.version = 0
        """Rises with every change to a node's load."""
        self._journal: list[int] = []
        self._unflushed: set[int] = set()
        self._all = _AllNodes(self.nodes)
        self._partitions: dict[Hashable, Partition] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def note_change(self, row: int) -> None:
        if len(self._journal) >= 2 * _JOURNAL_LENGTH:
            del self._journal[:_JOURNAL_LENGTH]
        self._journal.append(row)
        self._unflushed.add(row)
        self.version += 1

    def changed_since(self, version: int, at_most: int) -> set[int] | None:
        """The rows, or None when there are too many to be worth visiting one by one."""
        lag = self.version - version
        if lag > min(len(self._journal), 8 * at_most):
            return None
        rows = set(self._journal[len(self._journal) - lag :])
        return rows if len(rows) <= at_most else None

    def load(self) -> Load:
        if self._unflushed:
            for columns in (self._all.used, self._all.promised, self._all.requested, self._all.scored):
                columns.update_rows(self._unflushed)
            self._unflushed.clear()
        return self._all

    def everywhere(self) -> Mask:
        return np.ones(len(self.nodes), dtype=bool)

    def partition(self, name: Hashable, classify: Callable[[NodeSpec], Hashable]) -> Partition:
        """By anything in a node's spec. It is kept under `name`."""
        if name not in self._partitions:
            indexes: defaultdict[Hashable, int] = defaultdict(lambda: len(indexes))
            codes = [indexes[classify(node.spec)] for node in self.nodes if node.spec]
            self._partitions[name] = Partition(list(indexes), np.array(codes, dtype=np.intp))
        return self._partitions[name]

    def domains(self, label: str) -> Partition:
        """By a label's value, which is None where it is absent."""
        return self.partition(("label", label), lambda spec: spec.labels.get(label))

    def labelled(self, label: str) -> Mask:
        return self.partition(("has", label), lambda spec: label in spec.labels).spread(bool)

    def matching(self, requirements: tuple[Requirement, ...]) -> Mask:
        mask = self.everywhere()
        for requirement in requirements:
            domains = self.domains(requirement.key)
            labels = ({} if value is None else {requirement.key: value} for value in domains.values)
            mask &= np.array([requirement.matches(label) for label in labels], dtype=bool)[domains.codes]
        return mask
