"""What holds for any cluster and any config."""

from collections import Counter
from random import Random

import hypothesis
from hypothesis import strategies as st

from lahar.domain.behaviour import RELEASES, behaviour_of
from lahar.domain.events.node import NodeAdded, NodeRemoved, NodeResized
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupDeleted, PodGroupRespecified
from lahar.domain.events.priority_class import PriorityClassChanged
from lahar.domain.events.queue import QueueCreated, QueueDeleted, QueueRespecified
from lahar.domain.events.task import BindFailed, TaskBound, TaskCreated, TaskDeletionRequested, TaskLost
from lahar.domain.outcomes import successes
from lahar.domain.specs import NodeSpec, PriorityClassSpec
from lahar.domain.wording import condition_message, describe_lack, describe_refusal, describe_votes, eviction_message
from lahar.scheduler import Scheduler, decide
from lahar.testing.scenarios import amounts, config, gang, given, group, node, queue
from tests.scheduler.clusters import QUEUES, Picks, a_job, a_node, a_policy, a_queue, clusters, picks, policies
from tests.scheduler.reference import Decisions, reference

thoroughly = hypothesis.settings(max_examples=4 * hypothesis.settings().max_examples)
behaviours = st.sampled_from([None, *RELEASES]).map(behaviour_of)
TREE = config(
    "enqueue, reclaim, allocate, backfill, preempt",
    ["priority", "gang", "predicates"],
    [{"name": "capacity", "enableHierarchy": True, "arguments": {"ancestorReclaimLevel": 1}}],
)


def steps(most):
    return st.lists(picks, min_size=1, max_size=most)


def decisions(cycle):
    return Decisions(cycle.admitted, cycle.binds, [(e.name, e.beneficiary, e.action) for e in cycle.evictions])


def live_on(pick, scenario, step):
    if pick.chance(0.6):
        scenario.kubelet()
    scenario.submit(*a_job(pick, f"late{step}"))


def upset(pick, scenario):
    """One change of the sort that a production log holds."""
    cluster = scenario.cluster

    def about(objects):
        return scenario.about(objects[pick.choice(sorted(objects))]) if objects else scenario.new("gone")

    pod, machine, job, line = map(about, (cluster.tasks, cluster.nodes, cluster.groups, cluster.queues))
    events = [
        NodeRemoved(**machine),
        NodeResized(**machine, allocatable=amounts(cpu=pick.choice([0, 1, 2**53]), memory="8Gi", pods=5)),
        NodeAdded(**scenario.new(machine["name"]), spec=NodeSpec()),
        QueueDeleted(**line),
        QueueCreated(**scenario.new(line["name"])),
        PodGroupDeleted(**job),
        PodGroupCreated(**scenario.new(job["name"])),
        TaskCreated(**scenario.new(pod["name"])),
        TaskBound(**pod, node=pick.choice([None, "elsewhere", machine["name"]])),
        TaskDeletionRequested(**pod),
        TaskLost(**pod),
        BindFailed(**pod),
        PriorityClassChanged(**about(cluster.priority_classes), spec=PriorityClassSpec(value=500, global_default=True)),
    ]
    if (known := cluster.groups.get(job["name"])) and known.spec:
        events += [PodGroupRespecified(**job, spec=known.spec.model_copy(update={"queue": pick.choice("abz")}))] * 2
    if (known := cluster.queues.get(line["name"])) and known.spec:
        change = {"parent": pick.choice("abz"), "weight": pick.choice([-1, 0, 1]), "guarantee": amounts(cpu=1000)}
        events += [QueueRespecified(**line, spec=known.spec.model_copy(update=change))] * 2
    parts = [a_node(pick, "n1"), a_queue(pick, pick.choice(QUEUES)), queue("root"), group(job["name"], queue="a")]
    return scenario.apply(pick.choice(events)) if pick.chance(0.75) else scenario.add(pick.choice(parts))


@thoroughly
@hypothesis.given(clusters(), policies, steps(3))
def test_decides_exactly_as_the_plain_reference(scenario, policy, steps):
    for step, pick in enumerate(steps):
        expected = reference(scenario.cluster, policy, scenario.now)
        assert decisions(scenario.cycle(policy, settle=pick.chance(0.8)).cycle) == expected
        live_on(pick, scenario, step)


def test_the_random_clusters_reach_the_hard_paths():
    reached = Counter()

    @thoroughly
    @hypothesis.given(clusters(), policies)
    def count(scenario, policy):
        cycle = scenario.cycle(policy).cycle
        reached.update({eviction.action for eviction in cycle.evictions})
        reached.update(bind=bool(cycle.binds), rollback=bool(cycle.rollbacks))

    count()
    assert min(reached[path] for path in ("bind", "preempt", "reclaim", "rollback")) >= 10


@hypothesis.given(clusters(), policies, behaviours, steps(2), st.randoms(use_true_random=True))
def test_the_order_of_storage_changes_nothing(scenario, policy, behaviour, steps, storage):
    for step, pick in enumerate(steps):
        shuffled = scenario.cluster.copy()
        for kind in ("tasks", "groups", "queues", "nodes", "priority_classes"):
            items = list(getattr(shuffled, kind).items())
            setattr(shuffled, kind, dict(storage.sample(items, len(items))))
        both = scenario.cluster, shuffled.copy()
        cycle, again = (decide(cluster, policy, scenario.now, behaviour=behaviour) for cluster in both)
        assert [event.model_dump_json() for event in again.events] == [e.model_dump_json() for e in cycle.events]
        assert again == cycle
        live_on(pick, scenario.apply(*cycle.events), step)


@hypothesis.given(
    clusters(),
    policies,
    behaviours,
    st.lists(st.tuples(picks, picks, st.lists(picks, max_size=3)), min_size=2, max_size=6),
)
def test_a_warm_scheduler_agrees_with_a_cold_one_and_neither_raises_whatever_happens(
    scenario, policy, behaviour, steps
):
    warm = Scheduler(scenario.cluster, behaviour=behaviour)
    for step, (pick, other_config, upsets) in enumerate(steps):
        policy = pick.choice([policy, policy, policy, TREE, a_policy(other_config)])
        before = scenario.cluster.copy()
        cycle = warm.decide(policy, scenario.now)
        assert scenario.cluster == before
        assert cycle == decide(before, policy, scenario.now, behaviour=behaviour)
        assert all(type(event).model_validate_json(event.model_dump_json()) == event for event in cycle.events)
        assert all(condition_message(each) and all(map(describe_refusal, each)) for each in cycle.refusals.values())
        for eviction in cycle.evictions:
            assert eviction.beneficiary in eviction_message(eviction.action, eviction.beneficiary, eviction.reason)
            assert describe_lack(eviction.node, eviction.beneficiary, eviction.reason) or behaviour.flags
            assert "(decided)" in describe_votes(eviction.reason)
        if pick.chance(0.8):
            scenario.apply(*cycle.events)
            scenario.apply(*successes(cycle.events if pick.chance(0.8) else (), cycle.read, scenario.now))
        if pick.chance(0.5):
            live_on(pick, scenario, step)
        for each in upsets:
            upset(each, scenario)


@hypothesis.given(clusters(), policies, st.none() | st.sampled_from(RELEASES))
def test_no_job_is_left_waiting_without_a_reason(scenario, policy, release):
    refusals = scenario.cycle(policy, volcano_version=release).cycle.refusals
    assert {task.group for task in scenario.cluster.tasks.values() if task.status == "Pending"} <= refusals.keys()


@hypothesis.given(clusters(), policies, st.booleans())
def test_a_cluster_that_is_left_alone_stops_writing(scenario, policy, settle):
    assert not all(scenario.cycle(policy, settle=settle).cycle.events for _ in range(30))


def test_the_array_and_the_single_node_formulas_agree_on_a_large_cluster():
    pick = Picks(Random(1).randbytes(400))
    scenario = given(*(a_node(pick, f"n{index:02}") for index in range(40)), node("odd", cpu="7777m", gpu=3))
    for index in range(40):
        scenario.add(gang(f"job{index}", pods=2, cpu=f"{300 + 100 * (index % 13)}m", memory="700Mi", gpu=index % 2))
    policy = config("allocate", ["gang", "drf", "predicates", "nodeorder", "binpack"])
    expected = reference(scenario.cluster, policy, scenario.now)
    assert len(expected.binds) == 80
    assert scenario.cycle(policy).cycle.binds == expected.binds
