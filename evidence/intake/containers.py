"""Compression and archives, in any nesting. Members are streamed: their own paths are only ever shown.

xopen would open the four compressions, but not tar or zip, and it sets no limit on what a file expands to.
"""

import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeAlias

from lahar.domain.errors import InputError
from lahar.evidence.intake import limits
from lahar.evidence.intake.sources import printable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Chunks: TypeAlias = Iterator[bytes]

CHUNK = 1 << 16
HEAD = 8192

_READ_AHEAD = 18 * HEAD
"""What a decompressor may have taken and not yet expanded."""

_SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P)"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "zip": re.compile(rb"PK(\x03\x04|\x05\x06)"),
    "tar": re.compile(rb".{257}ustar(\x00|  \x00)", re.DOTALL),
}
_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": zstd.open,
}
_DAMAGE = (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile, tarfile.TarError, ValueError)


class Member(NamedTuple):
    path: str
    name: str
    head: bytes
    chunks: Chunks
    """All of the content, the head included."""


def container_of(head: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES.items() if signature.match(head)), None)


class Unpacker:
    """Unpacks one file, and holds all that comes out of it to the limit on compression."""

    def __init__(self, path: str, name: str, chunks: Chunks) -> None:
        self._path, self._name, self._chunks = path, name, chunks
        self._consumed = 0
        self._produced: Counter[int] = Counter()
        self.cut_short = False

    def members(self) -> Iterator[Member]:
        return self._unpack(self._path, self._name, (), self._counted())

    def _counted(self) -> Chunks:
        for chunk in self._chunks:
            # In small steps at first, so that the ratio is measured on what a decompressor has really taken.
            step = CHUNK if self._consumed > CHUNK else HEAD
            for start in range(0, len(chunk), step):
                piece = chunk[start : start + step]
                self._consumed += len(piece)
                yield piece

    def _unpack(self, path: str, name: str, layers: tuple[str, ...], chunks: Chunks) -> Iterator[Member]:
        head, chunks = _peek(chunks)
        container = container_of(head)
        if container is None:
            yield Member(path, name, head, chunks)
            return
        layers = (*layers, container)
        if len(layers) > limits.LAYERS:
            raise InputError(path, None, limits.TOO_MANY_LAYERS)
        if container in _DECOMPRESSORS:
            content = _drain(_DECOMPRESSORS[container](io.BufferedReader(_Stream(chunks))))
            yield from self._unpack(path, name, layers, self._guarded(path, layers, content))
            return
        for inner, content in self._entries(path, container, chunks):
            inner_path, inner_name = f"{path}/{inner}", PurePosixPath(inner.replace("\\", "/")).name
            yield from self._unpack(inner_path, inner_name or name, layers, self._guarded(inner_path, layers, content))

    def _entries(self, path: str, container: str, chunks: Chunks) -> Iterator[tuple[str, Chunks]]:
        try:
            yield from (_tar_entries if container == "tar" else _zip_entries)(chunks)
        except (EOFError, tarfile.ReadError):
            self.cut_short = True
        except limits.LimitError as error:
            raise InputError(path, None, str(error)) from None
        except (*_DAMAGE, RuntimeError) as error:
            raise InputError(path, None, f"the {container} archive cannot be read: {error}") from None

    def _guarded(self, path: str, layers: tuple[str, ...], chunks: Chunks) -> Chunks:
        """Holds output back while the ratio may be past the limit, so that a bomb is refused before it is parsed."""
        held: list[bytes] = []
        try:
            for chunk in chunks:
                held.append(chunk)
                self._produced[len(layers)] += len(chunk)
                produced = self._produced[len(layers)]
                if produced <= limits.COMPRESSION_RATIO * (self._consumed - _READ_AHEAD):
                    yield from held
                    held.clear()
                elif produced > max(limits.FREE_EXPANSION, limits.COMPRESSION_RATIO * self._consumed):
                    raise InputError(path, None, limits.TOO_COMPRESSED)
        except (EOFError, tarfile.ReadError):
            yield from held
            self.cut_short = True
            return
        except _DAMAGE as error:
            raise InputError(path, None, f"the {layers[-1]} data is damaged: {error}") from None
        yield from held


class _Stream(io.RawIOBase):
    """Chunks as a file."""

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = memoryview(next(filter(None, self._chunks), b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _peek(chunks: Chunks) -> tuple[bytes, Chunks]:
    start = b""
    while len(start) < HEAD and (chunk := next(chunks, None)) is not None:
        start += chunk
    return start[:HEAD], chain([start], chunks)


def _drain(file: Any) -> Chunks:
    """By `read1`, since `read` drops what it has gathered when the data turns out to be cut short."""
    with file:
        yield from iter(partial(file.read1, CHUNK), b"")


def _tar_entries(chunks: Chunks) -> Iterator[tuple[str, Chunks]]:
    with tarfile.open(fileobj=io.BufferedReader(_Stream(chunks)), mode="r|") as archive:
        for entry in archive:
            if entry.isfile() and (content := archive.extractfile(entry)):
                yield printable(entry.name), iter(partial(content.read, io.DEFAULT_BUFFER_SIZE), b"")


def _zip_entries(chunks: Chunks) -> Iterator[tuple[str, Chunks]]:
    """A zip's index is at its end, so it needs a file to seek in."""
    with tempfile.TemporaryFile() as copy:
        copy.writelines(chunks)
        allowed = max(limits.FREE_EXPANSION, limits.COMPRESSION_RATIO * copy.tell())
        with zipfile.ZipFile(copy) as archive:
            entries = sorted((e for e in archive.infolist() if not e.filename.endswith("/")), key=lambda e: e.filename)
            if sum(entry.file_size for entry in entries) > allowed:
                raise limits.LimitError(limits.TOO_COMPRESSED)
            for entry in entries:
                if entry.flag_bits & 1:
                    raise ValueError("it is encrypted; unpack it first")
                yield printable(entry.filename), _drain(archive.open(entry))
