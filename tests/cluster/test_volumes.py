"""Volumes that wait for their first consumer, and the queue allocation gate, on a real API server.

The tests play the parts of Kubernetes' volume controller and of a provisioner.
"""

import pytest

from lahar.cluster.api import Api, ApiError
from lahar.cluster.credentials import Access
from lahar.cluster.pod_writes import Bind
from lahar.cluster.throttle import Throttled
from lahar.cluster.volume_writes import VolumeUse
from lahar.domain.events.task import BindFailed, TaskUngated
from lahar.domain.specs import QUEUE_GATE
from lahar.domain.storage import ZONE
from lahar.domain.volumes import VolumeBinding
from lahar.evidence.kubernetes.storage import SELECTED_NODE
from tests.cluster.rig.checks import assert_verified, condition_of, events, placements
from tests.cluster.rig.objects import manifest, node, path_of, pod, podgroup, queue
from tests.cluster.rig.programs import until

pytestmark = pytest.mark.live

SIZE, MODES = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"]}


@pytest.fixture
def plane(plane):
    classes = {"local": "kubernetes.io/no-provisioner", "ssd": "disk.example.com"}
    for name, provisioner in classes.items():
        plane.create(manifest("StorageClass", name, provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer"))
    plane.create(node("a", 8, **{ZONE: "east"}), node("b", 8, **{ZONE: "west"}))
    yield plane
    plane.call("DELETE", path_of("StorageClass"))


def add_volume(plane, name, storage_class, zone):
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]
    where = {"local": {"path": "/data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    spec = {**MODES, **where, "capacity": SIZE, "storageClassName": storage_class}
    plane.create(manifest("PersistentVolume", name, spec=spec))
    plane.patch("PersistentVolume", name, {"status": {"phase": "Available"}}, "/status")


def consumer(name, storage_class):
    spec = {**MODES, "resources": {"requests": SIZE}, "storageClassName": storage_class}
    mounts = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    return manifest("PersistentVolumeClaim", name, spec=spec), podgroup(name, 1), pod(name, name, volumes=mounts)


def complete(plane, claim, volume):
    done = {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": volume}}
    plane.patch("PersistentVolumeClaim", claim, done)


def holder_of(plane, volume):
    return plane.get("PersistentVolume", volume)["spec"].get("claimRef", {}).get("name")


def selected_for(plane, claim):
    return plane.get("PersistentVolumeClaim", claim)["metadata"].get("annotations", {}).get(SELECTED_NODE)


def placed(plane):
    return {name: at for name, at in placements(plane).items() if at}


def send(plane, name, volume=None, position=1):
    use = VolumeUse((VolumeBinding(claim=f"ml/{name}", volume=volume),), "a")
    bind = Bind(f"ml/{name}", plane.get("Pod", name)["metadata"]["uid"], position, "a", (use,))
    try:
        bind.send(Throttled(Api(Access(str(plane.kubeconfig("admin"))), "test"), lambda: True))
    except ApiError as error:
        return "waits" if error.is_transient else "fails"
    return "bound"


def test_a_scheduler_that_is_killed_in_mid_bind_gives_no_volume_twice(plane, daemons, log):
    add_volume(plane, "disk", "local", "west")
    plane.create(queue("default"), *consumer("first", "local"), *consumer("fresh", "ssd"))
    killed = daemons.serve(log)
    until(lambda: holder_of(plane, "disk") and selected_for(plane, "fresh"), "both claims to be served")
    killed.kill()
    assert (holder_of(plane, "disk"), selected_for(plane, "fresh"), placed(plane)) == ("first", "a", {})

    plane.create(*consumer("second", "local"))
    add_volume(plane, "made", "ssd", "east")
    complete(plane, "first", "disk")
    complete(plane, "fresh", "made")
    serve = daemons.serve(log)
    until(lambda: placed(plane) == {"first": "b", "fresh": "a"} and condition_of(plane, "second"), "the binds")
    serve.stop()
    assert (holder_of(plane, "disk"), events(log, BindFailed)) == ("first", [])
    assert_verified(log)


def test_a_volume_that_another_claim_has_taken_is_left_to_it(plane):
    add_volume(plane, "disk", "local", "east")
    plane.create(*consumer("x", "local"), *consumer("y", "local"))
    assert [send(plane, name, "disk") for name in "xyx"] == ["waits", "fails", "waits"]
    complete(plane, "x", "disk")
    assert (send(plane, "x", "disk"), holder_of(plane, "disk"), placed(plane)) == ("bound", "x", {"x": "a"})


def test_a_bind_fails_when_the_provisioner_gives_up_and_the_next_one_asks_again(plane):
    plane.create(*consumer("x", "ssd"))
    assert send(plane, "x") == "waits"
    plane.patch("PersistentVolumeClaim", "x", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    assert (send(plane, "x"), selected_for(plane, "x")) == ("fails", None)
    assert (send(plane, "x", position=2), selected_for(plane, "x")) == ("waits", "a")


def test_a_pod_is_not_bound_where_its_new_volume_is_out_of_reach(plane):
    add_volume(plane, "made", "ssd", "west")
    plane.create(*consumer("x", "ssd"))
    complete(plane, "x", "made")
    assert (send(plane, "x"), placed(plane)) == ("fails", {})


def test_the_queue_gate_is_lifted_only_while_the_queue_has_room(plane, daemons, log):
    pods = [pod(name, "x", cpu=2, schedulingGates=[{"name": QUEUE_GATE}]) for name in ("x-0", "x-1")]
    for each in pods:
        each["metadata"]["annotations"][QUEUE_GATE] = "true"
    plane.create(queue("default", capability={"cpu": "3"}), podgroup("x", 1), pods[0])
    serve = daemons.serve(log)
    until(lambda: placed(plane).keys() == {"x-0"}, "the first pod to be bound")
    plane.create(pods[1], podgroup("later", 1), pod("later", "later"))
    until(lambda: "later" in placed(plane), "another cycle")
    serve.stop()
    assert plane.get("Pod", "x-1")["spec"]["schedulingGates"] == [{"name": QUEUE_GATE}]
    assert [each.name for each in events(log, TaskUngated)] == ["ml/x-0"]
    assert_verified(log)
