"""Kubernetes objects read into specs and statuses."""

import pytest

from lahar.domain.cluster import Cluster
from lahar.domain.constraints import HostPort, Requirement
from lahar.evidence.kubernetes.config import read_config
from lahar.evidence.kubernetes.objects import read_object
from lahar.evidence.kubernetes.transitions import Stamp, events_for, events_for_deletion
from tests.evidence.making import CONFIG, at, node, pod


def container(name="c", **requests):
    return {"name": name, "resources": {"requests": requests}}


def spec_of(status=None, metadata=None, **spec):
    manifest = {"kind": "Pod", "metadata": {"name": "p", **(metadata or {})}, "spec": spec, "status": status}
    return read_object(manifest).spec


def test_a_limit_stands_in_for_a_missing_request():
    resources = {"requests": {"cpu": 0.5}, "limits": {"cpu": "2", "memory": "1.5Gi", "nvidia.com/gpu": 1}}
    request = spec_of(containers=[{"resources": resources}]).request
    assert request == {"cpu": 500, "memory": 3 * 2**29, "nvidia.com/gpu": 1, "pods": 1}


def test_an_init_container_runs_beside_the_sidecars_before_it():
    sidecar = {**container("s", cpu="1"), "restartPolicy": "Always"}
    spec = spec_of(containers=[container(cpu="2")], initContainers=[sidecar, container("i", cpu="4")])
    assert spec.request["cpu"] == 5000


def test_pod_level_requests_replace_the_sum_and_overhead_comes_last():
    spec = spec_of(
        containers=[container(cpu="1", memory="1Ki")], resources={"requests": {"cpu": "3"}}, overhead={"cpu": "250m"}
    )
    assert spec.request == {"cpu": 3250, "memory": 1024, "pods": 1}


@pytest.mark.parametrize(("wanted", "reason", "counted"), [("1", "", 2000), ("9", "", 9000), ("9", "Infeasible", 2000)])
def test_a_resizing_container_counts_as_the_larger_of_its_sizes(wanted, reason, counted):
    status = {
        "containerStatuses": [container(cpu="2")],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    assert spec_of(status, containers=[container(cpu=wanted)]).request["cpu"] == counted


def test_scores_count_an_unset_request_as_kubernetes_does():
    assert spec_of(containers=[container(cpu="1")]).scoring_request == {"cpu": 1000, "memory": 200 * 2**20}


def test_constraints_are_read_with_the_api_servers_defaults():
    term = {"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["run"]}
    constraints = spec_of(
        metadata={"labels": {"run": 7}},
        containers=[{"ports": [{"containerPort": 80}]}],
        hostNetwork=True,
        nodeSelector={"gpu": True},
        affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
    ).constraints
    assert constraints.host_ports == (HostPort(port=80),)
    assert constraints.node_selector == (Requirement(key="gpu", values=("true",)),)
    assert constraints.required_anti_affinity[0].selector.requirements == (Requirement(key="run", values=("7",)),)


def test_claims_on_volumes_and_devices_hold_no_pod():
    volumes = [{"persistentVolumeClaim": {"claimName": "data"}}]
    spec = spec_of(containers=[container()], volumes=volumes, resourceClaims=[{"name": "gpu"}])
    assert spec.unmodelled == ()


def test_nothing_secret_is_kept():
    secretive = {**container(), "env": [{"name": "KEY", "value": "hunter2"}], "args": ["hunter2"], "image": "hunter2"}
    assert "hunter2" not in repr(spec_of(metadata={"annotations": {"token": "hunter2"}}, containers=[secretive]))


def test_a_job_gets_its_admission_defaults():
    template = {"spec": {"containers": [container(cpu="1")]}}
    tasks = [
        {"replicas": 3, "template": template},
        {"name": "ps", "replicas": 2, "minAvailable": 1, "template": template},
    ]
    manifest = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "j"}}
    spec = read_object({**manifest, "spec": {"tasks": tasks}}).spec
    assert (spec.queue, spec.min_available, spec.max_retry) == ("default", 4, 3)
    assert [(role.name, role.template.scheduler_name) for role in spec.roles] == [
        ("default0", "volcano"),
        ("ps", "volcano"),
    ]


@pytest.mark.parametrize(("api", "kind"), [("batch/v1", "Job"), ("scheduling.x-k8s.io/v1alpha1", "PodGroup")])
def test_another_projects_kind_of_the_same_name_is_not_ours(api, kind):
    assert read_object({"apiVersion": api, "kind": kind, "metadata": {"name": "x"}}) is None


def test_a_bad_quantity_names_its_object():
    with pytest.raises(ValueError, match=r"pod default/p: memory: '4GB' is not a Kubernetes quantity"):
        spec_of(containers=[container(memory="4GB")])


def test_a_config_maps_data_wins_over_its_last_applied_annotation():
    stale = {"kubectl.kubernetes.io/last-applied-configuration": CONFIG.replace(", preempt", "")}
    manifest = {"kind": "ConfigMap", "metadata": {"annotations": stale}, "data": {"volcano-scheduler.conf": CONFIG}}
    assert read_config(manifest).actions == ("enqueue", "allocate", "preempt")
    assert read_config({"kind": "ConfigMap", "data": {"app.yaml": "tiers: [gold]"}}) is None


def see(cluster, manifest, events_of=events_for):
    events = events_of(cluster, read_object(manifest), Stamp(at(0)))
    for event in events:
        cluster.apply(event)
    return [event.topic.split(".")[1] for event in events]


def test_each_version_gives_only_what_changed():
    cluster = Cluster()
    assert see(cluster, pod(uid="1")) == ["created"]
    assert see(cluster, pod(uid="1", node="a", phase="Running")) == ["bound", "started"]
    assert see(cluster, marked := pod(uid="1", node="a", phase="Running", evicted="reclaim")) == []
    assert see(cluster, marked, events_for_deletion) == ["evicted", "deleted"]


def test_a_new_uid_replaces_the_old_bearer_of_the_name():
    cluster = Cluster()
    see(cluster, pod(uid="1", node="a"))
    assert see(cluster, pod(uid="2")) == ["deleted", "created"]
    assert see(cluster, pod(uid="1"), events_for_deletion) == []


def test_a_nodes_changes_are_told_one_by_one():
    cluster = Cluster()
    see(cluster, node())
    status = {"allocatable": {"cpu": "4"}, "conditions": [{"type": "Ready", "status": "Unknown"}]}
    changed = {**node(), "spec": {"unschedulable": True}, "status": status}
    assert see(cluster, changed) == ["resized", "cordoned", "readiness-changed"]
