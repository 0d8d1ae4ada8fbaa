"""Where Volcano's sums are not those of the pods' requests and the nodes' allocatable resources."""

import pytest

from tests.diagnosis.support import GPU, a_config, a_job, a_node, a_queue, judged, replayed
from tests.support import lahar_json


def reporting(**allocated):
    return {**a_queue("default"), "status": {"state": "Open", "allocated": allocated}}


@pytest.mark.parametrize(
    "derived",
    [
        "deviceclass/gpu.example.com",
        "memory.deviceclass/gpu.example.com",
        "attachable-volumes-csi-ebs.csi.aws.com",
        "volcano.sh/vgpu-memory",
        "volcano.sh/vgpu-cores",
    ],
)
def test_a_queue_may_report_and_guarantee_what_no_pod_requests(tmp_path, derived):
    guaranteed = a_queue("other", guarantee={"resource": {derived: 2}})
    cluster = a_config(), a_node("a"), guaranteed, a_job("x", on="a")
    assert replayed(tmp_path, *cluster, reporting(**{GPU: 4, derived: 6}))["findings"] == []
    wrong = replayed(tmp_path, *cluster, reporting(**{GPU: 2, derived: 6}))
    assert judged(wrong, "queue-allocated-mismatch") == {"queue/default": "suspected"}


def test_part_of_a_card_is_not_compared_with_the_node_or_the_queue(tmp_path):
    limits = {GPU: 1, "volcano.sh/vgpu-memory-percentage": 50, "volcano.sh/vgpu-cores": 30}
    job = a_job("x", on="a", pod={"containers": [{"resources": {"limits": limits}}]})
    assert replayed(tmp_path, a_config(), a_node("a"), reporting(**{GPU: 1}), job)["findings"] == []


@pytest.mark.parametrize(("release", "reported", "findings"), [("1.9", 4, 0), ("1.9", 2, 1), ("1.15", 4, 1)])
def test_older_releases_leave_sidecars_out(tmp_path, release, reported, findings):
    sidecar = {"restartPolicy": "Always", "resources": {"requests": {GPU: 1}}}
    job = a_job("x", on="a", pod={"initContainers": [sidecar]})
    log = replayed(tmp_path, a_node("a"), reporting(**{GPU: reported}), job)["log"]
    assert len(lahar_json("diagnose", "--log", log, "--volcano-version", release)["findings"]) == findings


def oversubscribed(cpus):
    node = a_node("a")
    node["metadata"]["annotations"] = {"volcano.sh/oversubscription-cpu": str(cpus * 1000)}
    return node


BIG = {"containers": [{"resources": {"requests": {"cpu": 70}}}]}


@pytest.mark.parametrize(("extra", "verdicts"), [(6, {}), (2, {"node/a": "policy"})])
def test_a_nodes_room_includes_its_oversubscription(tmp_path, extra, verdicts):
    result = replayed(tmp_path, oversubscribed(extra), a_queue("default"), a_job("x", on="a", pod=BIG))
    assert judged(result, "node-overcommitted") == verdicts


@pytest.mark.parametrize(("extra", "binds"), [(6, 1), (5, 0)])
def test_the_scheduler_uses_that_room(tmp_path, extra, binds):
    replayed(tmp_path, oversubscribed(extra), a_queue("default"), a_job("x", pod=BIG))
    assert len(lahar_json("schedule", tmp_path / "0.yaml")["binds"]) == binds
