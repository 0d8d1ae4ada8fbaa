"""Where a pod's claims let it go, and which volumes they get."""

import pytest

from lahar.domain.constraints import NodeTerm, Requirement
from lahar.domain.events.decisions import BindDecided
from lahar.domain.events.node import NodeRemoved
from lahar.domain.invariants import violations
from lahar.domain.reservations import Reservation
from lahar.domain.storage import ZONE
from lahar.domain.volumes import VolumeBinding
from lahar.testing import config, gang, given, group, node, pod, running
from lahar.testing.scenarios import PREEMPT
from lahar.testing.storage import attachment_limit, claim, mounting, storage_class, volume

PLAIN = config("allocate", ["gang", "predicates"])
ZONES = node("a", gpu=8, labels={ZONE: "z1"}), node("b", gpu=8, labels={ZONE: "z2"})
LOCAL = storage_class("local", provisioner="kubernetes.io/no-provisioner")


def reader(name, *claims, **more):
    return gang(name, **{"cpu": 1, "volumes": mounting(*claims), **more})


def chosen(cluster, name):
    return {each.claim: each.volume for each in cluster.cluster.tasks[f"ml/{name}"].reservation.volumes}


def blocked_by(outcome, job):
    refusal = outcome.refusal(job)
    return refusal.cause_code, refusal.blocking_filter.names


def test_a_pod_goes_where_its_volume_is_and_waits_when_that_zone_is_full():
    cluster = given(*ZONES, volume("v", zone="z2"), claim("data", volume="v"))
    outcome = cluster.add(reader("one", "data", gpu=8), reader("two", "data", gpu=8)).cycle(PLAIN)
    assert (outcome.bound, blocked_by(outcome, "two")) == ({"one-0": "b"}, ("volume", ("ml/data",)))


@pytest.mark.parametrize("label", [ZONE, "failure-domain.beta.kubernetes.io/zone"])
def test_a_volumes_zone_label_counts_in_either_spelling(label):
    cluster = given(*ZONES, volume("v", labels={label: "z2__z3"}), claim("data", volume="v"), reader("x", "data"))
    assert cluster.cycle(PLAIN).bound == {"x-0": "b"}


def test_a_node_without_zone_labels_is_in_every_zone():
    cluster = given(node("a"), volume("v", labels={ZONE: "z2"}), claim("data", volume="v"), reader("x", "data"))
    assert cluster.cycle(PLAIN).bound == {"x-0": "a"}


@pytest.mark.parametrize(
    "parts", [(), (storage_class("fast", waits_for_consumer=False), claim("data", storage_class="fast"))]
)
def test_a_claim_that_is_missing_or_not_bound_holds_the_pod(parts):
    assert blocked_by(given(*ZONES, *parts, reader("x", "data")).cycle(PLAIN), "x") == ("volume", ("ml/data",))


def test_a_claim_that_was_not_collected_is_not_missing():
    cluster = given(*ZONES, reader("x", "data"))
    del cluster.cluster.coverage.extents["pvc"]
    assert cluster.cycle(PLAIN).bound == {"x-0": "a"}


def test_each_claim_gets_the_smallest_volume_that_holds_it():
    disks = [volume(f"v{size}", size=f"{size}Gi", storage_class="local", zone="z2") for size in (5, 20, 50, 100)]
    claims = claim("big", size="30Gi", storage_class="local"), claim("small", size="10Gi", storage_class="local")
    cluster = given(*ZONES, LOCAL, *disks, *claims, reader("x", "big", "small"))
    assert cluster.cycle(PLAIN).bound == {"x-0": "b"}
    assert chosen(cluster, "x-0") == {"ml/small": "v20", "ml/big": "v50"}


@pytest.mark.parametrize("settle", [True, False])
def test_no_volume_is_given_twice_in_one_cycle_or_before_its_claim_is_seen_bound(settle):
    claims = [claim(name, storage_class="local") for name in "xy"]
    cluster = given(*ZONES, LOCAL, volume("v", storage_class="local"), *claims, reader("x", "x"), reader("y", "y"))
    assert cluster.cycle(PLAIN, settle=settle).bound == {"x-0": "a"}
    assert blocked_by(cluster.cycle(), "y") == ("volume", ("ml/y",))


def test_a_gang_that_cannot_start_gives_its_volumes_back():
    claims = [claim(name, storage_class="local") for name in "xy"]
    jobs = reader("large", "x", pods=3, gpu=8), reader("small", "y")
    cluster = given(*ZONES, LOCAL, volume("v", storage_class="local"), *claims, *jobs)
    assert (cluster.cycle(PLAIN).bound, chosen(cluster, "small-0")) == ({"small-0": "a"}, {"ml/y": "v"})


def test_a_new_volume_is_made_where_its_class_allows_and_its_other_pods_follow():
    only = (NodeTerm(labels=(Requirement(key=ZONE, values=("z2",)),)),)
    parts = storage_class("ssd", allowed_topologies=only), claim("data", storage_class="ssd")
    cluster = given(*ZONES, node("c", gpu=8, labels={ZONE: "z2"}), *parts)
    assert cluster.add(reader("x", "data", pods=3, min_member=1, gpu=4)).cycle(PLAIN).bound == {"x-0": "b", "x-1": "b"}
    assert cluster.cluster.tasks["ml/x-1"].reservation.volumes == (VolumeBinding(claim="ml/data"),)


def test_a_claim_that_was_promised_a_node_waits_when_no_node_is_left():
    cluster = given(node("a", gpu=8), storage_class("ssd"), claim("data", storage_class="ssd"))
    assert cluster.add(reader("x", "data")).cycle(PLAIN, settle=False).bound == {"x-0": "a"}
    cluster.apply(NodeRemoved(uid=cluster.cluster.nodes["a"].uid, name="a", occurred_at=cluster.now))
    assert cluster.add(reader("y", "data")).cycle(config("allocate, preempt", ["gang", "predicates"])).bound == {}


def disks(*names):
    return [part for name in names for part in (volume(name, driver="disk.csi"), claim(name, volume=name))]


def test_a_node_attaches_no_more_than_its_limit_and_a_shared_volume_counts_once():
    cluster = given(node("a"), attachment_limit("a", "disk.csi", 2), *disks("p", "q", "r"))
    outcome = cluster.add(reader("one", "p", pods=2), reader("three", "q"), reader("two", "r")).cycle(PLAIN)
    assert (sorted(outcome.bound), outcome.refusal("two").cause_code) == (["one-0", "one-1", "three-0"], "volume")


def test_preempt_frees_an_attachment_once_and_the_pod_waits_until_it_is_detached():
    old = [running(name, cpu=1, priority=1, volumes=mounting(name)) for name in "pq"]
    cluster = given(node("a"), attachment_limit("a", "disk.csi", 2), *disks("p", "q", "r"), *old)
    assert len(cluster.submit(reader("x", "r", priority=9)).cycle(PREEMPT).evicted) == 1
    waiting = cluster.cycle()
    assert (waiting.bound, waiting.evicted) == ({}, {})
    assert cluster.kubelet().cycle().bound == {"x-0": "a"}


@pytest.mark.parametrize(("release", "bound"), [(None, ["x-0"]), ("1.15", ["x-0", "y-0"])])
def test_only_one_pod_gets_a_read_write_once_pod_claim_though_volcano_binds_both(release, bound):
    own = claim("data", volume="v", access_modes=("ReadWriteOncePod",))
    cluster = given(*ZONES, volume("v"), own, reader("x", "data"), reader("y", "data"))
    assert sorted(cluster.cycle(PLAIN, volcano_version=release).bound) == bound


@pytest.mark.parametrize(("release", "bound"), [(None, {"x-0": "a"}), ("1.15", {})])
def test_volcano_finds_no_node_for_a_local_volume_that_waits_for_its_consumer(release, bound):
    parts = LOCAL, volume("v", storage_class="local"), claim("data", storage_class="local")
    assert given(*ZONES, *parts, reader("x", "data")).cycle(PLAIN, volcano_version=release).bound == bound


@pytest.mark.parametrize(("release", "bound"), [(None, {"x-0": "a", "x-1": "b"}), ("1.15", {})])
def test_pods_of_one_role_go_to_their_own_volumes_though_volcano_skips_the_nodes_that_refused_one(release, bound):
    parts = [part for index in "01" for part in (volume(index, zone=f"z{int(index) + 1}"), claim(index, volume=index))]
    pods = [pod(f"x-{index}", group="x", cpu=1, role="worker", volumes=mounting(index)) for index in "01"]
    cluster = given(*ZONES, *parts, group("x", min_member=2), *pods)
    assert cluster.cycle(PLAIN, volcano_version=release).bound == bound


def test_the_invariant_notices_a_volume_that_is_given_twice():
    claims = [claim(name, storage_class="local") for name in "xy"]
    cluster = given(*ZONES, LOCAL, volume("v", storage_class="local"), *claims, reader("x", "x"), reader("y", "y"))
    cluster.cycle(PLAIN)
    again = Reservation(volumes=(VolumeBinding(claim="ml/y", volume="v"),))
    bind = BindDecided(**cluster.about(cluster.cluster.tasks["ml/y-0"]), node="a", reservation=again)
    assert [each.invariant for each in violations(cluster.cluster, bind)] == ["volume-given-twice"]
