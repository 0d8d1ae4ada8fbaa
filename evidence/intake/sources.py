"""The files that a command's arguments stand for."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeAlias

from lahar.domain.errors import InputError


@dataclass(frozen=True)
class Source:
    path: str
    name: str
    size: int
    content: Path | IO[bytes]

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if not isinstance(self.content, Path):
            self.content.seek(0)
            yield self.content
            return
        try:
            file = self.content.open("rb")
        except OSError as error:
            raise unreadable(self.path, error) from None
        with file:
            yield file


Location: TypeAlias = str | os.PathLike[str] | Source


@contextmanager
def rereadable(locations: Iterable[Location]) -> Iterator[list[Source]]:
    """Each file once, in order of name. Standard input and pipes are held in files that have no name on disk."""
    found: dict[object, Source] = {}
    with ExitStack() as held:
        for location in dict.fromkeys(locations):
            for source in _sources(location, held):
                same = (source.name, source.content.resolve() if isinstance(source.content, Path) else source.content)
                found[same] = min(source, found.get(same, source), key=_order)
        yield sorted(found.values(), key=_order)


def printable(name: str) -> str:
    """A file's name need not be UTF-8, but what is stored and shown must be."""
    return name.encode(errors="replace").decode()


def unreadable(path: str, error: OSError) -> InputError:
    return InputError(printable(path), None, f"cannot be read: {error.strerror or error}")


def _order(source: Source) -> tuple[str, int, str]:
    return source.name, source.size, source.path


def _sources(location: Location, held: ExitStack) -> list[Source]:
    if isinstance(location, Source):
        return [location]
    path = Path(location)
    try:
        if os.fspath(location) == "-":
            return [_hold("-", "stdin", sys.stdin.buffer, held)]
        if path.is_dir():
            return [_file(file) for file in _walk(path)]
        if path.is_file():
            return [_file(path)]
        with path.open("rb") as pipe:
            return [_hold(str(path), "pipe", pipe, held)]
    except OSError as error:
        raise unreadable(str(error.filename or path), error) from None


def _file(path: Path) -> Source:
    return Source(printable(str(path)), printable(path.name), path.stat().st_size, path)


def _hold(path: str, name: str, stream: IO[bytes], held: ExitStack) -> Source:
    copy = held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return Source(printable(path), name, copy.tell(), copy)


def _walk(folder: Path) -> Iterator[Path]:
    """Links to files are followed, as /var/log/containers needs. Linked and hidden folders, such as .git, are not."""
    for entry in folder.iterdir():
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not entry.is_symlink() and not entry.name.startswith("."):
            yield from _walk(entry)
