"""The preempt and reclaim actions, the plugins that vote on victims, and the reasons that evictions carry."""

import pytest

from lahar.domain.events.priority_class import PriorityClassCreated
from lahar.domain.reasons import MayNotEvict, PassedOver, Vote
from lahar.domain.specs import PriorityClassSpec
from lahar.domain.wording import describe, describe_lack, describe_votes, eviction_message
from lahar.scheduler import Scheduler
from lahar.testing.scenarios import (
    PREEMPT,
    RECLAIM,
    amounts,
    budget,
    config,
    gang,
    given,
    group,
    having,
    node,
    pod,
    queue,
    running,
)

SWEEP = {"pods": 2, "gpu": 4, "priority": 10, "min_member": 1}
RELEASE = gang("release", gpu=4, priority=1000)
QUIET_GANG = {"name": "gang", "enablePreemptable": False, "enableReclaimable": False}


def preempting(*voters, **arguments):
    return config("allocate, preempt", [QUIET_GANG, *voters], preempt=arguments)


def test_an_urgent_gang_evicts_only_what_it_needs_and_says_why():
    outcome = given(node("a", gpu=8), running("sweep", **SWEEP)).submit(RELEASE).cycle(PREEMPT)
    assert (outcome.evicted, outcome.pipelined, outcome.bound) == ({"sweep-1": "release-0"}, {"release-0": "a"}, {})
    reason = outcome.cycle.evictions[0].reason
    assert eviction_message("preempt", "ml/release-0", reason) == (
        "Preempted to make room for ml/release-0. "
        "release (priority p1000, 1000) outranks sweep (p10, 10) in queue default."
    )
    assert describe_lack("a", "ml/release-0", reason)[0] == "a had 0 of 8 GPUs free; release-0 needs 4."
    assert reason.votes == tuple(Vote(tier=1, plugin=name, allows=True) for name in ("priority", "conformance"))
    assert reason.passed_over == (PassedOver(pod="ml/sweep-0", cause="not-needed"),)


@pytest.mark.parametrize("settle", [True, False])
@pytest.mark.parametrize("actions", ["preempt, allocate", "allocate, preempt", "reclaim, allocate"])
def test_nothing_more_is_evicted_while_the_victim_terminates(actions, settle):
    victims = running("sweep", pods=4, gpu=4, priority=10, queue="other" if "reclaim" in actions else "default")
    cluster = given(node("a", gpu=4), node("b", gpu=12), victims)
    cluster.submit(gang("release", gpu=4, priority=1000, phase="Inqueue"))
    policy = config(actions, [QUIET_GANG, "priority", "conformance"])
    assert len(cluster.cycle(policy, settle=settle).evicted) == 1
    assert [cluster.cycle(settle=settle).evicted for _ in range(3)] == [{}, {}, {}]


def test_a_preemptor_whose_room_was_taken_may_try_again():
    cluster = given(node("a", gpu=8), running("sweep", **SWEEP)).submit(RELEASE)
    cluster.cycle(PREEMPT)
    cluster.kubelet().add(pod("intruder", gpu=4, on="a"))
    assert cluster.cycle().refusal("release", "preempt") == MayNotEvict(gate="pod", because="nominated", node="a")
    assert cluster.cycle().evicted == {"sweep-0": "release-0"}


def test_nobody_is_evicted_for_a_gang_that_would_still_not_start():
    cluster = given(node("a", gpu=8), running("sweep", **SWEEP)).submit(gang("huge", pods=3, gpu=4, priority=1000))
    outcome = cluster.cycle(PREEMPT)
    assert (outcome.evicted, outcome.pipelined) == ({}, {})
    assert outcome.cycle.refusals["ml/huge"][-1].reason.has == 2
    assert cluster.cluster.queues["default"].reported.allocated == {"nvidia.com/gpu": 8, "pods": 2}


def test_an_equal_priority_is_not_preempted():
    outcome = given(node("a", gpu=4), node("b"), running("peer", gpu=4, priority=1000)).submit(RELEASE).cycle(PREEMPT)
    assert describe(outcome.refusal("release", "preempt")) == (
        "no node can be cleared for it: on 1 node no pod is a candidate; on 1 node priority allows no victim"
    )


def test_the_lowest_job_loses_its_pods_first():
    jobs = running("low", gpu=4, priority=1), running("middle", gpu=4, priority=5)
    assert given(node("a", gpu=8), *jobs).submit(RELEASE).cycle(PREEMPT).evicted == {"low-0": "release-0"}


def test_a_pod_preempts_its_lower_sibling():
    pods = pod("minor", group="job", gpu=4, priority=1, on="a"), pod("major", group="job", gpu=4, priority=2)
    outcome = given(node("a", gpu=4), group("job", min_member=1), *pods).cycle(
        config("allocate, preempt", ["priority"])
    )
    assert outcome.evicted == {"minor": "major"}


@pytest.mark.parametrize("urgent_queue", ["q00", "q11", "q23"])
def test_no_queues_pass_uses_up_anothers_preemptors(urgent_queue):
    queues = [f"q{index:02}" for index in range(24)]
    jobs = (running(name, queue=name, cpu=1, priority=10) for name in queues)
    hopeless = (gang(f"hopeless-{name}", queue=name, gpu=1, priority=1000) for name in queues)
    cluster = given(node("a", cpu=24), *jobs, *hopeless).submit(
        gang("urgent", queue=urgent_queue, cpu=1, priority=1000)
    )
    assert cluster.cycle(PREEMPT).evicted == {f"{urgent_queue}-0": "urgent-0"}


@pytest.mark.parametrize(("min_member", "victims"), [(2, 0), (1, 1)])
def test_gang_keeps_a_victims_job_at_its_minimum(min_member, victims):
    cluster = given(node("a", gpu=8), running("sweep", **{**SWEEP, "min_member": min_member})).submit(RELEASE)
    assert len(cluster.cycle(config("allocate, preempt", ["priority", "gang"])).evicted) == victims


@pytest.mark.parametrize(
    ("name", "spec"),
    [("kube-system/dns", {}), ("agent", {"priority_class": "system-node-critical"}), ("db", {"preemptable": False})],
)
def test_critical_and_unpreemptable_pods_are_spared(name, spec):
    cluster = given(node("a", gpu=4), running(name, gpu=4, **spec)).submit(RELEASE)
    assert cluster.cycle(PREEMPT).evicted == {}


def test_a_tier_that_allows_nobody_is_no_veto():
    cluster = given(node("a", gpu=12), running("kube-system/big", pods=3, gpu=4, priority=5000)).submit(RELEASE)
    outcome = cluster.cycle(config("allocate, preempt", ["priority", "gang", "conformance"], ["drf"]))
    assert outcome.evicted == {"kube-system/big-2": "release-0"}
    assert describe_votes(outcome.cycle.evictions[0].reason) == "tier 1: priority no; tier 2 (decided): drf yes"


@pytest.mark.parametrize(("pods", "victims"), [(1, 0), (2, 1)])
def test_drf_never_leaves_the_victim_with_less_than_the_preemptor(pods, victims):
    cluster = given(node("a", gpu=4 * pods), running("sweep", pods=pods, gpu=4)).submit(RELEASE)
    assert len(cluster.cycle(preempting("drf")).evicted) == victims


@pytest.mark.parametrize(
    ("labels", "allowance", "victims"),
    [
        ({"app": "db"}, {"allowed": 2}, 2),
        ({"app": "db"}, {"allowed": 1}, 0),
        ({"app": "db"}, {"allowed": 1, "disrupted": ["sweep-1"]}, 2),
        ({"app": "web"}, {"allowed": 0}, 2),
        ({}, {"allowed": 2}, 0),
    ],
)
def test_pdb_allows_victims_within_their_budget_and_none_without_labels(labels, allowance, victims):
    limits = (
        budget("db", selector=having(app="db"), **allowance),
        budget("x/web", selector=having(app="web"), allowed=0),
    )
    cluster = given(node("a", gpu=8), running("sweep", **SWEEP, labels=labels), *limits)
    assert len(cluster.submit(gang("release", gpu=8)).cycle(preempting("pdb")).evicted) == victims


def test_a_dry_run_spares_victims_that_turn_out_not_to_be_needed():
    def evicted(**arguments):
        cluster = given(node("a", gpu=5), running("small", gpu=1, priority=1), running("large", gpu=4, priority=2))
        return set(cluster.submit(RELEASE).cycle(preempting("priority", **arguments)).evicted)

    assert evicted() == {"small-0", "large-0"}
    assert evicted(enableTopologyAwarePreemption=True) == {"large-0"}


def test_a_dry_run_picks_the_node_with_the_least_important_victims():
    jobs = (
        running("one", gpu=4, priority=5),
        running("two", pods=2, gpu=2, priority=1),
        running("few", gpu=4, priority=1),
    )
    cluster = given(*(node(name, gpu=4) for name in "abc"), *jobs).submit(RELEASE)
    policy = preempting("priority", enableTopologyAwarePreemption=True, minCandidateNodesAbsolute=3)
    assert cluster.cycle(policy).evicted == {"few-0": "release-0"}


def test_reclaim_takes_back_no_more_than_the_queue_deserves():
    cluster = given(node("a", gpu=8), running("borrower", queue="b", pods=8, min_member=1, gpu=1))
    outcome = cluster.submit(*(gang(f"job{index}", queue="a", gpu=2) for index in range(3))).cycle(RECLAIM)
    assert (len(outcome.evicted), set(outcome.pipelined)) == (4, {"job0-0", "job1-0"})
    assert outcome.refusal("job2", "reclaim").limit == "deserved"
    assert "Queue b held 8 GPUs and deserved 4; a held 0 GPUs and deserved 4" in eviction_message(
        "reclaim", "ml/job0-0", outcome.cycle.evictions[0].reason
    )


@pytest.mark.parametrize(
    ("spec", "victims"), [({}, 1), ({"reclaimable": False}, 0), ({"guarantee": amounts(gpu=5)}, 0)]
)
def test_capacity_reclaims_what_is_borrowed_but_not_guaranteed(spec, victims):
    queues = queue("a", deserved=amounts(gpu=4)), queue("b", deserved=amounts(gpu=4), **spec)
    cluster = given(
        node("n", gpu=8), *queues, running("borrower", queue="b", pods=2, gpu=4), gang("job", queue="a", gpu=3)
    )
    assert len(cluster.cycle(config("allocate, reclaim", [QUIET_GANG, "capacity"])).evicted) == victims


def test_an_audit_comes_from_the_deciding_code_and_changes_nothing():
    jobs = running("low", gpu=4, priority=1), running("high", gpu=4, priority=5000), running("other", queue="b", cpu=1)
    cluster = given(node("a", gpu=8), *jobs).submit(RELEASE)
    scheduler, asked = Scheduler(cluster.cluster), (PREEMPT, cluster.now, "preempt", "ml/release-0")
    refused = scheduler.audit(*asked, "ml/high-0")
    assert (refused.allowed, refused.would_evict) == (False, ["ml/low-0"])
    assert describe_votes(refused.reason) == "tier 1 (decided): priority no, conformance yes"
    assert scheduler.audit(*asked, "ml/other-0").exemption == "other-queue"
    assert scheduler.audit(*asked, "ml/low-0").reason == scheduler.decide(PREEMPT, cluster.now).evictions[0].reason


def test_of_equal_jobs_the_younger_pod_goes_when_only_one_has_an_index():
    cluster = given(node("a", gpu=8), running("sweep-worker", pods=2, gpu=2, priority=10))
    cluster.submit(running("notebook", gpu=4, priority=10), gang("release", gpu=2, priority=1000))
    assert cluster.cycle(preempting("priority")).evicted == {"notebook-0": "release-0"}


@pytest.mark.parametrize(("admitted_as", "evicted"), [(None, {}), (1000, {"sweep-1": "release-0"})])
def test_a_manifest_takes_its_preemption_policy_from_its_class_until_it_is_admitted(admitted_as, evicted):
    cluster = given(node("a", gpu=8), running("sweep", **SWEEP))
    cluster.apply(PriorityClassCreated(**cluster.new("polite"), spec=PriorityClassSpec(value=1000, may_preempt=False)))
    cluster.submit(
        group("release", min_member=1, priority_class="polite"),
        pod("release-0", group="release", gpu=4, priority_class="polite", priority=admitted_as),
    )
    assert cluster.cycle(PREEMPT).evicted == evicted


@pytest.mark.parametrize("action", ["preempt", "reclaim"])
def test_a_pod_that_is_pipelined_before_allocate_can_see_it_is_told_why_it_waits(action):
    cluster = given(node("a"), running("other", queue="other", cpu=1), gang("job", cpu=1, phase="Inqueue"))
    outcome = cluster.cycle(config(f"{action}, allocate", ["gang"]))
    assert (outcome.bound, outcome.pipelined) == ({}, {"job-0": "a"})
    assert describe(outcome.refusal("job")).startswith(f"the config runs {action} before allocate")
    assert cluster.cycle(config(f"allocate, {action}", ["gang"])).bound == {"job-0": "a"}
