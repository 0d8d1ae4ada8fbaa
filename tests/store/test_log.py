import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lahar.domain.constraints import Constraints, Toleration
from lahar.domain.errors import InputError, LaharError
from lahar.domain.events.registry import UPCASTERS
from lahar.domain.events.task import TaskBound, TaskCreated, TaskStarted
from lahar.domain.specs import PodSpec
from lahar.store import sqlite
from lahar.store.chain import first_break
from lahar.store.errors import DamagedEvent, HeadMoved, LogUnavailable
from lahar.store.export import export_lines, is_export, read_export
from lahar.store.log import Log
from tests.histories import histories
from tests.support import tamper

LIFE = [
    TaskCreated(uid="1", name="ml/a", occurred_at=20),
    TaskCreated(uid="2", name="ml/b", occurred_at=10),
    TaskBound(uid="1", name="ml/a", occurred_at=30, node="gpu-0"),
]


@pytest.fixture
def path(tmp_path):
    with Log.open(tmp_path / "log.db", create=True) as log:
        log.append(LIFE, after=0)
    return tmp_path / "log.db"


def test_entries_have_positions_versions_and_a_time_that_never_decreases(path):
    with Log.open(path) as log:
        log.append([TaskStarted(uid="1", name="ml/a", occurred_at=25)], after=3)
        assert [entry[:3] for entry in log.read()] == [(1, 1, 20), (2, 1, 20), (3, 2, 30), (4, 3, 30)]
        assert [log.position_at(instant) for instant in (19, 20, 29, 30)] == [0, 2, 2, 4]
        assert [entry.position for entry in log.read(topics=[TaskBound.topic])] == [3]


@pytest.mark.parametrize("kept", [2, 100])
def test_versions_count_on_through_a_long_first_append(tmp_path, monkeypatch, kept):
    monkeypatch.setattr("lahar.store.log._BATCH", 1)
    monkeypatch.setattr("lahar.store.log._STREAMS_KEPT", kept)
    with Log.open(tmp_path / "new.db", create=True) as log:
        log.append([*LIFE, *LIFE], after=0)
        assert [entry.version for entry in log.read()] == [1, 1, 2, 3, 2, 4]


def test_pods_that_share_constraints_are_read_as_they_were_written(tmp_path):
    def tolerating(*keys):
        return Constraints(tolerations=tuple(Toleration(key=key) for key in keys))

    specs = [
        PodSpec(request={"cpu": 1}, constraints=constraints, **fields)
        for fields in ({}, {"gates": ("quota",)}, {"labels": {"app": "a", "constraints": "{}"}})
        for constraints in (tolerating("a"), tolerating("a", "b"), tolerating('a"}]}'), tolerating())
    ]
    events = [TaskCreated(uid=str(n), name=f"ml/{n}", occurred_at=1, spec=spec) for n, spec in enumerate(specs)]
    with Log.open(tmp_path / "new.db", create=True) as log:
        log.append(events, after=0)
        read = [entry.event for entry in log.read()]
    assert read == events
    assert read[0].spec.constraints is read[4].spec.constraints


def test_an_append_on_a_stale_head_writes_nothing(path):
    with Log.open(path) as log:
        with pytest.raises(HeadMoved, match="from 2 to 3"):
            log.append(LIFE, after=2)
        assert log.head.position == 3


def test_an_append_that_fails_midway_writes_nothing(path):
    def failing():
        yield from LIFE * 1000
        raise LaharError("bad input")

    with Log.open(path) as log:
        before = log.head
        with pytest.raises(LaharError, match="bad input"):
            log.append(failing(), after=3)
        assert log.head == before
        assert log.append(LIFE, after=3).position == 6


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE stored_events SET topic = 'x'",
        "DELETE FROM stored_events",
        "REPLACE INTO stored_events VALUES ('pod/1', 1, 'x', 'y')",
        "REPLACE INTO stored_events (rowid, originator_id, originator_version) VALUES (2, 'other', 1)",
    ],
)
def test_the_database_refuses_to_change_history(path, statement):
    with closing(sqlite3.connect(path)) as database, pytest.raises(sqlite3.IntegrityError, match="append-only"):
        database.execute(statement)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE stored_events SET state = CAST(replace(state, 'ml/b', 'ml/x') AS BLOB) WHERE rowid = 2",
        "UPDATE stored_events SET state = replace(state, 'ml/b', 'ml/x') WHERE rowid = 2",
        "UPDATE stored_events SET state = NULL WHERE rowid = 2",
        "UPDATE stored_events SET topic = 'task.deleted.v1' WHERE rowid = 2",
        "UPDATE stored_events SET originator_version = 7 WHERE rowid = 2",
        "DELETE FROM stored_events WHERE rowid = 2",
    ],
)
def test_the_chain_names_the_first_altered_event(path, statement):
    tamper(path, statement)
    with Log.open(path) as log:
        assert first_break(log, upto=3)[0] == 2
        assert not log.is_protected


def test_an_unknown_topic_is_named_and_never_imported(path):
    tamper(path, "UPDATE stored_events SET topic = 'os:system' WHERE rowid = 2")
    with Log.open(path) as log, pytest.raises(DamagedEvent, match=r"event 2 .* 'os:system' is unknown"):
        list(log.read())


def test_a_retired_topic_is_upcast_on_reading(path, monkeypatch):
    tamper(path, "UPDATE stored_events SET topic = 'task.placed.v0' WHERE rowid = 3")
    monkeypatch.setitem(UPCASTERS, "task.placed.v0", lambda old: (TaskBound.topic, {**old, "node": "renamed"}))
    with Log.open(path) as log:
        assert log.entry(3).event.node == "renamed"


def test_a_newer_format_is_refused_by_name(path):
    tamper(path, "PRAGMA user_version = 99")
    with pytest.raises(LaharError, match="log format 99"):
        Log.open(path)


def test_files_that_are_no_logs_are_refused_and_left_alone(tmp_path):
    (text := tmp_path / "audit.log").write_text("not a database\n" * 20)
    with closing(sqlite3.connect(foreign := tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE mine (x)")
    for file in text, foreign:
        before = file.read_bytes()
        with pytest.raises(LaharError, match="not a Lahar log"):
            Log.open(file, create=True)
        assert file.read_bytes() == before
    with pytest.raises(LaharError, match="holds no log"):
        Log.open(tmp_path / "absent.db")
    assert sorted(tmp_path.iterdir()) == [text, foreign]


@pytest.mark.parametrize("name", ["a?mode=ro.db", ":memory:", "50% #1.db", "mode=memory"])
def test_any_file_name_is_just_a_name(tmp_path, name):
    with Log.open(tmp_path / name, create=True) as log:
        log.append(LIFE, after=0)
    with Log.open(tmp_path / name) as log:
        assert log.head.position == 3


def test_a_locked_log_can_be_read_and_says_why_it_cannot_be_written(path, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_SECONDS", 1)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with Log.open(path) as log:
            assert log.head.position == 3
            with pytest.raises(LogUnavailable, match="locked by another process"):
                log.append(LIFE, after=3)


def test_a_read_only_log_can_be_read_and_says_why_it_cannot_be_written(path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to anything
    with Log.open(path) as log:
        assert [entry.event for entry in log.read()] == LIFE
        with pytest.raises(LogUnavailable, match="read-only"):
            log.append(LIFE, after=3)


def test_a_full_disk_is_named_and_loses_nothing(path):
    script = """
import resource, sys
from lahar.domain.events.task import TaskCreated
from lahar.store.errors import LogUnavailable
from lahar.store.log import Log
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
try:
    Log.open(sys.argv[1]).append((TaskCreated(uid=str(n), name="a/b", occurred_at=1) for n in range(20_000)), after=3)
except LogUnavailable as error:
    print(error)
"""
    assert (
        "the disk is full"
        in subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True).stdout
    )
    with Log.open(path) as log:
        assert [entry.event for entry in log.read()] == LIFE


def test_the_environment_cannot_redirect_the_log(path, monkeypatch):
    monkeypatch.setenv("STORED_PERSISTENCE_MODULE", "eventsourcing.popo")
    monkeypatch.setenv("IS_SNAPSHOTTING_ENABLED", "yes")
    with Log.open(path) as log:
        assert log.head.position == 3


@given(histories(), st.integers(0, 30))
def test_the_hash_depends_on_the_events_and_not_on_how_they_were_batched(events, cut):
    with Log.temporary() as whole, Log.temporary() as pieces:
        whole.append(events, after=0)
        pieces.append(events[cut:], after=pieces.append(events[:cut], after=0).position)
        assert pieces.head == whole.head
        assert first_break(pieces, len(events)) is None
        assert list(read_export(export_lines(pieces), "export")) == events


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda lines: lines[:-1], "x.jsonl:3: the export should hold 3 events, and holds 2"),
        (lambda lines: lines[:2] + lines[3:], "x.jsonl:3: event 2 should be here"),
        (lambda lines: [*lines[:3], lines[3][:40]], "x.jsonl:4: EOF"),
        (lambda lines: [*lines[:3], lines[3].replace(b'"gpu-0"', b"7")], "x.jsonl:4: node: "),
        (lambda lines: [*lines[:3], b"[]"], "x.jsonl:4: this is not a line of a Lahar export"),
    ],
)
def test_a_damaged_export_is_refused_with_its_line(path, edit, complaint):
    with Log.open(path) as log:
        lines = list(export_lines(log))
    assert is_export(lines[0])
    with pytest.raises(InputError, match=complaint):
        list(read_export(edit(lines), "x.jsonl"))
