"""What changed in a cluster since a cache last looked."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, TypeAlias

from lahar.domain.identity import Kind

Aspect: TypeAlias = Kind | Literal["members", "residents"]
"""A kind, for events about an object itself; `members` and `residents`, for groups and nodes whose pods changed."""


class Changes:
    def __init__(self) -> None:
        self._names: defaultdict[Aspect, dict[str, None]] = defaultdict(dict)

    def __bool__(self) -> bool:
        return bool(self._names)

    def note(self, kind: Kind, name: str) -> None:
        self._names[kind][name] = None

    def note_neighbours(self, groups: Iterable[str | None], nodes: Iterable[str | None]) -> None:
        for group in groups:
            if group is not None:
                self._names["members"][group] = None
        for node in nodes:
            if node is not None:
                self._names["residents"][node] = None

    def note_all(self, kind: Kind, names: Iterable[str]) -> None:
        self._names[kind].update(dict.fromkeys(names))

    def drain(self) -> defaultdict[Aspect, dict[str, None]]:
        """The names touched since the last call, in the order in which they were first touched."""
        names, self._names = self._names, defaultdict(dict)
        return names
