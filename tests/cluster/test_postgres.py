"""The log in PostgreSQL."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from lahar.domain.errors import LaharError
from lahar.domain.events.queue import QueueCreated, QueueStateChanged
from lahar.store.chain import first_break
from lahar.store.errors import HeadMoved, LogUnavailable
from lahar.store.format import FORMAT_VERSION
from lahar.store.log import Log
from tests.cluster.rig.objects import gang, node, queue
from tests.cluster.rig.postgres import PASSWORD
from tests.cluster.rig.programs import free_port
from tests.support import lahar, lahar_json

pytestmark = pytest.mark.live


def history(length, queue="research"):
    changes = [QueueStateChanged(uid=queue, name=queue, occurred_at=at, state=f"é{at}") for at in range(1, length)]
    return [QueueCreated(uid=queue, name=queue, occurred_at=0), *changes]


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


def test_it_stores_the_same_chain_as_sqlite(database):
    events = history(2500) + history(3, "prod")
    with Log.open(database, create=True) as shared, Log.temporary() as local:
        for log in shared, local:
            log.append(events[:2], after=0)
            log.append(iter(events[2:]), after=2)
        assert shared.head == local.head
        assert list(shared.read()) == list(local.read())
        assert list(shared.entries([2501, 7])) == list(local.entries([2501, 7]))
        assert [entry.position for entry in shared.read(topics=[QueueCreated.topic])] == [1, 2501]
        assert first_break(shared, 2503) is None


def test_a_failed_append_leaves_no_gap(database):
    def failing():
        yield from history(1500)
        raise LaharError("bad input")

    with Log.open(database, create=True) as log:
        with pytest.raises(LaharError, match="bad input"):
            log.append(failing(), after=0)
        log.append(history(2), after=0)
        assert [(entry.position, entry.version) for entry in log.read()] == [(1, 1), (2, 2)]


def test_a_writer_that_stalls_in_mid_append_blocks_nobody_and_then_loses(database):
    with Log.open(database, create=True) as stalled, Log.open(database) as successor:

        def overtaken():
            yield from history(1500)
            successor.append(history(1, "prod"), after=0)

        with pytest.raises(HeadMoved):
            stalled.append(overtaken(), after=0)
        stalled.append(history(1), after=1)
        assert [entry.event.name for entry in stalled.read()] == ["prod", "research"]


def test_of_replicas_that_start_together_exactly_one_appends_first(database):
    def start(number):
        with Log.open(database, create=True) as log:
            try:
                return log.append(history(50, f"queue-{number}"), after=0)
            except HeadMoved:
                return None

    with ThreadPoolExecutor(6) as pool:
        winners = [head for head in pool.map(start, range(6)) if head]
    with Log.open(database) as log:
        assert winners == [log.head]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE stored_events SET topic = 'x'",
        "DELETE FROM stored_events",
        "TRUNCATE stored_events",
        "INSERT INTO stored_events SELECT * FROM stored_events ON CONFLICT (notification_id) DO UPDATE SET topic = ''",
    ],
)
def test_the_database_refuses_changes(database, statement):
    with Log.open(database, create=True) as log:
        log.append(history(2), after=0)
        with pytest.raises(psycopg.Error, match="append-only"):
            execute(database, statement)
        assert log.is_protected
        execute(database, "ALTER TABLE stored_events DISABLE TRIGGER USER")
        assert not log.is_protected


def test_it_carries_on_after_an_outage(postgres, database):
    with Log.open(database, create=True) as log:
        log.append(history(2), after=0)
        postgres.crash()
        with pytest.raises(LogUnavailable, match="is unavailable"):
            log.append(history(1, "prod"), after=2)
        postgres.start()
        assert log.append(history(1, "prod"), after=2).position == 3


def test_schemas_of_one_database_hold_separate_logs(database):
    execute(database, "CREATE SCHEMA gpu")
    with (
        Log.open(database, create=True) as first,
        Log.open(f"{database}?options=-csearch_path%3Dgpu", create=True) as gpu,
    ):
        first.append(history(3), after=0)
        gpu.append(history(1), after=0)
        assert (first.head.position, gpu.head.position) == (3, 1)
        assert gpu.name.endswith("?options=-csearch_path%3Dgpu")


def test_a_database_that_holds_something_else_is_refused(database):
    assert "holds no log" in lahar("export", "--log", database).err
    assert "no schema" in lahar("export", "--log", f"{database}?options=-csearch_path%3Dmissing").err
    execute(database, "CREATE TABLE stored_events (other text)")
    with pytest.raises(LaharError, match="not a Lahar log"):
        Log.open(database, create=True)


def test_a_second_writer_needs_only_select_and_insert(database):
    with Log.open(database, create=True) as log:
        log.append(history(2), after=0)
    execute(database, f"CREATE ROLE writer LOGIN PASSWORD '{PASSWORD}'")
    execute(database, "GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO writer")
    with Log.open(database.replace("//lahar:", "//writer:"), create=True) as log:
        assert log.append(history(1, "prod"), after=2) == log.head


def test_a_log_takes_the_new_format_with_its_first_new_event(database):
    Log.open(database, create=True).close()
    execute(database, "UPDATE lahar_format SET version = 0")
    with Log.open(database) as log, psycopg.connect(database, autocommit=True) as connection:
        for events, version in ([], 0), (history(1), FORMAT_VERSION):
            log.append(events, after=0)
            assert connection.execute("SELECT max(version) FROM lahar_format").fetchall() == [(version,)]


def test_a_newer_format_is_refused_by_name(database):
    Log.open(database, create=True).close()
    execute(database, "UPDATE lahar_format SET version = 99")
    assert "log format 99" in lahar("export", "--log", database).err


@pytest.mark.parametrize("command", ["demo", "import", "replay", "schedule", "simulate"])
def test_every_command_that_writes_a_log_can_write_it_here(database, command, tmp_path):
    (workload := tmp_path / "workload.json").write_text(
        json.dumps({"kind": "List", "items": [node("a", 1), queue("default"), *gang("train", 2)]})
    )
    result = lahar(command, "healthy" if command == "demo" else workload, "--log", database)
    assert result.code == 0, result.err
    assert PASSWORD not in result.out + result.err
    assert lahar_json("verify", "--log", database)["events"] > 0


def test_a_wrong_password_is_reported_and_not_printed(database):
    result = lahar("export", "--log", database.replace(PASSWORD, "hunter2"))
    assert result.code == 2
    assert "password authentication failed" in result.err
    assert "hunter2" not in result.err


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ops:hunter2@{}/log",
        "postgres://ops:hunter2%40hunter2@{}/log",
        "postgresql://{}/log?user=ops&password=hunter2",
        "postgresql://{}/log?pass%77ord=hunter2&sslpassword=hunter2",
        "postgresql://{}/log?password=hunter2&hunter2",
        "postgresql://ops:hunter2@hunter2@{}/log",
        "postgresql://ops:hunter2%zz@{}/log",
        "postgresql://127.0.0.1:hunter2/hunter2@{}/log",
        "postgresql://{0}?password=hunter2@{0}",
        "postgresql:/ops:hunter2@{}/log",
        "postgresql+psycopg://ops:hunter2@{}/log",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_no_form_of_url_gets_its_password_printed(url):
    result = lahar("export", "--log", url.format(f"127.0.0.1:{free_port()}"))
    assert result.code == 2
    assert "hunter2" not in result.out + result.err


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "lahar.store.postgres_parts", raising=False)
    assert "pip install '.[postgres]'" in lahar("export", "--log", f"postgresql://127.0.0.1:{free_port()}/log").err
