"""Imaginary events and real ones never share a log."""

import pytest

import lahar as api
from lahar.cluster.journal import Journal
from lahar.store.log import Log
from tests.support import ROOT, SAMPLES, lahar, lahar_json

DUMP = SAMPLES / "status-dropped" / "dump.yaml.gz"
WORKLOAD = ROOT / "examples" / "workloads" / "node-loss.yaml"
LATER_EVIDENCE = b"{kind: Queue, apiVersion: scheduling.volcano.sh/v1beta1, metadata: {name: late}}"
RUNS = {
    "schedule": lambda real, log: ("schedule", DUMP, "--log", log),
    "simulate": lambda real, log: ("simulate", WORKLOAD, "--log", log),
    "whatif": lambda real, log: ("whatif", "--log", real, "--into", log),
    "demo": lambda real, log: ("demo", "metadata-only", "--log", log),
}


def head(location):
    with Log.open(location) as log:
        return log.head


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    log = tmp_path_factory.mktemp("real") / "real.db"
    lahar_json("import", DUMP, "--log", log)
    return log


@pytest.mark.parametrize("command", RUNS)
def test_a_run_does_not_write_into_a_log_that_holds_history(real, command):
    before = head(real)
    assert lahar(*RUNS[command](real, real)).code == 2
    assert head(real) == before


def test_nor_through_the_environment_or_from_python(real, monkeypatch):
    before = head(real)
    monkeypatch.setenv("LAHAR_LOG", str(real))
    assert lahar("schedule", DUMP).code == 2
    with Log.open(real) as log, pytest.raises(api.LaharError, match="needs a new log"):
        api.schedule([DUMP], log)
    assert head(real) == before


@pytest.mark.parametrize("command", RUNS)
def test_the_log_of_a_run_takes_no_real_events(real, command, tmp_path):
    lahar_json(*RUNS[command](real, kept := tmp_path / "run.db"))
    before = head(kept)
    imported = lahar("import", "-", "--log", kept, stdin=LATER_EVIDENCE)
    assert (imported.code, "hypothetical" in imported.err) == (2, True)
    with Log.open(kept) as log, pytest.raises(api.LaharError, match="hypothetical"):
        Journal(log)
    assert head(kept) == before


def test_a_standby_scheduler_does_not_follow_a_run_that_took_its_empty_log(tmp_path):
    with Log.open(tmp_path / "log.db", create=True) as log:
        standby = Journal(log)
        api.schedule([DUMP], log)
        with pytest.raises(api.LaharError, match="hypothetical"):
            standby.follow()


def test_the_export_of_a_run_goes_only_into_a_log_of_its_own(real, tmp_path):
    lahar_json("whatif", "--log", real, "--into", tmp_path / "run.db")
    (export := tmp_path / "export").write_text(lahar("export", "--log", tmp_path / "run.db").out)
    before = head(real)
    assert lahar("import", export, "--log", real).code == 2
    assert head(real) == before
    assert lahar("import", export, "-", "--log", tmp_path / "mixed.db", stdin=LATER_EVIDENCE).code == 2
    assert not (tmp_path / "mixed.db").exists()
    assert [lahar_json("import", export, "--log", tmp_path / "own.db")["events"] > 0 for _ in range(2)] == [True, False]
