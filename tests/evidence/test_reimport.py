"""Importing into a log that already holds something."""

from pathlib import Path

import pytest

from lahar.domain.errors import LaharError
from lahar.replay.importing.importer import import_evidence
from lahar.store.export import export_lines
from lahar.store.log import Log
from tests.evidence.making import CONFIG, Importer, call, documents, listing, node, pod, preemption, queue
from tests.evidence.test_audit import EVICTED, STARTED, running


def exported(imported):
    with Log.open(imported.log) as log:
        return b"".join(export_lines(log)).decode().rstrip()


@pytest.fixture
def other(tmp_path):
    (tmp_path / "other").mkdir()
    return Importer(tmp_path / "other")


def test_a_later_overlapping_rotation_adds_only_what_is_new(imported):
    imported(first=STARTED)(second=STARTED[1:] + EVICTED)
    assert imported.story() == ["created", "bound", "started", "evicted", "deleted"]
    assert imported(renamed=STARTED[:2]).result.events == 0


def test_a_later_rotation_may_be_the_first_to_show_an_old_object(imported):
    imported(first=STARTED)(second=[call(30, "patch", "nodes", "a", answer=node("a", "n", 20, -900))])
    assert list(imported.state().nodes) == ["a"]


def test_an_earlier_rotation_is_refused_with_the_command_that_replays_everything(imported):
    earlier = [call(2, "create", "queues", "q", answer=queue("q", "q", 11, 2))]
    before = exported(imported(second=EVICTED))
    with pytest.raises(LaharError, match="first:1: queue q changed at") as refusal:
        imported(first=earlier)
    assert refusal.value.command == f"lahar replay {imported.folder}/second {imported.folder}/first --log new.db"
    assert exported(imported) == before


def test_the_schedulers_log_may_explain_an_eviction_afterwards(imported):
    imported(audit=STARTED + EVICTED)(log=preemption(20))
    assert imported.one("task.eviction-explained").beneficiary == "ml/urgent-0"
    assert imported.one("task.evicted").action == "preempt"
    assert imported(log=preemption(20)).result.events == 0


def test_a_later_dump_adds_the_difference(imported):
    imported(first=listing(running(12), pod("ml/done", "2", 11, 0)))
    imported(second=listing(running(30, deleting=300), pod("ml/new", "3", 31, 310)))
    assert {name: task.status for name, task in imported.state().tasks.items()} == {
        "ml/new": "Pending",
        "ml/p": "Releasing",
    }


def test_kinds_may_be_imported_one_after_another(imported):
    imported(pods=listing(running(12)))(nodes=listing(node("a", "n", 2, -900)))
    assert imported.state().nodes["a"].allocatable["cpu"] == 8000


def test_a_manifest_in_the_log_merges_with_the_object_seen_later(imported):
    imported(submitted=documents(pod()))(dump=listing(running(12)))
    assert imported.story() == ["created", "bound", "started"]
    assert imported(dump=listing(running(12))).result.events == 0


def test_an_edited_file_and_its_undoing_each_take_effect(imported):
    for weight in (1, 5, 1):
        assert imported(queue=documents(queue(weight=weight))).state().queues["q"].spec.weight == weight
    for action in ("preempt", "reclaim", "preempt"):
        assert imported(config=CONFIG.replace("preempt", action)).state().policy.actions[-1] == action


def test_an_export_reproduces_the_log_once(imported, other):
    export = exported(imported(audit=STARTED + EVICTED, log=preemption(20), config=CONFIG))
    assert exported(other(export=export)) == export
    assert other(export=export).result.events == 0


def test_an_export_may_be_continued_by_other_files(imported, other):
    other(export=exported(imported(first=STARTED)), second=EVICTED)
    assert exported(other) == exported(imported(second=EVICTED))


def test_an_export_of_another_history_is_refused(imported, other):
    with pytest.raises(LaharError, match="export:2: this export is of another history"):
        other(audit=EVICTED)(export=exported(imported(audit=STARTED)))


def test_a_uid_that_only_a_later_rotation_shows_makes_no_second_pod(imported):
    imported(first=[call(0, "create", "pods", "ml/p")])
    imported(second=[call(9, "create", "pods/binding", "ml/p", uid="1")])
    assert imported.story() == ["created", "bound"]


def test_events_that_are_only_kept_are_those_that_a_log_would_hold():
    dump, kept = Path(__file__).parents[2] / "logs/samples/preempt-priority", []
    added = import_evidence([dump], None, keep=kept).events
    with Log.temporary() as log:
        assert import_evidence([dump], log).events == added > 0
        assert [entry.event for entry in log.read()] == kept
