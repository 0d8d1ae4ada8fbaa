"""Placement: the allocate and backfill actions with gang, priority, drf and the queue plugins."""

from collections import Counter

import pytest

from lahar.domain.events.task import TaskDeletionRequested, TaskNominated
from lahar.domain.instants import SECOND
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.reasons import ActionMissing, AwaitingRoom, GangIncomplete, Held, TooFewPods
from lahar.domain.wording import describe
from lahar.scheduler import Scope
from lahar.testing.scenarios import amounts, config, gang, given, group, having, node, pod, queue, running

GANG = config("allocate, backfill", ["priority", "gang", "drf", "predicates"])


def jobs_of(outcome):
    return Counter(name.rpartition("-")[0] for name in outcome.bound)


def terminating(cluster, name):
    return cluster.apply(TaskDeletionRequested(**cluster.about(cluster.cluster.tasks[f"ml/{name}"])))


def test_a_gang_that_does_not_fit_leaves_the_room_to_the_next():
    outcome = given(node("a", gpu=8), gang("big", pods=3, gpu=4)).submit(gang("small", pods=2, gpu=4)).cycle(GANG)
    assert outcome.bound == {"small-0": "a", "small-1": "a"}
    assert outcome.cycle.rollbacks == 1
    assert [refusal.reason.kind for refusal in outcome.cycle.refusals["ml/big"]] == ["NoNode", "GangIncomplete"]


def test_without_the_gang_plugin_a_job_starts_in_part():
    assert len(given(node("a", gpu=8), gang("big", pods=3, gpu=4)).cycle(config("allocate", [])).bound) == 2


def test_a_gang_with_too_few_pods_is_not_tried():
    outcome = given(node("a"), gang("job", pods=2, min_member=3, cpu=1)).cycle(GANG)
    assert outcome.refusal("job") == TooFewPods(gate="gang", has=2, needs=3)


def test_succeeded_pods_count_toward_the_minimum_and_failed_ones_do_not():
    def bound(succeeded):
        cluster = given(node("a"), running("job", pods=1, min_member=2, cpu=1), pod("late", group="job", cpu=1))
        return cluster.finish("job-0", succeeded=succeeded).cycle(GANG).bound

    assert (bound(True), bound(False)) == ({"late": "a"}, {})


@pytest.mark.parametrize(("role_minimums", "bound"), [({"lead": 1, "worker": 1}, 0), ({"lead": 1, "worker": 2}, 2)])
def test_role_minimums_hold_unless_they_add_up_to_more_than_the_jobs(role_minimums, bound):
    workers = (pod(f"a{index}", group="job", role="worker", cpu=1) for index in range(2))
    job = group("job", min_member=2, min_task_member=role_minimums)
    outcome = given(node("a", cpu=4), job, *workers, pod("b", group="job", role="lead", cpu=8)).cycle(GANG)
    assert len(outcome.bound) == bound
    if not bound:
        assert outcome.cycle.refusals["ml/job"][-1].reason == GangIncomplete(gate="gang", has=0, needs=1, role="lead")


def test_every_gang_gets_its_minimum_before_any_gets_more():
    cluster = given(node("a", cpu=4), gang("greedy", pods=4, min_member=1, cpu=1)).submit(gang("next", pods=3, cpu=1))
    assert jobs_of(cluster.cycle(config("allocate", ["gang"]))) == {"greedy": 1, "next": 3}


def test_priority_orders_jobs_and_pods():
    cluster = given(node("a", cpu=1), gang("old", cpu=1)).submit(
        group("new", priority=5),
        pod("low", group="new", cpu=1, priority=9),
        pod("top", group="new", cpu=1, task_priority=10),
    )
    assert cluster.cycle(GANG).bound == {"top": "a"}


def test_pods_go_by_the_index_in_their_names():
    pods = (pod(f"job-worker-{index}", group="job", cpu=1) for index in (10, 2))
    assert given(node("a", cpu=1), group("job"), *pods).cycle(GANG).bound == {"job-worker-2": "a"}


@pytest.mark.parametrize(("older", "younger"), [("job-worker-2", "notebook"), ("notebook", "job-worker-0")])
def test_pods_go_by_age_when_only_one_has_an_index(older, younger):
    cluster = given(node("a", cpu=1), group("job"), pod(older, group="job", cpu=1))
    assert cluster.submit(pod(younger, group="job", cpu=1)).cycle(GANG).bound == {older: "a"}


def test_drf_evens_out_dominant_shares():
    hungry, thirsty = {"cpu": 3, "memory": "1Gi"}, {"cpu": 1, "memory": "4Gi"}
    jobs = gang("cpu", pods=9, min_member=1, **hungry), gang("memory", pods=9, min_member=1, **thirsty)
    assert jobs_of(given(node("a", cpu=9, memory="18Gi"), *jobs).cycle(GANG)) == {"cpu": 2, "memory": 3}


def test_proportion_splits_by_weight_and_passes_on_what_a_queue_does_not_want():
    queues = queue("a", weight=1), queue("b", weight=2), queue("c", weight=3)
    jobs = (gang(name, queue=name, pods=pods, min_member=1, gpu=1) for name, pods in (("a", 12), ("b", 12), ("c", 3)))
    assert jobs_of(given(node("n", gpu=12), *queues, *jobs).cycle(INSTALLED_POLICY)) == {"a": 3, "b": 6, "c": 3}


def test_capacity_lets_a_queue_borrow_up_to_its_capability():
    limits = queue("default", deserved=amounts(gpu=2), capability=amounts(gpu=5))
    outcome = given(node("n", gpu=8), limits, gang("job", pods=8, min_member=1, gpu=1)).cycle(
        config("allocate", ["capacity"])
    )
    assert len(outcome.bound) == 5
    assert (outcome.refusal("job").limit, outcome.cycle.refusals["ml/job"][0].pods) == ("capability", 3)


@pytest.mark.parametrize(
    ("parents", "fault"),
    [
        ({"a": "b", "b": "a"}, "the parents of queue a form a cycle"),
        ({"a": "gone"}, "the parent of queue a, gone, does not exist"),
        ({"a": "default"}, "queue default has both child queues and jobs"),
    ],
)
def test_a_broken_queue_tree_stops_every_queue_and_says_how(parents, fault):
    queues = (queue(name, parent=parent) for name, parent in parents.items())
    cluster = given(node("n"), queue("root"), *queues, gang("job", cpu=1))
    assert (
        cluster.cycle(config("allocate", [{"name": "capacity", "enableHierarchy": True}])).refusal("job").fault == fault
    )


def test_an_idle_node_beats_a_better_one_that_is_being_freed():
    cluster = given(node("large", cpu=64), node("small", cpu=8), running("old", cpu=64), gang("job", cpu=8))
    assert terminating(cluster, "old-0").cycle(INSTALLED_POLICY).bound == {"job-0": "small"}


def test_a_gang_that_waits_for_terminating_pods_keeps_its_room_from_others():
    cluster = given(node("a", cpu=8), running("old", cpu=4), gang("first", pods=2, cpu=4)).submit(gang("second", cpu=4))
    outcome = terminating(cluster, "old-0").cycle(GANG)
    assert (outcome.bound, outcome.pipelined) == ({}, {"first-1": "a"})
    assert outcome.refusal("first") == AwaitingRoom(gate="nodes", nodes=("a",))
    assert jobs_of(cluster.kubelet().cycle()) == {"first": 2}


def test_an_overdue_gang_holds_on_to_what_it_has_found():
    big = group("big", min_member=2, sla_waiting_time=60 * SECOND), *(pod(n, group="big", cpu=4) for n in "xy")
    policy = config("allocate", ["sla"], ["gang"])
    for waited, bound in ((59, {"small-0": "a"}), (60, {})):
        assert given(node("a", cpu=6), *big, gang("small", cpu=4)).wait(waited).cycle(policy).bound == bound


def test_a_nominated_node_is_taken_without_looking_further():
    cluster = given(node("best", cpu=64), node("named", cpu=2), gang("job", cpu=2))
    cluster.apply(TaskNominated(**cluster.about(cluster.cluster.tasks["ml/job-0"]), node="named"))
    assert cluster.cycle(config("allocate", ["nodeorder"])).bound == {"job-0": "named"}


def test_a_refusal_counts_the_nodes_by_cause():
    nodes = node("a", gpu=8, cordoned=True), node("b", gpu=2), node("c"), node("d", gpu=8, ready=False)
    assert describe(given(*nodes, gang("job", gpu=4)).cycle(INSTALLED_POLICY).refusal("job")) == (
        "no suitable node has enough nvidia.com/gpu: it needs 4 GPUs and the emptiest has 2 free; "
        "of 4 nodes, 1 is cordoned, 1 is not ready and 2 are short of nvidia.com/gpu"
    )


@pytest.mark.parametrize(
    ("spec", "by", "name"),
    [
        ({"gates": ("example.com/quota",)}, "scheduling-gates", "example.com/quota"),
        ({"unmodelled": ("DRA claims",)}, "unmodelled", "DRA claims"),
        ({"scheduler_name": "default-scheduler"}, "other-scheduler", "default-scheduler"),
    ],
)
def test_a_pod_that_is_held_back_stays_pending_and_so_does_its_gang(spec, by, name):
    cluster = given(node("a"), gang("job", pods=1, min_member=2, cpu=1), pod("held", group="job", **spec))
    outcome = cluster.cycle(INSTALLED_POLICY)
    assert outcome.bound == {}
    assert outcome.cycle.pod_refusals["ml/held"].reason == Held(gate="pod", by=by, names=(name,))


def test_a_scheduler_keeps_to_its_nodes_and_counts_everyones_pods_against_the_cap():
    cluster = given(
        node("theirs"),
        node("ours", labels={"pool": "b"}, cpu=4),
        queue("default", capability=amounts(cpu=5)),
        running("other", pods=3, cpu=1, on="theirs", scheduler_name="first"),
        gang("job", pods=4, min_member=1, cpu=1, scheduler_name="second"),
    )
    outcome = cluster.cycle(scope=Scope(scheduler_names=("second",), node_selector=having(pool="b").requirements))
    assert outcome.bound == {"job-0": "ours", "job-1": "ours"}
    assert cluster.cluster.queues["default"].reported.allocated == {"cpu": 5000, "pods": 5}
    assert "ml/other" not in {event.name for event in outcome.cycle.events}


def test_backfill_ignores_full_nodes_and_closed_queues_but_not_the_pod_count():
    cluster = given(node("a", cpu=1, pods=3), queue("default", state="Closed"), running("hog", cpu=2, on="a"))
    outcome = cluster.submit(gang("tiny", pods=3, min_member=1)).cycle(INSTALLED_POLICY)
    assert outcome.bound == {"tiny-0": "a", "tiny-1": "a"}
    assert outcome.refusal("tiny", "backfill").lacking == {"pods": 1}


def test_backfill_binds_nothing_for_a_gang_whose_other_pods_do_not_fit():
    cluster = given(node("a", cpu=1), gang("job", pods=1, min_member=2, cpu=2), pod("helper", group="job"))
    assert cluster.cycle(GANG).bound == {}


def test_only_backfill_places_pods_that_request_nothing():
    outcome = given(node("a"), gang("tiny")).cycle(config("allocate", ["gang"]))
    assert outcome.refusal("tiny") == ActionMissing(gate="config", action="backfill")


@pytest.mark.parametrize("action", ["preempt", "reclaim"])
def test_backfill_binds_a_pod_that_an_earlier_action_pipelined(action):
    cluster = given(node("a"), running("other", cpu=1, queue="other"), gang("light"))
    outcome = cluster.cycle(config(f"allocate, {action}, backfill", ["gang", "predicates"]))
    assert (outcome.bound, outcome.pipelined) == ({"light-0": "a"}, {})


def test_backfill_leaves_a_pod_waiting_for_the_slot_that_was_cleared_for_it():
    cluster = given(node("a", pods=1), running("old", priority=1), gang("light", priority=9))
    outcome = cluster.cycle(config("allocate, preempt, backfill", ["priority", "predicates"]))
    assert (outcome.bound, outcome.evicted, outcome.pipelined) == ({}, {"old-0": "light-0"}, {"light-0": "a"})


@pytest.mark.parametrize("plugin", ["proportion", "capacity"])
@pytest.mark.parametrize(
    ("size", "limits"),
    [(-1, {}), (1, {"capability": amounts(gpu=-1)}), (1, {"deserved": amounts(gpu=-1), "capability": amounts(gpu=0)})],
)
def test_negative_amounts_give_no_room(plugin, size, limits):
    cluster = given(node("a", gpu=size), queue("default", **limits), gang("job", gpu=1))
    assert cluster.cycle(config("allocate", [plugin])).bound == {}


def test_only_a_feature_that_the_scope_waives_is_no_obstacle():
    cluster = given(
        node("a"),
        group("racked", min_member=1, unmodelled=("network topology",)),
        pod("racked-0", group="racked", cpu=1, unmodelled=("volume claims",)),
        gang("claims", cpu=1, unmodelled=("volume claims", "DRA claims")),
    )
    outcome = cluster.cycle(GANG, scope=Scope(waived=("network topology", "volume claims")))
    assert outcome.bound == {"racked-0": "a"}
    assert outcome.refusal("claims").names == ("DRA claims",)
    assert outcome.cycle.warnings == ("left pending, since Lahar does not model DRA claims: pod ml/claims-0",)
