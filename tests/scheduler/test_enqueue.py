"""Admission: the enqueue action with proportion, capacity, overcommit and sla."""

import pytest

from lahar.domain.instants import EPOCH, MINUTE
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.reasons import ClusterFull, Missing, QueueNotOpen
from lahar.domain.wording import describe
from lahar.scheduler import Scheduler
from lahar.testing.scenarios import amounts, config, gang, given, group, node, pod, queue, running

OVERCOMMIT = config("enqueue", ["overcommit"])
SLA = {"name": "sla", "arguments": {"sla-waiting-time": "1m"}}


def job(name, cpu, **spec):
    return group(name, min_member=1, min_resources=amounts(cpu=cpu), **spec)


@pytest.mark.parametrize("plugin", ["proportion", "capacity"])
def test_a_refusal_shows_the_sum_and_does_not_block_smaller_jobs(plugin):
    cluster = given(
        node("a"),
        queue("default", capability=amounts(cpu=10)),
        running("elastic", pods=3, cpu=2, min_member=1, min_resources=amounts(cpu=2)),
        job("promised", 3, phase="Inqueue"),
    )
    outcome = cluster.submit(job("large", 6)).submit(job("small", 5)).cycle(config("enqueue", [plugin]))
    assert outcome.admitted == ["small"]
    assert describe(outcome.refusal("large")) == (
        "queue default would exceed its capability of cpu: "
        "it needs 6 CPUs and has 5 left (capability 10 - allocated 6 - inqueue 3 + elastic 4)"
    )


def test_another_queues_guarantee_is_not_on_offer():
    cluster = given(node("a", cpu=10), queue("vip", guarantee=amounts(cpu=4)), job("seven", 7), job("six", 6))
    assert cluster.cycle(INSTALLED_POLICY).admitted == ["six"]


def test_a_job_without_a_minimum_is_admitted_without_a_vote():
    cluster = given(node("a"), queue("default", state="Closed"), group("free", min_member=1), job("sized", 1))
    outcome = cluster.cycle(INSTALLED_POLICY)
    assert outcome.admitted == ["free"]
    assert outcome.refusal("sized") == QueueNotOpen(gate="proportion", queue="default", state="Closed")


def test_gated_pods_do_not_hold_admission_quota():
    cluster = given(node("a", cpu=4), job("gated", 4, phase="Inqueue"), pod("p", group="gated", cpu=4, gates=("x",)))
    assert cluster.submit(job("next", 4)).cycle(INSTALLED_POLICY).admitted == ["next"]


def test_without_the_enqueue_action_allocate_admits_everything():
    cluster = given(node("a", cpu=2), gang("job", cpu=1, min_resources=amounts(cpu=100)))
    assert cluster.cycle(config("allocate", ["proportion"])).bound == {"job-0": "a"}


def test_a_job_in_a_missing_queue_waits_for_it():
    cluster = given(node("a"), job("lost", 1))
    del cluster.cluster.queues["default"]
    assert cluster.cycle().refusal("lost") == Missing(gate="queue", name="default")


def test_overcommit_admits_a_fifth_more_than_the_cluster_has():
    cluster = given(node("a", cpu=10), pod("daemon", cpu=3, on="a"), job("first", 5), job("second", 4), job("third", 1))
    outcome = cluster.cycle(OVERCOMMIT)
    assert outcome.admitted == ["first", "second"]
    assert isinstance(outcome.refusal("third"), ClusterFull)
    terms = outcome.refusal("third").shortfalls[0].terms
    assert terms == {"cluster": 10_000, "overcommit": 2000, "used": -3000, "inqueue": -9000}


@pytest.mark.parametrize(("factor", "most"), [(2, 20), (1.0, 10), (0.5, 12), ("2", 12)])
def test_the_overcommit_factor_must_be_a_number_of_at_least_one(factor, most):
    policy = config("enqueue", [{"name": "overcommit", "arguments": {"overcommit-factor": factor}}])
    assert given(node("a", cpu=10), job("big", most + 1), job("fits", most)).cycle(policy).admitted == ["fits"]


def test_overcommit_looks_only_at_what_the_job_asks_for():
    cluster = given(node("a", cpu=10), group("gpus", phase="Inqueue", min_resources=amounts(gpu=8)), job("cpus", 1))
    assert cluster.cycle(OVERCOMMIT).admitted == ["cpus"]


def test_an_overdue_job_gets_past_later_tiers_only():
    def admitted(*tiers):
        return given(node("a", cpu=1), job("late", 100)).wait(60).cycle(config("enqueue", *tiers)).admitted

    assert admitted([SLA], ["overcommit"]) == ["late"]
    assert admitted([SLA, "overcommit"]) == []
    assert admitted(["overcommit"], [SLA]) == []


def test_a_warm_scheduler_says_when_a_deadline_falls_and_acts_on_it():
    cluster, policy = given(node("a", cpu=1), job("late", 100)), config("enqueue", [SLA], ["overcommit"])
    cluster.cycle(policy)
    scheduler = Scheduler(cluster.cluster)
    assert scheduler.decide(policy, EPOCH).wake_at == EPOCH + MINUTE
    assert scheduler.decide(policy, EPOCH + MINUTE - 1).events == []
    assert scheduler.decide(policy, EPOCH + MINUTE).admitted == ["ml/late"]


def test_the_earliest_deadline_goes_first_and_none_goes_last():
    cluster = given(job("a-none", 1), job("b-hour", 1, sla_waiting_time=60 * MINUTE))
    cluster.submit(job("c-minute", 1, sla_waiting_time=MINUTE))
    assert cluster.cycle(config("enqueue", ["sla"])).admitted == ["c-minute", "b-hour", "a-none"]
