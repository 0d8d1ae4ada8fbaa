"""Which node: the predicates, nodeorder and binpack plugins."""

from collections import Counter

import pytest

from lahar.domain.constraints import HostPort, NodeTerm, PodTerm, Requirement, Selector, Spread, Taint, Toleration
from lahar.scheduler import Scheduler
from lahar.testing.scenarios import HOSTNAME, config, gang, given, having, node, pod

FILTERS = config("allocate", ["gang", "predicates"])
SCORES = config("allocate", ["nodeorder"])
WEB = {"app": "web"}
ZONES = (
    node("a1", labels={"zone": "a"}),
    node("a2", labels={"zone": "a"}),
    node("b1", labels={"zone": "b"}),
    node("c"),
)


def feasible(cluster, policy=FILTERS, **spec):
    cluster.submit(gang("job", cpu=1, **spec))
    return Scheduler(cluster.cluster).best_nodes(policy, cluster.now, "ml/job-0")


def scores(cluster, plugin, arguments, **request):
    cluster.submit(gang("job", **request))
    policy = config("allocate", [{"name": plugin, "arguments": arguments}])
    return Scheduler(cluster.cluster).scores(policy, cluster.now, "ml/job-0")


def near(key, **fields):
    return (PodTerm(topology_key=key, selector=having(**WEB), **fields),)


@pytest.mark.parametrize(
    ("terms", "nodes"),
    [
        ([NodeTerm(labels=(Requirement(key="zone", operator="NotIn", values=("a",)),))], ["b1", "c"]),
        ([NodeTerm(labels=(Requirement(key="zone", operator="DoesNotExist"),))], ["c"]),
        (
            [
                NodeTerm(labels=having(zone="b").requirements),
                NodeTerm(fields=(Requirement(key="metadata.name", values=("a2",)),)),
            ],
            ["a2", "b1"],
        ),
        ([NodeTerm()], []),
    ],
)
def test_any_one_term_of_a_node_affinity_must_hold(terms, nodes):
    assert feasible(given(*ZONES), required_nodes=tuple(terms)) == nodes


def test_taints_cordons_and_unready_nodes_are_passed_only_by_toleration():
    nodes = (
        node("off", cordoned=True),
        node("down", ready=False),
        node("gpu", taints=[Taint(key="gpu", effect="NoExecute")]),
    )
    assert feasible(given(*nodes)) == []
    assert feasible(given(*nodes), tolerations=(Toleration(key="gpu"),)) == ["gpu"]
    assert feasible(given(*nodes), tolerations=(Toleration(operator="Exists"),)) == ["down", "gpu", "off"]


def test_an_argument_turns_a_filter_off():
    policy = config("allocate", [{"name": "predicates", "arguments": {"predicate.NodeAffinityEnable": "false"}}])
    assert feasible(given(node("a")), policy, node_selector=having(zone="b").requirements) == ["a"]


@pytest.mark.parametrize(
    ("wanted", "is_free"),
    [({}, False), ({"ip": "10.0.0.1"}, False), ({"ip": "10.0.0.2"}, True), ({"protocol": "UDP"}, True)],
)
def test_a_host_port_clashes_by_address_and_protocol(wanted, is_free):
    cluster = given(node("a"), pod("server", on="a", host_ports=(HostPort(port=80, ip="10.0.0.1"),)))
    assert feasible(cluster, host_ports=(HostPort(port=80, **wanted),)) == ["a"] * is_free


def test_pod_affinity_and_anti_affinity_cover_whole_domains():
    assert feasible(given(*ZONES, pod("web", on="a1", labels=WEB)), required_affinity=near("zone")) == ["a1", "a2"]
    assert feasible(given(*ZONES, pod("web", on="a1", labels=WEB)), required_anti_affinity=near("zone")) == ["b1", "c"]


def test_a_placed_pods_anti_affinity_keeps_newcomers_away():
    assert feasible(given(*ZONES, pod("shy", on="a1", required_anti_affinity=near("zone"))), labels=WEB) == ["b1", "c"]


@pytest.mark.parametrize(
    ("fields", "nodes"), [({}, []), ({"namespaces": ("shop",)}, ["b1"]), ({"namespace_selector": Selector()}, ["b1"])]
)
def test_affinity_looks_in_the_pods_own_namespace_unless_told(fields, nodes):
    cluster = given(*ZONES, pod("shop/web", on="b1", labels=WEB))
    assert feasible(cluster, required_affinity=near("zone", **fields)) == nodes


def test_a_gang_that_wants_to_be_together_can_place_its_first_pod():
    outcome = given(*ZONES, gang("job", pods=2, cpu=64, labels=WEB, required_affinity=near("zone"))).cycle(FILTERS)
    assert outcome.bound == {"job-0": "a1", "job-1": "a2"}


def test_a_rollback_frees_what_the_gangs_anti_affinity_had_blocked():
    shy = {"cpu": 1, "labels": WEB, "required_anti_affinity": near(HOSTNAME)}
    outcome = given(node("a"), gang("pair", pods=2, **shy)).submit(gang("single", **shy)).cycle(FILTERS)
    assert outcome.bound == {"single-0": "a"}


@pytest.mark.parametrize(("rule", "placed"), [({}, {"a1": 3, "b1": 2}), ({"min_domains": 3}, {"a1": 1, "b1": 1})])
def test_topology_spread_keeps_zones_within_the_skew(rule, placed):
    spread = (Spread(topology_key="zone", selector=having(**WEB), **rule),)
    outcome = given(*ZONES, gang("job", pods=5, min_member=1, cpu=1, labels=WEB, spread=spread)).cycle(FILTERS)
    assert Counter(outcome.bound.values()) == placed


def test_equal_nodes_tie_and_the_first_name_wins():
    cluster = given(node("b"), node("a"))
    assert feasible(cluster, SCORES) == ["a", "b"]
    assert cluster.cycle().bound == {"job-0": "a"}


@pytest.mark.parametrize(
    ("only", "points"),
    [("leastrequested", (25 + 75) // 2), ("mostrequested", (75 + 25) // 2), ("balancedresource", 75)],
)
def test_resource_scores_are_whole_points_times_their_weight(only, points):
    weights = {"leastrequested.weight": 0, "balancedresource.weight": 0, f"{only}.weight": 3}
    cluster = given(node("a", cpu=4, memory="8Gi"), pod("old", on="a", cpu=2))
    assert scores(cluster, "nodeorder", weights, cpu=1, memory="2Gi") == {"a": 3 * points}


def test_balance_counts_gpus_only_for_a_pod_that_wants_them():
    def balance(**gpu):
        cluster = given(node("a", cpu=4, memory="4Gi", gpu=1))
        return scores(cluster, "nodeorder", {"leastrequested.weight": 0}, cpu=1, memory="1Gi", **gpu)["a"]

    assert (balance(), balance(gpu=1)) == (100, 64)


def test_unset_requests_count_toward_how_full_a_node_looks():
    cluster = given(node("a", cpu=1), node("b", cpu=1), pod("idle", on="a", scoring_request={"cpu": 100}))
    assert feasible(cluster, SCORES, scoring_request={"cpu": 100}) == ["b"]


def test_preferences_pull_toward_zones_and_peers_and_away_from_soft_taints():
    liked = (NodeTerm(labels=having(zone="b").requirements, weight=1),)
    assert feasible(given(*ZONES), SCORES, preferred_nodes=liked) == ["b1"]
    assert feasible(
        given(*ZONES, pod("web", on="b1", labels=WEB)), SCORES, preferred_affinity=near("zone", weight=1)
    ) == ["b1"]
    assert feasible(given(node("a", taints=[Taint(key="x", effect="PreferNoSchedule")]), node("b", cpu=1)), SCORES) == [
        "b"
    ]


def test_binpack_fills_one_node_before_the_next():
    outcome = given(node("a", cpu=4), node("b", cpu=4), gang("job", pods=5, cpu=1)).cycle(
        config("allocate", ["binpack"])
    )
    assert list(outcome.bound.values()) == ["a", "a", "a", "a", "b"]


def test_binpack_weighs_the_resources_that_it_is_told_to():
    arguments = {
        "binpack.weight": 10,
        "binpack.cpu": 2,
        "binpack.memory": -5,
        "binpack.resources": "example.com/foo, nvidia.com/gpu",
        "binpack.resources.nvidia.com/gpu": 7,
    }
    nodes = node("a", cpu=4, memory="8Gi", gpu=4), node("no-gpu", cpu=4, memory="8Gi"), node("over", cpu=1, gpu=4)
    assert scores(given(*nodes), "binpack", arguments, cpu=2, memory="2Gi", gpu=3) == pytest.approx(
        {"a": 1000 * (2 * 0.5 + 0.25 + 7 * 0.75) / 10, "no-gpu": 1000 * (2 * 0.5 + 0.25) / 10, "over": 0}
    )


def test_binpack_ignores_gpus_by_default():
    cluster = given(node("a", cpu=4, gpu=8), pod("old", on="a", gpu=7))
    assert scores(cluster, "binpack", {}, cpu=1, gpu=1) == {"a": 25}
