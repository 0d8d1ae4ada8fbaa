"""The tree of HyperNodes over a table of nodes."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TypeAlias

import numpy as np

from lahar.domain.resources import Resources
from lahar.domain.topology import HyperNodeSpec, NetworkTree
from lahar.scheduler.nodes import Mask, NodeTable, Numbers, Partition
from lahar.scheduler.views import HOLDING, TaskView

Room: TypeAlias = Mapping[str, Numbers]
"""An amount of each resource on every node."""


class Network(NetworkTree):
    def __init__(self, specs: Mapping[str, HyperNodeSpec], table: NodeTable) -> None:
        super().__init__(specs, {node.name: node.spec.labels for node in table.nodes if node.spec})
        self.specs, self.table = specs, table
        self._closeness: dict[str, Numbers] = {}
        rows = {node.name: node.row for node in table.nodes}
        self.masks: dict[str, Mask] = {name: ~table.everywhere() for name in self.nodes}
        for name, nodes in self.nodes.items():
            self.masks[name][[rows[node] for node in nodes]] = True

    @cached_property
    def by_tier(self) -> dict[int, Partition]:
        """Each node's HyperNode in each tier, from the lowest. It is None where the node has none."""
        tiers: dict[int, Partition] = {}
        for name, tier in self.tiers.items():
            values, codes = tiers.setdefault(tier, Partition([None], np.zeros(len(self.table), dtype=np.intp)))
            codes[self.masks[name] & (codes == 0)] = len(values)
            values.append(name)
        return tiers

    def closeness(self, name: str | None, other: str | None) -> float:
        """1 within one HyperNode of the lowest tier, and 0 where only the whole cluster holds both."""
        if not (name and other):
            return 0.0
        lowest, highest = min(self.by_tier), max(self.by_tier)
        if name == other or lowest == highest:
            return 1.0
        return (highest - self.tiers[self.above_both(name, other)]) / (highest - lowest)

    def closeness_of_nodes(self, other: str) -> Numbers:
        if other not in self._closeness:
            leaves = next(iter(self.by_tier.values()))
            self._closeness[other] = leaves.spread(lambda leaf: self.closeness(leaf, other), float)
        return self._closeness[other]

    def room(self) -> Room:
        """What is free now, or will be once terminating pods are gone."""
        load = self.table.load()
        return {resource: load.allocatable[resource] - load.promised[resource] for resource in self._resources}

    def size(self) -> Room:
        return {resource: self.table.load().allocatable[resource] for resource in self._resources}

    @cached_property
    def _resources(self) -> list[str]:
        return sorted({resource for node in self.table.nodes for resource in node.allocatable})

    def amount(self, name: str, room: Room, resource: str) -> int:
        return int(room[resource][self.masks[name]].sum()) if resource in room else 0

    def holds(self, name: str, room: Room, request: Resources) -> bool:
        return all(amount <= self.amount(name, room, resource) for resource, amount in request.items() if amount)

    def placed_in(self, tasks: Iterable[TaskView]) -> str | None:
        """Pods that request nothing do not count, since backfill places them anywhere."""
        placed = (task for task in tasks if task.status in HOLDING and not task.shape.is_best_effort)
        return self.holding({task.node.name for task in placed if task.node and task.node.spec})
