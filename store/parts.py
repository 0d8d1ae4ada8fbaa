"""A log that has rolled over is a series of whole logs, its parts. Each starts from a snapshot."""

import re
from pathlib import Path
from typing import Protocol

from lahar.store.backend import Backend
from lahar.store.sqlite import sqlite_backend

_SIDE_FILES = ("", "-wal", "-shm", ".projections", ".projections-wal", ".projections-shm")


class Parts(Protocol):
    def numbers(self) -> list[int]:
        """Of those that exist, oldest first."""

    def first_to_try(self) -> int:
        """The newest, unless it turns out to have rolled over."""

    def backend(self, number: int, *, create: bool) -> Backend: ...

    def address(self, number: int) -> str:
        """What to give --log for that part alone. Safe to print."""

    def publish(self, number: int) -> None:
        """It is the newest now."""

    def delete(self, number: int) -> None: ...


class FileParts:
    """`flight.db`, then `flight.000002.db` and so on. Or `flight.db` is a link to the newest, from 000001 on."""

    def __init__(self, path: Path) -> None:
        self._base = path
        self._form = re.compile(rf"{re.escape(path.stem)}\.([0-9]{{6,}}){re.escape(path.suffix)}")

    def numbers(self) -> list[int]:
        matches = (self._form.fullmatch(path.name) for path in self._base.parent.iterdir())
        return sorted({int(match[1]) for match in matches if match} | ({1} if self._path(1).exists() else set()))

    def first_to_try(self) -> int:
        return self._linked() or 1

    def backend(self, number: int, *, create: bool) -> Backend:
        return sqlite_backend(self._path(number), create=create)

    def address(self, number: int) -> str:
        return f"{self._base}?part=1" if self._path(number) == self._base else str(self._path(number))

    def publish(self, number: int) -> None:
        if self._linked() or not self._base.exists():
            self._link(number)

    def delete(self, number: int) -> None:
        path = self._path(number)
        if path == self._base:
            self._link(self.numbers()[-1])
        for suffix in _SIDE_FILES[path == self._base :]:
            Path(f"{path}{suffix}").unlink(missing_ok=True)

    def _link(self, number: int) -> None:
        draft = self._base.with_name(f".{self._base.name}.new")
        draft.unlink(missing_ok=True)
        draft.symlink_to(self._numbered(number).name)
        draft.replace(self._base)

    def _linked(self) -> int | None:
        match = self._form.fullmatch(str(self._base.readlink())) if self._base.is_symlink() else None
        return int(match[1]) if match else None

    def _path(self, number: int) -> Path:
        return self._base if number == 1 and not self._linked() else self._numbered(number)

    def _numbered(self, number: int) -> Path:
        return self._base.with_name(f"{self._base.stem}.{number:06}{self._base.suffix}")
