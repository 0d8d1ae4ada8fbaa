import math
from random import Random

import pytest

from lahar.domain.entitlements import by_tree, by_weight
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.shares import shares
from lahar.domain.specs import QueueSpec
from lahar.testing.scenarios import amounts, config, gang, given, node, queue, running

GPU = "nvidia.com/gpu"


def test_each_deserved_amount_says_what_settled_it():
    specs = {
        "capped": {"capability": amounts(gpu=2)},
        "greedy": {},
        "modest": {},
        "sure": {"guarantee": amounts(gpu=4)},
    }
    wants = {"capped": 16, "greedy": 16, "modest": 1, "sure": 1}
    jobs = (gang(name, queue=name, gpu=gpus) for name, gpus in wants.items())
    cluster = given(node("a", gpu=16), *(queue(name, **spec) for name, spec in specs.items()), *jobs, queue("idle"))
    found = shares(cluster.cluster, INSTALLED_POLICY).queues
    assert {name: (found[name].deserved[GPU], found[name].entitlement.bounds[GPU]) for name in wants} == {
        "capped": (2, "capability"),
        "greedy": (9, "weight"),
        "modest": (1, "request"),
        "sure": (4, "guarantee"),
    }
    assert found["idle"].deserved is None


def test_deserved_is_unknown_without_nodes_or_a_queue_plugin():
    assert shares(given(gang("job", cpu=1)).cluster, INSTALLED_POLICY).queues["default"].deserved is None
    found = shares(given(node("a"), running("job", cpu=1)).cluster, config("allocate", [])).queues["default"]
    assert (found.deserved, found.allocated["cpu"]) == (None, 1000)


def test_a_tree_sums_upward_and_limits_downward():
    queues = queue("root"), queue("team", capability=amounts(cpu=10))
    leaves = queue("a", parent="team", guarantee=amounts(cpu=3)), queue("b", parent="team")
    cluster = given(node("n"), *queues, *leaves, running("x", queue="a", cpu=1), running("y", queue="b", cpu=2))
    found = shares(cluster.cluster, config("allocate", [{"name": "capacity", "enableHierarchy": True}])).queues
    assert {name: (share.allocated["cpu"], share.real_capability["cpu"]) for name, share in found.items()} == {
        "root": (3000, math.inf),
        "team": (3000, 10_000),
        "a": (1000, 10_000),
        "b": (2000, 7000),
    }


def test_a_tree_needs_a_root():
    assert by_tree({}, {"a": QueueSpec()}, []).fault == "the parent of queue a, root, does not exist"


def in_rounds(size, specs, requests):
    """Volcano's way: hand out what is left by weight, again and again."""
    reserved = sum(spec.guarantee.get("cpu", 0) for spec in specs.values())
    deserved, left = dict.fromkeys(specs, 0), size
    for _ in range(2000):
        before = sum(deserved.values())
        for name, spec in specs.items():
            guarantee = spec.guarantee.get("cpu", 0)
            limit = min(
                max(size - reserved, 0) + guarantee, spec.capability.get("cpu", math.inf), requests[name]["cpu"]
            )
            offer = left * spec.weight / sum(each.weight for each in specs.values())
            deserved[name] = max(guarantee, min(deserved[name] + offer, limit))
        left = max(left - (sum(deserved.values()) - before), 0)
    return deserved


@pytest.mark.parametrize("seed", range(25))
def test_one_pass_gives_what_rounds_converge_to(seed):
    rng = Random(seed)

    def sometimes():
        return {"cpu": rng.randint(1, 50_000)} if rng.random() < 0.3 else {}

    specs = {
        name: QueueSpec(weight=rng.randint(1, 9), capability=sometimes(), guarantee=sometimes()) for name in "abcd"
    }
    requests = {name: {"cpu": rng.randint(0, 60_000)} for name in specs}
    divided = {name: due.deserved["cpu"] for name, due in by_weight({"cpu": 100_000}, specs, requests).queues.items()}
    assert divided == pytest.approx(in_rounds(100_000, specs, requests))
