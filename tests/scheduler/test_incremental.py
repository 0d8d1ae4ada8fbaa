"""A scheduler that keeps what it has worked out decides as one does that keeps nothing."""

from collections import Counter
from dataclasses import replace
from random import Random

import hypothesis
from hypothesis import strategies as st

from lahar.domain.behaviour import RELEASES, behaviour_of
from lahar.domain.events.decisions import PodGroupStatusDecided, RefusalChanged
from lahar.domain.events.podgroup import PodGroupRespecified, PodGroupStatusWritten
from lahar.domain.events.queue import QueueStateChanged
from lahar.domain.outcomes import successes
from lahar.domain.policy import PluginOption
from lahar.domain.statuses import PodGroupStatus
from lahar.domain.storage import ZONE
from lahar.scheduler import Plugin, Scheduler, decide
from lahar.scheduler.fruitless_turns import FruitlessTurns
from lahar.scheduler.repeats import Stalemate
from lahar.scheduler.victim_search import VictimSearch
from lahar.testing.devices import claim_template, claiming, device_class, devices_on, shared_cards, vgpu
from lahar.testing.scenarios import (
    amounts,
    config,
    gang,
    given,
    group,
    hypernode,
    node,
    partitions,
    pod,
    queue,
    running,
    within,
)
from lahar.testing.storage import attachment_limit, claim, mounting, storage_class, volume
from tests.scheduler.clusters import QUEUES, Picks, a_job, a_policy, a_queue, clusters, picks, policies
from tests.scheduler.test_properties import TREE, behaviours, live_on, upset

NODES = [f"n{index}" for index in range(4)]
EVICTING = config(
    "enqueue, allocate, preempt, reclaim, backfill",
    ["priority", {"name": "gang", "enablePreemptable": False, "enableReclaimable": False}],
    ["predicates", "proportion", "nodeorder"],
)


class Silent(Plugin):
    """With an installed plugin in the config, no answer is kept and no pod is taken for another."""

    name = "silent"


def decided_plainly(cluster, policy, now, **options):
    policy = policy.model_copy(update={"tiers": (*policy.tiers, (PluginOption(name=Silent.name),))})
    return decide(cluster.copy(), policy, now, plugins={Silent.name: Silent}, **options)


class Warm:
    """Two schedulers that follow one cluster. The second gives no reasons."""

    def __init__(self, cluster, **options):
        self.explaining, self.terse = Scheduler(cluster, **options), Scheduler(cluster, **options)


def deeds(cycle, cluster):
    """What a cycle does, without what it says about that."""
    found = []
    for event in cycle.events[1:]:
        if isinstance(event, PodGroupStatusDecided):
            is_new = event.status.phase != cluster.groups[event.name].expected_phase
            found += [(event.name, event.status.phase)] * is_new
        elif not isinstance(event, RefusalChanged):
            found.append((event.topic, event.model_dump(exclude={"reason"})))
    return found, cycle.admitted, cycle.pipelined, cycle.wake_at


def check_cycle(warm, scenario, policy, **options):
    cycle = warm.explaining.decide(policy, scenario.now)
    terse = warm.terse.decide(policy, scenario.now, explains=False)
    assert deeds(terse, scenario.cluster) == deeds(cycle, scenario.cluster)
    plain = decided_plainly(scenario.cluster, policy, scenario.now, **options)
    # The first event records the config.
    assert replace(cycle, events=cycle.events[1:]) == replace(plain, events=plain.events[1:])
    scenario.apply(*cycle.events)
    scenario.apply(*successes(cycle.events, cycle.read, scenario.now))
    return cycle


def equipped_cluster(pick):
    parts = [*(a_queue(pick, name) for name in QUEUES), device_class(), claim_template("one"), storage_class("disk")]
    for index, name in enumerate(NODES):
        cards, offered = shared_cards(name, [16])
        room = {**amounts(4, "16Gi", pods=10), **offered}
        parts += [node(name, allocatable=room, vgpus=cards, labels={ZONE: f"z{index // 2}"})]
        parts += [devices_on(name, 1), attachment_limit(name, "disk.csi", 1)]
    racks = hypernode("r0", *NODES[:2]), hypernode("r1", *NODES[2:]), hypernode("spine", "r0", "r1", tier=2)
    return given(*parts, *racks)


def equipped_policy(pick):
    votes = {"name": "gang", "enablePreemptable": pick.chance(0.3), "enableReclaimable": pick.chance(0.3)}
    cards = {"name": "deviceshare", "arguments": {"deviceshare.VGPUEnable": True}}
    evicting = pick.choice(["preempt, reclaim", "preempt, reclaim", "gangpreempt, gangreclaim"])
    others = ["predicates", pick.choice(["proportion", "capacity"]), cards, "network-topology-aware"]
    return config(f"enqueue, allocate, {evicting}", ["priority", votes], [*others, *["sla"] * pick.chance(0.2)])


def equipped_job(pick, name):
    needs = pick.choice(
        [
            {"cpu": 3},
            vgpu(memory=10),
            {"cpu": 1, **claiming("one")},
            {"cpu": 1, "volumes": mounting(name)},
            {"cpu": 3, "topology": within(1)},
            {"cpu": 2, "subgroups": partitions(1, topology=within(1))},
        ]
    )
    pods, rank = pick.between(1, 3), {"queue": pick.choice(QUEUES), "priority": pick.choice([10, 100, 1000])}
    parts = [gang(name, pods=pods, min_member=pick.between(1, pods), **needs, **rank)]
    return parts + [claim(name, storage_class="disk")] * ("volumes" in needs and pick.chance(0.7))


def change_equipment(pick, scenario, step):
    cluster, place = scenario.cluster, pick.choice(NODES)
    placed = sorted(name for name, task in cluster.tasks.items() if task.status == "Running")
    unclaimed = sorted(cluster.groups.keys() - cluster.volume_claims.keys())
    state = pick.choice(["Open", "Closed"])
    match pick.between(0, 11):
        case 0 if placed:
            scenario.finish(pick.choice(placed))
        case 1:
            scenario.add(devices_on(place, 1, pool=f"more{step}"))
        case 2:
            scenario.add(attachment_limit(place, "disk.csi", pick.between(0, 3)))
        case 3 if unclaimed:
            scenario.add(volume(f"v{step}", zone="z1"), claim(pick.choice(unclaimed), volume=f"v{step}"))
        case 4:
            scenario.add(hypernode("r0", *NODES[: pick.between(1, 2)]))
        case 5:
            scenario.apply(QueueStateChanged(**scenario.about(cluster.queues[pick.choice(QUEUES)]), state=state))
        case 6:
            scenario.submit(*equipped_job(pick, f"late{step}"))
        case 7 | 8:
            scenario.kubelet()


def live_with_equipment(first, jobs, steps):
    scenario, policy = equipped_cluster(first), equipped_policy(first)
    warm = Warm(scenario.cluster)
    for index, pick in enumerate(jobs):
        scenario.submit(*equipped_job(pick, f"job{index}"))
        if index == len(jobs) // 2:
            yield check_cycle(warm, scenario, policy)
            scenario.kubelet()
    for step, pick in enumerate(steps):
        yield check_cycle(warm, scenario, policy)
        change_equipment(pick, scenario, step)


def test_with_volumes_devices_and_topology(monkeypatch):
    reached, repeat = Counter(), Stalemate.repeat
    monkeypatch.setattr(Stalemate, "repeat", lambda *both: reached.update(["repeat"]) or repeat(*both))
    for seed in range(hypothesis.settings().max_examples // 3):
        random = Random(seed)
        first, *rest = (Picks(random.randbytes(96)) for _ in range(21))
        for cycle in live_with_equipment(first, rest[:10], rest[10:]):
            reached.update(eviction.action for eviction in cycle.evictions)
            reached.update(each.reason.cause_code for job in cycle.refusals.values() for each in job)
    assert all(reached[path] for path in ("repeat", "preempt", "reclaim", "volume", "device", "topology")), reached


@hypothesis.given(clusters(), policies | st.just(EVICTING), behaviours, st.lists(picks, min_size=5, max_size=8))
def test_through_quiet_spells_and_trials(scenario, policy, behaviour, steps):
    warm = Warm(scenario.cluster, behaviour=behaviour)
    for step, pick in enumerate(steps):
        check_cycle(warm, scenario, policy, behaviour=behaviour)
        if pick.chance(0.25):
            before = scenario.cluster.copy()
            with scenario.cluster.trial():
                upset(pick, scenario)
                with scenario.cluster.trial():
                    upset(pick, scenario)
                    live_on(pick, scenario, step)
                    check_cycle(warm, scenario, policy, behaviour=behaviour)
            assert scenario.cluster == before
            assert all(scenario.cluster.members(name) == before.members(name) for name in before.groups)
            assert all(scenario.cluster.residents(name) == before.residents(name) for name in before.nodes)
        elif pick.chance(0.4):
            pick.choice([scenario.kubelet, lambda: upset(pick, scenario), lambda: scenario.wait(3600)])()  # noqa: B023


def backlog_job(pick, name):
    if pick.chance(0.2):
        return a_job(pick, name)
    pods, cpu = pick.choice([1, 1, 2, 3]), pick.choice([1, 2, 2, 4])
    rank = {"queue": pick.choice(QUEUES), "priority": pick.choice([10, 100, 100, 1000])}
    admission = {"min_resources": amounts(cpu=pods * cpu * pick.choice([1, 3]))} if pick.chance(0.4) else {}
    return [gang(name, pods=pods, min_member=pick.choice([pods, pods, 1]), cpu=cpu, **rank, **admission)]


def live_with_a_backlog(seed):
    """One small change at a time, so that most queues are as they were."""
    random = Random(seed)
    first, *rest = (Picks(random.randbytes(128)) for _ in range(45))
    policy = first.choice([a_policy(first), a_policy(first), EVICTING, TREE])
    behaviour = behaviour_of(first.choice([None, None, *RELEASES]))
    queues = [a_queue(first, name, parent="team" if policy is TREE and name < "c" else None) for name in QUEUES]
    parents = [queue("root"), queue("team", capability=amounts(cpu=16), deserved=amounts(cpu=12))] * (policy is TREE)
    scenario = given(*parents, *queues, *(node(name, cpu=6) for name in NODES))
    warm = Warm(scenario.cluster, behaviour=behaviour)
    for step, pick in enumerate(rest):
        running = sorted(name for name, task in scenario.cluster.tasks.items() if task.status == "Running")
        if step < 14 or pick.chance(0.3):
            scenario.submit(*backlog_job(pick, f"job{step}"))
        elif running and pick.chance(0.4):
            scenario.finish(pick.choice(running))
        elif pick.chance(0.2):
            upset(pick, scenario)
        if pick.chance(0.7):
            scenario.kubelet()
        if step == 6 or step >= 14:
            check_cycle(warm, scenario, policy, behaviour=behaviour)


def test_a_queue_whose_turn_is_skipped_would_have_done_the_same(monkeypatch):
    turns, take = Counter(), FruitlessTurns.take

    def counted(self, session, action, jobs, turn):
        turns[action] += 1
        take(self, session, action, jobs, lambda: turns.update([f"{action} taken"]) or turn())

    monkeypatch.setattr(FruitlessTurns, "take", counted)
    for seed in range(hypothesis.settings().max_examples // 3):
        live_with_a_backlog(seed)
    assert all(turns[action] > turns[f"{action} taken"] for action in ("enqueue", "preempt", "reclaim")), turns


def test_a_job_that_only_a_later_plugin_rejects_counts_against_its_sibling_queue_in_every_cycle():
    policy = config("enqueue", [{"name": "capacity", "enableHierarchy": True}, "overcommit"])
    queues = queue("root"), queue("team", capability=amounts(cpu=10)), *(queue(name, parent="team") for name in "ab")
    jobs = (group(name, queue=name, min_member=1, min_resources=amounts(cpu=6)) for name in "ab")
    scenario = given(node("n", cpu=20), pod("foreign", cpu=20, on="n"), *queues, *jobs)
    warm = Warm(scenario.cluster)
    for _ in range(2):
        refusals = check_cycle(warm, scenario, policy).refusals
        assert [refusals[name][0].reason.gate for name in ("ml/a", "ml/b")] == ["overcommit", "capacity"]


def test_a_standing_backlog_is_not_searched_for_again_and_hopeless_nodes_are_never_tried(monkeypatch):
    calls = Counter()
    for name in ("make_room", "_try"):
        real = getattr(VictimSearch, name)
        monkeypatch.setattr(VictimSearch, name, lambda *a, real=real: calls.update([real.__name__]) or real(*a))
    nodes = [f"n{index}" for index in range(20)]
    scenario = given(queue("default"), *(node(name, gpu=8) for name in nodes))
    scenario.add(running("old", pods=20, gpu=8, on=nodes, priority=100), gang("new", pods=5, gpu=8, priority=10))
    warm = Scheduler(scenario.cluster)
    first = warm.decide(EVICTING, scenario.now)
    assert first.refusals["ml/new"][2].reason.vetoed == {"priority": 20}
    assert calls == {"make_room": 1}
    scenario.apply(*first.events)
    assert warm.decide(EVICTING, scenario.now).refusals == first.refusals
    assert calls == {"make_room": 1}


def test_a_job_without_pods_is_admitted_once_it_asks_for_less():
    scenario = given(node("n", cpu=8), queue("default"), group("big", min_member=1, min_resources=amounts(cpu=16)))
    warm, big = Warm(scenario.cluster), scenario.cluster.groups["ml/big"]
    assert check_cycle(warm, scenario, EVICTING).admitted == []
    smaller = big.spec.model_copy(update={"min_resources": amounts(cpu=8)})
    scenario.apply(PodGroupRespecified(**scenario.about(big), spec=smaller))
    assert check_cycle(warm, scenario, EVICTING).admitted == ["ml/big"]


def test_without_enqueue_a_job_that_is_set_back_to_pending_is_admitted_again():
    policy = config("allocate", ["gang"])
    scenario = given(node("n", cpu=8), queue("default"), gang("big", cpu=16, phase="Inqueue"))
    warm, big = Warm(scenario.cluster), scenario.cluster.groups["ml/big"]
    check_cycle(warm, scenario, policy)
    scenario.apply(PodGroupStatusWritten(**scenario.about(big), status=PodGroupStatus(phase="Pending")))
    assert check_cycle(warm, scenario, policy).admitted == ["ml/big"]


def test_a_job_that_is_held_for_what_is_not_modelled_is_placed_once_it_drops_that():
    scenario = given(
        node("n", cpu=8), queue("default"), group("odd", unmodelled=("x",)), pod("odd-0", group="odd", cpu=1)
    )
    warm, odd = Warm(scenario.cluster), scenario.cluster.groups["ml/odd"]
    assert check_cycle(warm, scenario, EVICTING).binds == {}
    scenario.apply(PodGroupRespecified(**scenario.about(odd), spec=odd.spec.model_copy(update={"unmodelled": ()})))
    assert check_cycle(warm, scenario, EVICTING).binds == {"ml/odd-0": "n"}
