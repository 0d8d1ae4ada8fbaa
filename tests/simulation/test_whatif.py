import gzip

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

from lahar.domain.cluster import Cluster
from lahar.domain.errors import LaharError
from lahar.domain.instants import EPOCH, MINUTE
from lahar.domain.specs import Owner
from lahar.replay.importing.importer import ImportOptions, import_evidence
from lahar.simulation.formats.writing import workload_yaml
from lahar.simulation.history.reading import read_history
from lahar.simulation.reports import report_of
from lahar.simulation.scenario import play
from lahar.simulation.workload import Delete, Drain, Finish, IssueCommand
from lahar.testing.scenarios import amounts
from tests.histories import histories
from tests.simulation.workloads import CLASSES, EVICTING, at, group, job, node, on, pod, queue, role, runs, steps_of
from tests.support import ROOT, SAMPLES, lahar, lahar_json

FIRST_COME = ROOT / "examples" / "configs" / "first-come.yaml"
CONTENDED = node("a"), job("first", "1h", gpu=8), at("1m", job("second", "10m", gpu=8))


def imported(tmp_path, *paths):
    import_evidence(paths, str(tmp_path / "incident.db"), ImportOptions())
    return tmp_path / "incident.db"


def shifts(result):
    return {difference.name: difference.starts_later_by for difference in result.differences}


@pytest.mark.parametrize("moment", [None, "00:00:11", "00:00:13", "00:02:01", "00:05:30"])
def test_with_nothing_changed_our_own_history_is_retraced_from_any_moment(rerun, moment):
    owner = Owner(kind="ReplicaSet", name="web", uid="u", api_group="apps")
    result = rerun(
        *(node("a"), node("b", gpu=2), *CLASSES, queue("q")),
        job("sweep", run=runs("2m", start_up="4s"), roles=[role(replicas=2, gpu=4, minimum=1)], priority_class="low"),
        pod("web", gpu=2, owner=owner, run=runs(recreated=True)),
        at("10s", job("urgent", "30s", gpu=4, priority_class="high")),
        at("1m", pod("daemon", "1m", gpu=0, node="a", scheduler_name="default-scheduler")),
        at("2m", Drain("b")),
        at("3m", IssueCommand("queue", "q", "close")),
        at("4m", group("g", 2, queue="q")),
        *(at("4m", pod(f"g-{index}", "1m", group="ml/g")) for index in range(2)),
        at("5m", job("stopped", "1h")),
        at("6m", IssueCommand("vcjob", "ml/stopped", "abort")),
        at("7m", IssueCommand("queue", "q", "open")),
        at("8m", Delete("pod", "ml/web")),
        policy=EVICTING,
        at=moment,
    )
    assert result.differences == []
    assert result.unchanged.timeline == result.happened.timeline
    assert result.unchanged.utilisation == result.happened.utilisation
    assert result.agreement.same_start == result.agreement.jobs > 0


def test_another_node_lets_the_waiting_job_start_at_once(rerun):
    result = rerun(*CONTENDED, change=[node("b")])
    assert shifts(result) == {"ml/second": -3541}
    assert [(edit.subject, edit.effect) for edit in result.edits] == [("node/b", "added")]


def test_from_a_later_moment_a_running_pod_has_only_the_rest_of_its_time_left(rerun):
    result = rerun(*CONTENDED, change=[node("b")], at="00:30:00")
    first, second = result.changed.timeline
    assert first.ended_at == result.happened.timeline[0].ended_at
    assert second.started_at - EPOCH == pytest.approx(30 * MINUTE, rel=0.001)


def test_a_changed_field_survives_the_historys_own_edits(rerun):
    history = node("a"), queue("q"), at("5s", queue("q", weight=3)), at("1m", job("j", "1m", gpu=4, queue="q"))
    result = rerun(*history, change=[queue("q", capability=amounts(gpu=2))])
    assert result.edits[0].fields == ("capability",)
    assert (result.changed.jobs.waiting, result.unchanged.jobs.completed) == (1, 1)


def test_a_job_that_arrives_later_is_changed_when_it_arrives_and_keeps_its_run_time(rerun):
    result = rerun(node("a"), job("first", "1h", gpu=6), CONTENDED[2], change=[job("second", gpu=2)])
    second = result.changed.timeline[1]
    assert (second.submitted_at, second.ended_at - second.started_at) == (EPOCH + MINUTE, 10 * MINUTE)
    assert shifts(result)["ml/second"] < -3000


def test_a_deleted_job_never_arrives_and_an_unknown_one_is_refused(rerun):
    assert rerun(*CONTENDED, change=[Delete("vcjob", "ml/second")]).changed.jobs.submitted == 1
    with pytest.raises(LaharError, match="node/z"):
        rerun(*CONTENDED, change=[Delete("node", "z")])


def test_a_clean_up_is_not_replayed_on_a_job_that_runs_later(rerun):
    history = node("a"), node("b"), job("x", "9m", gpu=8), job("y", "10m", gpu=8), at("11m", Delete("vcjob", "ml/y"))
    result = rerun(*history, change=[Delete("node", "b")], until=30 * MINUTE)
    assert result.changed.jobs.completed == 2


def test_a_group_that_is_cleaned_up_just_before_its_pod_is_seen_to_finish_still_gets_its_turn(rerun):
    gang = at("1s", group("g")), at("1s", pod("p", "60s", gpu=8, group="ml/g")), at("60s", Delete("podgroup", "ml/g"))
    result = rerun(
        node("a"), node("b"), pod("first", "5m", gpu=8), *gang, change=[Delete("node", "b")], until=9 * MINUTE
    )
    assert result.changed.jobs.completed == 2


PYTORCH_JOB = Owner(kind="PyTorchJob", name="vit", uid="u", api_group="kubeflow.org")
AWAITS_ADMISSION = at("1m", group("vit", 2, min_resources=amounts(gpu=8), owner=PYTORCH_JOB))


def test_a_group_that_was_never_admitted_gets_pods_from_its_minimum_once_it_is(rerun):
    result = rerun(*CONTENDED[:2], AWAITS_ADMISSION, change=[node("b")], stop=10 * MINUTE)
    assert [(job.name, job.unchanged.outcome, job.changed.wait) for job in result.differences] == [
        ("ml/vit", "waiting", 1)
    ]
    assert [(each.code, each.names) for each in result.assumptions] == [("pods-assumed", ("ml/vit",))]


def test_pods_that_an_operator_made_after_admission_follow_the_reruns_admission(rerun):
    pods = [at("1h3s", pod(f"vit-{index}", "5m", gpu=4, group="ml/vit")) for index in range(2)]
    assert shifts(rerun(*CONTENDED[:2], AWAITS_ADMISSION, *pods, change=[node("b")])) == {"ml/vit": -3541}


def test_run_times_that_the_log_does_not_show_are_owned_up_to(rerun):
    elastic = job("elastic", "4m", roles=[role(replicas=3, gpu=4, minimum=1)])
    result = rerun(
        node("a"),
        elastic,
        job("long", "1h", gpu=0),
        job("huge", "1s", gpu=9),
        change=[node("b", gpu=16)],
        stop=5 * MINUTE,
    )
    assert result.run_times == {"observed": 2, "estimated": 1, "still_running": 1, "never_started": 1}
    huge = next(difference for difference in result.differences if difference.name == "ml/huge")
    assert (huge.changed.started_at is not None, huge.run_time_known) == (True, False)


def test_without_preemption_the_urgent_gang_of_a_real_incident_waits(tmp_path):
    log = imported(tmp_path, SAMPLES / "preempt-priority")
    before = lahar_json("verify", "--log", log)["head"]
    result = lahar_json("whatif", "--runs", "5", "--log", log, "--config", FIRST_COME, "--into", tmp_path / "new.db")
    assert [len(result["evictions"][run]) for run in ("happened", "unchanged", "changed")] == [2, 2, 0]
    release = result["differences"][0]
    assert (release["name"], release["changed"]["outcome"]) == ("ml/release", "waiting")
    assert all(lahar_json("verify", "--log", result[run]["log"])["ok"] for run in ("changed", "unchanged"))
    assert "1 job no longer starts" in lahar("whatif", "--runs", "5", "--log", log, "--config", FIRST_COME).out
    assert lahar("whatif", "--runs", "5", "--log", log, "--into", log).code == 2
    assert lahar_json("verify", "--log", log)["head"] == before


def test_history_is_rerun_as_its_release_and_an_upgrade_is_a_change(tmp_path):
    result = lahar_json("whatif", "--volcano-version", "1.15", "--log", imported(tmp_path, SAMPLES / "reclaim-queues"))
    assert result["happened"]["evictions"] == result["unchanged"]["evictions"] > result["changed"]["evictions"]
    assert result["change"] == ["Volcano 1.15"]


def test_watch_streams_without_the_jobs_are_enough(tmp_path):
    folder = SAMPLES / "preempt-priority"
    log = imported(tmp_path, *folder.glob("watch-*"), folder / "scheduler.yaml")
    result = lahar_json("whatif", "--runs", "5", "--log", log)
    assert (result["unchanged"]["evictions"], result["unchanged"]["jobs"]["running"]) == (2, 2)
    changed = lahar_json("whatif", "--runs", "5", "--log", log, "--config", FIRST_COME)
    assert [(job["name"], job["run_time_known"]) for job in changed["differences"]] == [
        ("ml/release", False),
        ("ml/sweep", False),
    ]


def test_a_finished_job_whose_podgroup_is_not_in_the_dump_counts_once(tmp_path):
    result = lahar_json("whatif", "--log", imported(tmp_path, SAMPLES / "healthy" / "dump.yaml.gz"), "--at", "1")
    assert [result[run]["jobs"]["submitted"] for run in ("happened", "unchanged")] == [2, 2]
    assert result["happened"]["wait"]["never_started"] == 0


def test_evictions_that_the_assumed_config_cannot_make_are_pointed_out(tmp_path):
    log = imported(tmp_path, SAMPLES / "preempt-priority" / "audit.log.gz")
    result = lahar_json("whatif", "--runs", "5", "--log", log)
    assert (result["happened"]["evictions"], result["unchanged"]["evictions"]) == (2, 0)
    assert result["assumptions"][0]["code"] == "config-assumed"
    assert lahar("whatif", "--runs", "5", "--log", log).out.startswith(result["doubts"][0])


def audit_without(tmp_path, *words):
    folder = SAMPLES / "preempt-priority"
    lines = gzip.decompress((folder / "audit.log.gz").read_bytes()).decode().splitlines(keepends=True)
    (audit := tmp_path / "audit.log").write_text("".join(line for line in lines if not any(w in line for w in words)))
    return imported(tmp_path, audit, folder / "scheduler.yaml")


def about_priorities(result):
    return {each["code"]: each["names"] for each in result["assumptions"] if each["code"].startswith("priority")}


def test_priorities_are_read_off_pods_where_the_log_lacks_the_classes(tmp_path):
    result = lahar_json("whatif", "--log", audit_without(tmp_path, '"resource":"priorityclasses"'))
    assert (result["happened"]["evictions"], result["unchanged"]["evictions"]) == (2, 2)
    assert about_priorities(result) == {"priority-implied": ["high", "low"]}


def test_a_priority_that_nothing_shows_casts_doubt_on_the_rerun(tmp_path):
    result = lahar_json("whatif", "--log", audit_without(tmp_path, '"resource":"priorityclasses"', "release-worker"))
    assert about_priorities(result)["priority-unknown"] == ["high"]


def test_a_lone_snapshot_is_run_forward(tmp_path):
    log = imported(tmp_path, SAMPLES / "status-dropped" / "dump.yaml.gz")
    (big := tmp_path / "big.yaml").write_text(workload_yaml(steps_of(node("big-1"), node("big-2"))))
    result = lahar_json("whatif", "--runs", "5", "--log", log, "--apply", big)
    assert (result["unchanged"]["jobs"]["waiting"], result["changed"]["jobs"]["waiting"]) == (1, 0)
    assert result["agreement"]["jobs"] == 0


def test_a_log_that_shows_no_sizes_is_refused_with_what_to_collect(tmp_path):
    result = lahar("whatif", "--log", imported(tmp_path, SAMPLES / "metadata-only" / "audit.log.gz"))
    assert (result.code, "kubectl get nodes" in result.err) == (2, True)


@given(histories(), st.integers(3, 12))
def test_an_untidy_history_can_be_rerun_and_is_left_as_it_was(events, position):
    cluster = Cluster.of(events[:position])
    try:
        history = read_history(cluster, cluster.now, events[position:])
    except LaharError:
        reject()
    first, second = (
        report_of(play(history.scenario(1).under(EVICTING)).metrics, "", ending="settled") for _ in range(2)
    )
    assert first == second
    assert cluster == Cluster.of(events[:position])
    assert all(part >= 0 for part in report_of(history.happened, "", ending="recorded").utilisation.values())


def test_a_change_that_names_a_queue_or_class_that_nothing_defines_is_noted(rerun):
    known = job("known", queue="old", priority_class="low"), job("too", queue="new"), queue("new")
    result = rerun(*CONTENDED, *CLASSES, queue("old"), change=[*known, job("x", queue="odl", priority_class="lwo")])
    assert [note.rpartition(": ")[2] for note in result.notes if "no manifest defines" in note] == ["odl.", "lwo."]


@pytest.mark.parametrize("ending", [Finish("ml/g-0"), Delete("node", "a")])
def test_a_gang_that_is_submitted_again_under_its_name_is_a_new_job(rerun, ending):
    submission = group("g"), pod("g-0", "1h", group="ml/g")
    result = rerun(
        *(node("a"), *submission, at("1m", ending), at("2m", node("b"))),
        *(at("3m", action) for action in (Delete("pod", "ml/g-0"), Delete("podgroup", "ml/g"))),
        *(at("4m", order) for order in submission),
    )
    assert len(result.happened.timeline) == 2
    assert result.unchanged.timeline == result.happened.timeline


def test_a_job_that_the_change_makes_fail_is_in_the_verdict(tmp_path):
    frail = job("frail", "1h", gpu=8, max_retry=1, policies=on("PodEvicted", "RestartJob"))
    (workload := tmp_path / "workload.yaml").write_text(workload_yaml(steps_of(node("a"), frail, at("2h", node("b")))))
    (change := tmp_path / "change.yaml").write_text(workload_yaml(steps_of(at("1m", Drain("a")))))
    lahar("simulate", workload, "--log", tmp_path / "run.db")
    text = lahar("whatif", "--log", tmp_path / "run.db", "--apply", change).out
    assert "1 job fails that otherwise would not" in text
    assert ["of", "them", "failed", "0", "0", "1", "worse"] in [line.split() for line in text.splitlines()]
