"""The deviceshare plugin, card by card."""

import pytest

from lahar.domain.invariants import violations
from lahar.domain.vgpu import VGPU_CORES, VGPU_MEMORY, VGPU_NUMBER, VGpuOptions
from lahar.testing.devices import vgpu, vgpu_node
from lahar.testing.scenarios import config, gang, given, running


def sharing(actions="enqueue, allocate", **arguments):
    arguments = {f"deviceshare.{key}": value for key, value in {"VGPUEnable": True, **arguments}.items()}
    gang_plugin = {"name": "gang", "enablePreemptable": False}
    return config(actions, ["priority", gang_plugin], ["predicates", {"name": "deviceshare", "arguments": arguments}])


def cards_of(cluster, pod):
    return [share.card for shares in cluster.cluster.tasks[f"ml/{pod}"].reservation.cards for share in shares]


def test_memory_that_is_free_on_two_cards_does_not_serve_a_pod_that_needs_it_on_one():
    cluster = given(vgpu_node("a", 16, 16), gang("infer", pods=3, min_member=1, **vgpu(memory=10)))
    outcome = cluster.cycle(sharing())
    assert [cards_of(cluster, pod) for pod in outcome.bound] == [["a-gpu-1"], ["a-gpu-0"]]
    reason = cluster.cycle().refusal("infer")
    assert (reason.cause_code, reason.blocking_filter.names) == ("device", (VGPU_MEMORY,))
    assert cluster.finish("infer-0").cycle().bound == {"infer-2": "a"}


@pytest.mark.parametrize(
    ("held", "asked", "at_fault"),
    [
        ({"memory": 1}, vgpu(3, memory=1), VGPU_NUMBER),
        ({"memory": 1}, vgpu(memory=17), VGPU_MEMORY),
        ({"memory": 1}, vgpu(2), VGPU_MEMORY),
        ({"memory": 1}, vgpu(2, memory=1, cores=100), VGPU_CORES),
        ({"memory": 1, "cores": 100}, vgpu(2, memory=1), VGPU_CORES),
        ({"memory": 1}, vgpu(memory=1) | {"vgpu_options": VGpuOptions(only_types=("h100",))}, VGPU_NUMBER),
    ],
)
def test_a_refusal_names_what_the_cards_lack(held, asked, at_fault):
    cluster = given(vgpu_node("a", 16, 16), running("old", **vgpu(**held, holding=["a-gpu-0"])), gang("new", **asked))
    reason = cluster.cycle(sharing()).refusal("new")
    assert (reason.cause_code, reason.blocking_filter.names) == ("device", (at_fault,))


def test_a_node_whose_sum_is_short_is_blamed_for_that_as_in_volcano():
    cluster = given(vgpu_node("a", 16), running("old", **vgpu(memory=10, holding=["a-gpu-0"])))
    reason = cluster.submit(gang("new", **vgpu(memory=10))).cycle(sharing()).refusal("new")
    assert (reason.cause_code, [short.resource for short in reason.shortfalls]) == ("node-resources", [VGPU_MEMORY])


@pytest.mark.parametrize(("policy", "card"), [("binpack", "b-gpu-1"), ("spread", "a-gpu-0")])
def test_the_policy_picks_the_node_and_the_card(policy, card):
    old = running("old", on="b", **vgpu(memory=4, holding=["b-gpu-1"]))
    cluster = given(vgpu_node("a", 16, 16), vgpu_node("b", 16, 16), old, gang("new", **vgpu(memory=4)))
    cluster.cycle(sharing(SchedulePolicy=policy, ScheduleWeight=10))
    assert cards_of(cluster, "new-0") == [card]


def test_a_gang_that_does_not_fit_gives_its_cards_back():
    cluster = given(vgpu_node("a", 16, 16), gang("big", pods=3, **vgpu(memory=10)))
    assert list(cluster.submit(gang("small", pods=2, **vgpu(memory=10))).cycle(sharing()).bound) == [
        "small-0",
        "small-1",
    ]


def test_preempt_frees_a_card_and_the_bind_waits_for_it_though_volcano_evicts_nothing():
    def crowded():
        low = [running(f"low{n}", priority=1, **vgpu(memory=10, holding=[f"a-gpu-{n}"])) for n in (0, 1)]
        return given(vgpu_node("a", 16, 16), *low, gang("high", priority=9, **vgpu(memory=10)))

    policy, cluster = sharing("enqueue, allocate, preempt"), crowded()
    assert crowded().cycle(policy, volcano_version="1.15").evicted == {}
    assert cluster.cycle(policy).evicted == {"low1-0": "high-0"}
    waiting = cluster.cycle()
    assert (waiting.bound, waiting.evicted) == ({}, {})
    assert cluster.kubelet().cycle().bound == {"high-0": "a"}
    assert cards_of(cluster, "high-0") == ["a-gpu-1"]


@pytest.mark.parametrize(("release", "fits"), [("1.12", False), (None, True)])
def test_a_percentage_is_of_each_card_except_in_old_releases(release, fits):
    cluster = given(vgpu_node("a", 46, 49), gang("burn", **vgpu(2, percentage=100)))
    assert bool(cluster.cycle(sharing(), volcano_version=release).bound) == fits


def test_only_volcano_gives_out_an_unhealthy_card():
    def cluster():
        return given(vgpu_node("a", 16, healthy=False), gang("new", **vgpu(memory=1)))

    assert cluster().cycle(sharing()).refusal("new").cause_code == "device"
    assert cluster().cycle(sharing(), volcano_version="1.15").bound == {"new-0": "a"}


def test_room_on_a_mig_node_is_unknown():
    cluster = given(vgpu_node("a", 16, mode="mig"), gang("new", **vgpu(memory=1)))
    assert cluster.cycle(sharing()).refusal("new").cause_code == "unknown"


def test_the_invariant_catches_a_card_that_is_given_over_its_size():
    cluster = given(vgpu_node("a", 16, 16), gang("new", **vgpu(memory=10)))
    before = cluster.cluster.copy()
    (bind,) = [event for event in cluster.cycle(sharing()).cycle.events if getattr(event, "reservation", None)]
    assert violations(before, bind) == []
    taken = given(vgpu_node("a", 16, 16), gang("new", **vgpu(memory=10)))
    taken.add(running("old", **vgpu(memory=10, holding=["a-gpu-1"])))
    assert [each.invariant for each in violations(taken.cluster, bind)] == ["device-overcommitted"]
