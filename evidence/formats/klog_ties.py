"""Lines that share a time, as many do once a shipper has cut times to the millisecond."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice

from lahar.evidence.formats.klog_lines import Line, is_cut, line_order

_MOST_TIED = 10_000


class InWrittenOrder:
    """Passes lines on. Sorting keeps ties as they come, so those of a file that runs backwards are turned round."""

    def __init__(self, stage: Callable[[Line], None]) -> None:
        self._stage = stage
        self._tied: dict[str, list[Line]] = {}
        self._trend = 0
        """Steps forward in time less steps back."""
        self._runs = 0

    def add(self, line: Line) -> None:
        if line.local is None:
            self._stage(line)
            return
        tied = self._tied.setdefault(line.replica, [])
        if tied and (line.local != tied[0].local or len(tied) >= _MOST_TIED):
            self._trend += (line_order(line) > line_order(tied[0])) - (line_order(line) < line_order(tied[0]))
            self._release(tied)
        tied.append(line)

    def finish(self) -> None:
        """At the end of each file."""
        for tied in self._tied.values():
            self._release(tied)
        self._tied, self._trend = {}, 0

    def _release(self, tied: list[Line]) -> None:
        self._runs += 1
        for line in reversed(tied) if self._trend < 0 else tied:
            self._stage(line._replace(run=self._runs) if is_cut(line) else line)
        tied.clear()


def without_cut_copies(lines: Iterable[Line]) -> Iterator[Line]:
    """Of one millisecond, drops what one file has if another has it all, and more exactly. `lines` are sorted."""
    for _, group in groupby(lines, _millisecond):
        tied = list(islice(group, _MOST_TIED))
        yield from _fullest(tied) if len(tied) > 1 and tied[0].local and is_cut(tied[0]) else tied
        yield from group  # noqa: B031


def _fullest(tied: list[Line]) -> list[Line]:
    exact = {_file(line) for line in tied if not is_cut(line)}
    copies: dict[tuple[str, int], list[Line]] = {}
    for line in filter(lambda line: line.file, tied):
        copies.setdefault((_file(line), 0 if _file(line) in exact else line.run), []).append(line)
    said = {copy: Counter((line.form, line.values) for line in lines) for copy, lines in copies.items()}
    best = min(said, key=lambda copy: (-said[copy].total(), copy[0] not in exact, copy), default=("", 0))
    dropped = {id(line) for copy in said if copy != best and said[copy] <= said[best] for line in copies[copy]}
    return [line for line in tied if id(line) not in dropped]


def _millisecond(line: Line) -> tuple[object, ...]:
    return line.replica, line.local and (*line.local[:2], line.local.microsecond // 1000)


def _file(line: Line) -> str:
    return line.source.rpartition(":")[0]
