"""The tables of kubectl and vcctl, cut into cells: aligned or with their spaces collapsed, with or without a header."""

import re
from collections.abc import Iterator

from lahar.evidence.intake.cursor import Cursor
from lahar.evidence.intake.found import Found
from lahar.evidence.intake.kinds import kind_called
from lahar.evidence.intake.pastes import PastedCommand
from lahar.evidence.intake.table_rows import AGE, Row, is_row, object_of

_COLUMN = re.compile(r"NOMINATED NODE|READINESS GATES|ACCESS MODES|LAST SEEN|FIRST SEEN|\S+", re.IGNORECASE)
_HEADER = re.compile(
    r"\s*(?:(?:EVENT\s+)?(?:NAMESPACE\s+)?(?:NAME|LAST SEEN)(?:\s+[A-Z][A-Z()/-]*)+"
    r"|Type\s+Reason\s+Age\s+From\s+Message"
    r"|(?:Namespace\s+)?Name\s+(?:Creation\s+Phase|Weight\s+State)[\w\s]+)\s*$"
)
_CELL = re.compile(r"\S+(?: \([^)]{1,40}\))?")
_NAME = r"(?:(?P<NAMESPACE>[a-z0-9-]+)\s+)?(?P<NAME>[a-z0-9][\w./-]*)\s+"
_AGE = rf"\s+(?P<AGE>{AGE})"
_REPEATED_AGE = rf"(?:{AGE})(?: \([^)]*\))?"
_ROWS_WITHOUT_HEADER = tuple(
    re.compile(rf"\s*{row}\s*$")
    for row in (
        rf"{_NAME}(?P<READY>\d+/\d+)\s+(?P<STATUS>[A-Z]\S+)\s+(?P<RESTARTS>\d+(?: \([^)]*\))?){_AGE}"
        r"(?:\s+(?:[\da-f.:]+|<none>)\s+(?P<NODE>\S+)(?:\s+(?P<NOMINATED_NODE>\S+)\s+\S+)?)?",
        rf"{_NAME}(?P<STATUS>[A-Z][a-z]+)\s+(?P<MINIMUM>\d+)(?:\s+(?P<RUNNINGS>\d+))?{_AGE}(?:\s+(?P<QUEUE>\S+))?",
        rf"{_NAME}(?P<STATUS>(?:Not)?Ready\S*)\s+(?P<ROLES>\S+){_AGE}\s+(?P<VERSION>v\d\S+).*",
        rf"(?:(?P<NAMESPACE>[a-z0-9-]+)\s+)?(?P<LAST_SEEN>{_REPEATED_AGE})\s+(?P<TYPE>Normal|Warning)\s+"
        r"(?P<REASON>\w+)\s+(?P<OBJECT>\w[\w.]*/\S+)\s+(?P<MESSAGE>\S.*)",
        rf"(?P<TYPE>Normal|Warning)\s+(?P<REASON>\w+)\s+(?P<AGE>{_REPEATED_AGE})\s+(?P<FROM>\S+)\s+(?P<MESSAGE>\S.*)",
    )
)
_HAS_AGE = re.compile(rf"(?:^|\s)(?:{AGE})(?:\s|$)")
_GROUP_NAME = re.compile(r"podgroup-.*|.*-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LONGEST_ROW = 20_000


def is_header(line: str) -> bool:
    return len(line) < 1000 and _HEADER.match(line) is not None


def rows(cursor: Cursor, header: str, command: PastedCommand) -> Iterator[tuple[int, str, Found]]:
    """The rows that follow, up to the first line that does not fit the header."""
    columns = [(column[0].upper().replace(" ", "_"), column.start()) for column in _COLUMN.finditer(header)]
    names = [name for name, _ in columns]
    while (line := cursor.peek()) is not None:
        if line.strip(" \t-"):
            cuts = (_by_position(line, columns), _by_words(line, names)) if len(line) < _LONGEST_ROW else ()
            if (row := next((row for row in cuts if row and is_row(row)), None)) is None:
                return
            yield cursor.line, line, object_of(row, _kind(row, command), command)
        cursor.drop(line)


def lone_row(line: str, command: PastedCommand) -> Found | None:
    """A row whose header was lost to grep."""
    if len(line) >= _LONGEST_ROW or not _HAS_AGE.search(line):
        return None
    for shape in _ROWS_WITHOUT_HEADER:
        if found := shape.match(line.strip("` ")):
            row = found.groupdict("")
            return object_of(row, _kind(row, command), command)
    return None


def _by_position(line: str, columns: list[tuple[str, int]]) -> Row | None:
    """Only positions can tell which cell is blank."""
    starts = [start for _, start in columns]
    cells = [line[start:end] for start, end in zip(starts, [*starts[1:], len(line)], strict=True)]
    splits_a_word = any(start and line[start - 1 : start].strip() for start in starts)
    if splits_a_word or "\t" in line or any(cell.strip() and cell[0] == " " for cell in cells):
        return None
    return {name: cell.strip() for (name, _), cell in zip(columns, cells, strict=True)}


def _by_words(line: str, names: list[str]) -> Row | None:
    cells = list(_CELL.finditer(line))
    words = [cell[0] for cell in cells]
    if names[-1] == "MESSAGE" and len(cells) >= len(names):
        words[len(names) - 1 :] = [line[cells[len(names) - 1].start() :].strip()]
    elif "RUNNINGS" in names and len(words) == len(names) - 1:
        words.insert(names.index("RUNNINGS"), "")
    elif "VERSION" in names[:-1] and "LABELS" not in names:
        names = names[: names.index("VERSION") + 1]
        words = words[: len(names)]
    return dict(zip(names, words, strict=True)) if len(words) == len(names) else None


def _kind(row: Row, command: PastedCommand) -> str | None:
    prefix, _, name = row.get("NAME", "").rpartition("/")
    if "MESSAGE" in row:
        return "Event"
    if prefix:
        return kind_called(prefix) or prefix
    for kind, signs in _SIGNS:
        if row.keys() >= signs:
            return kind
    if "MINIMUM" not in row or command.kind in ("PodGroup", "Job"):
        return command.kind
    # Groups and jobs have the same columns, and without a header only a name or a phase tells them apart.
    if _GROUP_NAME.fullmatch(name) or row["STATUS"] == "Inqueue":
        return "PodGroup"
    return None if row["STATUS"] in ("Pending", "Running", "Completed", "Unknown") else "Job"


_SIGNS = (
    ("Pod", {"READY", "STATUS", "RESTARTS"}),
    ("PodGroup", {"MINMEMBER"}),
    ("Job", {"MINAVAILABLE"}),
    ("Job", {"JOBTYPE"}),
    ("Node", {"ROLES", "VERSION"}),
    ("Queue", {"PARENT"}),
    ("Queue", {"WEIGHT", "STATE"}),
    ("PersistentVolumeClaim", {"STATUS", "VOLUME", "STORAGECLASS"}),
    ("ResourceQuota", {"REQUEST", "LIMIT"}),
    ("PriorityClass", {"GLOBAL-DEFAULT"}),
)
