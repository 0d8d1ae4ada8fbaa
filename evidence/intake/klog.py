"""Physical lines of a Go program's log, joined into records."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from lahar.evidence.intake import folded_lines, limits
from lahar.evidence.intake.found import Origin
from lahar.evidence.records import KlogRecord, Place

HEADER = re.compile(r"[IWEF][01]\d[0-3]\d[ \t]+\d\d:\d\d:\d\d(?:\.\d{1,9})?[ \t]+\d+[ \t]+[\w./<>-]+:\d+\]")
DUMP_LINE = re.compile(r"(?:Node|Job|\d+: Task) \(\S{1,600}\): ")
"""How a line of a cache dump begins. None has a header."""

_FUSED_HEADER = re.compile(r"""[IWEF](?<!["'=].)""" + HEADER.pattern.removeprefix("[IWEF]"))
_REST_OF_HEADER = re.compile(r"[\w :.\t-]{0,60}?\w\.go:\d+\] ?")
# Some tools trim indentation, so these are known by their shape: the tasks of a cache dump, and Go's stack traces.
_CONTINUATION = re.compile(
    r"\d+: Task \(|goroutine \d+ |created by \S+|\[signal |exit status \d+$|\S+\.(?:go|s):\d+(?: \+0x\w+.*)?$"
    r"|[\w./@*()\[\]-]+\((?:[{}, .?_]|0x[0-9a-f]+\b)*\)$"
)


@dataclass
class _Open:
    place: Place
    origin: Origin
    lines: list[str]
    has_header: bool
    length: int = 0
    in_block: bool = False
    """Within the `key=<` and `>` that enclose a value of several lines."""
    folds: list[str] = field(default_factory=list)
    """The rest of the first line."""


class KlogJoiner:
    """Each pod's lines are joined apart, since `kubectl logs -f` and stern interleave them."""

    def __init__(self) -> None:
        self._open: dict[str | None, _Open] = {}
        self._early: dict[str | None, list[tuple[Place, str, Origin]]] = {}

    def awaits(self, line: str) -> bool:
        """Whether the line is part of a value of several lines, whatever else it may look like."""
        return None in self._open and self._open[None].in_block and line.lstrip(" ").startswith(("\t", ">"))

    def header_line(self, place: Place, text: str, origin: Origin) -> Iterator[KlogRecord]:
        """`text` begins with a header. E-mail may have fused more records on to it."""
        start = 0
        while text.count(".go:", start) > 1 and (fused := _FUSED_HEADER.search(text, start + 1)):
            yield from self._begin(place, text[start : fused.start()], origin, has_header=True)
            start = fused.start()
        yield from self._begin(place, text[start:], origin, has_header=True)
        for early in reversed(self._early.pop(origin.pod, ())):
            yield from self._follow(*early)

    def other_line(self, place: Place, text: str, origin: Origin) -> Iterator[KlogRecord]:
        record = self._open.get(origin.pod)
        if record and record.has_header and went_back(record.origin, origin):
            # Newest first: the line belongs to a header that is yet to come.
            self._early.setdefault(origin.pod, []).append((place, text, origin))
        else:
            yield from self._follow(place, text, origin)

    def flush(self) -> Iterator[KlogRecord]:
        for pod in list(self._open):
            yield self._close(pod)
        while self._early:
            for early in reversed(self._early.popitem()[1]):
                yield from self._follow(*early)
            yield from map(self._close, list(self._open))

    def _follow(self, place: Place, text: str, origin: Origin) -> Iterator[KlogRecord]:
        record, bare = self._open.get(origin.pod), text.strip()
        if not bare:
            return
        if record and len(record.lines) == 1 and folded_lines.is_rest_of([*record.lines, *record.folds], text):
            record.folds.append(text.rstrip())
            return
        if record is None or not _continues(record, text, bare):
            remnant = _REST_OF_HEADER.match(bare)
            yield from self._begin(place, bare[remnant.end() :] if remnant else bare, origin, has_header=False)
            return
        record.lines.append(text.rstrip())
        record.length += len(text)
        record.in_block = bare.endswith("=<") or (record.in_block and not bare.startswith(">"))
        if record.length > limits.LINE_LENGTH:
            raise limits.LimitError(limits.LINE_TOO_LONG)

    def _begin(self, place: Place, text: str, origin: Origin, *, has_header: bool) -> Iterator[KlogRecord]:
        if origin.pod in self._open:
            yield self._close(origin.pod)
        text = text.rstrip().removesuffix("```")
        self._open[origin.pod] = _Open(place, origin, [text], has_header, in_block=text.endswith("=<"))

    def _close(self, pod: str | None) -> KlogRecord:
        record = self._open.pop(pod)
        if record.folds:
            record.lines[0] = folded_lines.unfolded([record.lines[0], *record.folds])
        return KlogRecord(record.place, "\n".join(record.lines), record.origin.time, pod)


def went_back(earlier: Origin, later: Origin) -> bool:
    return earlier.time is not None and later.time is not None and later.time < earlier.time


def _awaits_dump(record: _Open) -> bool:
    """Newest first, the tasks come before their node or job."""
    first, *rest = record.lines
    if not rest:
        return first.endswith("]")
    return not first.startswith(("Node (", "Job (")) and all(": Task (" in line for line in rest)


def _continues(record: _Open, text: str, bare: str) -> bool:
    is_indented = text[0] == "\t" or (record.has_header and text[0] == " ")
    # The cache dumper begins each message with a line end.
    is_dump = bare.startswith(("Node (", "Job (")) and _awaits_dump(record)
    return record.in_block or is_indented or is_dump or _CONTINUATION.match(bare, 0, 2000) is not None
