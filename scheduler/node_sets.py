"""Sets of nodes as the bits of an integer. Combining two costs far less than one call to numpy does."""

from bisect import bisect, insort
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np

from lahar.scheduler.nodes import Mask, NodeView

NodeSet: TypeAlias = int
"""Bit n stands for the node in row n."""

_REMEMBERED_AMOUNTS = 64


def set_of(nodes: Iterable[NodeView | None]) -> NodeSet:
    return sum(1 << row for row in {node.row for node in nodes if node and node.row >= 0})


def from_mask(mask: Mask) -> NodeSet:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def to_mask(nodes: NodeSet, size: int) -> Mask:
    packed = np.frombuffer(nodes.to_bytes(size // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, count=size, bitorder="little").view(bool)


def rows_in(nodes: NodeSet) -> Iterator[int]:
    while nodes:
        lowest = nodes & -nodes
        yield lowest.bit_length() - 1
        nodes ^= lowest


class AtLeast(dict[float, NodeSet]):
    """For any amount, the nodes that have that much. The answers are kept up to date as single nodes change."""

    def __init__(self, amounts: list[int]) -> None:
        self._amounts = np.array(amounts, dtype=np.float64)
        self._asked: list[float] = []

    def __missing__(self, amount: float) -> NodeSet:
        if (amount := float(amount)) not in self:
            if len(self) >= _REMEMBERED_AMOUNTS:
                self.clear()
                self._asked.clear()
            insort(self._asked, amount)
            self[amount] = from_mask(self._amounts >= amount)
        return self[amount]

    def put(self, row: int, amount: float) -> None:
        if (before := self._amounts.item(row)) != (amount := float(amount)):
            self._amounts[row], asked = amount, self._asked
            was, now = bisect(asked, before), bisect(asked, amount)
            for each in asked[was:now] or asked[now:was]:
                self[each] ^= 1 << row
