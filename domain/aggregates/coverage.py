from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from lahar.domain.identity import Kind
from lahar.domain.resources import Resources
from lahar.domain.value import Value

Extent: TypeAlias = Literal["none", "names", "some", "changes", "complete"]
"""How much the evidence shows of one kind of object, from least to most.

names: objects are named, without their contents (a Metadata-level audit log, a scheduler log).
some: whole objects, with no claim that there are no others (a paste, one manifest).
changes: every write in a window, but not the objects that nobody touched (an audit log with bodies).
complete: every object (a list, a watch, a recorder, a simulation).
"""

_RANKS = {extent: rank for rank, extent in enumerate(get_args(Extent))}


StatedWait: TypeAlias = Literal["any", "for-eviction"]


class Room(Value):
    """The size of the cluster, as somebody put it in words."""

    nodes: int = 1
    each: Resources


@dataclass(slots=True)
class Coverage:
    """The evidence stream: what the log can show, so that the rest is read as unknown and not as zero."""

    extents: dict[Kind, Extent] = field(default_factory=dict)
    unfollowed: frozenset[Kind] = frozenset()
    """The kinds that were last shown by a list, or by a recording that has ended. They may have changed since."""
    denied: frozenset[Kind] = frozenset()
    """The kinds that whoever took the snapshot was not allowed to list across the cluster."""
    position: int = 0
    stated_room: Room | None = None
    stated_wait: StatedWait | None = None

    def covers(self, kind: Kind, at_least: Extent) -> bool:
        return _RANKS[self.extents.get(kind, "none")] >= _RANKS[at_least]

    def uncollected(self, kinds: Iterable[Kind]) -> tuple[Kind, ...]:
        """Those that the evidence has no full list of. An object that is not seen may exist all the same."""
        return tuple(kind for kind in kinds if not self.covers(kind, "complete"))

    def follows(self, kind: Kind) -> bool:
        """Whether a change would show, so that a state which shows none has lasted."""
        return self.covers(kind, "changes") and kind not in self.unfollowed
