import pytest

from lahar.domain.invariants import cycle_violations
from lahar.domain.reasons import GangIncomplete, NoHyperNode, TooFewPods, TopologyBroken
from lahar.domain.resources import GPU
from lahar.domain.scope import Scope
from lahar.testing import amounts, config, gang, given, group, hypernode, node, partitions, pod, queue, running, within
from lahar.testing.scenarios import Scenario

PLUGINS = (["priority", "gang", "conformance"], ["predicates", "network-topology-aware"])
RACKS = config("allocate, backfill", *PLUGINS)
GANG_PREEMPT = config("allocate, gangpreempt", *PLUGINS)
GANG_RECLAIM = config("allocate, gangreclaim", ["gang", "capacity", "predicates", "network-topology-aware"])


def two_racks(*parts):
    return given(
        *(node(name, gpu=8) for name in ("a1", "a2", "b1", "b2")),
        hypernode("a", "a1", "a2", tier_name="rack"),
        hypernode("b", "b1", "b2", tier_name="rack"),
        hypernode("spine", "a", "b", tier=2),
        *parts,
    )


def one_free_node_in_each_rack(*parts):
    return two_racks(running("old", pods=2, gpu=8, on=["a1", "b1"], priority=1), *parts)


def racks_of(outcome):
    return {name: place[0] for name, place in outcome.bound.items()}


@pytest.mark.parametrize("topology", [within(1), within(2), within(None)])
def test_a_gang_takes_the_lowest_tier_that_holds_it(topology):
    cluster = two_racks(running("old", gpu=1, on="a1"), gang("train", pods=2, gpu=8, topology=topology))
    assert cluster.cycle(RACKS).bound == {"train-0": "b1", "train-1": "b2"}


def test_of_two_racks_with_room_the_fuller_is_taken():
    cluster = two_racks(running("old", cpu=8, on="b1"), gang("train", pods=2, cpu=8, topology=within(1)))
    assert set(racks_of(cluster.cycle(RACKS)).values()) == {"b"}


def test_a_gang_that_fits_only_across_racks_waits_for_its_topology():
    outcome = one_free_node_in_each_rack(gang("train", pods=2, gpu=8, topology=within(1))).cycle(RACKS)
    reason = outcome.refusal("train")
    assert (outcome.bound, type(reason), reason.cause_code) == ({}, NoHyperNode, "topology")
    assert (reason.highest_tier, reason.tier_name, reason.hypernodes) == (1, "rack", 2)
    assert [(each.resource, each.needed, each.available) for each in reason.shortfalls] == [(GPU, 16, 8)]


@pytest.mark.parametrize(("topology", "release"), [(within(2), None), (within(None), None), (within(1), "1.11")])
def test_it_spans_racks_where_that_is_allowed_or_the_release_knows_no_topology(topology, release):
    cluster = one_free_node_in_each_rack(gang("train", pods=2, gpu=8, topology=topology))
    assert sorted(cluster.cycle(RACKS, volcano_version=release).bound.values()) == ["a2", "b2"]


def test_topology_is_not_blamed_when_the_whole_cluster_lacks_room():
    outcome = one_free_node_in_each_rack(gang("train", pods=3, gpu=8, topology=within(1))).cycle(RACKS)
    assert outcome.refusal("train").cause_code == "node-resources"


def test_a_replacement_pod_waits_for_the_rack_of_its_peers():
    cluster = two_racks(
        running("old", gpu=8, on="a2"),
        running("train", gpu=8, on="a1", topology=within(1)),
        pod("train-1", group="train", gpu=8),
    )
    outcome = cluster.cycle(RACKS)
    assert (outcome.bound, outcome.refusal("train").placed_in) == ({}, "a")


@pytest.mark.parametrize(("release", "bound"), [(None, 2), ("1.15", 0)])
def test_an_elastic_gang_starts_in_a_rack_that_holds_only_its_minimum(release, bound):
    cluster = two_racks(gang("train", pods=3, min_member=2, gpu=8, topology=within(1)))
    assert len(cluster.cycle(RACKS, volcano_version=release).bound) == bound


def test_each_subgroup_stays_in_one_rack():
    halves = partitions(2, needed=2, topology=within(1))
    cluster = two_racks(running("old", gpu=4, on="a1"), gang("train", pods=4, gpu=5, min_member=2, subgroups=halves))
    assert cluster.cycle(RACKS).bound == {}
    racks = racks_of(cluster.delete("old").cycle(RACKS))
    assert racks["train-0"] == racks["train-1"] != racks["train-2"] == racks["train-3"]


def test_a_subgroup_that_no_rack_holds_is_named():
    job = gang("train", pods=2, gpu=8, topology=within(2), subgroups=partitions(2, needed=1, topology=within(1)))
    reason = one_free_node_in_each_rack(job).cycle(RACKS).refusal("train")
    assert (reason.subgroup, reason.highest_tier) == ("partition", 1)


def test_a_subgroup_is_placed_whole_or_not_at_all():
    cluster = given(node("a", gpu=6), gang("train", pods=4, min_member=2, gpu=2, subgroups=partitions(2, needed=1)))
    assert sorted(cluster.cycle(RACKS).bound) == ["train-0", "train-1"]


@pytest.mark.parametrize(("pods", "kind"), [(2, TooFewPods), (3, GangIncomplete)])
def test_too_few_subgroups_keep_a_job_waiting(pods, kind):
    job = gang("train", pods=pods, min_member=2, gpu=1, subgroups=partitions(2, needed=2))
    reason = two_racks(job).cycle(RACKS).refusal("train")
    assert (type(reason), reason.has, reason.needs, reason.subgroup) == (kind, 1, 2, "partition")


def test_hypernodes_that_are_no_tree_stop_only_jobs_with_a_topology():
    cluster = two_racks(hypernode("other", "a", tier=2), gang("train", gpu=1, topology=within(1)), gang("plain", gpu=1))
    outcome = cluster.cycle(RACKS)
    assert (list(outcome.bound), type(outcome.refusal("train"))) == (["plain-0"], TopologyBroken)


@pytest.mark.parametrize(("is_listed", "bound"), [(True, ["train-0"]), (False, [])])
def test_a_live_scheduler_that_cannot_list_hypernodes_holds_a_hard_topology(is_listed, bound):
    cluster = (given() if is_listed else Scenario()).add(node("a", gpu=8), gang("train", gpu=1, topology=within(1)))
    assert list(cluster.cycle(RACKS, scope=Scope(is_live=True)).bound) == bound


def test_the_invariant_catches_binds_across_racks():
    cluster = one_free_node_in_each_rack(gang("train", pods=2, gpu=8, topology=within(1)))
    events = cluster.cycle(RACKS, settle=False, volcano_version="1.11").cycle.events
    assert [each.invariant for each in cycle_violations(cluster.cluster, events)] == ["topology-violated"]


@pytest.mark.parametrize(
    ("action", "release", "evicted"), [("preempt", None, 0), ("reclaim", None, 0), ("reclaim", "1.15", 2)]
)
def test_preempt_and_reclaim_clear_no_nodes_that_the_topology_cannot_use(action, release, evicted):
    cluster = two_racks(
        running("fixed", pods=2, gpu=8, on=["a1", "b1"], preemptable=False),
        running(
            "old", pods=2, min_member=0, gpu=8, on=["a2", "b2"], queue="other" if action == "reclaim" else "default"
        ),
        gang("train", pods=2, gpu=8, priority=9, topology=within(1)),
    )
    assert len(cluster.cycle(config(f"allocate, {action}", *PLUGINS), volcano_version=release).evicted) == evicted


def test_gangpreempt_clears_one_rack_and_the_gang_then_starts_there():
    cluster = two_racks(
        running("low", gpu=8, on="b1", priority=1),
        running("peer", gpu=8, on="a1", priority=9),
        gang("train", pods=2, gpu=8, priority=9, topology=within(1)),
    )
    (eviction,) = cluster.cycle(GANG_PREEMPT).cycle.evictions
    assert (eviction.name, eviction.reason.hypernode, eviction.reason.bundle) == ("ml/low-0", "b", "whole")
    assert cluster.cycle().evicted == {}
    assert sorted(cluster.kubelet().cycle().bound.values()) == ["b1", "b2"]


@pytest.mark.parametrize(
    ("needs", "may_break", "victims"),
    [(2, True, {"elastic-1"}), (4, True, {"elastic-1", "whole-0", "whole-1"}), (4, False, set())],
)
def test_spare_pods_go_before_a_gang_is_broken(needs, may_break, victims):
    cluster = given(
        node("a", gpu=8),
        running("whole", pods=2, gpu=2, priority=1),
        group("elastic", min_member=1, priority=2, phase="Running"),
        *(pod(f"elastic-{index}", group="elastic", gpu=2, on="a", priority=2 - index) for index in range(2)),
        gang("urgent", gpu=needs, priority=9),
    )
    policy = config("allocate, gangpreempt", *PLUGINS, gangpreempt={"allowWholeBundle": may_break})
    assert set(cluster.cycle(policy).evicted) == victims


@pytest.mark.parametrize(("release", "victims"), [(None, 0), ("1.15", 1)])
def test_only_volcano_evicts_a_gang_for_a_pod_that_never_preempts(release, victims):
    cluster = given(node("a", gpu=8), running("low", gpu=8), gang("urgent", gpu=8, priority=9, may_preempt=False))
    assert len(cluster.cycle(GANG_PREEMPT, volcano_version=release).evicted) == victims


@pytest.mark.parametrize(("deserved", "victims"), [(0, {"old-0", "old-1"}), (4, set())])
def test_gangreclaim_takes_a_gang_only_if_all_of_it_is_borrowed(deserved, victims):
    cluster = given(
        node("a", gpu=8),
        queue("lender", deserved=amounts(gpu=4)),
        queue("borrower", deserved=amounts(gpu=deserved)),
        running("old", pods=2, gpu=4, queue="borrower"),
        gang("train", gpu=4, queue="lender"),
    )
    assert set(cluster.cycle(GANG_RECLAIM).evicted) == victims
