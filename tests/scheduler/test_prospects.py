"""A cycle that gives no reasons skips the turns of hopeless jobs, and decides the same."""

from collections import Counter
from random import Random

import hypothesis
import pytest

from lahar.domain.behaviour import RELEASES, Behaviour, behaviour_of
from lahar.scheduler import Scheduler
from lahar.scheduler.session import Session
from lahar.testing.scenarios import amounts, config, gang, given, node, pod, queue, running
from tests.scheduler.test_incremental import EVICTING, deeds

ACTIONS = [*["allocate, preempt, reclaim"] * 4, "preempt, allocate", "reclaim, allocate"]
NODES = ["n0", "n1", "n2"]


def both_cycles(scenario, policy, **options):
    """The second finds the votes on victims that the first has left, so its bounds are at their tightest."""
    scheduler = Scheduler(scenario.cluster, **options)
    return [deeds(scheduler.decide(policy, scenario.now, explains=each), scenario.cluster) for each in (True, False)]


def a_policy(random):
    switches = dict.fromkeys(random.sample(["enableJobReady", "enableJobPipelined"], random.choice([0, 0, 1])), False)
    gangs = {"name": "gang", "enablePreemptable": random.random() < 0.15, "enableReclaimable": False, **switches}
    shares = random.choice(["proportion", "capacity"])
    voters = random.choice([(["conformance"], []), ([], []), ([], ["conformance"]), (["conformance", "pdb"], [])])
    return config(
        random.choice(ACTIONS), ["priority", gangs, *voters[0]], ["predicates", shares, "nodeorder", *voters[1]]
    )


def a_full_cluster(random):
    limit = {"capability": amounts(cpu=random.choice([8, 12, 24])), "deserved": amounts(cpu=12)}
    scenario = given(queue("a", **limit), queue("b", deserved=amounts(cpu=12)), *(node(name, cpu=8) for name in NODES))
    for name in NODES:
        for index, cpu in enumerate(random.choice([[4, 4], [2, 2, 4], [2, 2, 2, 2], [4, 2], [4], [2]])):
            job, rank = f"{name}-{index}", {"queue": random.choice("aab"), "priority": random.choice([10, 10, 100])}
            lacks = random.choice([0, 0, 0, 1, 2])
            scenario.add(running(job, on=name, cpu=cpu, min_member=1 + lacks, **rank))
            priority = rank["priority"] + random.choice([0, 1])
            scenario.add(*(pod(f"{job}-{n + 1}", group=job, cpu=2, priority=priority) for n in range(lacks)))
    for index in range(4):
        rank = {"queue": random.choice("aab"), "priority": random.choice([10, 100, 1000])}
        size = {"pods": random.randint(1, 4), "cpu": random.choice([2, 4, 8])}
        scenario.add(gang(f"new{index}", phase="Inqueue", **size, **rank))
    return scenario


def test_on_full_clusters_with_gangs_that_just_fit_or_just_do_not():
    reached = Counter()
    for seed in range(hypothesis.settings().max_examples * 4):
        random = Random(seed)
        behaviour = behaviour_of(random.choice([None] * len(RELEASES) + [*RELEASES]))
        explained, terse = both_cycles(a_full_cluster(random), a_policy(random), behaviour=behaviour)
        assert terse == explained, seed
        reached.update(fields["action"] for _, fields in explained[0] if "action" in fields)
    assert all(reached[action] for action in ("allocate", "preempt", "reclaim")), reached


@pytest.mark.parametrize(("pods", "evicted"), [(3, 3), (4, 0)])
def test_a_gang_takes_no_victim_on_trial_unless_all_its_pods_could_get_room(monkeypatch, pods, evicted):
    steps, move = Counter(), Session.move
    monkeypatch.setattr(Session, "move", lambda *all: steps.update([all[2]]) or move(*all))
    scenario = given(queue("default"), *(node(name, gpu=8) for name in NODES))
    scenario.add(running("old", pods=3, gpu=8, on=NODES, priority=10), gang("new", pods=pods, gpu=8, priority=100))
    cycle = Scheduler(scenario.cluster).decide(EVICTING, scenario.now, explains=False)
    assert len(cycle.evictions) == steps["Evicted"] == evicted


def test_a_later_tier_may_give_a_gang_the_victims_that_the_first_did_not():
    policy = config("preempt", ["priority", {"name": "gang", "enablePreemptable": False}], ["conformance"])
    scenario = given(queue("default"), node("n", gpu=8), gang("asks-first", gpu=8, priority=100))
    scenario.add(gang("new", pods=2, gpu=4, priority=100))
    scenario.add(running("low", gpu=4, priority=10), running("peer", gpu=4, priority=100))
    scenario.cycle(config("enqueue", ["gang"]))
    explained, terse = both_cycles(scenario, policy)
    assert terse == explained
    assert terse[2] == {"ml/new-0": "n", "ml/new-1": "n"}


def test_a_hopeless_gang_has_its_turn_where_a_rollback_leaves_traces():
    scenario = given(queue("a"), queue("b"), node("n", gpu=8), gang("bound", gpu=8, queue="a", priority=10))
    scenario.cycle(EVICTING)
    scenario.add(gang("hopeless", pods=2, gpu=8, queue="a", priority=100), gang("owed", gpu=4, queue="b"))
    explained, terse = both_cycles(scenario, EVICTING, behaviour=Behaviour(rollback_marks_running=True))
    assert terse == explained
    assert terse[2] == {"ml/owed-0": "n"}


@pytest.mark.parametrize("first", [{"gpu": 8, "priority": 10}, {"priority": 100}], ids=["lower", "best-effort"])
def test_a_job_is_not_judged_by_the_victims_of_an_unlike_one_ahead_of_it(first):
    policy = config("preempt", [{"name": "priority", "enableJobOrder": False}], ["predicates"])
    scenario = given(
        queue("default"), node("n", allocatable=amounts(gpu=8, pods=1)), running("low", gpu=8, priority=10)
    )
    scenario.add(gang("a", phase="Inqueue", **first), gang("b", gpu=8, priority=100, phase="Inqueue"))
    warm = Scheduler(scenario.cluster)
    warm.preview(policy, scenario.now, only="ml/a")
    assert warm.decide(policy, scenario.now, explains=False).pipelined == {"ml/b-0": "n"}


def test_a_victim_that_is_put_back_before_it_has_started_is_still_none_for_reclaim():
    scenario = given(queue("a"), queue("b"), node("n", gpu=8), gang("bound", gpu=8, queue="a", priority=10))
    scenario.cycle(EVICTING)
    scenario.add(gang("mixed", gpu=4, min_member=2, queue="a", priority=100), pod("mixed-1", group="mixed", gpu=8))
    explained, terse = both_cycles(scenario.add(gang("owed", gpu=4, queue="b")), EVICTING)
    assert terse == explained
    assert terse[2] == {}
