"""What dashboards and autoscalers that were set up for Volcano read from `serve`."""

from prometheus_client import CollectorRegistry, generate_latest

from lahar.cluster.explaining import pod_conditions
from lahar.cluster.volcano_metrics import VolcanoMetrics
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.task import BindFailed
from lahar.domain.instants import SECOND
from lahar.domain.scope import Scope
from lahar.evidence.kubernetes.config import read_config
from lahar.scheduler import Scheduler, decide
from lahar.testing.scenarios import amounts, gang, given, node, queue, running

LIVE = Scope(is_live=True)


def policy(actions, *plugins):
    first = [{"name": "priority"}, {"name": "gang", "enablePreemptable": False}]
    return read_config({"actions": actions, "tiers": [{"plugins": first}, {"plugins": list(plugins)}]})


def scraped(scenario, config):
    cluster = scenario.apply(PolicyChanged(occurred_at=scenario.now, policy=config)).cluster
    metrics, at = VolcanoMetrics(registry := CollectorRegistry()), cluster.now + 3 * SECOND
    metrics.note(cluster, decide(cluster, config, at, LIVE), at, 0.002)
    lines = (line.rpartition(" ") for line in generate_latest(registry).decode().splitlines() if line[0] != "#")
    return {name.removeprefix("volcano_"): float(value) for name, _, value in lines}


def reasons(scenario):
    """Later cycles repeat the first without running the actions, and must say the same."""
    cluster, config = scenario.cluster, policy("enqueue, allocate")
    scheduler, said = Scheduler(cluster, LIVE), []
    for _ in range(3):
        scenario.apply(*(cycle := scheduler.decide(config, cluster.now)).events)
        said.append({name: each.reason for name, each in pod_conditions(cluster, cycle, LIVE).items()})
    assert said[0] == said[1] == said[2]
    return sorted(said[0].values())


def test_a_parent_queue_counts_its_children_and_gpus_are_in_thousandths():
    team = queue("team", deserved=amounts(gpu=4))
    child = queue("vision", parent="team", deserved=amounts(gpu=4), capability=amounts(gpu=6))
    cluster = given(node("a", gpu=8), queue("root"), team, child)
    cluster.add(gang("train", gpu=2, queue="vision"), gang("huge", gpu=8, queue="vision"))
    shown = scraped(cluster, policy("enqueue, allocate", {"name": "capacity", "enableHierarchy": True}))

    def gpus(word, name):
        return shown[f'queue_{word}_scalar_resources{{queue_name="{name}",resource="nvidia.com/gpu"}}']

    assert [gpus(word, "team") for word in ("allocated", "request", "deserved")] == [2000, 10_000, 4000]
    assert (gpus("capacity", "vision"), gpus("real_capacity", "vision")) == (6000, 6000)
    assert shown['queue_share{queue_name="vision"}'] == 0.5
    waits = {name: value for name, value in shown.items() if name.startswith("e2e_job_scheduling_duration")}
    assert [('job_name="train"' in name, value >= 3000) for name, value in waits.items()] == [(True, True)]


def test_preemptions_are_counted_under_a_name_without_a_suffix():
    cluster = given(node("a", gpu=8), running("sweep", pods=2, gpu=4, priority=1), gang("urgent", gpu=8, priority=9))
    shown = scraped(cluster, policy("enqueue, allocate, preempt"))
    assert (shown["total_preemption_attempts"], shown["pod_preemption_victims"]) == (1, 2)
    assert shown["e2e_scheduling_latency_milliseconds_sum"] == 2


def test_only_the_pods_that_lack_room_ask_an_autoscaler_for_nodes():
    cluster = given(node("a", gpu=8), gang("train", pods=4, gpu=4))
    assert reasons(cluster) == ["Schedulable", "Schedulable", "Unschedulable", "Unschedulable"]


def test_a_pod_whose_bind_was_refused_does_not_ask_for_a_node():
    cluster = given(node("a", gpu=8), gang("train", gpu=4))
    cluster.cycle(settle=False)
    (task,) = cluster.cluster.tasks.values()
    assert reasons(cluster.apply(BindFailed(**cluster.about(task), node="a", code=400))) == ["SchedulerError"]
