"""Remembers on which nodes a search for victims failed, so that like preemptors do not all repeat it."""

from collections.abc import Callable, Hashable, Iterable
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lahar.domain.reasons import NoVictims
from lahar.scheduler.nodes import Mask, NodeView
from lahar.scheduler.plugin import Reach
from lahar.scheduler.views import JobView

Marks: TypeAlias = NDArray[np.int16]

_REMEMBERED_SEARCHES = 64


class SearchFailure(IntEnum):
    UNTRIED = 0
    NO_CANDIDATES = 1
    TOO_SMALL = 2
    STILL_REFUSED = 3
    VETOED = 4
    """The higher numbers too: one for each plugin."""


class DeadEnd(NamedTuple):
    cause: SearchFailure
    depends_on: Reach
    """It holds until something changes there."""
    plugin: str = ""


class DeadEnds:
    def __init__(self) -> None:
        self._marks: dict[Hashable, Marks] = {}
        self._dependents: dict[JobView | None, list[tuple[Marks, int]]] = {}
        """The marks that lapse when a job changes, and under None when anything does."""
        self._plugins: dict[str, int] = {}
        self._refusals: dict[tuple[Hashable, bytes], NoVictims] = {}
        """Of the searches that have failed everywhere since the last change."""

    def marks(self, search: Hashable, without_candidates: Callable[[], Mask]) -> Marks:
        """A cause for each node. Searches with equal keys must be bound to end alike."""
        if search not in self._marks:
            if len(self._marks) >= _REMEMBERED_SEARCHES:
                del self._marks[next(iter(self._marks))]
            self._marks[search] = without_candidates().astype(np.int16) * SearchFailure.NO_CANDIDATES.value
        return self._marks[search]

    def mark(self, marks: Marks, node: NodeView, end: DeadEnd) -> None:
        offset = self._plugins.setdefault(end.plugin, len(self._plugins)) if end.cause is SearchFailure.VETOED else 0
        marks[node.row] = end.cause + offset
        if end.depends_on != "node":
            for job in {task.job for task in node.tasks.values()} if end.depends_on == "jobs" else (None,):
                self._dependents.setdefault(job, []).append((marks, node.row))

    def note_change(self, node: NodeView, jobs: Iterable[JobView] = ()) -> None:
        self._refusals.clear()
        for marks in self._marks.values():
            marks[node.row] = 0
        for job in (None, *jobs):
            for marks, row in self._dependents.pop(job, ()):
                marks[row] = 0

    def forget(self) -> None:
        self._marks.clear()
        self._dependents.clear()
        self._refusals.clear()

    def recall(self, search: Hashable, reachable: Mask) -> NoVictims | None:
        return self._refusals.get((search, reachable.tobytes()))

    def give_up(self, search: Hashable, reachable: Mask) -> NoVictims:
        """Call it once every reachable node is marked."""
        refusal = self._refusals[search, reachable.tobytes()] = self._explain(self._marks[search], reachable)
        return refusal

    def _explain(self, marks: Marks, reachable: Mask) -> NoVictims:
        counts = np.bincount(marks[reachable], minlength=SearchFailure.VETOED + len(self._plugins)).tolist()
        vetoes = {plugin: counts[SearchFailure.VETOED + offset] for plugin, offset in sorted(self._plugins.items())}
        return NoVictims(
            gate="victims",
            nodes=len(marks),
            filtered=len(marks) - sum(counts),
            without_candidates=counts[SearchFailure.NO_CANDIDATES],
            vetoed={plugin: count for plugin, count in vetoes.items() if count},
            too_small=counts[SearchFailure.TOO_SMALL],
            still_refused=counts[SearchFailure.STILL_REFUSED],
        )
