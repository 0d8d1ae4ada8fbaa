"""`simulate` as a user runs it."""

import shutil

import pytest

from lahar.store.log import Log
from tests.support import ROOT, SHARED, lahar, lahar_json, needs_shared

WORKLOAD = ROOT / "examples" / "workloads" / "two-teams.yaml"
FIRST_COME, EVICTING = (ROOT / "examples" / "configs" / f"{name}.yaml" for name in ("first-come", "evicting"))


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    log = tmp_path_factory.mktemp("simulated") / "run.db"
    return log, lahar_json("simulate", WORKLOAD, "--config", EVICTING, "--log", log)


def test_the_log_is_an_ordinary_one(kept):
    log, result = kept
    verified = lahar_json("verify", "--log", log)
    assert verified["ok"]
    assert verified["cycles"] > 10
    evictions = lahar_json("evictions", "--log", log)
    assert len(evictions) == result["evictions"] > 0
    assert {eviction["basis"] for eviction in evictions} == {"decided"}
    state = lahar_json("state", "--log", log, "--at", "00:45:00")
    assert state["queues"]["product"]["allocated"] == state["queues"]["product"]["reported"] != {}
    assert [
        finding for finding in lahar_json("diagnose", "--log", log)["findings"] if finding["verdict"] == "defect"
    ] == []


def test_the_same_inputs_give_the_same_log(kept, tmp_path):
    lahar_json("simulate", EVICTING, WORKLOAD, "--log", tmp_path / "again.db")
    with Log.open(kept[0]) as first, Log.open(tmp_path / "again.db") as second:
        assert first.head == second.head


def test_a_log_or_its_export_is_a_workload_that_gives_the_same_run(kept, tmp_path):
    log, result = kept
    (export := tmp_path / "export").write_text(lahar("export", "--log", log).out)
    for source in (log, export):
        again = lahar_json("simulate", source)
        assert [again[key] for key in ("jobs", "wait", "lost")] == [result[key] for key in ("jobs", "wait", "lost")]
    assert lahar_json("simulate", log, "--config", FIRST_COME)["evictions"] == 0


def test_a_log_that_holds_events_is_not_written_to(kept):
    log, _ = kept
    before = lahar_json("verify", "--log", log)["head"]
    result = lahar("simulate", WORKLOAD, "--log", log)
    assert (result.code, "needs a new log" in result.err) == (2, True)
    assert lahar_json("verify", "--log", log)["head"] == before


def test_a_refused_comparison_leaves_no_new_log(kept, tmp_path):
    taken = shutil.copy(kept[0], tmp_path / "run.2-evicting.db")
    result = lahar("simulate", WORKLOAD, "--config", FIRST_COME, "--config", EVICTING, "--log", tmp_path / "run.db")
    assert (result.code, list(tmp_path.glob("*.db"))) == (2, [taken])


def test_several_configs_stand_side_by_side_and_each_keeps_a_log(tmp_path):
    arguments = "simulate", WORKLOAD, "--config", FIRST_COME, "--config", EVICTING
    runs = lahar_json(*arguments, "--log", tmp_path / "run.db")["runs"]
    assert [(run["name"], bool(run["evictions"])) for run in runs] == [("first-come", False), ("evicting", True)]
    assert [len(lahar_json("evictions", "--log", run["log"])) for run in runs] == [run["evictions"] for run in runs]
    assert ["evictions", "0", str(runs[1]["evictions"])] in [
        line.split() for line in lahar(*arguments).out.splitlines()
    ]


def test_the_text_says_what_stopped_the_run():
    assert "Stopped at the horizon" in lahar("simulate", WORKLOAD, "--until", "1h").out
    assert lahar("simulate", WORKLOAD, "--until", "soon").code == 2


@needs_shared
def test_a_part_of_the_production_trace_simulates_and_verifies(tmp_path):
    rows = (SHARED / "traces" / "openb_pod_list_gpuspec33.csv").read_text().splitlines(keepends=True)
    (pods := tmp_path / "pods").write_text("".join(rows[:201]))
    result = lahar_json(
        "simulate", SHARED / "traces" / "openb_node_list_all_node.csv", pods, "--log", tmp_path / "t.db"
    )
    assert (result["jobs"]["submitted"], result["jobs"]["finished"]) == (200, 200)
    assert lahar_json("verify", "--log", tmp_path / "t.db")["ok"]
