"""The recorder on a real API server."""

import time

import pytest

from lahar.cluster import watching
from lahar.domain.events.gaps import ChangesArrivedLate, GapMarked, WatchesAdvanced
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.task import EvictionExplained, TaskCreated, TaskDeleted
from lahar.domain.events.volcano import SessionOpened
from lahar.domain.events.writes import NoticePosted
from lahar.store.log import Log
from tests.cluster.rig.checks import allocated_cpu, events, folded, notice, phase_of, placements, until_running
from tests.cluster.rig.objects import PREEMPT, gang, manifest, node, pod, priority_class, queue
from tests.cluster.rig.pod_logs import node_with_logs
from tests.cluster.rig.postgres import PASSWORD
from tests.cluster.rig.programs import until
from tests.support import lahar, lahar_json

pytestmark = pytest.mark.live


def snapshot(plane, log, *options):
    return lahar_json("record", "--once", "--kubeconfig", plane.kubeconfig("lahar-recorder"), "--log", log, *options)


def state(log):
    shown = lahar_json("state", "--log", log)
    return {key: shown[key] for key in ("queues", "podgroups", "pods", "nodes")}


def names(log, kind):
    return [event.name for event in events(log, kind)]


def config_map(text):
    return manifest("ConfigMap", "volcano-scheduler-configmap", "volcano-system", data={"volcano-scheduler.conf": text})


def test_a_recorded_history_gives_the_same_state_as_the_audit_log(plane, daemons, log, tmp_path):
    (config := tmp_path / "scheduler.yaml").write_text(PREEMPT)
    recorder = daemons.record(log).says("Recording")
    plane.create(node("a", cpu=4), node("b", cpu=2), queue("team"), priority_class("low", 1), priority_class("high", 9))
    plane.create(config_map(PREEMPT))
    scheduler = daemons.serve(tmp_path / "served.db", "--config", config)
    plane.create(*gang("sweep", 6, "team", min_member=1, priority="low"))
    until_running(plane, 6)
    plane.create(*gang("release", 2, "team", priority="high"), *gang("huge", 1, cpu=9))
    until(lambda: {"release-0", "release-1"} <= placements(plane).keys(), "the preemption")
    until_running(plane, 6)
    plane.patch("Pod", "release-0", {"status": {"phase": "Succeeded"}}, "/status")
    plane.patch("Node", "b", {"status": {"allocatable": {"cpu": "3"}}}, "/status")
    until(lambda: allocated_cpu(plane, "team") == "5" and phase_of(plane, "huge") == "Inqueue", "the statuses")
    notice(plane, "huge", "Unschedulable")
    scheduler.stop()

    (audit := tmp_path / "audit.log").write_bytes(plane.audit_text())
    lahar_json("import", audit, "--log", audited := tmp_path / "audited.db")
    until(lambda: state(log) == state(audited), "the recorder to catch up, while it is read", every=0.5)
    recorder.stop()

    assert state(log) == state(audited) == state(tmp_path / "served.db")
    assert state(log)["queues"]["team"]["allocated"]["cpu"] == 5000
    evicted = [
        sorted((each["pod"], each["action"]) for each in lahar_json("evictions", "--log", it)) for it in (log, audited)
    ]
    assert evicted[0] == evicted[1]
    assert [action for _, action in evicted[0]] == ["preempt", "preempt"]
    assert ("ml/huge", "Unschedulable") in {(each.name, each.reason) for each in events(log, NoticePosted)}
    assert not recorder.complaints
    assert not plane.writes_by("lahar-recorder")
    assert lahar_json("verify", "--log", log)["ok"]


def test_a_snapshot_holds_every_kind_from_paged_lists_and_no_secret(plane, log, monkeypatch):
    monkeypatch.setattr(watching, "PAGE", 2)
    secretive = pod("secretive")
    secretive["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "hunter2"}]
    job = manifest("Job", "train", spec={"tasks": [{"name": "worker", "replicas": 1, "template": secretive}]})
    budget = manifest("PodDisruptionBudget", "guard", spec={"minAvailable": 1, "selector": {}})
    plane.create(node("a", cpu=1), queue("team"), *gang("train", 5), secretive, job, budget, config_map(PREEMPT))

    snapshot(plane, log)

    cluster = folded(log)
    kinds = {"node": 1, "queue": 1, "podgroup": 1, "pod": 6, "vcjob": 1, "pdb": 1, "priorityclass": 2}
    assert {kind: len(cluster.objects(kind)) for kind in kinds} == kinds
    assert all(cluster.coverage.covers(kind, "complete") for kind in kinds)
    assert "preempt" in cluster.policy.actions
    assert "hunter2" not in lahar("export", "--log", log).out


def test_after_a_kill_it_resumes_with_nothing_missed_or_repeated(plane, daemons, log):
    recorder = daemons.record(log).says("Recording")
    plane.create(pod("before"), config_map(PREEMPT))
    plane.delete("Pod", "before")
    until(lambda: names(log, TaskDeleted) and names(log, PolicyChanged), "the first changes")
    recorder.kill()
    plane.create(pod("meanwhile"))
    plane.delete("Pod", "meanwhile")

    snapshot(plane, log)

    assert names(log, TaskCreated) == names(log, TaskDeleted) == ["ml/before", "ml/meanwhile"]
    assert [each.precision for each in events(log, TaskDeleted)] == ["exact", "neighbour"]
    assert len(events(log, PolicyChanged)) == 1
    assert not events(log, GapMarked)


def test_what_happened_while_it_was_down_raises_no_false_alarm(plane, daemons, log, tmp_path):
    plane.create(node("a", cpu=4), queue("default"), config_map(PREEMPT), *gang("early", 1))
    scheduler = daemons.serve(tmp_path / "served.db")
    until(lambda: allocated_cpu(plane, "default") == "1", "the queue's status")
    snapshot(plane, log)
    plane.create(*gang("train", 2))
    until(lambda: phase_of(plane, "train") == "Running" and allocated_cpu(plane, "default") == "3", "the statuses")
    scheduler.stop()
    time.sleep(6)  # Longer than the grace that `diagnose` gives.

    snapshot(plane, log)

    assert events(log, ChangesArrivedLate)
    assert not lahar_json("diagnose", "--log", log)["findings"]


def test_after_410_gone_it_lists_again_and_marks_the_gap(plane, daemons, log):
    plane.create(pod("kept"), pod("deleted"), pod("replaced"))
    recorder = daemons.record(log).says("Recording")
    recorder.pause()
    # A restarted API server holds no changes from before its start.
    for _ in range(2):
        plane.kill_api_server()
        plane.start_api_server()
        if plane.get("Pod", "deleted"):
            plane.delete("Pod", "deleted")
            plane.delete("Pod", "replaced")
            plane.create(pod("replaced"), pod("new"))
    recorder.wake()

    until(lambda: "ml/new" in names(log, TaskCreated), "the difference")
    assert {name: task.uid for name, task in folded(log).tasks.items()} == {
        f"ml/{each['metadata']['name']}": each["metadata"]["uid"] for each in plane.list("Pod")
    }
    assert sorted(names(log, TaskDeleted)) == ["ml/deleted", "ml/replaced"]
    [gap] = [each for each in events(log, GapMarked) if each.about == "pod"]
    assert "410" in gap.cause
    assert gap.since < gap.occurred_at


def test_it_rolls_over_to_files_that_start_from_a_snapshot(plane, daemons, tmp_path):
    plane.create(node("a", cpu=1), pod("first"))
    recorder = daemons.record(log := tmp_path / "flight.db", "--roll-at", "64Ki", "--keep", 2).says("Recording")
    made = ["ml/first"]

    def grow():
        plane.create(pod(f"p{len(made)}"))
        made.append(f"ml/p{len(made)}")
        return log.is_symlink() and log.readlink().name >= "flight.000003.db"

    until(grow, "two rollovers", every=0.05)
    until(lambda: len(folded(log).tasks) == len(made), "the last pod")
    recorder.stop()

    older, newest = sorted(tmp_path.glob("flight.0*.db"))
    assert log.resolve() == newest
    assert sorted(state(log)["pods"]) == sorted(made)
    assert "ml/first" in state(older)["pods"]
    assert folded(older).now >= events(newest, WatchesAdvanced)[0].occurred_at
    assert all(lahar_json("verify", "--log", each)["ok"] for each in (older, newest))


def test_volcanos_log_names_the_beneficiary_of_an_eviction(plane, daemons, log):
    with node_with_logs(plane, "a") as klog:
        volcano = pod("volcano-scheduler-0", nodeName="a")
        volcano["metadata"] |= {"namespace": "volcano-system", "labels": {"app": "volcano-scheduler"}}
        plane.create(volcano, pod("victim", nodeName="a"), pod("urgent"))
        recorder = daemons.record(log, "--follow-log").says("Following the log of volcano-system/volcano-scheduler-0")
        klog.write("session.go", "Open Session 1 with <2> Job and <1> Queues")
        klog.write("preempt.go", "Considering Task <ml/urgent> on Node <a>.")
        klog.write("preempt.go", "Try to preempt Task <ml/victim> for Task <ml/urgent>")
        klog.write("statement.go", "Committing operations ...")
        klog.write("cache.go", "Evicting pod ml/victim, because of preempt")
        read = klog.requests + 2
        until(lambda: klog.requests >= read and events(log, SessionOpened), "the lines to be sent twice")
        mark = {"type": "Ready", "status": "False", "reason": "Evict", "message": "Pod is evicted, because of preempt"}
        plane.patch("Pod", "victim", {"status": {"conditions": [mark]}}, "/status")
        plane.delete("Pod", "victim")
        until(lambda: events(log, EvictionExplained), "the eviction")
        recorder.stop()

    [eviction] = lahar_json("evictions", "--log", log)
    assert (eviction["pod"], eviction["for"], eviction["basis"]) == ("ml/victim", "ml/urgent", "observed")
    assert [each.actor for each in events(log, SessionOpened)] == ["volcano-scheduler-0"]


def test_a_kind_that_it_may_not_read_is_left_unknown(plane, log):
    kubeconfig = plane.kubeconfig("lahar-recorder")
    with plane.forbidding("lahar-recorder", "nodes"):
        result = lahar("record", "--once", "--kubeconfig", kubeconfig, "--log", log)
    assert (result.code, "Going on without nodes" in result.err) == (0, True)
    assert not folded(log).coverage.covers("node", "names")
    assert folded(log).coverage.covers("pod", "complete")


@pytest.mark.parametrize(("user", "cause"), [("nobody", "pods cannot be read"), ("stranger", "does not accept")])
def test_credentials_that_cannot_read_pods_are_refused(plane, log, user, cause):
    result = lahar("record", "--once", "--kubeconfig", plane.kubeconfig(user), "--log", log)
    assert (result.code, cause in result.err) == (2, True)


def test_the_servers_certificate_is_checked_unless_the_kubeconfig_says_not_to(plane, log):
    def result(trust):
        return lahar("record", "--once", "--kubeconfig", plane.kubeconfig("lahar-recorder", trust), "--log", log)

    assert "certificate verify failed" in result({"insecure-skip-tls-verify": False}).err
    assert result({"insecure-skip-tls-verify": True})[::2] == (0, "")


def test_the_log_of_another_cluster_is_refused(plane, log):
    with Log.open(log, create=True) as foreign:
        foreign.append([WatchesAdvanced(occurred_at=0, cluster="elsewhere", versions={"pods": 1})], after=0)
    result = lahar("record", "--once", "--kubeconfig", plane.kubeconfig("lahar-recorder"), "--log", log)
    assert (result.code, "another cluster" in result.err) == (2, True)
    assert len(events(log)) == 1


def test_every_command_reads_a_recording_in_postgresql(plane, database, tmp_path):
    plane.create(node("a", cpu=1), queue("default"), *gang("train", 2))
    assert snapshot(plane, database)["events"] == len(events(database))
    plain = ("state", "events", "evictions", "diagnose", "verify", "export", "tables", "whatif")
    for command in (*plain, "why pg ml/train", f"report {tmp_path}/page.html"):
        result = lahar(*command.split(), "--log", database)
        assert result.code == 0, result.err
        assert PASSWORD not in result.out + result.err
    assert PASSWORD not in (tmp_path / "page.html").read_text()
