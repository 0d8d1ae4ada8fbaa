"""nodegroup, resourcequota, resource-strategy-fit, cdp, and drf over a tree of queues."""

import pytest

from lahar.domain.instants import MINUTE
from lahar.domain.policy import WITHHELD
from lahar.domain.specs import NODE_GROUP, NodeGroups, QueueAffinity
from lahar.domain.wording import describe
from lahar.testing import amounts, config, gang, given, group, node, queue, quota, running


def in_group(name, group, **size):
    return node(name, labels={NODE_GROUP: group}, **size)


def wants(*required, preferred=(), avoided=()):
    groups = NodeGroups(required=required, preferred=preferred)
    return QueueAffinity(affinity=groups, anti_affinity=NodeGroups(required=avoided))


def with_nodegroup(hierarchy=False, **arguments):
    return config("allocate", ["gang", {"name": "nodegroup", "enableHierarchy": hierarchy, "arguments": arguments}])


def test_a_job_waits_for_its_queues_node_group_beside_idle_nodes():
    cluster = given(in_group("a", "a100", gpu=8), in_group("h", "h100", gpu=8), queue("ads", node_groups=wants("a100")))
    outcome = cluster.add(gang("one", gpu=8, queue="ads"), gang("two", gpu=8, queue="ads")).cycle(with_nodegroup())
    assert outcome.bound == {"one-0": "a"}
    assert (outcome.refusal("two").cause_code, outcome.refusal("two").blocking_filter.names) == ("nodegroup", ("a100",))


@pytest.mark.parametrize(("is_ordered", "chosen"), [(False, "a"), (True, "h")])
def test_preferred_groups_count_in_order_only_when_asked(is_ordered, chosen):
    ads = queue("ads", node_groups=wants(preferred=("v100", "h100", "a100"), avoided=("v100",)))
    cluster = given(
        in_group("a", "a100"), in_group("h", "h100"), in_group("v", "v100"), ads, gang("x", cpu=1, queue="ads")
    )
    assert cluster.cycle(with_nodegroup(enablePreferredOrder=is_ordered)).bound == {"x-0": chosen}


@pytest.mark.parametrize(("strict", "bound"), [(True, {}), (False, {"x-0": "plain"})])
def test_a_queue_without_groups_gets_only_nodes_without_one_and_only_if_not_strict(strict, bound):
    cluster = given(in_group("a", "a100"), node("plain"), gang("x", cpu=1))
    assert cluster.cycle(with_nodegroup(strict=strict)).bound == bound


@pytest.mark.parametrize(("hierarchy", "bound"), [(True, {"x-0": "h"}), (False, {})])
def test_a_queue_inherits_its_parents_groups_in_a_tree(hierarchy, bound):
    queues = queue("org", node_groups=wants("h100")), queue("team", parent="org")
    cluster = given(in_group("a", "a100"), in_group("h", "h100"), *queues, gang("x", cpu=1, queue="team"))
    assert cluster.cycle(with_nodegroup(hierarchy)).bound == bound


def test_a_quota_counts_what_is_used_and_what_the_same_cycle_admits():
    asking = [group(name, min_resources={}, min_quota={"requests.cpu": 3000}) for name in ("a", "b", "web/c")]
    cluster = given(node("n"), quota("compute", hard={"requests.cpu": 8}, used={"requests.cpu": 3}), *asking)
    outcome = cluster.cycle(config("enqueue", ["resourcequota"]))
    assert sorted(outcome.admitted) == ["a", "web/c"]
    assert outcome.refusal("b").cause_code == "resource-quota"
    assert describe(outcome.refusal("b")).endswith("it needs 3 CPUs and has 2 left (hard 8 - used 3 - inqueue 3)")


def fitting(**arguments):
    return config("allocate", ["gang", {"name": "resource-strategy-fit", "arguments": arguments}])


@pytest.mark.parametrize(("strategy", "chosen"), [("MostAllocated", "busy"), ("LeastAllocated", "idle")])
@pytest.mark.parametrize("resource", ["nvidia.com/gpu", "nvidia.com/*"])
def test_each_resource_is_packed_or_spread_by_its_own_strategy(resource, strategy, chosen):
    cluster = given(node("busy", gpu=8), node("idle", gpu=8), running("old", gpu=4, on="busy"), gang("x", gpu=1))
    assert cluster.cycle(fitting(resources={resource: {"type": strategy, "weight": 2}})).bound == {"x-0": chosen}


def test_a_pod_without_gpus_keeps_off_nodes_that_have_them():
    cluster = given(node("a", gpu=8), node("b"), gang("x", cpu=1))
    assert cluster.cycle(fitting(sra={"enable": True, "resources": "nvidia.com/gpu", "weight": 10})).bound == {
        "x-0": "b"
    }


def test_cpus_are_kept_for_idle_gpus():
    kept = {"enable": True, "resources": "nvidia.com/gpu", "resourceProportion": {"nvidia.com/gpu.cpu": 4}}
    cluster = given(node("a", cpu=10, gpu=2), gang("large", cpu=3), gang("small", cpu=2))
    assert cluster.cycle(fitting(proportional=kept)).bound == {"small-0": "a"}


def test_a_secret_inside_a_section_is_withheld():
    stored = fitting(sra={"token": "abc", "note": "Hunter2", "weight": 1}, other={"a": 1}).tiers[0][1].arguments
    assert stored == {"sra": {"token": WITHHELD, "note": WITHHELD, "weight": 1}, "other": WITHHELD}


def test_a_pod_is_safe_until_its_cooldown_ends_and_the_scheduler_wakes_then():
    policy = config("allocate, preempt", ["priority", {"name": "gang", "enablePreemptable": False}, "cdp"])
    cluster = given(node("a", gpu=8), running("old", gpu=8, priority=1, cooldown=10 * MINUTE))
    end = cluster.now + 10 * MINUTE
    early = cluster.submit(gang("new", gpu=8, priority=9)).cycle(policy)
    assert (early.evicted, early.cycle.wake_at) == ({}, end)
    assert cluster.wait(599).cycle().evicted == {"old-0": "new-0"}


def branch(name, path, weights):
    return queue(name, hierarchy=tuple(path.split("/")), hierarchy_weights=weights)


TREE = (
    branch("sci", "root/sci", (1, 1)),
    branch("dev", "root/eng/dev", (1, 1, 1)),
    branch("prod", "root/eng/prod", (1, 1, 1)),
)
TREE_DRF = {"name": "drf", "enableHierarchy": True}


def test_hierarchical_drf_halves_the_cluster_between_branches_and_then_between_leaves():
    jobs = [gang(name, pods=40, min_member=1, cpu=1, queue=name) for name in ("sci", "dev", "prod")]
    bound = given(node("a", cpu=40), *TREE, *jobs).cycle(config("allocate", ["gang", TREE_DRF])).bound
    counts = [sum(pod.startswith(name) for pod in bound) for name in ("sci", "dev", "prod")]
    assert counts == pytest.approx([20, 10, 10], abs=1)


@pytest.mark.parametrize(("held", "evictions"), [(8, 1), (4, 0)])
def test_hierarchical_drf_reclaims_only_from_a_branch_that_stays_ahead(held, evictions):
    hog = running("hog", pods=held, min_member=1, cpu=1, queue="sci")
    own = running("own", pods=8 - held, min_member=1, cpu=1, queue="dev")
    cluster = given(node("a", cpu=8), *TREE, hog, own, gang("x", cpu=1, queue="dev", min_resources=amounts(cpu=1)))
    assert len(cluster.cycle(config("allocate, reclaim", ["gang", TREE_DRF])).evicted) == evictions
