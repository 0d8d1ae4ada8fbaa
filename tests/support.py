"""Running the command as a user would, and finding test data."""

import io
import json
import sqlite3
import sys
from contextlib import closing, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest

from lahar.cli.main import main

ROOT = Path(__file__).resolve().parents[1]
SAMPLES = ROOT / "logs" / "samples"
FACTS = ROOT / "logs" / "facts"
EVERY_KIND = ROOT / "tests" / "evidence" / "every_kind.yaml"
SHARED = ROOT.parent / "shared"
EXECUTABLE = Path(sys.executable).with_name("lahar")

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="third-party test data is not in ../shared")


class Result(NamedTuple):
    code: int
    out: str
    err: str


def lahar(*arguments, stdin=b""):
    """Runs in this process, which is much quicker than EXECUTABLE."""
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    code = 0
    with (
        patch.object(sys, "argv", ["lahar", *map(str, arguments)]),
        patch.object(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin)))),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
    return Result(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def lahar_json(*arguments, stdin=b""):
    result = lahar(*arguments, "-o", "json", stdin=stdin)
    assert result.code == 0, result.err
    return json.loads(result.out)


def tamper(log, statement):
    """Changes a SQLite log behind its back, which takes dropping the triggers."""
    with closing(sqlite3.connect(log)) as database, database:
        for (trigger,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            database.execute(f"DROP TRIGGER {trigger}")
        database.execute(statement)
