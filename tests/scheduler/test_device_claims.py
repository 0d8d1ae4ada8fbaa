"""DRA: which devices a pod's claims get, and why they get none."""

import pytest

from lahar.domain.cel import selects
from lahar.domain.constraints import Taint
from lahar.domain.devices import CapacityPolicy, Device, DeviceConstraint
from lahar.domain.invariants import violations
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.scope import Scope
from lahar.testing.devices import (
    DRIVER,
    claim_template,
    claiming,
    device_class,
    device_request,
    devices_on,
    resource_claim,
    vgpu,
    vgpu_node,
)
from lahar.testing.scenarios import PREEMPT, config, gang, given, node, queue, running

CAPACITY = config("enqueue, allocate", ["gang"], ["predicates", "capacity"])
A100 = Device(
    name="gpu-0",
    attributes={"model": "A100", "index": 3, "resource.kubernetes.io/pcieRoot": "pci0"},
    versions={"driverVersion": "1.10.0-rc.2"},
    capacity={"memory": 40 * 2**30},
)


def two_nodes(*parts, each=2):
    return given(node("a"), node("b"), device_class(), devices_on("a", each), devices_on("b", each), *parts)


def devices_of(cluster, pod):
    claims = cluster.cluster.tasks[f"ml/{pod}"].reservation.claims
    return [f"{device.pool}/{device.device}" for claim in claims for device in claim.allocation.devices]


def one_pod(devices, *requests, slice_fields=None, **spec):
    """The devices that it gets, or else the reason why it gets none."""
    offer = devices_on("a", devices, **(slice_fields or {}))
    cluster = given(node("a"), device_class(), offer, claim_template("t", *requests, **spec))
    outcome = cluster.add(gang("job", cpu=1, **claiming("t"))).cycle(INSTALLED_POLICY)
    return devices_of(cluster, "job-0") if outcome.bound else outcome.refusal("job").cause_code


@pytest.mark.parametrize(
    ("expression", "verdict"),
    [
        (f"device.attributes['{DRIVER}'].model.lowerAscii().matches('^a1')", True),
        (f"cel.bind(gpu, device.attributes['{DRIVER}'], gpu.index > 3)", False),
        (f"device.capacity['{DRIVER}'].memory.compareTo(quantity('40Gi')) == 0", True),
        (f"device.capacity['{DRIVER}'].memory.isGreaterThan(quantity('43G'))", False),
        (f"device.attributes['{DRIVER}'].driverVersion.isGreaterThan(semver('1.9.0'))", True),
        (f"device.attributes['{DRIVER}'].driverVersion.isLessThan(semver('1.10.0'))", True),
        ("device.attributes['resource.kubernetes.io'].pcieRoot == 'pci0'", True),
        ("has(device.attributes['nic.example.com'].speed)", False),
        ("device.attributes['nic.example.com'].speed > 1", "fails"),
        ("", "unreadable"),
        ("(" * 5000, "unreadable"),
        ("[1,2,3,4,5,6,7,8,9].all(n," * 9 + "true" + ")" * 9, "unreadable"),
    ],
    ids=range(12),
)
def test_selectors(expression, verdict):
    assert selects(expression, DRIVER, A100) == verdict


def test_one_free_device_on_each_node_does_not_serve_a_claim_for_two():
    cluster = two_nodes(claim_template("three", count=3), claim_template("two", count=2), each=4)
    cluster.add(gang("big", pods=2, cpu=1, **claiming("three"))).cycle(INSTALLED_POLICY)
    assert devices_of(cluster, "big-1") == ["b/gpu-0", "b/gpu-1", "b/gpu-2"]
    reason = cluster.submit(gang("pair", cpu=1, **claiming("two"))).cycle().refusal("pair")
    assert (reason.cause_code, reason.blocking_filter.names) == ("device", (DRIVER,))
    assert cluster.finish("big-1").cycle().bound == {"pair-0": "b"}


def test_pods_that_share_a_claim_go_where_its_devices_are():
    cluster = two_nodes(resource_claim("shared", count=2), gang("job", pods=3, cpu=1, **claiming(claim="shared")))
    assert set(cluster.cycle(INSTALLED_POLICY).bound.values()) == {"a"}
    assert devices_of(cluster, "job-2") == ["a/gpu-0", "a/gpu-1"]


def test_a_gang_that_does_not_fit_gives_its_devices_back():
    cluster = two_nodes(claim_template("two", count=2), gang("big", pods=3, cpu=1, **claiming("two")))
    assert len(cluster.submit(gang("small", pods=2, cpu=1, **claiming("two"))).cycle(INSTALLED_POLICY).bound) == 2


def test_a_device_that_every_node_reaches_is_given_once():
    cluster = given(node("a"), node("b"), device_class(), devices_on(None, 1), claim_template("one"))
    assert (
        len(cluster.add(gang("job", pods=2, min_member=1, cpu=1, **claiming("one"))).cycle(INSTALLED_POLICY).bound) == 1
    )


def test_the_search_backtracks_to_meet_a_constraint():
    devices = [Device(name=f"gpu-{n}", attributes={"numa": numa}) for n, numa in enumerate((0, 1, 1))]
    same = [DeviceConstraint(attribute=f"{DRIVER}/numa")]
    assert one_pod(devices, count=2, constraints=same) == ["a/gpu-1", "a/gpu-2"]
    assert one_pod(devices, count=3, constraints=same) == "device"


def test_alternatives_all_devices_and_taints():
    either = device_request(device_class="", first_available=(device_request("many", count=3), device_request("one")))
    tainted = Device(name="gpu-9", taints=(Taint(key="broken"),))
    assert one_pod(2, either) == ["a/gpu-0"]
    assert one_pod(2, count=None) == ["a/gpu-0", "a/gpu-1"]
    assert one_pod([tainted, A100]) == ["a/gpu-0"]
    assert one_pod([tainted, A100], count=None) == "device"


def test_partitions_of_one_card_may_not_overlap():
    parts = [
        Device(name=name, consumes={"card": {"memory": size}}) for name, size in (("whole", 2), ("l", 1), ("r", 1))
    ]
    assert one_pod(parts, count=2, slice_fields={"counters": {"card": {"memory": 2}}}) == ["a/l", "a/r"]


def test_a_shareable_device_is_given_out_up_to_its_capacity():
    policies = {"speed": CapacityPolicy(default=1, minimum=1, step=3)}
    link = Device(name="nic", is_shareable=True, capacity={"speed": 10}, capacity_policies=policies)
    cluster = given(node("a"), device_class(), devices_on("a", [link]), claim_template("t", capacity={"speed": 2}))
    assert (
        len(cluster.add(gang("job", pods=4, min_member=1, cpu=1, **claiming("t"))).cycle(INSTALLED_POLICY).bound) == 2
    )


def test_what_cannot_be_worked_out_is_unknown():
    distinct = [DeviceConstraint(attribute=f"{DRIVER}/numa", must_differ=True)]
    many = [Device(name=f"gpu-{n}", attributes={"numa": n % 12}) for n in range(60)]
    assert one_pod(1, where="") == "unknown"
    assert one_pod(many, count=13, constraints=distinct) == "unknown"


@pytest.mark.parametrize(
    ("kind", "parts", "asks", "at_fault"),
    [
        ("resourceclaim", [], claiming(claim="lost"), "ml/lost"),
        ("resourceclaimtemplate", [], claiming("lost"), "ml/lost"),
        ("deviceclass", [claim_template("t", device_class="tpu")], claiming("t"), "tpu"),
        ("resourceslice", [claim_template("t")], claiming("t"), DRIVER),
    ],
)
def test_what_is_missing_is_an_obstacle_only_if_its_kind_was_collected_or_the_bind_is_real(kind, parts, asks, at_fault):
    cluster = given(node("a"), device_class(), *parts, gang("job", cpu=1, **asks))
    assert cluster.cycle(INSTALLED_POLICY).refusal("job").blocking_filter.names == (at_fault,)
    del cluster.cluster.coverage.extents[kind]
    assert cluster.cycle(scope=Scope(is_live=True)).bound == {}
    assert cluster.cycle().bound == {"job-0": "a"}


def test_preempt_frees_a_device_and_the_bind_waits_for_it_though_volcano_evicts_nothing():
    def crowded():
        low = running("low", cpu=1, priority=1, on="a", **claiming(claim="held"))
        held = resource_claim("held", holding={"a": ["gpu-0"]})
        high = gang("high", cpu=1, priority=9, **claiming("one"))
        bystander = running("web", cpu=1, priority=0)
        return given(node("a"), device_class(), devices_on("a", 1), low, held, bystander, claim_template("one"), high)

    cluster = crowded()
    assert crowded().cycle(PREEMPT, volcano_version="1.15").evicted == {}
    assert cluster.cycle(PREEMPT).evicted == {"low-0": "high-0"}
    waiting = cluster.cycle()
    assert (waiting.bound, waiting.evicted) == ({}, {})
    assert cluster.kubelet().cycle().bound == {"high-0": "a"}


def test_before_1_15_claims_are_ignored_unless_the_config_asks_for_them():
    asking = {"name": "predicates", "arguments": {"predicate.DynamicResourceAllocationEnable": True}}
    cluster = two_nodes(claim_template("many", count=9), gang("job", cpu=1, **claiming("many")))
    assert cluster.cycle(config("allocate", [asking]), volcano_version="1.14").bound == {}
    assert cluster.cycle(INSTALLED_POLICY, volcano_version="1.14").bound == {"job-0": "a"}


def test_capacity_caps_a_queues_devices_and_counts_a_shared_claim_once():
    team = queue("team", capability={f"deviceclass/{DRIVER}": 2})
    sharers = gang("sharers", pods=2, min_member=1, queue="team", cpu=1, **claiming(claim="shared"))
    cluster = two_nodes(team, resource_claim("shared"), claim_template("one"), sharers)
    assert len(cluster.cycle(CAPACITY).bound) == 2
    outcome = cluster.submit(gang("more", pods=2, min_member=1, queue="team", cpu=1, **claiming("one"))).cycle()
    assert list(outcome.bound) == ["more-0"]
    (short,) = outcome.refusal("more").shortfalls
    assert (short.resource, short.needed, short.available) == (f"deviceclass/{DRIVER}", 1, 0)
    assert cluster.cluster.queues["team"].reported.allocated[f"deviceclass/{DRIVER}"] == 2
    late = cluster.submit(gang("late", queue="team", min_resources={}, cpu=1, **claiming("one"))).cycle()
    assert late.refusal("late", "enqueue").cause_code == "queue-capability"


def test_the_invariant_catches_a_device_that_is_given_twice():
    parts = claim_template("one"), gang("job", cpu=1, **claiming("one"))
    (bind,) = [e for e in two_nodes(*parts).cycle(INSTALLED_POLICY).cycle.events if getattr(e, "reservation", None)]
    assert violations(two_nodes(*parts).cluster, bind) == []
    taken = two_nodes(*parts, resource_claim("other", holding={"a": ["gpu-0"]}))
    assert [each.invariant for each in violations(taken.cluster, bind)] == ["device-overcommitted"]


def test_a_live_scheduler_binds_no_pod_whose_devices_its_config_would_not_allocate():
    cluster = two_nodes(vgpu_node("c", 16), claim_template("one"), gang("claims", cpu=1, **claiming("one")))
    outcome = cluster.add(gang("cards", **vgpu(memory=1))).cycle(
        config("allocate", ["gang"]), scope=Scope(is_live=True)
    )
    assert [outcome.refusal(job).cause_code for job in ("claims", "cards")] == ["config", "config"]
