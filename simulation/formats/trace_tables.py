"""The rows of a trace's CSV file, as spreadsheets save it and as people paste it."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from lahar.domain.errors import InputError

NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu")
POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "creation_time", "deletion_time")

_COUNTS = ("cpu_milli", "memory_mib", "gpu", "num_gpu", "gpu_milli")
_TIMES = ("creation_time", "deletion_time", "scheduled_time")
_DELIMITERS = ",;\t|"
_FENCE = re.compile(r"\s*(```|~~~)")
_LARGEST = 10**10
_NUMBER = re.compile(r"[0-9]{1,11}(?:[.,]0{1,2})?|[0-9](?:[.,][0-9]{1,17})?[eE]\+?[0-9]{1,2}")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(?P<mark>[.,'\u2019\s])[0-9]{3}(?:(?P=mark)[0-9]{3}){0,3}(?:[.,]0{1,2})?")


class TraceRow(NamedTuple):
    line: int
    cells: dict[str, str]
    thousands: frozenset[str]
    """Which of the comma and the point this file is known to put between thousands."""

    def number(self, column: str) -> int:
        """Spreadsheets and data frames write a whole number as 8.0, 8.0E+03 or 8,000. Raises ValueError."""
        cell = self.cells[column]
        if len(cell) <= 10 and cell.isascii() and cell.isdigit():
            return int(cell)
        if grouped := _GROUPED.fullmatch(cell):
            if (mark := grouped["mark"]) in ".," and mark not in self.thousands:
                raise ValueError(
                    f"{column} is {cell}, which could be a decimal or be {cell.replace(mark, '')}. "
                    "Save the file without thousands separators or decimals"
                )
            cell = cell.replace(mark, "")
        number = Fraction(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None
        if number is None or number.denominator != 1 or number >= _LARGEST:
            raise ValueError(f"{column} must be a whole number below {_LARGEST:,}, not {self.cells[column][:40]!r}")
        return int(number)


def is_header(line: str) -> bool:
    if "milli" not in line.lower() or line.lstrip().startswith("#"):
        return False
    return {"cpu_milli", "memory_mib"} <= set(map(_column, re.split(f"[{_DELIMITERS}]", line)))


def read_rows(lines: Iterable[str], file: str) -> list[TraceRow]:
    """Raises InputError."""
    rows = list(_cells(lines, file))
    thousands = frozenset(mark for _, cells in rows for mark in _proven_marks(cells))
    return [TraceRow(line, cells, thousands if len(thousands) == 1 else frozenset()) for line, cells in rows]


def _proven_marks(cells: dict[str, str]) -> Iterator[str]:
    """A number has one decimal mark at most, and a count has no fraction."""
    for column in (*_COUNTS, *_TIMES):
        cell = cells.get(column, "")
        if not cell.isdigit() and (grouped := _GROUPED.fullmatch(cell)) and grouped["mark"] in ".,":
            has_more_groups = len(cell) > grouped.end("mark") + 3
            if has_more_groups or (column in _COUNTS and not cell.endswith("000")):
                yield grouped["mark"]


def _cells(lines: Iterable[str], file: str) -> Iterator[tuple[int, dict[str, str]]]:
    """A table runs from its header to a Markdown fence or the next header. Text around it is skipped."""
    header: Sequence[str] = ()
    delimiter = ","
    for number, line in enumerate(lines, 1):
        try:
            if is_header(line):
                delimiter = max(_DELIMITERS, key=line.count)
                header = _header(line.split(delimiter))
            elif _FENCE.match(line):
                header = ()
            elif header and line.strip(f' "-:{_DELIMITERS}'):
                yield number, _row(line, header, delimiter)
            elif sum(cell.strip(' "').isdigit() for cell in re.split(f"[{_DELIMITERS}]", line)) >= 3:
                raise ValueError("this row has no header above it")
        except (ValueError, csv.Error) as error:
            raise InputError(file, number, str(error)) from None


def _header(cells: list[str]) -> list[str]:
    header = list(map(_column, cells))
    wanted = NODE_COLUMNS if "sn" in header else POD_COLUMNS
    if missing := [column for column in wanted if column not in header]:
        raise ValueError(f"a trace needs the columns {', '.join(wanted)}; {missing[0]} is missing")
    if repeated := [column for column in header if column and header.count(column) > 1]:
        raise ValueError(f"the column {repeated[0][:60]} comes twice")
    while not header[-1]:
        header.pop()
    return header


def _row(line: str, header: Sequence[str], delimiter: str) -> dict[str, str]:
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    if len(cells) < len(header) or any(cells[len(header) :]):
        raise ValueError(f"this row has {len(cells)} cells, and the header has {len(header)}")
    return dict(zip(header, cells, strict=False))


def _column(cell: str) -> str:
    return cell.strip().strip('"\ufeff').strip().lower().replace(" ", "_")
