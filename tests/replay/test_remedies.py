import pytest

from lahar.domain.constraints import Requirement, Taint
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.specs import Owner
from lahar.replay.remedies import SETTINGS, Sandbox, find_remedies
from lahar.replay.remedies.trials import Goal, run_trial
from lahar.testing.scenarios import (
    PREEMPT,
    RECLAIM,
    amounts,
    config,
    gang,
    given,
    group,
    needing,
    node,
    pod,
    queue,
    running,
)


def remedies(scenario, job="train", policy=INSTALLED_POLICY, **options):
    return find_remedies(Sandbox(scenario.cluster, policy, scenario.now), f"ml/{job}", **options)


def texts(scenario, job="train", policy=INSTALLED_POLICY, **options):
    return [remedy.text for remedy in remedies(scenario, job, policy, **options)]


def kinds(scenario, job="train", policy=INSTALLED_POLICY, **options):
    return [[change.kind for change in remedy.changes] for remedy in remedies(scenario, job, policy, **options)]


def capped():
    return given(
        node("a", gpu=16),
        queue("q", capability=amounts(gpu=8)),
        running("old", pods=3, gpu=2, queue="q", min_resources=needing(3, gpu=2)),
    )


def full(**train):
    return given(node("a", gpu=8), running("sweep", pods=2, gpu=4, priority=10, min_member=1)).submit(
        gang("train", gpu=4, **train)
    )


def test_a_job_that_starts_as_things_are_needs_no_remedy():
    assert texts(given(node("a", gpu=8), gang("train", gpu=4))) == []


def test_a_cap_is_raised_by_no_more_than_it_takes():
    first, *others = remedies(capped().submit(gang("train", pods=2, gpu=2, queue="q", min_resources=needing(2, gpu=2))))
    assert first.text == "raise queue q's capability from 8 GPUs to 10 GPUs"
    assert first.changes[0].command[-1] == '{"spec":{"capability":{"nvidia.com/gpu":"10"}}}'
    assert first.binds == {"ml/train-0": "a", "ml/train-1": "a"}
    assert [change.kind for other in others for change in other.changes] == ["wait", "min-member"]


def test_a_cap_must_also_cover_the_job_that_would_go_first():
    scenario = capped().submit(gang("first", gpu=4, queue="q")).submit(gang("train", gpu=4, queue="q"))
    assert texts(scenario)[0] == "raise queue q's capability from 8 GPUs to 14 GPUs"


def test_a_group_without_pods_gets_them_from_its_minimum_and_says_so():
    scenario = capped().submit(group("train", queue="q", min_member=2, min_resources=amounts(gpu=4)))
    (first,) = remedies(scenario, limit=1)
    assert first.text == "raise queue q's capability from 8 GPUs to 10 GPUs"
    assert ([each.code for each in first.assumptions], first.confirmed) == (["pods-assumed"], False)


def test_two_obstacles_take_two_changes():
    scenario = given(node("a", gpu=8, cordoned=True), queue("q", state="Closed"), gang("train", gpu=4, queue="q"))
    assert kinds(scenario)[0] == ["open-queue", "uncordon"]


def test_a_missing_action_is_added_and_its_victims_named():
    first = remedies(full(priority=1000))[0]
    assert (first.changes[0].kind, first.evicts, first.broken_gangs) == ("action", ("ml/sweep-1",), ())


def test_an_action_that_would_evict_nobody_is_no_remedy():
    assert kinds(full(priority=10)) == [["wait"], ["add-nodes"]]


def test_a_gang_veto_is_switched_off():
    vetoing = config("enqueue, allocate, preempt", ["priority", "gang"], ["predicates", "proportion"])
    scenario = given(node("a", gpu=8), running("sweep", pods=2, gpu=4, priority=10))
    assert texts(scenario.submit(gang("train", gpu=4, priority=1000)), policy=vetoing)[0] == (
        "set enablePreemptable: false on the gang plugin"
    )


def test_a_preemptor_that_enqueue_keeps_out_is_let_past_it():
    policy = config("enqueue, allocate, preempt", ["priority"], ["gang", "predicates", "proportion"])
    scenario = given(node("a", gpu=8), running("sweep", pods=2, gpu=4, priority=10, min_resources=needing(2, gpu=4)))
    scenario.submit(gang("train", gpu=4, priority=1000, min_resources=amounts(gpu=4)))
    assert texts(scenario, policy=policy, kinds=SETTINGS, evicting=True) == [
        "set enableJobEnqueued: false on the proportion plugin"
    ]


def test_the_lowest_priority_class_that_does_is_chosen():
    scenario = full(priority=10).add(group("x", priority=50), group("y", priority=900))
    assert texts(scenario, policy=PREEMPT)[0] == "give it priority class p50 (50)"


def test_a_queue_is_made_reclaimable():
    scenario = given(node("a", gpu=8), queue("hog", reclaimable=False))
    scenario.add(running("sweep", pods=2, gpu=4, queue="hog", min_member=1)).submit(gang("train", gpu=4, queue="q"))
    assert texts(scenario, policy=RECLAIM)[0] == "set reclaimable: true on queue hog"


@pytest.mark.parametrize(
    ("the_node", "the_pod", "change"),
    [
        ({"taints": [Taint(key="gpu", value="a100")]}, {}, "let its pods tolerate the taint gpu=a100:NoSchedule"),
        ({}, {"node_selector": (Requirement(key="zone", values=("b",)),)}, "drop its pods' nodeSelector"),
        ({}, {"gates": ("quota",)}, "remove the scheduling gate quota"),
        ({"cordoned": True}, {}, "uncordon a"),
    ],
)
def test_what_keeps_a_pod_off_an_idle_node_is_lifted(the_node, the_pod, change):
    assert texts(given(node("a", gpu=8, **the_node), gang("train", gpu=4, **the_pod)))[0] == change


def test_a_pod_larger_than_any_node_must_shrink():
    scenario = given(node("a", gpu=8), node("b", gpu=8), gang("train", gpu=12))
    assert texts(scenario) == ["ask for at most 8 GPUs a pod, the largest node's size"]


def test_only_the_jobs_in_the_way_are_waited_for():
    scenario = given(node("a", gpu=8), node("b", gpu=8), running("lone", gpu=4, on="a"))
    scenario.add(running("x", gpu=2, on="b"), running("y", gpu=2, on="b")).submit(gang("train", gpu=8))
    assert [remedy.changes[0].awaited for remedy in remedies(scenario, kinds={"wait"})] == [("ml/lone",)]


def test_a_gang_that_the_evictions_would_break_is_named():
    scenario = given(node("a", gpu=8), running("pretrain", pods=4, gpu=2, priority=10))
    first = remedies(scenario.submit(gang("train", gpu=2, priority=1000)))[0]
    (broken,) = first.broken_gangs
    assert (broken.podgroup, broken.left, broken.min_member) == ("ml/pretrain", 3, 4)
    assert broken.stranded == amounts(gpu=6, pods=3)
    assert "That breaks ml/pretrain" in first.describe()


def test_what_other_jobs_would_evict_after_a_change_is_named():
    first = remedies(full(priority=1000).add(gang("rival", gpu=4, priority=2000)))[0]
    assert (first.evicts, first.also_evicts) == (("ml/sweep-0",), ("ml/sweep-1",))


def test_a_lower_minimum_names_the_resources_that_go_with_it_and_their_owner():
    owner = Owner(kind="RayCluster", name="ray")
    scenario = given(node("a", cpu=4), group("train", min_member=3, min_resources=amounts(cpu=6), owner=owner))
    scenario.add(*(pod(f"train-{index}", group="train", cpu=2) for index in range(3)))
    (change,) = remedies(scenario, kinds={"min-member"})[0].changes
    assert change.min_resources == amounts(cpu=4)
    assert "minResources to 4 CPUs (through RayCluster ray" in change.text


def test_pods_that_do_not_exist_are_not_told_to_tolerate_a_taint():
    scenario = given(node("a", gpu=16, taints=[Taint(key="gpu")]), queue("q", capability=amounts(gpu=2)))
    assert kinds(scenario.submit(group("train", queue="q", min_resources=amounts(gpu=4)))) == [["capability"]]


@pytest.mark.parametrize(
    "stuck",
    [
        [group("stuck", queue="q", phase="Inqueue", min_member=1, min_resources=amounts(gpu=8))],
        [gang("stuck", queue="q", phase="Inqueue", cpu=999, min_resources=amounts(gpu=8))],
        [running("stuck", queue="q", phase="Inqueue", gpu=8, min_member=2)],
    ],
    ids=["no pods", "fits no node", "half a gang"],
)
def test_a_stuck_job_in_the_way_is_neither_awaited_nor_answered_with_capacity(stuck):
    scenario = given(node("a", gpu=16), queue("q", capability=amounts(gpu=8)), *stuck).wait(600)
    (only,) = remedies(scenario.submit(gang("train", queue="q", gpu=4, min_resources=amounts(gpu=4))))
    assert [(change.kind, change.deleted) for change in only.changes] == [("delete", ("ml/stuck",))]


def test_a_service_is_not_awaited():
    scenario = given(node("a", gpu=8), running("api", gpu=8, owner=Owner(kind="ReplicaSet", name="api")))
    assert kinds(scenario.submit(gang("train", gpu=4))) == [["add-nodes"]]


def test_a_trial_that_skipped_a_plugin_confirms_nothing():
    first = remedies(full(), policy=config("enqueue, allocate", ["gang", "vendor"]))[0]
    assert (first.confirmed, [each.plugin for each in first.assumptions]) == (False, ["vendor"])
    assert "confirms" not in first.describe()


def test_a_trial_sees_evictions_through_and_leaves_the_cluster_alone():
    scenario = full(priority=1000)
    before = scenario.cluster.copy()
    outcome = run_trial(Sandbox(scenario.cluster, PREEMPT, scenario.now), Goal("ml/train"))
    assert (outcome.starts, outcome.binds) == (True, {"ml/train-0": "a"})
    assert [eviction.name for eviction in outcome.evictions] == ["ml/sweep-1"]
    assert scenario.cluster == before


def test_allocate_is_added_to_a_config_that_evicts_before_enqueue():
    scenario = given(node("a", gpu=8), queue("default"), gang("train", gpu=8, phase="Inqueue"))
    found = texts(scenario, policy=config("preempt, enqueue", ["priority", "gang", "proportion"]))
    assert "add allocate" in found[0]
    assert "move preempt after allocate" in found[0]
