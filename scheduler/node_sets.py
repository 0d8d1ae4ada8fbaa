"""Sets of nodes as the bits of an integer. Combining two costs far less than one call to numpy does."""

from bisect import bisect, insort
from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np

from lahar.scheduler.nodes import Mask, NodeView

NodeSet: TypeAlias = int
"""Bit n stands for the node in row n."""

_REMEMBERED_AMOUNTS = 32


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


class AtLeast(dict[int, NodeSet]):
    """For any amount, the nodes that have that much. The answers are kept up to date as single nodes change."""

    def __init__(self, amounts: list[int]) -> None:
        self._amounts = np.array(amounts, dtype=np.float64)
        self._asked: list[int] = []

    def __missing__(self, amount: int) -> NodeSet:
        if len(self) >= _REMEMBERED_AMOUNTS:
            self.clear()
            self._asked.clear()
        insort(self._asked, amount)
        nodes = self[amount] = from_mask(self._amounts >= float(amount))
        return nodes

    def put(self, row: int, amount: float) -> None:
        before, amount = self._amounts.item(row), float(amount)
        if amount == before:
            return
        self._amounts[row] = amount
        asked, (low, high) = self._asked, (before, amount) if before < amount else (amount, before)
        for each in asked[bisect(asked, low, key=float) : bisect(asked, high, key=float)]:
            self[each] ^= 1 << row
