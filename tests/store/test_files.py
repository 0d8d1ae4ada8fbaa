"""What Lahar leaves on disk: who may read it, and what a copy or a full disk makes of it."""

import os
import resource
import shutil
import sqlite3
import stat
from contextlib import closing, contextmanager

import pytest

from lahar.cli.page_writing import Side, write_sides
from lahar.cluster.journal import Journal
from lahar.domain.events.task import TaskCreated
from lahar.replay.core.recording import Recording
from lahar.store import sqlite
from lahar.store.chain import first_break
from lahar.store.errors import LogUnavailable
from lahar.store.export import export_lines
from lahar.store.files import write_to_output, write_whole
from lahar.store.log import Log


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def log(tmp_path):
    with Log.open(tmp_path / "log.db", create=True) as log:
        grow(log, 3)
        yield log


def grow(log, count):
    start = log.head.position
    log.append((TaskCreated(uid=str(n), name=f"ml/p{n}", occurred_at=1) for n in range(start, start + count)), start)


def modes(folder):
    return {str(path.relative_to(folder)): stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*")}


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_nothing_new_can_be_read_by_others(log, tmp_path):
    with Recording(log) as recording, (tmp_path / "export.jsonl").open("wb") as export:
        recording.eviction_rows()
        write_to_output(export, export_lines(log))
        write_sides(tmp_path / "page.html", [Side(log.path)])
        databases = [f"log.db{tables}{side}" for tables in ("", ".projections") for side in ("", "-wal", "-shm")]
        assert modes(tmp_path) == dict.fromkeys([*databases, "export.jsonl", "page.html"], 0o600)


def test_the_cache_is_private_too(log, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to anything
    with Recording(log) as recording:
        recording.eviction_rows()
    assert sorted(modes(tmp_path / "cache").values()) == [0o600, 0o700]


def test_a_user_with_no_home_can_still_ask(log, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", "")
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    monkeypatch.setattr(os, "access", lambda *_: False)
    with Recording(log) as recording:
        assert (recording.names("pod"), recording.projector.path) == (["ml/p0", "ml/p1", "ml/p2"], None)


def test_a_mode_that_the_user_chose_is_kept(log, tmp_path):
    (page := tmp_path / "page.html").write_text("old")
    (link := tmp_path / "latest.html").symlink_to(page)
    for path in page, log.path:
        path.chmod(0o640)
    write_whole(link, b"new")
    Log.open(log.path, create=True).close()
    assert (page.read_text(), modes(tmp_path)["page.html"], modes(tmp_path)["log.db"]) == ("new", 0o640, 0o640)


def test_a_page_that_does_not_fit_is_named_and_the_old_one_stays(log, tmp_path):
    (page := tmp_path / "page.html").write_text("<html>good")
    with files_limited_to(500_000), pytest.raises(OSError, match="too large") as raised:
        write_sides(page, [Side(log.path)])
    assert (raised.value.filename, page.read_text()) == (str(page), "<html>good")
    assert not list(tmp_path.glob(".*"))


def test_an_export_that_does_not_fit_is_named_and_left_empty(tmp_path):
    with (export := tmp_path / "export.jsonl").open("wb") as output:
        with files_limited_to(500_000), pytest.raises(OSError, match="too large") as raised:
            write_to_output(output, [b"x" * 999 + b"\n"] * 600)
        assert (raised.value.filename, export.read_bytes()) == (str(export), b"")


def events_in(path):
    with Log.open(path) as copy:
        assert first_break(copy, copy.head.position) is None
        return copy.head.position


def test_a_copy_of_an_idle_recording_is_whole_with_or_without_its_wal(log, tmp_path, monkeypatch):
    journal = Journal(log)
    journal.add(TaskCreated(uid=f"u{n}", name=f"ml/q{n}", occurred_at=1) for n in range(600))
    for _ in "busy", "idle":
        journal.flush()
    assert events_in(shutil.copy(log.path, tmp_path / "alone.db")) == 603
    copy = shutil.copy(log.path, tmp_path / "copy.db")
    shutil.copy(f"{log.path}-wal", f"{copy}-wal")
    with monkeypatch.context() as read_only:
        read_only.setattr(os, "access", lambda *_: False)
        assert events_in(copy) == 603
        assert not (tmp_path / "copy.db-shm").exists()
    assert events_in(copy) == 603


def test_events_that_a_read_only_folder_hides_are_never_passed_over(log, tmp_path, monkeypatch):
    with closing(sqlite3.connect(log.path)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM stored_events").fetchall()
        grow(log, 5)
        assert not log.checkpoint()
        for side in "", "-wal":
            shutil.copy(f"{log.path}{side}", tmp_path / f"copy.db{side}")
    with monkeypatch.context() as read_only:
        read_only.setattr(os, "access", lambda *_: False)
        with pytest.raises(LogUnavailable, match=r"copy\.db-shm"):
            Log.open(tmp_path / "copy.db")
    assert events_in(tmp_path / "copy.db") == 8


def test_an_old_sqlite_is_never_given_more_than_999_values(tmp_path, monkeypatch):
    def connect(*arguments, unlimited=sqlite3.connect, **options):
        connection = unlimited(*arguments, **options)
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect)
    with Log.open(tmp_path / "log.db", create=True) as log:
        grow(log, 2100)
        assert len(list(log.entries(range(1, 2101)))) == 2100


def test_a_log_takes_the_new_format_with_its_first_new_event(log, monkeypatch):
    def version():
        with closing(sqlite3.connect(log.path)) as database:
            return database.execute("PRAGMA user_version").fetchone()[0]

    old = version()
    monkeypatch.setattr(sqlite, "FORMAT_VERSION", old + 1)
    grow(log, 0)
    assert version() == old
    grow(log, 1)
    assert version() == old + 1
