"""Files that hold a cluster's names. Only their owner may read a new one, and none is left half written."""

import errno
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

_PRIVATE = 0o600


def create_private(path: Path) -> None:
    """For SQLite, which would follow the umask. It gives its -wal and -shm files the mode of the database."""
    with suppress(FileExistsError):
        path.resolve().touch(_PRIVATE, exist_ok=False)
    if not path.stat().st_size:
        with suppress(PermissionError):
            path.chmod(_PRIVATE)


def write_whole(path: Path, content: bytes) -> None:
    """A file that is replaced keeps its mode. If the write fails, it stays as it was and the OSError names it."""
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)
        else:
            _replace(path.resolve(), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _replace(target: Path, content: bytes) -> None:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    with TemporaryDirectory(prefix=".lahar-", dir=target.parent) as folder:
        with (draft := Path(folder, target.name)).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(stat.S_IMODE(target.stat().st_mode) if target.exists() else _PRIVATE)
        draft.replace(target)


def write_to_output(output: BinaryIO, lines: Iterable[bytes]) -> None:
    """A file that the shell has just made of standard output becomes private, and a failure leaves it empty."""
    try:
        status = os.fstat(descriptor := output.fileno())
    except OSError:
        status = None
    if status is None or not stat.S_ISREG(status.st_mode):
        return output.writelines(lines)
    if not status.st_size:
        with suppress(PermissionError):
            os.fchmod(descriptor, _PRIVATE)
    try:
        # A buffer of its own, or what could not be written would be tried again at exit.
        with os.fdopen(descriptor, "wb", closefd=False) as file:
            file.writelines(lines)
    except BaseException as error:
        os.ftruncate(descriptor, os.lseek(descriptor, status.st_size, os.SEEK_SET))
        if isinstance(error, OSError):
            raise OSError(error.errno, error.strerror, os.path.realpath(f"/dev/fd/{descriptor}")) from None
        raise
    return None
