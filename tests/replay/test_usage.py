import csv
import io
from contextlib import contextmanager

import pytest

from lahar.domain.constraints import Taint
from lahar.domain.events.gaps import GapMarked
from lahar.domain.instants import EPOCH, MINUTE, parse_duration
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.resources import GPU
from lahar.projections import ledger
from lahar.projections.audit import differences
from lahar.replay import usage as usage_module
from lahar.replay.core.recording import Recording
from lahar.replay.usage import usage
from lahar.simulation.scenario import SimulationScenario, play
from lahar.store.log import Log
from lahar.testing.scenarios import amounts
from tests.simulation.workloads import CLASSES, EVICTING, at, job, node, queue, run, steps_of
from tests.support import SAMPLES, SHARED, lahar, lahar_json, needs_shared

TWO_TEAMS = (
    *(node("a"), queue("x", guarantee=amounts(cpu=8, memory="8Gi", gpu=2)), queue("y")),
    *(job("first", "10m", gpu=4, replicas=2, queue="x"), at("1m", job("second", "5m", gpu=2, queue="y"))),
)


@contextmanager
def recorded(*parts, policy=INSTALLED_POLICY, until="20m", location=None):
    with Log.open(location, create=True) if location else Log.temporary() as log:
        play(SimulationScenario(steps_of(*parts), policy), log, parse_duration(until))
        with Recording(log) as recording:
            yield recording


def gpus(result):
    return {row.name: row for row in result.rows if row.resource == GPU}


def test_each_queue_has_what_it_used_and_waited_for():
    with recorded(*TWO_TEAMS) as recording:
        whole, part = usage(recording), usage(recording, since="00:02:00", until="00:04:00")
        by_namespace = usage(recording, "namespace")
    assert (gpus(whole)["x"].used, gpus(whole)["y"].used) == (8 * 600, 2 * 300)
    assert (gpus(by_namespace)["ml"].used, gpus(by_namespace)["ml"].deserved) == (5400, None)
    x, y = gpus(part).values()
    assert (x.used, x.deserved, x.guaranteed, x.waited) == (8 * 120, 8 * 120, 2 * 120, 0)
    assert (y.used, y.deserved, y.guaranteed, y.waited) == (0, 0, 0, 2 * 120)
    assert [(each.name, each.started, each.not_started, each.max) for each in part.waits] == [("y", 0, 1, 180)]
    assert [(each.name, each.started, each.max) for each in whole.waits] == [("x", 1, 1), ("y", 1, 542)]


def test_a_broken_gang_loses_all_its_work_as_in_a_simulation_and_the_loss_has_its_cause():
    urgent = at("5m", job("urgent", "1m", gpu=4, queue="y"))
    parts = node("a"), queue("x"), queue("y"), job("gang", "1h", gpu=4, replicas=2, queue="x"), urgent
    with recorded(*parts, policy=EVICTING) as recording:
        result = usage(recording)
    assert [(each.name, each.caused_by, each.evictions, each.lost[GPU]) for each in result.losses] == [
        ("x", "y", 1, 8 * 300)
    ]
    assert gpus(result)["x"].lost == run(*parts, policy=EVICTING).report.lost.resource_seconds[GPU]


HALF_FULL = node("a"), node("b"), job("one", gpu=5), job("two", gpu=5)


@pytest.mark.parametrize(
    ("cause", "idle", "parts"),
    [
        ("fragmentation", 4, [*HALF_FULL, at("10s", job("late", gpu=4))]),
        ("too_few", 6, [*HALF_FULL, at("10s", job("late", gpu=8))]),
        ("caps", 2, [node("a"), queue("q", capability=amounts(gpu=1)), job("late", gpu=2, queue="q")]),
        ("constraints", 3, [node("a", taints=(Taint(key="reserved"),)), job("late", gpu=3)]),
        ("constraints", 3, [node("a", cordoned=True), job("late", gpu=3)]),
    ],
)
def test_idle_gpus_are_put_down_to_what_keeps_the_job_from_them(cause, idle, parts):
    with recorded(*parts, *CLASSES) as recording:
        (found,) = usage(recording, since="00:00:20", until="00:00:30").idle_while_waiting
    assert getattr(found, cause) == found.total == idle * 10


def test_time_that_the_recorder_missed_is_listed_and_not_counted():
    events = run(*TWO_TEAMS).events
    gap = GapMarked(occurred_at=EPOCH + 5 * MINUTE, about="pod", since=EPOCH + 2 * MINUTE, cause="expired")
    with Log.temporary() as log:
        log.append(sorted([*events, gap], key=lambda event: event.occurred_at), 0)
        with Recording(log) as recording:
            whole, inside = usage(recording), usage(recording, since="00:03:00", until="00:04:00")
    assert [(each.cause, each.until - each.since) for each in whole.gaps] == [("missed", 3 * MINUTE)]
    assert gpus(whole)["x"].used == 8 * 420
    assert (gpus(inside)["x"].used, inside.idle_while_waiting) == (None, None)


def test_stored_stretches_give_what_a_fresh_fold_gives_while_the_log_grows(tmp_path, monkeypatch):
    urgent = (at(f"{n}m", job(f"j{n}", "90s", gpu=3, priority_class="high")) for n in range(1, 9))
    events = run(node("a"), *CLASSES, job("long", "10m", gpu=4, replicas=2), *urgent, policy=EVICTING).events
    periods = [{}, {"since": "00:03:10", "until": "00:07:20"}]
    with Log.open(tmp_path / "log.db", create=True) as log, Log.temporary() as other:
        other.append(events, 0)
        with Recording(other) as recording:
            fresh = [usage(recording, **period) for period in periods]
        for module in ledger, usage_module:
            monkeypatch.setattr(module, "STRETCH", 17)
        for part in events[:100], events[100:]:
            log.append(part, log.head.position)
            with Recording(log) as recording:
                usage(recording)
        with Recording(log) as recording:
            assert [usage(recording, **period) for period in periods] == fresh
            assert recording.projector.checkpoint_of(ledger.LedgerFold) > 100
            assert differences(recording.projector) == []
    assert fresh[0].losses


@pytest.mark.parametrize("evidence", ["healthy/dump.yaml.gz", "metadata-only/audit.log.gz"])
def test_a_snapshot_or_bare_names_give_no_figures(tmp_path, evidence):
    lahar("import", SAMPLES / evidence, "--log", log := tmp_path / "log.db")
    result = lahar_json("usage", "--log", log)
    assert (result["seconds_counted"], result["idle_while_waiting"]) == (0, None)
    assert {row["used"] for row in result["rows"]} <= {None}
    assert "unknown" in lahar("usage", "--log", log).out


def test_csv_keeps_names_as_text(tmp_path):
    names = ["=1+1", "007", "1e5", "mar-1", "true", "a;=b", "marketing"]
    parts = [node("a"), *map(queue, names), *(job(f"j{n}", "9s", queue=name) for n, name in enumerate(names))]
    with recorded(*parts, location=tmp_path / "log.db"):
        rows = csv.DictReader(io.StringIO(lahar("usage", "--log", tmp_path / "log.db", "-o", "csv").out))
    assert {row["name"]: row["used"] for row in rows if row["resource"] == GPU} == dict.fromkeys(
        ["'=1+1", "'007", "'1e5", "'mar-1", "'true", r"a\x3b=b", "marketing"], "9"
    )


@needs_shared
def test_the_gpu_time_of_a_busy_cluster(tmp_path):
    lahar("import", SHARED / "recordings-1.15" / "busy", "--log", log := tmp_path / "log.db")
    rows = [row for row in lahar_json("usage", "--log", log)["rows"] if row["resource"] == GPU]
    assert {row["name"]: row["used"] for row in rows} == {"prod": 546, "batch": 491, "research": 997}
    assert sum(row["evictions"] for row in rows) == 9
