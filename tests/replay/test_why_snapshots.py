"""`lahar why` on hand-written manifests: the headline and the blockers behind each gate."""

import pytest

from tests.diagnosis.support import GPU, a_class, a_config, a_group, a_job, a_node, a_queue, replayed
from tests.support import lahar_json

WAITS = a_job("w", phase=None)
TAINT = {"key": "team", "value": "ads", "effect": "NoSchedule"}


@pytest.fixture
def why(tmp_path):
    def why(*documents, actions="enqueue, allocate, backfill"):
        log = replayed(tmp_path, a_config(actions), *documents)["log"]
        return lahar_json("why", "pg", "ml/w", "--log", log)

    return why


def blockers(answer):
    return [(b["gate"], b["needed"], b["available"], b["held_by"]) for b in answer["blockers"]]


def test_a_share_that_is_only_the_cap_is_called_the_cap(why):
    answer = why(a_node("a", gpu=16), a_queue("default", capability={GPU: 8}), a_job("hog", gpu=6, on="a"), WAITS)
    assert answer["summary"] == f"ml/w waits: queue default would exceed its capability of {GPU}."
    assert blockers(answer) == [("proportion", 4, 2, ["ml/hog"])]


def test_a_share_that_is_the_whole_cluster_is_called_the_cluster(why):
    answer = why(a_node("a"), a_queue("default"), a_job("hog", gpu=8, on="a"), WAITS)
    assert answer["summary"] == f"ml/w waits: the cluster has too little {GPU} left for queue default."
    assert blockers(answer) == [("proportion", 4, 0, ["ml/hog"]), ("nodes", 4, 0, ["ml/hog"])]


def test_a_resource_that_no_node_has_is_not_blamed_on_the_queue(why):
    assert why(a_node("a", gpu=0), a_queue("default"), WAITS)["summary"] == f"ml/w waits: no node has any {GPU}."


def test_a_cap_behind_the_overcommit_gate_is_listed_too(why):
    admitted = a_job("dead", 0, minimum=1, minResources={GPU: 8})
    answer = why(a_node("a"), a_queue("default"), admitted, a_job("w", phase=None, minResources={GPU: 4}))
    assert blockers(answer) == [("overcommit", 4, 1, ["ml/dead"]), ("proportion", 4, 0, ["ml/dead"])]
    assert answer["remedies"][0]["text"] == "wait for ml/dead to end"


def test_a_closed_queue_is_named_even_when_nothing_is_known_of_the_pods(why):
    answer = why(a_node("a"), {**a_queue("default"), "status": {"state": "Closed"}}, a_group("w", 2))
    assert answer["summary"].endswith("once it has pods, queue default is Closed.")
    assert blockers(answer) == [("proportion", None, None, [])]


def test_a_class_that_never_preempts_is_the_thing_to_change(why):
    never = {**a_class("high", 1000), "preemptionPolicy": "Never"}
    urgent = a_job("w", priorityClassName="high", pod={"priorityClassName": "high"})
    cluster = a_node("a"), a_queue("default"), never, a_job("low", 2, on="a", minimum=1), urgent
    answer = why(*cluster, actions="enqueue, allocate, preempt")
    assert answer["remedies"][0]["text"] == "give its pods a preemptionPolicy other than Never"


@pytest.mark.parametrize(
    ("node", "pod", "named"),
    [
        ({}, {"nodeSelector": {"zone": "b"}}, "Its nodeSelector asks for zone=b."),
        ({"taints": [TAINT]}, {}, "It does not tolerate team=ads:NoSchedule."),
        ({"unschedulable": True}, {}, "Cordoned: a."),
    ],
)
def test_the_filter_that_rules_the_nodes_out_is_named(why, node, pod, named):
    answer = why(a_node("a", **node), a_queue("default"), a_job("w", pod=pod))
    assert answer["accounts"][0]["statements"][0]["details"] == [named]
