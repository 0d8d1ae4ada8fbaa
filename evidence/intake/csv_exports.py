"""Logs that a console exported as CSV. Each row becomes the wrapper that the same console would give as JSON."""

import csv
import re
from collections.abc import Iterator
from datetime import UTC

from lahar.evidence.intake import limits
from lahar.evidence.intake.cursor import Cursor
from lahar.evidence.intake.found import Found, Unclear
from lahar.evidence.intake.origins import ALWAYS_UTC, TIME
from lahar.evidence.intake.wrappers import PAYLOAD_KEYS, found_in

_HEADER = re.compile(r'(?:"?[\w@][\w@./\[\] -]{0,200}"?|"")(?:([,;\t])|$)')
_SIGNS = (*PAYLOAD_KEYS, "auditid", "objectref", "methodname")
_UTC_COLUMN = " [UTC]"
_ZONE_OF_COLUMN = re.compile(r"(?:(?<=Time)|(?<=TimeGenerated)) \[(?!UTC\])[^\]]{1,100}\]")
"""Azure's portal names a zone by a list of cities, which may hold the delimiter."""
_DATE_AND_TIME = re.compile(r"(?=.*\d{4})[\w ,./-]{8,20} \d\d?:\d\d:\d\d(?:\.\d{1,9})?(?: [AP]M)?")


def header_of(line: str) -> tuple[list[str], str] | None:
    """The columns and the delimiter, if the line names columns and one of them would hold a log."""
    line = _ZONE_OF_COLUMN.sub(" [Local]", line) if len(line) <= 200_000 else line
    first = _HEADER.match(line)
    if first is None or len(line) > 200_000 or not (first[1] or line in ("@message", "message", "log_s")):
        return None
    delimiter = first[1] or ","
    columns = [cell.strip(' "') for cell in line.split(delimiter)]
    is_named = all(re.fullmatch(r'(?:[^\s"]+(?: [\w\[\]]+){0,2})?', column) for column in columns)
    if is_named and any(column.lower().rpartition(".")[2] in _SIGNS for column in columns):
        return columns, delimiter
    return None


def rows(cursor: Cursor, columns: list[str], delimiter: str) -> Iterator[tuple[int, str, list[Found]]]:
    """To the end of the text, or of the fence."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_LENGTH))
    reader = csv.reader(_lines(cursor), delimiter=delimiter, skipinitialspace=True)
    while True:
        line = cursor.line
        try:
            cells = next(reader, None)
        except csv.Error:
            raise limits.LimitError(limits.LINE_TOO_LONG) from None
        if cells is None:
            return
        if not "".join(cells).strip() or cells == columns:
            continue
        row = {
            column.removesuffix(_UTC_COLUMN): _cell(column, cell)
            for column, cell in zip(columns, cells, strict=False)
            if cell
        }
        findings = list(found_in(row)) if len(cells) == len(columns) else []
        cause = "a row with no log line in it" if len(cells) == len(columns) else "a row that does not fit the header"
        yield line, delimiter.join(cells)[:200], findings or [Unclear(cause)]


def _lines(cursor: Cursor) -> Iterator[str]:
    while (line := cursor.peek()) is not None and not line.startswith("```"):
        cursor.drop(line)
        yield line + "\n"


def _cell(column: str, cell: str) -> str:
    """Azure's portal and spreadsheets write times for people. One that reads two ways, like 01/02/2026, stays text."""
    if not (column.endswith(_UTC_COLUMN) or column.lower() in ALWAYS_UTC):
        return cell
    if re.fullmatch(TIME, cell):
        return cell.replace(" ", "T") + "Z"
    if not _DATE_AND_TIME.fullmatch(cell):
        return cell
    from dateutil.parser import parse

    is_month_first = cell.endswith("M") or cell[:4].isdigit()
    try:
        moment = parse(cell)
        is_clear = is_month_first or moment == parse(cell, dayfirst=True)
    except (ValueError, OverflowError):
        return cell
    return moment.replace(tzinfo=UTC).isoformat() if is_clear else cell
