"""Lines that share a time, as many do once a shipper has cut times to the millisecond."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, islice

from lahar.evidence.formats.klog_lines import Line, line_order

_MOST_TIED = 10_000


class InWrittenOrder:
    """Passes on the lines of one file. Sorting keeps ties as they come, so in a file that runs backwards they turn."""

    def __init__(self, stage: Callable[[Line], None]) -> None:
        self._stage = stage
        self._tied: dict[str, list[Line]] = {}
        self._trend = 0
        """Steps forward in time less steps back."""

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
        for tied in self._tied.values():
            self._release(tied)

    def _release(self, tied: list[Line]) -> None:
        for line in reversed(tied) if self._trend < 0 else tied:
            self._stage(line)
        tied.clear()


def without_cut_copies(lines: Iterable[Line]) -> Iterator[Line]:
    """Of one millisecond, drops what one file has if another has it all, and more exactly. `lines` are sorted."""
    for _, group in groupby(lines, _millisecond):
        tied = list(islice(group, _MOST_TIED))
        yield from _fullest(tied) if len(tied) > 1 and tied[0].local and _is_cut(tied[0]) else tied
        yield from group  # noqa: B031


def _fullest(tied: list[Line]) -> list[Line]:
    said: dict[str, Counter[tuple[object, ...]]] = {}
    for line in filter(lambda line: line.file, tied):
        said.setdefault(_file(line), Counter())[line.form, line.values] += 1
    exact = {_file(line) for line in tied if not _is_cut(line)}
    best = min(said, key=lambda file: (-said[file].total(), file not in exact, file), default="")
    copies = {file for file in said if file != best and said[file] <= said[best]}
    return [line for line in tied if not line.file or _file(line) not in copies]


def _millisecond(line: Line) -> tuple[object, ...]:
    return line.replica, line.local and (*line.local[:2], line.local.microsecond // 1000)


def _is_cut(line: Line) -> bool:
    return line.local is not None and line.local.microsecond % 1000 == 0


def _file(line: Line) -> str:
    return line.source.rpartition(":")[0]
