"""Which files are the log of one scheduler process, although their names differ."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from lahar.domain.instants import SECOND
from lahar.evidence.formats.klog_lines import Line, LocalTime

_FINGERPRINTS = 20
_UID_LENGTH = 36
_WITHIN_A_CYCLE = SECOND // 10


class Replicas:
    """Copies and exports of one log share lines, and pieces of it follow each other without a pause."""

    def __init__(self, lines: Iterable[Line]) -> None:
        """`lines` are sorted by replica and local time, and can be read twice."""
        self._spans: dict[str, tuple[LocalTime, LocalTime]] = {}
        self._actors: dict[str, str | None] = {}
        self._same: dict[str, str] = {}
        openings = self._openings(lines)
        for line in lines if len(self._spans) > 1 else ():
            for other in openings.get(_fingerprint(line), ()):
                self._unite(line.replica, other)
        self._join_pieces()

    @property
    def has_aliases(self) -> bool:
        return bool(self._same)

    def renamed(self, lines: Iterable[Line]) -> Iterator[Line]:
        for line in lines:
            replica = self._root(line.replica)
            yield line._replace(replica=replica, actor=self._actors.get(replica, line.actor))

    def _openings(self, lines: Iterable[Line]) -> dict[tuple[object, ...], list[str]]:
        """Where two files overlap, one of them begins."""
        openings: dict[tuple[object, ...], list[str]] = {}
        taken = [0, 0]
        for line in lines:
            if line.local is None:
                continue
            if line.replica not in self._spans:
                self._spans[line.replica], self._actors[line.replica], taken = (line.local,) * 2, line.actor, [0, 0]
            self._spans[line.replica] = self._spans[line.replica][0], line.local
            is_open = line.form == "open"
            if taken[is_open] < _FINGERPRINTS and (fingerprint := _fingerprint(line)):
                openings.setdefault(fingerprint, []).append(line.replica)
                taken[is_open] += 1
        return openings

    def _join_pieces(self) -> None:
        for earlier, later in pairwise(sorted(self._spans, key=lambda name: (self._spans[name], name))):
            end, start = self._spans[earlier][1], self._spans[later][0]
            is_next = end[:2] == start[:2] and 0 <= start.microsecond - end.microsecond < _WITHIN_A_CYCLE
            if is_next and not (self._actors[earlier] and self._actors[later]):
                self._unite(earlier, later)

    def _unite(self, one: str, other: str) -> None:
        """The name that is kept is the one most like a pod's."""
        roots = {self._root(one), self._root(other)}
        kept, *aliases = sorted(roots, key=lambda name: (not self._actors[name], -name.count("-"), len(name), name))
        self._same.update(dict.fromkeys(aliases, kept))

    def _root(self, replica: str) -> str:
        while replica in self._same:
            replica = self._same[replica]
        return replica


def _fingerprint(line: Line) -> tuple[object, ...]:
    """No two processes log the same names in the same microsecond, or open the same session."""
    if line.local is None or not (line.file and line.values):
        return ()
    if line.form == "open" and len(line.values[0]) >= _UID_LENGTH:
        return line.values
    return (line.local, line.form, line.values) if line.local.microsecond % 1000 else ()
