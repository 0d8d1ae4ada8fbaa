"""What each node lacks of the devices that a pod asks for. Shared GPUs and DRA both filter nodes this way."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from lahar.domain.causes import CauseCode
from lahar.domain.reasons import NodeFiltered
from lahar.scheduler.nodes import NodeTable, NodeView
from lahar.scheduler.plugin import NodeFilter
from lahar.scheduler.views import Shape, TaskView


class DeviceLack(NamedTuple):
    cause: str
    names: tuple[str, ...] = ()
    eviction_may_help: bool = False
    code: CauseCode = "device"

    @property
    def reason(self) -> NodeFiltered:
        return NodeFiltered(gate="nodes", cause=self.cause, code=self.code, names=self.names)


class DeviceFit(NamedTuple):
    lack: DeviceLack | None = None
    must_wait: bool = False
    """For terminating pods to give up their devices."""
    score: float = 0


class DeviceSurvey:
    """Every node as one request for devices sees it. A node is looked at again only when its pods change."""

    def __init__(self, table: NodeTable, shape: Shape, look: Callable[[NodeView], DeviceFit]) -> None:
        self._table, self._shape, self._look = table, shape, look
        self._lacks: dict[DeviceLack | None, int] = {None: 0}
        self._codes = np.zeros(len(table), dtype=np.intp)
        self._must_wait = np.zeros(len(table), dtype=bool)
        self.scores = np.zeros(len(table))
        self._read(range(len(table)))

    def catch_up(self) -> "DeviceSurvey":
        rows = self._table.changed_since(self._version, at_most=len(self._table))
        self._read(range(len(self._table)) if rows is None else sorted(rows))
        return self

    def filters(self) -> list[NodeFilter]:
        """The lack that comes last is blamed, so those that say most come last."""
        lacks = sorted((lack for lack in self._lacks if lack), key=lambda lack: (lack.code != "device", lack))
        filters = [
            NodeFilter(lack.cause, passes, lack.eviction_may_help, lack.code, lack.names)
            for lack in lacks
            if not (passes := self._codes != self._lacks[lack]).all()
        ]
        if self._must_wait.any():
            filters.append(NodeFilter("", self._table.everywhere(), True, passes_now=~self._must_wait))
        return filters

    def _read(self, rows: Iterable[int]) -> None:
        for row in rows:
            node = self._table.nodes[row]
            lack, self._must_wait[row], self.scores[row] = self._look(node)
            # Volcano compares a node's sums first, and blames those.
            if lack and lack.eviction_may_help and _is_short(node, self._shape):
                lack = None
            self._codes[row] = self._lacks.setdefault(lack, len(self._lacks))
        self._version: int = self._table.version


def is_leaving(task: TaskView, devices_not_freed: bool) -> bool:
    """Whether a pod that waits may count on this one's devices."""
    return task.status == "Evicted" or (task.status == "Releasing" and not devices_not_freed)


def _is_short(node: NodeView, shape: Shape) -> bool:
    return any(node.promised[resource] + amount > node.allocatable[resource] for resource, amount in shape.needs)
