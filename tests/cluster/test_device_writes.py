"""Binding pods with DRA claims and shared GPUs, on a real API server."""

import pytest

from lahar.cluster.api import Api, ApiError
from lahar.cluster.credentials import Access
from lahar.cluster.device_writes import ClaimUse, NodeLock
from lahar.cluster.pod_writes import Bind
from lahar.cluster.throttle import Throttled
from lahar.cluster.writes import Gone
from lahar.domain.constraints import NodeTerm, Requirement
from lahar.domain.devices import AllocatedDevice, DeviceAllocation
from lahar.domain.vgpu import VGpuShare
from tests.cluster.rig.checks import assert_verified, condition_of, placements
from tests.cluster.rig.objects import manifest, node, path_of, pod, podgroup, queue
from tests.cluster.rig.programs import until

pytestmark = pytest.mark.live

GPU = "gpu.example.com"
CONFIG = """actions: enqueue, allocate
tiers: [{plugins: [{name: gang}, {name: predicates}, {name: deviceshare, arguments: {deviceshare.VGPUEnable: true}}]}]
"""
FIRST_ON_A = DeviceAllocation(
    devices=(AllocatedDevice(request="gpu", driver=GPU, pool="a", device="gpu-0"),),
    nodes=(NodeTerm(fields=(Requirement(key="metadata.name", values=("a",)),)),),
)


class Crash(Exception):
    pass


@pytest.fixture
def plane(plane):
    """With two devices on node a."""
    parameters = [{"opaque": {"driver": GPU, "parameters": {"sharing": "none"}}}]
    selectors = [{"cel": {"expression": f"device.driver == '{GPU}'"}}]
    pool = {"name": "a", "generation": 1, "resourceSliceCount": 1}
    offer = {"driver": GPU, "nodeName": "a", "pool": pool, "devices": [{"name": "gpu-0"}, {"name": "gpu-1"}]}
    device_class = manifest("DeviceClass", GPU, spec={"selectors": selectors, "config": parameters})
    plane.create(node("a", 8), device_class, manifest("ResourceSlice", "a", spec=offer))
    yield plane
    for each in plane.list("ResourceClaim"):
        plane.patch("ResourceClaim", each["metadata"]["name"], {"metadata": {"finalizers": None}})
    for kind in "ResourceClaim", "ResourceSlice", "DeviceClass":
        plane.call("DELETE", path_of(kind))


def claimant(name, count=1, **spec):
    wanted = {"requests": [{"name": "gpu", "exactly": {"deviceClassName": GPU, "count": count}}]}
    claims = [{"name": "gpu", "resourceClaimName": name}]
    claim = manifest("ResourceClaim", name, spec={"devices": wanted})
    return claim, podgroup(name, 1), pod(name, name, resourceClaims=claims, **spec)


def held_by(plane, claim):
    status = plane.get("ResourceClaim", claim).get("status", {})
    devices = status.get("allocation", {}).get("devices", {}).get("results", [])
    return [each["device"] for each in devices], [each["name"] for each in status.get("reservedFor", [])]


def is_locked(plane):
    return "hamivgpu" in plane.get("Node", "a")["metadata"].get("annotations", {})


def bind_of(plane, name):
    steps = (ClaimUse(f"ml/{name}", FIRST_ON_A), NodeLock("a"))
    cards = ((VGpuShare(card="GPU-0", memory=10),),)
    return Bind(f"ml/{name}", plane.get("Pod", name)["metadata"]["uid"], 1, "a", steps, cards)


def api_of(plane, before_write=lambda path: None):
    api = Throttled(Api(Access(str(plane.kubeconfig("admin"))), "test"), lambda: True)

    class Watched:
        def call(self, method, path, *body):
            if method != "GET":
                before_write(path)
            return api.call(method, path, *body)

    return Watched()


def test_serve_allocates_claims_and_cards_and_frees_what_a_crash_left_behind(plane, daemons, log, tmp_path):
    shared = node("b", 8)
    shared["metadata"]["annotations"] = {"volcano.sh/node-vgpu-register": "GPU-0,10,16,NVIDIA-A10,true,hami-core:"}
    shared["status"]["allocatable"] |= {f"volcano.sh/vgpu-{part}": "100" for part in ("number", "memory", "cores")}
    sharers = [pod(name, "infer") for name in ("infer-0", "infer-1")]
    for each in sharers:
        each["spec"]["containers"][0]["resources"]["limits"] = {
            "volcano.sh/vgpu-number": 1,
            "volcano.sh/vgpu-memory": 10,
        }
    plane.create(queue("default"), shared, podgroup("infer", 1), *sharers)
    plane.create(*claimant("stuck", nodeSelector={"zone": "gone"}), *claimant("train", 2))
    stuck = bind_of(plane, "stuck")
    stuck.preparations[0].take(api_of(plane), stuck)
    (config := tmp_path / "scheduler.yaml").write_text(CONFIG)

    serve = daemons.serve(log, "--config", config)
    until(lambda: sum(map(bool, placements(plane).values())) == 2, "binds")
    bound = {at: name for name, at in placements(plane).items() if at}
    (left_out,) = {"infer-0", "infer-1"} - {bound["b"]}
    assert bound["a"] == "train"
    assert (held_by(plane, "train"), held_by(plane, "stuck")) == ((["gpu-0", "gpu-1"], ["train"]), ([], []))
    claim = plane.get("ResourceClaim", "train")
    assert claim["metadata"]["finalizers"] == ["resource.kubernetes.io/delete-protection"]
    assert claim["status"]["allocation"]["devices"]["config"][0]["opaque"]["parameters"] == {"sharing": "none"}
    marks = plane.get("Pod", bound["b"])["metadata"]["annotations"]
    assert marks["volcano.sh/devices-to-allocate"] == marks["volcano.sh/vgpu-ids-new"] == "GPU-0,NVIDIA,10,0:"
    assert (marks["volcano.sh/bind-phase"], marks["volcano.sh/vgpu-node"]) == ("allocating", "b")
    until(lambda: condition_of(plane, left_out), "a reason for the pod that has no card")
    serve.stop()
    assert_verified(log)


@pytest.mark.parametrize("writes", range(5))
def test_a_bind_that_is_sent_again_after_a_crash_at_any_step_ends_the_same(plane, writes):
    plane.create(*claimant("x"))
    left = iter(range(writes))

    def crash(_):
        if next(left, None) is None:
            raise Crash

    try:
        bind_of(plane, "x").send(api_of(plane, crash))
        plane.patch("Node", "a", {"metadata": {"annotations": {"hamivgpu": None}}})  # as the device plugin does
    except Crash:
        assert "volcano.sh/vgpu-ids-new" not in plane.get("Pod", "x")["metadata"]["annotations"]
    bind_of(plane, "x").send(api_of(plane))
    assert (placements(plane), held_by(plane, "x")) == ({"x": "a"}, (["gpu-0"], ["x"]))
    assert is_locked(plane) == (writes < 4)


def test_a_pod_that_goes_in_mid_bind_leaves_nothing_behind(plane):
    plane.create(*claimant("x"))
    with pytest.raises(Gone):
        bind_of(plane, "x").send(api_of(plane, lambda path: path.endswith("/binding") and plane.delete("Pod", "x")))
    assert (held_by(plane, "x"), is_locked(plane)) == (([], []), False)


def test_a_second_pod_waits_for_the_node_lock_until_it_lapses(plane):
    plane.create(pod("x"), pod("y"))
    first, second = (Bind(f"ml/{n}", plane.get("Pod", n)["metadata"]["uid"], 1, "a", (NodeLock("a"),)) for n in "xy")
    first.send(api_of(plane))
    with pytest.raises(ApiError) as refusal:
        second.send(api_of(plane))
    assert (refusal.value.is_transient, refusal.value.is_overload) == (True, False)
    plane.patch("Node", "a", {"metadata": {"annotations": {"hamivgpu": "2020-01-01T00:00:00Z"}}})
    second.send(api_of(plane))
    assert placements(plane) == {"x": "a", "y": "a"}


def test_a_claim_that_was_given_other_devices_is_left_as_it_is(plane):
    plane.create(*claimant("x"), pod("other"))
    second = FIRST_ON_A.model_copy(update={"devices": (FIRST_ON_A.devices[0].model_copy(update={"device": "gpu-1"}),)})
    ClaimUse("ml/x", second).take(api_of(plane), bind_of(plane, "other"))
    with pytest.raises(ApiError) as refusal:
        bind_of(plane, "x").send(api_of(plane))
    assert (refusal.value.is_transient, held_by(plane, "x")) == (False, (["gpu-1"], ["other"]))
