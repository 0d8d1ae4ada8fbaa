"""A recording that is cut into files, so that old ones can be deleted and none is ever rewritten.

`flight.db` is a link to the newest of `flight.000001.db`, `flight.000002.db` and so on. Each starts from a snapshot.
"""

import re
from contextlib import suppress
from pathlib import Path

from lahar.domain.errors import LaharError
from lahar.domain.quantities import parse_amount
from lahar.domain.resources import MEMORY

_SMALLEST = 64 * 1024
_SIDE_FILES = ("", "-wal", "-shm", ".projections", ".projections-wal", ".projections-shm")


class Segments:
    def __init__(self, link: Path, size: int, keep: int | None) -> None:
        self._link, self._size, self._keep = link, size, keep
        self._form = re.compile(rf"{re.escape(link.stem)}\.([0-9]{{6,}}){re.escape(link.suffix)}")
        if not link.parent.is_dir():
            raise LaharError(f"{link} is in a folder that does not exist.")
        if link.exists() and not (link.is_symlink() and self._form.fullmatch(link.readlink().name)):
            raise LaharError(f"{link} was not recorded with --roll-at, so it was left as it was. Name a new file.")

    @property
    def newest(self) -> Path:
        return self._path(max(self._numbers(), default=1))

    @property
    def following(self) -> Path:
        return self._path(max(self._numbers(), default=0) + 1)

    def is_full(self, segment: Path, snapshot_size: int) -> bool:
        """A file holds at least as much history as snapshot, or a large cluster would roll over without end."""
        return size_of(segment) >= max(self._size, 2 * snapshot_size)

    def publish(self, segment: Path) -> None:
        """Point the link at it, and delete those that are no longer kept."""
        draft = self._link.with_name(f".{self._link.name}.new")
        draft.unlink(missing_ok=True)
        draft.symlink_to(segment.name)
        draft.replace(self._link)
        for number in self._numbers()[: -self._keep] if self._keep else ():
            for suffix in _SIDE_FILES:
                Path(f"{self._path(number)}{suffix}").unlink(missing_ok=True)

    def _numbers(self) -> list[int]:
        matches = (self._form.fullmatch(path.name) for path in self._link.parent.iterdir())
        return sorted(int(match[1]) for match in matches if match)

    def _path(self, number: int) -> Path:
        return self._link.with_name(f"{self._link.stem}.{number:06}{self._link.suffix}")


def size_of(segment: Path) -> int:
    return sum(path.stat().st_size for path in (segment, Path(f"{segment}-wal")) if path.exists())


def read_size(text: str) -> int:
    with suppress(ValueError):
        if (size := parse_amount(MEMORY, text)) >= _SMALLEST:
            return size
    raise LaharError(f"--roll-at takes a size of at least 64Ki, such as 500Mi or 2G, not {text!r}.")
