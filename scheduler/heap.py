"""A binary heap whose keys may change while items wait in it. Volcano never repairs one, and its order shows that."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

_Item = TypeVar("_Item")


class StaleHeap(Generic[_Item]):
    def __init__(self, in_order: Iterable[_Item], key: Callable[[_Item], Any]) -> None:
        self._items, self.key = list(in_order), key

    def __bool__(self) -> bool:
        return bool(self._items)

    def push(self, item: _Item) -> None:
        items, key, at = self._items, self.key(item), len(self._items)
        items.append(item)
        while at and key < self.key(items[parent := (at - 1) // 2]):
            items[at], items[parent], at = items[parent], item, parent

    def pop(self) -> _Item:
        """The item that came to the top at the last push or pop, whatever its key is now."""
        items = self._items
        top, last, at = items[0], items.pop(), 0
        while children := items[2 * at + 1 : 2 * at + 3]:
            if not self.key(child := min(children, key=self.key)) < self.key(last):
                break
            items[at], at = child, 2 * at + 1 + children.index(child)
        if items:
            items[at] = last
        return top
