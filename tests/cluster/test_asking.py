"""`why` on a live cluster in one step, with an administrator's rights and with a team's."""

import json
import os
import subprocess
import sys

import pytest

from lahar import Recording
from lahar.replay.core.releases import release_of
from tests.cluster.rig.objects import gang, manifest, node, path_of, podgroup, queue
from tests.cluster.rig.programs import program, until
from tests.support import lahar, lahar_json

pytestmark = pytest.mark.live

RBAC = "/apis/rbac.authorization.k8s.io/v1"
OWN = ("pods", "podgroups", "jobs", "events")
CONFIG = "actions: enqueue, allocate\ntiers: [{plugins: [{name: gang}, {name: predicates}, {name: proportion}]}]"


def in_default(each):
    return {**each, "metadata": {**each["metadata"], "namespace": "default"}}


@pytest.fixture
def busy(plane, tmp_path, monkeypatch):
    """Another team holds 6 of the 8 CPUs that queue research may use, and ml/train needs 4."""
    monkeypatch.chdir(tmp_path)
    plane.create(
        node("a", 16),
        queue("research", capability={"cpu": "8"}),
        manifest("ConfigMap", "volcano-scheduler-configmap", "volcano-system", data={"volcano-scheduler.conf": CONFIG}),
        *map(in_default, gang("rival", 1, "research", cpu=6, nodeName="a")),
    )
    template = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "2"}}}]}}
    plane.create(manifest("Job", "train", spec={"queue": "research", "tasks": [{"replicas": 2, "template": template}]}))
    uid = plane.get("Job", "train")["metadata"]["uid"]
    group = podgroup(f"train-{uid}", 2, "research")
    owner = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "train", "uid": uid, "controller": True}
    group["metadata"]["ownerReferences"] = [owner]
    group["spec"]["minResources"] = {"cpu": "4"}
    plane.create({**group, "status": {"phase": "Pending"}})
    running = {"spec": {"minResources": {"cpu": "6"}}, "status": {"phase": "Running", "running": 1}}
    plane.patch("PodGroup", "rival", running, namespace="default")
    plane.patch("Queue", "research", {"status": {"state": "Open", "allocated": {"cpu": "6"}}}, "/status")
    yield plane
    for kind in "Pod", "PodGroup":
        plane.call("DELETE", path_of(kind, namespace="default"), {"gracePeriodSeconds": 0})


@pytest.fixture
def allow(plane):
    """Gives user nobody some rights, and returns its kubeconfig."""
    scopes = [f"{RBAC}/namespaces/ml/role", f"{RBAC}/clusterrole"]

    def revoke():
        for scope in scopes:
            plane.call("DELETE", f"{scope}s/asker")
            plane.call("DELETE", f"{scope}bindings/asker")

    def grant(own=OWN, everywhere=(), by_name=()):
        revoke()
        # Rights take effect a moment after they are written, so each role ends in one that can be waited for.
        mark = os.urandom(4).hex()
        for scope, kind, resources, sign in zip(
            scopes, ("Role", "ClusterRole"), (own, everywhere), ("services", "endpoints"), strict=True
        ):
            rules = [{"apiGroups": ["*"], "resources": [each], "verbs": ["get", "list"]} for each in resources]
            rules += [{"apiGroups": ["*"], "resources": [each], "verbs": ["get"]} for each in by_name]
            rules += [{"apiGroups": [""], "resources": [sign], "verbs": ["get"], "resourceNames": [mark]}]
            named = {"metadata": {"name": "asker"}}
            binding = {"roleRef": {"kind": kind, "name": "asker"}, "subjects": [{"kind": "User", "name": "nobody"}]}
            assert plane.call("POST", f"{scope}s", {**named, "rules": rules})[0] == 201
            assert plane.call("POST", f"{scope}bindings", named | binding)[0] == 201
            path = f"/api/v1/namespaces/ml/{sign}/{mark}"
            until(lambda path=path: plane.call("GET", path, user="nobody")[0] == 404, "the rights to take effect")
        return plane.kubeconfig("nobody")

    yield grant
    revoke()


def why(kubeconfig, *about):
    return lahar_json("why", *(about or ("vcjob", "train", "-n", "ml")), "--kubeconfig", kubeconfig)


def test_it_answers_in_one_step_and_keeps_a_log_only_when_asked(busy, tmp_path, monkeypatch):
    admin, containers = busy.kubeconfig("admin"), [{"name": "main", "image": "volcanosh/vc-scheduler:v1.15.1"}]
    busy.create(manifest("Pod", "volcano-scheduler-0", "volcano-system", spec={"containers": containers}))
    busy.patch("Pod", "volcano-scheduler-0", {"status": {"phase": "Running"}}, "/status", "volcano-system")
    monkeypatch.setenv("LAHAR_LOG", "other.db")
    answer = why(admin)
    assert (answer["cause"], answer["confidence"], answer["unread"]) == ("queue-capability", "likely", [])
    assert answer["blockers"][0]["held_by"] == ["default/rival"]
    assert list(tmp_path.iterdir()) == []

    keeping = ("why", "vcjob", "ml/train", "--kubeconfig", admin, "--log", "kept.db")
    assert lahar(*keeping).code == 0
    assert lahar(*keeping).code == 2
    assert lahar_json("why", "vcjob", "ml/train", "--log", "kept.db")["cause"] == "queue-capability"
    assert lahar("verify", "--log", "kept.db").code == 0
    with Recording.open("kept.db") as recording:
        assert release_of(recording).latest == "1.15.1"


@pytest.mark.parametrize(
    ("rights", "cause"),
    [
        ({}, "unknown"),
        ({"by_name": ["queues"]}, "queue-capability"),
        ({"everywhere": ["nodes", "queues"]}, "queue-capability"),
        ({"everywhere": ["nodes", "queues", "pods", "configmaps"]}, "unknown"),
        ({"everywhere": ["nodes", "podgroups", "pods", "configmaps"]}, "unknown"),
        ({"own": ["jobs"]}, "unknown"),
    ],
    ids=str,
)
def test_narrow_rights_give_the_same_cause_or_none_and_never_a_sure_one(busy, allow, rights, cause):
    answer = why(allow(**rights))
    assert (answer["cause"], answer["confidence"]) == (cause, None if cause == "unknown" else "possible")
    assert "list-denied" in [each["code"] for each in answer["assumptions"]]
    assert answer["unread"]


def test_what_the_scheduler_wrote_on_the_job_needs_no_more_rights(busy, allow):
    busy.create(*gang("big", 1, "research", cpu=1))
    said = "0/1 nodes are unavailable: 1 node(s) had untolerated taint {dedicated: infra}."
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": said}
    busy.patch("Pod", "big-0", {"status": {"conditions": [condition]}}, "/status")
    answer = why(allow(), "pod", "ml/big-0")
    assert answer["cause"] == "taint"
    assert {each["resource"]: each["seen"] for each in answer["unread"]}.items() >= {
        ("pods", "namespace"),
        ("nodes", "nothing"),
        ("configmaps", "nothing"),
    }


def test_a_queue_or_node_is_not_called_empty_because_its_pods_are_hidden(busy, allow):
    kubeconfig = allow(everywhere=["nodes", "queues"])
    for about in ("queue", "research"), ("node", "a"):
        assert why(kubeconfig, *about, "-n", "ml")["accounts"][0]["headline"]["basis"] == "unknown"


def test_a_job_that_is_hidden_is_told_from_one_that_does_not_exist(busy, allow, tmp_path):
    kubeconfig = allow()
    hidden = lahar("why", "vcjob", "default/rival", "--kubeconfig", kubeconfig, "--log", "kept.db")
    absent = lahar("why", "vcjob", "ml/trian", "--kubeconfig", kubeconfig)
    assert (hidden.code, absent.code) == (2, 2)
    assert "You may not read" in hidden.err
    assert "Did you mean ml/train" in absent.err
    assert list(tmp_path.iterdir()) == []


def test_kubectl_lahar_picks_the_cluster_and_namespace_as_kubectl_does(busy, tmp_path):
    plugin = tmp_path / "bin" / "kubectl-lahar"
    plugin.parent.mkdir()
    plugin.write_text(f"#!{sys.executable}\nfrom lahar.cli.kubectl import main\nmain()\n")
    plugin.chmod(0o755)
    trust = {"certificate-authority": str(busy.folder / "certs" / "apiserver.crt")}
    config = json.loads(busy.kubeconfig("admin", trust).read_text())
    config["contexts"].append({"name": "team", "context": {"cluster": "test", "user": "test", "namespace": "ml"}})
    (home := tmp_path / ".kube").mkdir()
    (home / "config").write_text(json.dumps(config))
    (first := tmp_path / "first").write_text("current-context: team\n")
    (empty := tmp_path / "empty").touch()

    def subject(*arguments, **variables):
        environment = {**os.environ, "PATH": str(plugin.parent), "HOME": str(tmp_path), **variables}
        command = [program("kubectl"), "lahar", "why", *arguments, "-o", "json"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return json.loads(done.stdout)["subject"] if done.stdout else done.stderr

    assert "no vcjob lahar/train. Did you mean ml/train" in subject("vcjob", "train")
    assert subject("vcjob/train", "--context=team") == "vcjob/ml/train"
    merged = os.pathsep.join(map(str, (empty, first, home / "config")))
    assert subject("vcjob", "train", KUBECONFIG=merged) == "vcjob/ml/train"
    assert subject("pg", "rival", "-n", "default", KUBECONFIG=merged) == "podgroup/default/rival"
