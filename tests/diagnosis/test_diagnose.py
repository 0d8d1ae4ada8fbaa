"""The command, on the bundled recordings and on logs that Lahar wrote itself; and the frame around the rules."""

import gzip
import html
import re
from importlib.metadata import EntryPoint

import pytest

from lahar.domain.errors import LaharError
from lahar.domain.policy import INSTALLED_POLICY
from lahar.replay.diagnosis import Examination, available_rules, catalogue, diagnose_events
from lahar.testing.scenarios import gang, given, node, queue, running
from tests.diagnosis.support import a_config, a_job, a_node, a_queue, judged, of, replayed, unchecked, verdicts
from tests.evidence.making import klog
from tests.support import ROOT, SAMPLES, SHARED, lahar, lahar_json, needs_shared


@pytest.fixture
def replay(tmp_path):
    def run(sample, *patterns):
        paths = [path for pattern in patterns or ["*"] for path in (SAMPLES / sample).glob(pattern)]
        return lahar_json("replay", *paths, "--log", tmp_path / f"{len(list(tmp_path.iterdir()))}.db")

    return run


def alarms(result):
    return [finding["summary"] for finding in result["findings"] if finding["verdict"] != "policy"]


@pytest.mark.parametrize("files", ["*", "audit*", "volcano*", "watch*", "*.yaml*"])
def test_a_healthy_cluster_raises_no_alarm(replay, files):
    assert alarms(replay("healthy", files)) == []


SHORT = "resource is not sufficient to do operation: <cpu 16000.00> sub <cpu 20000.00>"


@pytest.mark.parametrize(
    "observed",
    [
        f'Observed a panic: &errors.errorString{{s:"{SHORT}"}} ({SHORT})',
        f'"Observed a panic" panic="{SHORT}" panicGoValue="&errors.errorString{{s:\\"{SHORT}\\"}}" stacktrace=<',
    ],
    ids=["older", "structured"],
)
def test_a_crash_comes_first_and_once(tmp_path, observed):
    opened = "Open Session abc with <1> Job and <1> Queues"
    lines = [klog(1, opened), klog(2, observed, "runtime.go", "E"), f"panic: {SHORT} [recovered]", klog(60, opened)]
    (path := tmp_path / "scheduler.log").write_text("\n".join([*lines, f"panic: {SHORT}\n"]))
    (crash,) = lahar_json("replay", path, "--log", tmp_path / "log.db")["crashes"]
    assert (crash["cause"], crash["sources"]) == (SHORT, ["scheduler.log:2"])
    text = lahar("diagnose", "--log", tmp_path / "log.db").out
    assert re.match(rf"The scheduler crashed at [\d:]+02, and again up to [\d:]+00: {SHORT}\n", text)
    assert text.count("reported-error") == 1
    lahar("report", tmp_path / "page.html", "--log", tmp_path / "log.db")
    assert f"The scheduler crashed: {html.escape(SHORT)}" in (tmp_path / "page.html").read_text()


def test_the_lost_preemptor(replay):
    result = replay("multi-queue-preempt")
    (finding,) = of(result, "missed-preemption")
    assert (finding["subject"], finding["verdict"]) == ("podgroup/ml/urgent", "defect")
    assert "ten cycles earlier" in finding["summary"]
    assert finding["related"] == ["pod/ml/team-7-steady-1"]
    assert "PR 5270; fixed in 1.12.4, 1.13.3 and 1.14.2" in " ".join(finding["details"])
    assert any(source.startswith("volcano-scheduler-0.log.gz:") for source in finding["sources"])
    assert len(alarms(result)) == 1


def test_the_schedulers_log_alone_makes_it_a_suspicion(replay):
    assert judged(replay("multi-queue-preempt", "volcano*"), "missed-preemption") == {"podgroup/ml/urgent": "suspected"}


@needs_shared
def test_skips_between_cycles_that_found_no_victim_are_no_missed_chance(tmp_path):
    log = SHARED / "recordings" / "busy-cluster" / "volcano-scheduler-0.log.gz"
    (finding,) = of(lahar_json("replay", log, "--log", tmp_path / "busy.db"), "missed-preemption")
    assert finding["summary"].startswith("Preempt skipped PodGroup ml/train-30 in 5 cycles in a row")


def test_the_default_config_is_not_blamed_where_pods_were_preempted(replay):
    result = replay("multi-queue-preempt", "audit*")
    assert result["findings"] == []
    assert "missed-preemption" in unchecked(result)


def test_three_replicas_fight_over_a_queue(replay):
    assert alarms(replay("multi-scheduler-allocated")) == [
        "Queue pdcpu holds 10 CPUs in 10 pods, but 3 writers kept reporting 2 or 6:"
        " volcano-scheduler-0, volcano-scheduler-1 and volcano-scheduler-2."
    ]


def test_a_dump_and_a_scheduler_log_do_not_show_that_anything_lasted(replay):
    result = replay("multi-scheduler-allocated", "*.yaml*", "volcano*")
    assert {finding["verdict"] for finding in result["findings"]} == {"suspected"}
    assert "useless-eviction" in unchecked(result)


def test_nor_do_two_snapshots(tmp_path):
    def snapshot(minute):
        job = a_job(f"at-{minute}", gpu=1, on="a", metadata={"creationTimestamp": f"2026-03-14T09:{minute}:00Z"})
        return [a_node("a"), a_queue("default", allocated=7), *job]

    log = replayed(tmp_path, a_config(), snapshot(10))["log"]
    (later := tmp_path / "later").mkdir()
    replayed(later, snapshot(30))
    result = lahar_json("replay", later / "0.yaml", "--log", log)
    assert judged(result, "queue-allocated-mismatch") == {"queue/default": "suspected"}


@pytest.mark.parametrize(("files", "verdict"), [("*", "defect"), ("dump*", "suspected")])
def test_dropped_statuses(replay, files, verdict):
    result = replay("status-dropped", files)
    assert judged(result, "status-dropped") == {"podgroup/e2e/filler": verdict, "podgroup/e2e/too-big": verdict}
    assert len(alarms(result)) == 2


def test_one_pasted_error_line(tmp_path):
    log = gzip.decompress((SAMPLES / "stale-podgroup-update" / "volcano-scheduler-0.log.gz").read_bytes())
    line = next(line for line in log.splitlines() if b"Failed to update job" in line and b"Precondition" in line)
    result = lahar("replay", "-", "--log", tmp_path / "log.db", "--check", stdin=line)
    assert result.code == 1
    assert "DEFECT  write-to-deleted  podgroup/video/clip-14" in result.out
    assert "No decision was harmed." in result.out


@pytest.mark.parametrize("workload", ["two-teams.yaml", "node-loss.yaml"])
@pytest.mark.parametrize("config", ["evicting.yaml", "first-come.yaml"])
def test_our_own_scheduler_commits_no_defect(tmp_path, workload, config):
    examples, log = ROOT / "examples", tmp_path / "log.db"
    lahar_json("simulate", examples / "workloads" / workload, "--config", examples / "configs" / config, "--log", log)
    assert alarms(lahar_json("diagnose", "--log", log)) == []


@pytest.mark.parametrize("cycles", [1, 3])
def test_what_schedule_has_placed_is_not_reported_as_waiting(tmp_path, cycles):
    assert alarms(replayed(tmp_path, a_config(), a_node("a"), a_queue("default"), a_job("x", 2)))
    lahar_json("schedule", tmp_path / "0.yaml", "--cycles", cycles, "--log", tmp_path / "scheduled.db")
    assert lahar_json("diagnose", "--log", tmp_path / "scheduled.db")["findings"] == []


def test_like_findings_fold_in_the_text_unless_all_are_asked_for(tmp_path):
    log = replayed(tmp_path, *([a_node(f"n{n}", gpu=1), *a_job(f"x{n}", on=f"n{n}")] for n in range(30)))["log"]
    folded, whole = (lahar("diagnose", "--log", log, *flags).out for flags in ([], ["--all"]))
    assert (folded.count("node-overcommitted"), whole.count("node-overcommitted")) == (1, 30)
    assert "and 27 more" in folded
    assert len(folded.splitlines()) < 24


@pytest.mark.parametrize(("flags", "cause"), [(["--rule", "nope"], "no rule nope"), (["--grace", "soon"], "--grace")])
def test_bad_options(tmp_path, flags, cause):
    result = lahar("diagnose", "--log", replayed(tmp_path, a_node("a"))["log"], *flags)
    assert (result.code, cause in result.err) == (2, True)


def test_asking_after_every_event_changes_no_answer():
    cluster = (
        given(node("a", gpu=8), running("long", gpu=1))
        .configure(INSTALLED_POLICY)
        .submit(gang("big", gpu=8, priority=9))
    )
    for number in range(4):
        cluster.wait(10).add(gang(f"small-{number}", gpu=1)).cycle()
    examination = Examination()
    for event, following in zip(cluster.events, [*cluster.events[1:], None], strict=True):
        examination.hear(event)
        if following is None or following.occurred_at > event.occurred_at:
            findings = examination.findings()
    assert {"starvation", "missed-preemption"} <= {finding.rule for finding in findings}
    assert tuple(findings) == diagnose_events(cluster.events).findings


class TestOwnRules:
    @pytest.fixture
    def install(self, monkeypatch, tmp_path):
        example = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "rules.md").read_text(), re.DOTALL)[1]
        (tmp_path / "my_rules.py").write_text(example)
        monkeypatch.syspath_prepend(tmp_path)

        def install(value):
            monkeypatch.setattr(catalogue, "entry_points", lambda group: [EntryPoint("mine", value, group)])
            available_rules.cache_clear()

        yield install
        available_rules.cache_clear()

    def test_the_documented_rule_runs_through_its_entry_point(self, install):
        install("my_rules:ClosedButBusy")
        cluster = given(node("a"), queue("old", state="Closed"), running("x", cpu=1, queue="old"))
        assert verdicts(cluster, "closed-but-busy", after=60) == {"queue/old": "policy"}

    @pytest.mark.parametrize("value", ["my_rules:Missing", "my_rules:Judgement"])
    def test_a_broken_entry_point_is_named(self, install, value):
        install(value)
        with pytest.raises(LaharError, match=f"mine = {value}"):
            available_rules()


@pytest.mark.parametrize(("flags", "verdict"), [([], "suspected"), (["--volcano-version", "1.12.4"], "policy")])
def test_the_release_can_be_given_to_diagnose(tmp_path, flags, verdict):
    pods = a_job("x", on="a", pod={"containers": [{"resources": {"limits": {"volcano.sh/vgpu-memory": 8000}}}]})
    capped = a_queue("default", capability={"volcano.sh/vgpu-memory": 3000})
    log = replayed(tmp_path, a_config(), a_node("a"), capped, pods)["log"]
    assert judged(lahar_json("diagnose", "--log", log, *flags), "queue-over-capability") == {"queue/default": verdict}


@pytest.mark.parametrize(("release", "remedy"), [("1.12.3", "Upgrade"), ("1.15.1", "Report it")])
def test_the_given_release_overrides_the_one_in_the_log(tmp_path, release, remedy):
    log = tmp_path / "log.db"
    lahar_json("import", SAMPLES / "multi-queue-preempt", "--volcano-version", "1.12.1", "--log", log)
    result = lahar_json("diagnose", "--log", log, "--rule", "missed-preemption", "--volcano-version", release)
    assert result["findings"][0]["remedy"].startswith(remedy)
