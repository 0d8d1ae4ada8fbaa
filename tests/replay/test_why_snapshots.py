"""`lahar why` on hand-written manifests: the headline and the blockers behind each gate."""

import pytest

from tests.diagnosis.support import (
    GPU,
    a_class,
    a_config,
    a_group,
    a_job,
    a_node,
    a_pod,
    a_queue,
    created,
    evict_events,
    manifest,
    replayed,
)
from tests.replay.asking import WAITS, ask, blockers, details, obstacles, texts
from tests.support import lahar, lahar_json

TAINT = {"key": "team", "value": "ads", "effect": "NoSchedule"}


def test_a_share_that_is_only_the_cap_is_called_the_cap(why):
    answer = why(a_node("a", gpu=16), a_queue("default", capability={GPU: 8}), a_job("hog", gpu=6, on="a"), WAITS)
    assert obstacles(answer) == [("queue-capability", "capability", [])]
    assert blockers(answer) == [("proportion", 4, 2, ["ml/hog"])]


def test_a_share_that_is_the_whole_cluster_is_called_the_cluster(why):
    answer = why(a_node("a"), a_queue("default"), a_job("hog", gpu=8, on="a"), WAITS)
    assert obstacles(answer) == [("node-resources", "cluster", [])]
    assert blockers(answer) == [("proportion", 4, 0, ["ml/hog"]), ("nodes", 4, 0, ["ml/hog"])]


def test_a_resource_that_no_node_has_is_not_blamed_on_the_queue(why):
    assert obstacles(why(a_node("a", gpu=0), a_queue("default"), WAITS)) == [("node-resources", "no-such-resource", [])]


def test_a_cap_behind_the_overcommit_gate_is_listed_too(why):
    admitted = a_job("dead", 0, minimum=1, minResources={GPU: 8})
    answer = why(a_node("a"), a_queue("default"), admitted, a_job("w", phase=None, minResources={GPU: 4}))
    assert blockers(answer) == [("overcommit", 4, 1, ["ml/dead"]), ("proportion", 4, 0, ["ml/dead"])]
    assert [change["deleted"] for change in answer["remedies"][0]["changes"]] == [["ml/dead"]]


def test_a_closed_queue_is_named_even_when_nothing_is_known_of_the_pods(why):
    answer = why(a_node("a"), {**a_queue("default"), "status": {"state": "Closed"}}, a_group("w", 2))
    assert answer["cause"] == "queue-closed"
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
        ({}, {"nodeSelector": {"zone": "b"}}, ("node-selector", None, ["zone=b"])),
        ({"taints": [TAINT]}, {}, ("taint", None, ["team=ads:NoSchedule"])),
        ({"unschedulable": True}, {}, ("taint", None, [])),
    ],
)
def test_the_filter_that_rules_the_nodes_out_is_named(why, node, pod, named):
    answer = why(a_node("a", **node), a_queue("default"), a_job("w", pod=pod))
    assert obstacles(answer) == [named]


def said(answer):
    return " ".join(texts(answer))


def test_what_guarantees_leave_is_not_called_the_queues_capability(why):
    answer = why(a_node("a"), a_queue("default"), a_queue("vip", guarantee={"resource": {GPU: 6}}), WAITS)
    assert answer["summary"] == f"ml/w waits: the guarantees of other queues leave too little {GPU} for queue default."
    assert "capability of" not in said(answer)


def test_a_pod_that_no_node_could_hold_is_not_blamed_on_the_share(why):
    cluster = a_node("a"), a_node("b"), a_queue("default"), a_job("x", gpu=8, on="a")
    assert why(*cluster, a_job("w", gpu=12))["summary"].endswith("w-0 needs 12 GPUs, and the largest node has only 8.")
    assert "largest" not in why(*cluster, a_group("w", minResources={GPU: 12}))["summary"]


def test_room_that_the_gangs_first_pods_take_is_not_called_full(why):
    answer = why(a_node("a"), a_queue("default"), a_job("x", on="a"), a_job("w", 2))
    assert "Even without quotas, of the 2 pods that it needs at once, only 1 can be placed." in said(answer)


def test_a_class_on_the_pods_alone_is_pointed_out_and_is_the_one_to_give(why):
    cluster = a_node("a"), a_queue("default"), a_class("low", 10), a_class("high", 1000), a_job("x", 2, on="a")
    answer = why(*cluster, a_job("w", pod={"priorityClassName": "high"}), actions="enqueue, allocate, preempt")
    assert "Its pods have priority class high, but a job's priority is its PodGroup's" in said(answer)
    assert answer["remedies"][0]["text"] == "give it priority class high (1000)"


def test_no_rival_is_invented_for_a_job_that_is_alone(why):
    answer = why(a_node("a"), a_queue("default"), WAITS, actions="allocate, enqueue")
    assert (answer["cause"], answer["blockers"]) == ("passed-over", [])


def test_room_that_nothing_will_allocate_is_not_said_to_go_to_others(why):
    cluster = a_node("a"), a_queue("default"), a_class("high", 1000), a_job("x", 2, on="a")
    assert why(*cluster, a_job("w", priorityClassName="high"), actions="preempt")["cause"] == "config"


@pytest.mark.parametrize(
    ("other", "opening"),
    [
        (a_pod("w-1", "w", gpu=8), "ml/w has 1 of the 2 pods that it needs, and waits for the rest:"),
        (a_pod("w-1", "w", on="a", phase="Failed"), "ml/w is running, 1 pod short of its minimum:"),
    ],
    ids=["pending", "failed"],
)
def test_half_a_gang_is_called_that(why, other, opening):
    answer = why(a_node("a"), a_queue("default"), a_group("w", 2, phase="Inqueue"), a_pod("w-0", "w", on="a"), other)
    assert answer["summary"].startswith(opening)


def test_a_deleted_pod_that_still_holds_its_room_says_so(tmp_path):
    leaving = a_pod("w-0", "w", on="a", metadata={"deletionTimestamp": "2026-03-14T09:00:30Z"})
    log = replayed(tmp_path, a_node("a"), a_group("w"), leaving)["log"]
    assert lahar_json("why", "pod", "ml/w-0", "--log", log)["summary"].endswith("and is still terminating on a.")


def test_an_aborted_job_is_not_said_to_wait(why):
    owner = {"ownerReferences": [{"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "w"}]}
    job = manifest("Job", "w", "ml", spec={"tasks": []}, status={"state": {"phase": "Aborted"}})
    answer = why(a_node("a"), a_queue("default"), job, a_group("w", phase="Pending", metadata=owner))
    assert answer["summary"].startswith("ml/w is Aborted, so no pod is being made for it")


def test_a_minimum_above_what_the_pods_request_is_pointed_out(why):
    answer = why(a_node("a"), a_queue("default"), a_job("w", phase="Pending", minResources={GPU: 64}))
    assert "That is its minResources. Its pods request only 4 GPUs." in details(answer)


def test_a_wait_is_dated_from_the_pods_when_earlier_ones_may_have_run(why):
    cluster = a_node("a"), a_queue("default"), a_job("x", gpu=8, on="a", metadata=created(50))
    answer = why(*cluster, a_group("w", metadata=created(0)), a_pod("w-0", "w", metadata=created(40)))
    assert answer["summary"].startswith("ml/w has waited for at least 10 min:")


def test_a_pod_is_no_candidate_to_have_gained_from_its_own_eviction(tmp_path):
    log = replayed(tmp_path, a_node("a"), a_job("w", on="a", metadata=created(30)), evict_events("w-0", 2))["log"]
    assert [eviction["candidates"] for eviction in lahar_json("evictions", "--log", log)] == [[], []]


@pytest.mark.parametrize(
    ("actions", "deserved", "said"),
    [
        ("allocate, reclaim", 4, ["4 GPUs more than it deserves, and other queues may reclaim from it."]),
        ("allocate", 4, ["4 GPUs more than it deserves, and the config has no reclaim action to take that back."]),
        ("allocate, reclaim", 8, []),
    ],
)
def test_what_may_be_reclaimed_from_a_queue(tmp_path, actions, deserved, said):
    group, pod = a_job("hog", gpu=8, on="a")
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = 1
    config = a_config(actions, proportion={"name": "capacity"})
    answer = ask(
        tmp_path, "queue default", config, a_node("a"), a_queue("default", deserved={GPU: deserved}), group, pod
    )
    assert [text.removeprefix("It holds ") for text in texts(answer) if text.startswith("It holds ")] == said


def test_a_device_that_is_not_allocatable_is_named(tmp_path):
    node = a_node("a", gpu=7)
    node["status"]["capacity"] = {**node["status"]["allocatable"], GPU: 8, "cpu": 65}
    assert "Of its capacity, 1 GPU cannot be allocated." in texts(ask(tmp_path, "node a", node))
    summary = ask(tmp_path, "pg ml/w", node, a_queue("default"), a_job("w", gpu=8))["summary"]
    assert summary.endswith("has only 7; part of the capacity of a is not allocatable.")
    for pods, cause in (2, "That points to lost hardware"), (3, "does not show whether a bad bind or lost hardware"):
        (finding,) = replayed(tmp_path, node, a_job("x", pods, on="a"))["findings"]
        assert cause in finding["summary"]


def test_an_older_job_without_pods_competes_in_a_remedy(tmp_path):
    def unadmitted(name, minute):
        return a_group(name, minResources={GPU: 8}, metadata=created(minute))

    cluster = a_config(), a_node("a"), a_queue("default"), a_job("hog", gpu=8, on="a")
    answer = ask(tmp_path, "pg ml/w", *cluster, unadmitted("older", 1), unadmitted("w", 2), unadmitted("younger", 3))
    assert answer["remedies"]
    assert not any(change["awaited"] for remedy in answer["remedies"] for change in remedy["changes"])


def test_one_large_job_is_awaited_rather_than_two_small_ones(tmp_path):
    holders = a_job("large", gpu=8, on="a"), a_job("small-1", on="b"), a_job("small-2", on="b")
    queued = [
        a_group(name, minResources={GPU: 4}, metadata=created(minute)) for minute, name in enumerate(("older", "w"))
    ]
    answer = ask(tmp_path, "pg ml/w", a_config(), a_node("a"), a_node("b"), a_queue("default"), *holders, queued)
    assert answer["remedies"][0]["text"] == "wait for ml/large to end"


def test_folded_findings_do_not_pass_off_one_remedy_as_all(tmp_path):
    closed = {**a_queue("closed"), "status": {"state": "Closed"}}
    queues = closed, a_queue("capped", capability={GPU: 1})
    jobs = a_job("x", queue="closed"), a_job("y", queue="capped")
    log = replayed(tmp_path, a_config(), a_node("a"), *queues, *jobs)["log"]
    assert "Also, not all with this remedy: podgroup/ml/y." in lahar("diagnose", "--log", log).out


def test_findings_that_are_shown_without_a_remedy_do_not_speak_of_one(tmp_path, monkeypatch):
    monkeypatch.setattr("lahar.cli.views.findings._SCREEN_LINES", 10)
    closed = {**a_queue("closed"), "status": {"state": "Closed"}}
    queues = closed, a_queue("capped", capability={GPU: 1}), a_queue("default")
    jobs = a_job("x", queue="closed"), a_job("y", queue="capped"), a_job("fits")
    log = replayed(tmp_path, a_config(), a_node("a", gpu=16), *queues, *jobs)["log"]
    assert "Also: podgroup/ml/y." in lahar("diagnose", "--log", log).out
