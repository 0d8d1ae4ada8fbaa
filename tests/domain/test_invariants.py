import pytest

from lahar.domain.cluster import Cluster
from lahar.domain.events.decisions import BindDecided, CycleDecided, EvictionDecided, PipeliningDecided
from lahar.domain.events.queue import QueueAllocationReported
from lahar.domain.invariants import Auditor, rest_violations
from lahar.testing.scenarios import PREEMPT, amounts, gang, given, node, pod, queue, running


def broken(scenario):
    auditor, cluster, violations = Auditor(), Cluster(), []
    for event in scenario.events:
        violations += auditor.hear(event, cluster)
        cluster.apply(event)
    return [(violation.invariant, violation.subject) for violation in violations + auditor.flush(cluster)]


def decide(scenario, *decisions):
    """A cycle of (event type, pod, fields), made by hand."""
    events = [kind(**scenario.about(scenario.cluster.tasks[f"ml/{pod}"]), **fields) for kind, pod, fields in decisions]
    opening = CycleDecided(occurred_at=scenario.now, read=len(scenario.events), decisions=len(events), version="1")
    return scenario.apply(opening, *events)


def bind(pod):
    return BindDecided, pod, {"node": "a"}


def evict(victim, action="preempt"):
    return EvictionDecided, victim, {"node": "a", "action": action, "beneficiary": "ml/urgent-0"}


PIPELINE = PipeliningDecided, "urgent-0", {"node": "a"}


def test_our_scheduler_breaks_none():
    cluster = given(node("a", gpu=8), gang("low", pods=2, gpu=4, priority=1))
    assert cluster.cycle(PREEMPT).bound
    assert cluster.kubelet().submit(gang("urgent", gpu=4, priority=9)).cycle().evicted
    assert cluster.kubelet().cycle().bound
    assert broken(cluster) == []
    assert rest_violations(cluster.cluster) == []


@pytest.mark.parametrize(("gpu", "expected"), [(4, []), (5, [("node-overcommitted", "node/a")])])
def test_binds_of_one_cycle_add_up_on_a_node(gpu, expected):
    assert broken(decide(given(node("a", gpu=8), gang("x", pods=2, gpu=gpu)), bind("x-0"), bind("x-1"))) == expected


@pytest.mark.parametrize(("cap", "expected"), [(8, []), (7, [("queue-over-capability", "queue/default")])])
def test_and_in_a_queue(cap, expected):
    cluster = given(node("a", gpu=8), queue("default", capability=amounts(gpu=cap)), gang("x", pods=2, gpu=4))
    assert broken(decide(cluster, bind("x-0"), bind("x-1"))) == expected


def test_a_bind_may_take_the_quota_that_an_earlier_action_of_its_cycle_reclaimed():
    capped = queue("default", capability=amounts(gpu=4)), running("old", gpu=4, on="a"), gang("next", gpu=2)
    cluster = given(node("a", cpu=8, gpu=6), *capped, queue("other"), gang("urgent", gpu=4, queue="other"))
    assert broken(decide(cluster, bind("next-0"), evict("old-0", "reclaim"), PIPELINE)) == []


def test_a_bind_is_not_blamed_for_an_excess_of_what_it_does_not_request():
    cluster = given(node("a", gpu=2), running("old", gpu=4, on="a"), gang("x", cpu=1))
    assert broken(decide(cluster, bind("x-0"))) == []


def test_a_gang_bound_in_part():
    cluster = given(node("a", gpu=8), gang("x", pods=2, gpu=4))
    assert broken(decide(cluster, bind("x-0"))) == [("partial-gang", "podgroup/ml/x")]


def test_a_gang_that_is_made_whole_and_then_loses_a_pod_in_the_same_cycle():
    half = gang("x", gpu=4, min_member=2), pod("x-old", group="x", gpu=4, on="a")
    cluster = given(node("a", gpu=8), *half, gang("urgent", gpu=4))
    assert broken(decide(cluster, bind("x-0"), evict("x-old"), PIPELINE)) == []


def test_an_eviction_needs_a_pipelined_beneficiary():
    cluster = given(node("a", gpu=8), running("low", gpu=8), gang("urgent", gpu=8))
    assert broken(decide(cluster, evict("low-0"))) == [("useless-eviction", "pod/ml/low-0")]


@pytest.mark.parametrize(
    ("victim", "action", "is_lawful"),
    [
        ({}, "preempt", True),
        ({"queue": "other"}, "reclaim", True),
        ({"queue": "other"}, "preempt", False),
        ({}, "reclaim", False),
        ({"queue": "protected"}, "reclaim", False),
        ({"preemptable": False}, "preempt", False),
    ],
)
def test_lawful_victims(victim, action, is_lawful):
    parts = queue("protected", reclaimable=False), running("low", gpu=8, **victim), gang("urgent", gpu=8)
    cluster = decide(given(node("a", gpu=8), *parts), evict("low-0", action), PIPELINE)
    assert broken(cluster) == ([] if is_lawful else [("unlawful-victim", "pod/ml/low-0")])


def test_a_write_to_an_earlier_incarnation():
    cluster = given(node("a", gpu=8), gang("x", gpu=4))
    stale = BindDecided(**cluster.about(cluster.cluster.tasks["ml/x-0"]), node="a")
    assert broken(cluster.delete("x").add(gang("x", gpu=4)).apply(stale)) == [("write-to-deleted", "pod/ml/x-0")]


@pytest.mark.parametrize(("reported", "count"), [(8, 0), (4, 1)])
def test_a_queue_reports_the_sum_of_its_pods(reported, count):
    cluster = given(node("a", gpu=8), running("x", pods=2, gpu=4))
    about = cluster.about(cluster.cluster.queues["default"])
    assert (
        len(rest_violations(cluster.apply(QueueAllocationReported(**about, allocated=amounts(gpu=reported))).cluster))
        == count
    )
