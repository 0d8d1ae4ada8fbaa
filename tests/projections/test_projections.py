import sqlite3
from contextlib import closing
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lahar.domain.cluster import Cluster
from lahar.domain.events.queue import QueueCreated
from lahar.domain.events.task import EvictionExplained, TaskBound, TaskCreated, TaskEvicted
from lahar.domain.instants import SECOND
from lahar.domain.resources import nonzero
from lahar.domain.specs import PodSpec, QueueSpec
from lahar.projections import database, projector, snapshots
from lahar.projections.audit import FOLDS
from lahar.projections.projector import Projector
from lahar.projections.usage import NODE_USAGE, QUEUE_ALLOCATIONS, UsageFold
from lahar.replay.core.recording import Recording
from lahar.replay.state import state_at
from lahar.replay.verification import verify
from lahar.store.log import Log
from tests.histories import histories

cuts = st.lists(st.integers(1, 40), max_size=3)


@pytest.fixture(autouse=True, scope="module")
def _frequent_snapshots():
    with patch.object(snapshots, "MIN_INTERVAL", 3):
        yield


def all_rows(tables, upto):
    return {table.name: tables.select(fold, upto, table) for fold in FOLDS for table in fold.tables}


def append_in_pieces(log, events, cuts):
    for cut in sorted({*cuts, len(events)}):
        log.append(events[log.head.position : cut], after=log.head.position)
        with Recording(log) as recording:
            all_rows(recording.projector, recording.head.position)


def latest(rows, position, name, column):
    amounts = {row.resource: getattr(row, column) for row in rows if row.position <= position and row[2] == name}
    return {resource: amount for resource, amount in sorted(amounts.items()) if amount}


def described(cluster):
    """Its aggregates, and what it folds across streams."""
    members = {task.group: dict(cluster.members(task.group)) for task in cluster.tasks.values() if task.group}
    return cluster, members, {node: dict(cluster.residents(node)) for node in cluster.occupied_nodes()}


@given(histories(), cuts)
def test_incremental_state_equals_a_cold_rebuild_equals_snapshot_plus_tail(events, cuts):
    with Log.temporary() as log:
        append_in_pieces(log, events, cuts)
        incremental = Cluster()
        with Recording(log) as recording:
            for position, event in enumerate(events, 1):
                incremental.apply(event)
                cold = Cluster.of(entry.event for entry in log.read(upto=position))
                assert described(incremental) == described(cold) == described(recording.state(position))
                assert described(snapshots.restore(snapshots.take(incremental))) == described(incremental.copy())


@given(histories(), cuts)
def test_tables_that_grew_with_the_log_equal_rebuilt_ones_at_any_position(events, cuts):
    with Log.temporary() as log:
        append_in_pieces(log, events, cuts)
        with Recording(log) as recording:
            for upto in {len(events), *(cut for cut in cuts if cut < len(events))}:
                with closing(Projector(log, None)) as rebuilt:
                    assert all_rows(recording.projector, upto) == all_rows(rebuilt, upto)


@given(histories(), cuts)
def test_projections_agree_with_aggregates(events, cuts):
    with Log.temporary() as log:
        append_in_pieces(log, events, cuts)
        seconds = [entry.logged_at // SECOND for entry in log.read()] + [None]
        with Recording(log) as recording:
            queues, nodes = recording.rows(UsageFold, QUEUE_ALLOCATIONS), recording.rows(UsageFold, NODE_USAGE)
            for position in range(1, len(events) + 1):
                state = state_at(recording, position)
                ends_a_second = seconds[position - 1] != seconds[position]
                for column in ["requested", "allocated", "reported", "capability"] + ["deserved"] * ends_a_second:
                    for name in {row.queue for row in queues} | set(state.queues):
                        expected = getattr(state.queues.get(name), column, None) or {}
                        assert latest(queues, position, name, column) == nonzero(expected), (position, name, column)
                for column in "used", "allocatable":
                    for name in {row.node for row in nodes} | set(state.nodes):
                        expected = getattr(state.nodes.get(name), column, None) or {}
                        assert latest(nodes, position, name, column) == nonzero(expected)


def pod(name, **spec):
    return TaskCreated(uid=name, name=name, occurred_at=1, spec=PodSpec(request={"cpu": 1000}, **spec))


EVICTION = [pod("ml/low"), pod("ml/high", group="ml/urgent"), TaskEvicted(uid="ml/low", name="ml/low", occurred_at=2)]


@pytest.fixture
def log(tmp_path):
    with Log.open(tmp_path / "log.db", create=True) as log:
        log.append(EVICTION * 4, after=0)
        assert len(evicted(log)) == 4
        yield log


def evicted(log):
    with Recording(log) as recording:
        assert list(recording.state().tasks) == ["ml/low", "ml/high"]
        return recording.eviction_rows()


def edit(log, statement):
    with closing(sqlite3.connect(database.path_for(log))) as projections, projections:
        assert projections.execute(statement).rowcount != 0


@pytest.mark.parametrize(
    "damage",
    [
        lambda log: database.path_for(log).unlink(),
        lambda log: database.path_for(log).write_bytes(b"rubbish" * 1000),
        lambda log: database.path_for(log).write_bytes(database.path_for(log).read_bytes()[:5000]),
        lambda log: edit(log, "DROP TABLE eviction_versions"),
        lambda log: edit(log, "UPDATE snapshots SET cluster = 'rubbish'"),
        lambda log: edit(log, "UPDATE checkpoints SET position = 999"),
        lambda log: (database.path_for(log).unlink(), database.path_for(log).mkdir()),
    ],
)
def test_a_damaged_projection_file_heals(log, damage):
    before = evicted(log)
    damage(log)
    assert evicted(log) == before


def test_tables_of_another_log_or_other_code_are_not_believed(log, tmp_path, monkeypatch):
    with Log.open(tmp_path / "other.db", create=True) as other:
        other.append(EVICTION[:2] * 6, after=0)
        database.path_for(other).write_bytes(database.path_for(log).read_bytes())
        assert evicted(other) == []
    edit(log, "DELETE FROM eviction_versions")
    monkeypatch.setattr(projector, "code_hash", lambda: "other")
    assert len(evicted(log)) == 4


def test_a_locked_projection_file_is_stood_in_for(log, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.01)
    log.append(EVICTION, after=12)
    with closing(sqlite3.connect(database.path_for(log))) as other:
        other.execute("BEGIN IMMEDIATE")
        assert len(evicted(log)) == 5


def test_verify_names_an_edited_table_and_discards_it(log):
    edit(log, "UPDATE eviction_versions SET node = 'elsewhere' WHERE position = 6")
    assert "evictions differs from the log at position 6" in verify(log).problems[0]
    assert verify(log).ok


def test_later_evidence_completes_an_eviction(log):
    explained = EvictionExplained(uid="ml/low", name="ml/low", occurred_at=2, action="preempt", beneficiary="ml/high")
    log.append([explained], after=12)
    assert {(row.action, row.beneficiary, row.beneficiary_podgroup) for row in evicted(log)} == {
        ("preempt", "ml/high", "ml/urgent")
    }
    with closing(sqlite3.connect(database.path_for(log))) as tables:
        shown = tables.execute("SELECT position, beneficiary FROM evictions").fetchall()
    assert shown == [(position, "ml/high") for position in (3, 6, 9, 12)]


def test_a_parent_queue_holds_what_its_children_hold():
    with Log.temporary() as log:
        events = [
            pod("ml/a", group="ml/g", queue="leaf"),
            TaskBound(uid="ml/a", name="ml/a", occurred_at=1, node="n"),
            QueueCreated(uid="1", name="leaf", occurred_at=1, spec=QueueSpec(parent="team")),
            QueueCreated(uid="2", name="team", occurred_at=1, spec=QueueSpec()),
            QueueCreated(uid="3", name="root", occurred_at=1, spec=QueueSpec()),
        ]
        log.append(events, after=0)
        with Recording(log) as recording:
            rows = recording.rows(UsageFold, QUEUE_ALLOCATIONS)
            for queue in "leaf", "team", "root":
                assert (
                    state_at(recording).queues[queue].allocated == latest(rows, 5, queue, "allocated") == {"cpu": 1000}
                )
