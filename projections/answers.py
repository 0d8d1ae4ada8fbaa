"""Costly answers about the end of a log, such as why each job waits. They hold until the log or the code changes."""

import hashlib
import sqlite3
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter
from pydantic_core import to_json

from lahar.projections.projector import Projector, code_hash
from lahar.store.log import Head

_T = TypeVar("_T")


def stored(projector: Projector, head: Head, question: str, answer_type: type[_T], work: Callable[[], _T]) -> _T:
    """An answer that cannot be read is worked out again, and one that cannot be written is still given."""
    adapter = _adapter(cast(Any, answer_type))
    stamp = f"{head.hash} {_answering_code()}"
    with suppress(sqlite3.Error, OSError, zlib.error, TypeError, ValueError), projector.connection() as database:
        for row in database.table("answers").rows_where("question = ? AND stamp = ?", [question, stamp]):
            answer: _T = adapter.validate_json(zlib.decompress(row["answer"]))
            return answer
    answer = work()
    # By way of Python values, since what commands print as JSON is for people, and does not read back.
    text = to_json(adapter.dump_python(answer, by_alias=False))
    with suppress(sqlite3.Error, OSError), projector.connection() as database, database.atomic():
        table = database.table("answers")
        table.insert(
            {"question": question, "stamp": stamp, "answer": zlib.compress(text, 1)}, pk="question", replace=True
        )
        table.delete_where("stamp != ?", [stamp])
    return answer


@cache
def _adapter(answer_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(answer_type)


@cache
def _answering_code() -> str:
    folders = [Path(import_module(f"lahar.{name}").__path__[0]) for name in ("scheduler", "replay")]
    files = (file for folder in folders for kind in ("*.py", "*.toml") for file in sorted(folder.rglob(kind)))
    return hashlib.sha256(b"".join((code_hash().encode(), *(file.read_bytes() for file in files)))).hexdigest()
