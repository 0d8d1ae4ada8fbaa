"""The queue allocation gate."""

import pytest

from lahar.domain.specs import QUEUE_GATE
from lahar.testing import amounts, config, gang, given, node, queue

CAPACITY = config("allocate", ["gang", "priority", "capacity"])
GATED = {"gates": (QUEUE_GATE,), "uses_queue_gate": True}


def test_a_gang_is_ungated_in_one_cycle_and_bound_in_the_next():
    cluster = given(node("a"), gang("x", pods=2, cpu=1, **GATED))
    first = cluster.cycle(CAPACITY)
    assert (first.cycle.ungated, first.bound) == (["ml/x-0", "ml/x-1"], {})
    assert first.refusal("x").cause_code == "scheduling-gate"
    assert cluster.cycle().bound == {"x-0": "a", "x-1": "a"}


def test_the_gate_stays_while_the_queue_is_full_and_the_queue_is_the_cause():
    jobs = gang("x", cpu=3, **GATED), gang("y", cpu=3, **GATED)
    outcome = given(node("a"), queue("default", capability=amounts(cpu=4)), *jobs).cycle(CAPACITY)
    assert (outcome.cycle.ungated, outcome.refusal("y").cause_code) == (["ml/x-0"], "queue-capability")


@pytest.mark.parametrize("settle", [True, False])
def test_a_pod_that_has_passed_the_gate_keeps_its_room_while_it_waits_for_a_node(settle):
    nodes = node("a", cpu=2), node("b", cpu=2), node("c", cpu=2)
    cluster = given(*nodes, queue("default", capability=amounts(cpu=4)), gang("large", cpu=3, **GATED))
    cluster.cycle(CAPACITY, settle=settle)
    outcome = cluster.submit(gang("small", cpu=2, priority=9)).cycle()
    assert (outcome.bound, outcome.refusal("small").cause_code) == ({}, "queue-capability")
    assert "task.ungating-decided.v1" not in [event.topic for event in outcome.cycle.events]


@pytest.mark.parametrize(
    ("pod", "release"),
    [({"gates": (QUEUE_GATE,)}, None), ({**GATED, "gates": (QUEUE_GATE, "other")}, None), (GATED, "1.14")],
)
def test_it_takes_the_annotation_no_other_gate_and_volcano_1_15(pod, release):
    outcome = given(node("a"), gang("x", cpu=1, **pod)).cycle(CAPACITY, volcano_version=release)
    assert (outcome.cycle.ungated, outcome.refusal("x").by) == ([], "scheduling-gates")
