"""One scheduler on a real API server."""

import json
import random
import time
from itertools import count

import pytest
import yaml

from lahar.domain.events.decisions import (
    BindDecided,
    CycleDecided,
    EvictionDecided,
    PodGroupStatusDecided,
)
from lahar.domain.events.podgroup import PodGroupStatusWritten
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.task import BindFailed, TaskBound, TaskEvicted, TaskStarted
from tests.cluster.rig.checks import (
    accepted_binds,
    allocated_cpu,
    assert_verified,
    condition_of,
    entries,
    events,
    notice,
    phase_of,
    placements,
    until_running,
)
from tests.cluster.rig.objects import (
    PREEMPT,
    TIERS,
    gang,
    manifest,
    minimal_crds,
    node,
    path_of,
    pod,
    podgroup,
    priority_class,
    queue,
)
from tests.cluster.rig.programs import until
from tests.support import SHARED, lahar, lahar_json, needs_shared

pytestmark = pytest.mark.live

CLOSED_GATE = """
from lahar.domain.reasons import PluginRefused
from lahar.scheduler import Plugin

class Closed(Plugin):
    def check_valid(self, job):
        return PluginRefused(gate="closed", message="closed for repairs")
"""


def test_a_gang_is_bound_and_reported_as_kubectl_users_expect(plane, daemons, log):
    plane.create(node("a", cpu=2), node("b", cpu=2), *gang("train", pods=3))
    scheduler = daemons.serve(log)

    until(lambda: plane.get("PodGroup", "train").get("status", {}).get("running") == 3, "the group's status")
    until(lambda: allocated_cpu(plane, "default") == allocated_cpu(plane, "root") == "3", "the queues' status")
    assert phase_of(plane, "train") == "Running"
    assert notice(plane, "train", "Scheduled")["message"] == "pod group is ready"
    notice(plane, "train-0", "Scheduled")
    assert f"Successfully assigned ml/train-0 to {placements(plane)['train-0']}" in plane.kubectl(
        "describe", "pod", "train-0", "-n", "ml"
    )
    assert scheduler.get("/healthz") == (200, "ok\n")
    assert scheduler.metric('lahar_writes_total{result="ok",write="bind"}') == 3
    scheduler.stop()

    assert not scheduler.complaints
    assert plane.get("Lease", "lahar-volcano", "lahar")["spec"]["holderIdentity"] == ""
    decided = {entry.position: entry.event.name for entry in entries(log, BindDecided)}
    assert sorted((bound.decision, bound.name) for bound in events(log, TaskBound)) == sorted(decided.items())
    statuses = {entry.position for entry in entries(log, PodGroupStatusDecided)}
    assert {written.decision for written in events(log, PodGroupStatusWritten)} <= statuses
    assert_verified(log)
    assert not lahar_json("diagnose", "--log", log)["findings"]


def volcanos_crds():
    return [yaml.safe_load(path.read_text()) for path in sorted((SHARED / "volcano" / "crds").glob("[bs][ac]*.yaml"))]


@pytest.mark.parametrize(
    "crds",
    [
        pytest.param(minimal_crds, id="without-subresource"),
        pytest.param(lambda: minimal_crds(podgroup_subresource=True), id="with-subresource"),
        pytest.param(volcanos_crds, id="volcanos-own", marks=needs_shared),
    ],
)
def test_status_is_stored_and_a_gang_that_cannot_fit_gets_its_event(plane, daemons, log, crds):
    plane.install(crds())
    plane.create(node("a", cpu=3), *gang("small", pods=1), *gang("large", pods=4))
    scheduler = daemons.serve(log)

    assert notice(plane, "large", "Unschedulable", "4/4 tasks in gang unschedulable")["type"] == "Warning"
    notice(plane, "large-0", "FailedScheduling")
    until(lambda: (phase_of(plane, "small"), phase_of(plane, "large")) == ("Running", "Inqueue"), "both phases")
    until(lambda: allocated_cpu(plane, "default") == "1", "the queue's status")
    assert [each["type"] for each in plane.get("PodGroup", "large")["status"]["conditions"]] == ["Unschedulable"]
    reasons = ["Schedulable", "Schedulable", "Unschedulable", "Unschedulable"]
    pods = [f"large-{index}" for index in range(4)]
    until(lambda: sorted((condition_of(plane, name) or {}).get("reason", "") for name in pods) == reasons, "reasons")
    assert placements(plane) == {"small-0": "a"}
    assert not scheduler.complaints


def test_groups_that_are_deleted_and_recreated_in_mid_cycle_get_no_stray_write(plane, daemons, log):
    plane.create(node("a", cpu=1), *(pod(f"job-{number}-0", f"job-{number}", cpu=2) for number in range(6)))
    scheduler = daemons.serve(log, "--schedule-period", 0).says("Scheduling")

    minimums, pauses = count(2), random.Random(1)

    def churn():
        for number in range(6):
            plane.call("DELETE", path_of("PodGroup", f"job-{number}"))
            # The status of each incarnation quotes its own minimum, so a write that strays would show.
            plane.create(podgroup(f"job-{number}", min_member=next(minimums)))
        time.sleep(pauses.uniform(0, 0.15))
        return scheduler.metric('lahar_writes_total{result="ok",write="podgroup-status"}') >= 60

    until(churn, "sixty writes to land amid the churn", every=0)
    until(lambda: all(group.get("status") for group in plane.list("PodGroup")), "the last incarnations' status")
    scheduler.stop()

    assert not scheduler.complaints
    writes = [each for each in plane.writes_by("lahar-scheduler") if each["objectRef"]["resource"] == "podgroups"]
    stored = [each["responseObject"] for each in writes if each["responseStatus"]["code"] == 200]
    assert len(stored) >= 30
    for group in stored:
        assert group["status"]["conditions"][0]["message"].endswith(f"needs {group['spec']['minMember']}")
    assert_verified(log)


def test_among_24_queues_an_urgent_pod_preempts_in_its_first_cycle_every_time(plane, daemons, log, tmp_path):
    (config := tmp_path / "scheduler.yaml").write_text(PREEMPT)
    queues = [f"team-{number}" for number in range(24)]
    plane.create(node("a", cpu=24), priority_class("low", 10), priority_class("high", 1000), *map(queue, queues))
    plane.create(*(each for name in queues for each in gang(f"{name}-low", 1, name, priority="low")))
    scheduler = daemons.serve(log, "--config", config)
    until_running(plane, 24)

    for name in (urgent := queues[::4]):
        plane.create(*gang(f"{name}-high", 1, name, priority="high"))
        until(lambda name=name: f"{name}-high-0" in placements(plane), "the urgent pod to be bound")
    said = notice(plane, "team-0-low-0", "Evict")["message"]
    assert "because of preempt" in said
    assert "ml/team-0-high-0" in said
    assert "outranks" in notice(plane, "team-0-low", "Evict")["message"]
    scheduler.stop()

    history, cycles = entries(log), entries(log, CycleDecided)
    for name in urgent:
        seen = [
            entry.position for entry in history if entry.event.effect == "create" and f"{name}-high" in entry.event.name
        ]
        first = next(cycle for cycle in cycles if cycle.position > max(seen))
        decisions = [entry.event for entry in history[first.position : first.position + first.event.decisions]]
        assert [each.name for each in decisions if isinstance(each, EvictionDecided)] == [f"ml/{name}-low-0"]
    assert [(each.name, each.beneficiary) for each in events(log, TaskEvicted)] == [
        (f"ml/{name}-low-0", f"ml/{name}-high-0") for name in urgent
    ]
    assert not scheduler.complaints
    assert_verified(log)


def test_pods_that_cannot_be_scheduled_say_why(plane, daemons, log):
    claim = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    plane.create(node("a", cpu=8), *gang("stateful", 1, volumes=claim), *gang("lost", 1, queue="missing"))
    plane.create(pod("orphan", "nowhere"), *gang("foreign", 1, cpu=99, scheduler="other"))
    daemons.serve(log)

    reasons = {
        "stateful-0": "claim is missing",
        "lost-0": "queue missing does not",
        "orphan": "ml/nowhere does not exist",
    }
    for name, reason in reasons.items():
        notice(plane, name, "FailedScheduling", reason)
        assert reason in condition_of(plane, name)["message"]
    assert not placements(plane)
    assert not [each for each in plane.writes_by("lahar-scheduler") if "foreign" in each["objectRef"].get("name", "")]


def test_a_pod_waits_for_its_claim_to_be_bound_and_then_goes_where_its_volume_is(plane, daemons, log):
    def pools(*names):
        return {"nodeSelectorTerms": [{"matchExpressions": [{"key": "pool", "operator": "In", "values": names}]}]}

    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"]}
    volume = {**modes, "capacity": size, "local": {"path": "/data"}, "nodeAffinity": {"required": pools("b", "c", "d")}}
    zonal = {"labels": {"topology.kubernetes.io/zone": "east__north"}}
    claim = {**modes, "resources": {"requests": size}, "volumeName": "disk"}
    plane.create(manifest("PersistentVolume", "disk", metadata=zonal, spec=volume))
    plane.create(manifest("PersistentVolumeClaim", "data", spec=claim))
    for name, zone in {"a": "east", "b": "east", "c": "west", "d": "east"}.items():
        plane.create(node(name, cpu=8, pool=name, **{"topology.kubernetes.io/zone": zone}))
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": pools("a", "c", "d")}}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    plane.create(*gang("train", 4, affinity=affinity, volumes=volumes))
    scheduler = daemons.serve(log)
    notice(plane, "train-0", "FailedScheduling", "claim is not bound")

    plane.patch("PersistentVolumeClaim", "data", {"status": {"phase": "Bound"}}, "/status")
    until(lambda: len(events(log, TaskStarted)) == 4, "the pods to run")

    assert set(placements(plane).values()) == {"d"}
    assert not scheduler.complaints
    assert_verified(log)


def test_the_config_is_reloaded_and_a_broken_one_is_not(plane, daemons, log, tmp_path):
    (config := tmp_path / "scheduler.yaml").write_text(f"actions: enqueue\n{TIERS}")
    plane.create(node("a", cpu=1), *gang("train", pods=1))
    scheduler = daemons.serve(log, "--config", config)
    notice(plane, "train", "Unschedulable", "no allocate action")

    config.write_text(f"actions: enqueue, alocate\n{TIERS}")
    scheduler.says("Keeping the config in force")
    config.write_text(json.dumps(manifest("ConfigMap", "config", data={"volcano-scheduler.conf": PREEMPT})))
    until_running(plane, 1)

    assert [len(changed.policy.actions) for changed in events(log, PolicyChanged)] == [1, 3]
    assert_verified(log)


def test_an_installed_plugin_takes_part_once_the_config_names_it(plane, daemons, log, tmp_path, monkeypatch):
    (package := tmp_path / "gates-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: gates\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[lahar.plugins]\nclosed = gates:Closed\n")
    (tmp_path / "gates.py").write_text(CLOSED_GATE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (config := tmp_path / "scheduler.yaml").write_text(PREEMPT)
    scheduler = daemons.serve(log, "--config", config).says("Using the config")

    config.write_text("actions: enqueue, allocate\ntiers: [{plugins: [{name: gang}, {name: closed}]}]")
    scheduler.says("Using the config", times=2)
    plane.create(node("a", cpu=1), *gang("train", pods=1))

    notice(plane, "train-0", "FailedScheduling", "closed for repairs")
    assert not placements(plane)


def test_a_refused_bind_is_recorded_shown_and_tried_again(plane, daemons, log):
    plane.create(node("a", cpu=1), *gang("train", pods=1))
    with plane.forbidding("lahar-scheduler", "pods/binding"):
        scheduler = daemons.serve(log)
        notice(plane, "train-0", "FailedScheduling", "The bind to a was refused")
        plane.patch("Node", "a", {"spec": {"unschedulable": True}})
        plane.create(node("b", cpu=1))
        until(lambda: events(log, BindDecided)[-1].node == "b", "a decision for the other node")
    until_running(plane, 1)
    scheduler.stop()

    failure = events(log, BindFailed)[0]
    assert (failure.code, failure.decision) == (403, entries(log, BindDecided)[0].position)
    assert len(scheduler.complaints) == 1
    assert (accepted_binds(plane), placements(plane)) == ({"train-0": 1}, {"train-0": "b"})


def test_sigterm_finishes_the_binds_that_were_decided(plane, daemons, log):
    plane.create_many([*(node(f"n{number}", cpu=100) for number in range(3)), *gang("wide", pods=300)])
    daemons.serve(log).says("Decided 300 binds").stop()

    assert len(placements(plane)) == len(events(log, TaskBound)) == 300


def test_a_restart_after_a_crash_does_not_wait_for_its_own_old_lease(plane, daemons, log):
    daemons.serve(log, "--lease-duration", 3600).says("Leading, in epoch 1").kill()
    daemons.serve(log, "--lease-duration", 3600).says("Leading, in epoch 2")
    daemons.serve(log, "--lease-duration", 3600).says("Standing by")


def test_a_cluster_without_volcano_is_refused(plane, log):
    plane.uninstall("PodGroup")
    result = lahar("serve", "--kubeconfig", plane.kubeconfig("lahar-scheduler"), "--log", log)
    assert result.code == 2
    assert "podgroups cannot be read" in result.err
    assert "Is Volcano installed?" in result.err
