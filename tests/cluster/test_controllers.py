"""One story beside Volcano's real controllers, told with `serve` and with vc-scheduler. Both must show the same."""

import os
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.cluster.conftest import available
from tests.cluster.rig.checks import assert_verified
from tests.cluster.rig.control_plane import ControlPlane
from tests.cluster.rig.daemons import Daemon, Daemons
from tests.cluster.rig.objects import manifest, node, pod, priority_class, queue
from tests.cluster.rig.programs import free_port, until
from tests.cluster.rig.volcano import install_volcano_crds, start_volcano_scheduler, volcano_folders

GPU = "nvidia.com/gpu"
CONFIG = """actions: enqueue, allocate, preempt, backfill
tiers:
- plugins: [{name: priority}, {name: gang, enablePreemptable: false}, {name: conformance}]
- plugins: [{name: predicates}, {name: proportion}, {name: nodeorder}]
"""

pytestmark = [
    pytest.mark.live,
    pytest.mark.skipif(
        not os.environ.get("VOLCANO_BIN"), reason="VOLCANO_BIN does not name the folder of Volcano 1.15's binaries"
    ),
]


@pytest.fixture
def plane(tmp_path):
    """A control plane of its own, with Volcano's CRDs and controllers, which open no port."""
    with available(ControlPlane, tmp_path) as plane:
        install_volcano_crds(plane)
        plane.kubectl("create", "-f", volcano_folders()[1].resolve().parents[1] / "jobflow" / "bases")
        flags = "--leader-elect=false", "--enable-healthz=false", "--enable-metrics=false"
        command = volcano_folders()[0] / "vc-controller-manager", f"--kubeconfig={plane.kubeconfig('admin')}", *flags
        controllers = Daemon(command, tmp_path / "controllers.out")
        yield plane
        controllers.kill()


@pytest.fixture(params=["vc-scheduler", "serve"])
def metrics(request, plane, tmp_path):
    """Runs one of the schedulers, and gives a way to read its metrics."""
    address = f"127.0.0.1:{free_port()}"
    if request.param == "serve":
        (config := tmp_path / "scheduler.yaml").write_text(CONFIG)
        daemon = Daemons(plane, tmp_path).serve(tmp_path / "log.db", "--config", config, "--listen-address", address)
    else:
        daemon = start_volcano_scheduler(plane, CONFIG, "--enable-metrics=true", f"--listen-address={address}")

    def read():
        with closing(HTTPConnection(address, timeout=30)) as connection:
            connection.request("GET", "/metrics")
            families = text_string_to_metric_families(connection.getresponse().read().decode())
        return {(each.name, *sorted(each.labels.items())): each.value for f in families for each in f.samples}

    yield read
    daemon.kill()
    if request.param == "serve":
        assert_verified(tmp_path / "log.db")


def job(name, pods, priority, *policies):
    """With the defaults that Volcano's webhook would fill in."""
    template = {"spec": pod(name, cpu=2, priority=priority)["spec"]}
    template["spec"]["containers"][0]["resources"]["limits"] = {GPU: 1}
    task = {"name": "w", "replicas": pods, "minAvailable": pods, "maxRetry": 3, "template": template}
    spec = {"schedulerName": "volcano", "queue": "research", "minAvailable": pods, "maxRetry": 3, "tasks": [task]}
    restarts = [{"event": event, "action": "RestartJob"} for event in policies]
    return manifest("Job", name, spec=spec | {"priorityClassName": priority, "policies": restarts})


def shown(plane, name):
    """What kubectl shows of a job, less what depends on timing or on a tie between nodes."""
    status = plane.get("Job", name).get("status", {})
    groups = [each for each in plane.list("PodGroup") if each["metadata"]["name"].startswith(name)]
    group = groups[0].get("status", {}) if groups else {}
    latest = max(group.get("conditions", []), key=lambda each: each["lastTransitionTime"], default={})
    pods = [each for each in plane.list("Pod") if each["metadata"]["name"].startswith(name)]
    return {
        "job": (status.get("state", {}).get("phase"), status.get("retryCount", 0)),
        "group": (group.get("phase"), latest.get("type"), latest.get("reason")),
        "pods": dict(Counter(map(_standing, pods))),
    }


def _standing(pod):
    refusals = (each for each in pod["status"].get("conditions", ()) if each["type"] == "PodScheduled")
    return next((each["reason"] for each in refusals if each["status"] == "False"), pod["status"]["phase"])


def expect(plane, name, **expected):
    with suppress(TimeoutError):
        until(lambda: shown(plane, name) == expected, name, seconds=60, every=0.3)
    assert shown(plane, name) == expected


def expect_allocated(plane, cpu):
    until(lambda: plane.get("Queue", "research")["status"].get("allocated", {}).get("cpu") == cpu, f"{cpu} CPUs in use")


def expect_metrics(metrics, **expected):
    def shown():
        samples, gpus = metrics(), (("resource", GPU),)
        labels = {name: (("queue_name", "research"), *gpus * name.endswith("resources")) for name in expected}
        return {name: samples.get((f"volcano_queue_{name}", *labels[name])) for name in expected}

    with suppress(TimeoutError):
        until(lambda: shown() == expected, "the metrics", seconds=30, every=0.3)
    assert shown() == expected


def end(plane, name, phase):
    plane.patch("Pod", name, {"status": {"phase": phase}}, "/status")


def test_jobs_are_submitted_preempted_restarted_and_completed(plane, metrics):
    ready = "Running", "Scheduled", "tasks in gang are ready to be scheduled"
    waiting = "Inqueue", "Unschedulable", "NotEnoughResources"
    for machine in (node(name, 3) for name in "abc"):
        machine["status"]["allocatable"][GPU] = "2"
        plane.create(machine)
    plane.create(queue("research"))
    plane.create(priority_class("low", 10), priority_class("high", 1000))
    plane.create(priority_class("patient", 1) | {"preemptionPolicy": "Never"})
    until(
        lambda: plane.get("Queue", "research").get("status", {}).get("state") == "Open", "the queue to open", seconds=60
    )

    plane.create(job("sweep", 2, "low", "PodEvicted", "PodFailed"))
    expect(plane, "sweep", job=("Running", 0), group=ready, pods={"Running": 2})
    expect_allocated(plane, "4")
    expect_metrics(metrics, allocated_memory_bytes=2 * 2**30, allocated_scalar_resources=2000, share=1)

    end(plane, "sweep-w-0", "Failed")
    expect(plane, "sweep", job=("Running", 1), group=ready, pods={"Running": 2})

    plane.create(job("urgent", 2, "high"))
    expect(plane, "urgent", job=("Running", 0), group=ready, pods={"Running": 2})
    expect(plane, "sweep", job=("Pending", 2), group=waiting, pods={"Unschedulable": 2})
    expect_allocated(plane, "4")

    expect_metrics(metrics, request_milli_cpu=8000, deserved_milli_cpu=8000)

    for index in range(2):
        end(plane, f"urgent-w-{index}", "Succeeded")
    expect(plane, "urgent", job=("Completed", 0), group=(None, None, None), pods={"Succeeded": 2})
    expect(plane, "sweep", job=("Running", 2), group=ready, pods={"Running": 2})

    for index in range(2):
        end(plane, f"sweep-w-{index}", "Succeeded")
    expect(plane, "sweep", job=("Completed", 2), group=(None, None, None), pods={"Succeeded": 2})
    expect_allocated(plane, "0")

    plane.create(job("large", 4, "patient"))
    expect(plane, "large", job=("Pending", 0), group=waiting, pods={"Schedulable": 3, "Unschedulable": 1})
    notices = {f"{each['involvedObject']['kind']}.{each['reason']}" for each in plane.list("Event")}
    assert {each for each in notices if each.startswith("Pod")} == {
        *("Pod.Scheduled", "Pod.FailedScheduling", "Pod.Evict"),
        *("PodGroup.Scheduled", "PodGroup.Unschedulable", "PodGroup.Evict"),
    }
