"""The rules that need only manifests."""

from functools import partial

import pytest

from tests.replay import manifests as m
from tests.replay.manifests import QUEUE, config, deployment, manifest, priority_class, queue, template, vcjob
from tests.replay.test_controllers import MIN_MEMBER, OURS, mpi

PLAIN = config("enqueue, allocate", ["priority", "gang"], ["predicates", "proportion"])
CLASSES = (priority_class("low", 1), priority_class("high", 100))
CAPPED = queue(capability={"cpu": "10"})


@pytest.fixture
def answer(tmp_path):
    return partial(m.answer, tmp_path)


def waits(result):
    return [(each.subject, each.cause, each.confidence) for each in result.waits]


def rules(result):
    return [each.rule for each in result.findings if each.rule != "config-trap"]


def codes(wait):
    return {each.code for each in wait.details.assumptions}


@pytest.mark.parametrize(
    ("workload", "rule"),
    [
        (deployment("x", OURS, 2, **{MIN_MEMBER: "3"}), "workload-mismatch"),
        (mpi(launcherCreationPolicy="WaitForWorkersReady"), "workload-mismatch"),
        (deployment("x", template(schedulerName="volcano"), **{QUEUE: "team"}), "workload-mismatch"),
        (deployment("x", template(queue="team")), "other-scheduler"),
        (deployment("x", OURS, 3, **{MIN_MEMBER: "3"}), None),
        (mpi(), None),
        (deployment("x", template()), None),
    ],
)
def test_a_manifest_that_defeats_itself(answer, workload, rule):
    assert rules(answer(PLAIN, queue(), workload)) == [rule] * bool(rule)


@pytest.mark.parametrize(("cpus", "found"), [("2", []), ("12", ["workload-mismatch"])])
def test_a_podgroup_is_compared_with_the_manifest_that_made_it(answer, cpus, found):
    owner = {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "x-5d8f", "controller": True}]}
    spec = {"queue": "team", "minMember": 1, "minResources": {"cpu": cpus}}
    group = manifest(
        "scheduling.volcano.sh/v1beta1", "PodGroup", "podgroup-1", spec, metadata=owner, status={"phase": "Pending"}
    )
    assert rules(answer(PLAIN, CAPPED, deployment("x", OURS), group)) == found


@pytest.mark.parametrize(("priority", "found"), [("low", ["other-scheduler"]), ("high", [])])
def test_pods_of_another_scheduler_are_not_victims(answer, priority, found):
    servers = deployment("servers", template(gpu=1, priorityClassName=priority), 8)
    assert rules(answer(*CLASSES, queue(), servers, vcjob("train", 1, gpu=8, priority="high"))) == found


@pytest.mark.parametrize(("votes", "found"), [(True, ["wrong-eviction"]), (False, [])])
def test_a_later_tier_lets_a_low_job_evict_a_high_one(answer, votes, found):
    tiers = ["priority", "gang"], [{"name": "drf", "enablePreemptable": votes}, "predicates"]
    jobs = vcjob("first", 1, pods=6, minimum=1, priority="high"), vcjob("second", 1, pods=2, priority="low")
    assert rules(answer(config("enqueue, allocate, preempt", *tiers), queue(), *CLASSES, *jobs)) == found


@pytest.mark.parametrize(("release", "found"), [("1.9.0", ["wrong-eviction"]), ("1.12.4", [])])
def test_two_queues_reclaim_from_each_other_for_ever(answer, release, found):
    reclaiming = config("enqueue, allocate, reclaim", ["gang", "conformance"], ["predicates", "capacity"])
    queues = (queue(name, deserved={"cpu": "5"}) for name in "ab")
    jobs = (vcjob(name, 2, pods=5, minimum=1, queue=name) for name in "ab")
    assert rules(answer(f"We run Volcano {release} here.", reclaiming, *queues, *jobs)) == found


@pytest.mark.parametrize(("held", "found"), [(5, ["guarantee-taken"]), (4, [])])
def test_siblings_together_take_a_guarantee(answer, held, found):
    parent = queue("dept", capability={"cpu": "11"}, holds=2 * held)
    siblings = (queue(name, parent="dept", holds=held) for name in "ab")
    assert (
        rules(answer(parent, *siblings, queue("c", parent="dept", guarantee={"resource": {"cpu": "3"}}, holds=0)))
        == found
    )
