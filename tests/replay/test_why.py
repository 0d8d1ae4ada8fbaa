import pytest

from lahar.domain.errors import LaharError
from lahar.domain.events.job import JobSubmitted
from lahar.domain.events.node import NodeCordoned
from lahar.domain.events.task import TaskDeletionRequested
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.resources import GPU
from lahar.domain.specs import JobSpec, PodSpec, RoleSpec
from lahar.replay.core.subjects import parse_reference
from lahar.replay.why.explainer import Explainer, explain
from lahar.testing.scenarios import (
    PREEMPT,
    RECLAIM,
    amounts,
    gang,
    given,
    group,
    needing,
    node,
    pod,
    queue,
    running,
)
from tests.replay.volcano import binds, evicts, recorded
from tests.support import SAMPLES, lahar_json


def why(scenario, *words, **options):
    with recorded(scenario) as recording:
        return explain(recording, parse_reference(words), **options)


def said(explanation, account=0):
    """Each line, with its basis."""
    told = explanation.accounts[account]
    return {line: each.basis for each in (told.headline, *told.statements) for line in (each.text, *each.details)}


def blockers(explanation):
    return [(b.gate, b.resource, b.needed, b.available, b.held_by) for b in explanation.blockers]


def contested(policy=PREEMPT):
    cluster = given(node("a", gpu=8), running("sweep", pods=2, gpu=4, priority=10, min_member=1)).configure(policy)
    return cluster.submit(gang("release", gpu=4, priority=1000))


def capped():
    hog = running("hog", gpu=6, queue="q", min_resources=amounts(gpu=6))
    return given(node("a", gpu=16), queue("q", capability=amounts(gpu=8)), hog).configure(INSTALLED_POLICY)


def test_our_own_eviction_is_told_from_the_logged_reason():
    scenario = contested()
    scenario.cycle()
    scenario.wait(3).kubelet().cycle()
    answer = why(scenario, "pod", "sweep-1")
    assert answer.summary == "ml/sweep-1 was preempted at 00:00:01 to make room for ml/release-0."
    assert said(answer).items() >= {
        ("release (priority p1000, 1000) outranks sweep (p10, 10) in queue default.", "decided"),
        ("a had 0 of 8 GPUs free; release-0 needs 4.", "decided"),
        ("sweep-0 was not needed", "decided"),
        ("It paid off: release-0 was bound to a 3 s later.", "decided"),
    }


def test_volcanos_eviction_is_recomputed_on_the_cluster_before_it():
    lines = said(why(evicts(contested(), "sweep-1", beneficiary="release-0"), "pod", "sweep-1"))
    assert lines["a had 0 of 8 GPUs free; release-0 needs 4."] == "recomputed"
    assert lines["Votes on it: tier 1 (decided): priority yes, conformance yes."] == "recomputed"
    assert lines["It had not paid off when the log ended, 0 s later: release-0 still waited."] == "observed"


def test_without_a_config_no_vote_is_made_up_and_no_change_to_it_is_advised():
    scenario = given(node("a", gpu=8), running("sweep", pods=2, gpu=4, priority=10, min_member=1))
    evicts(scenario.submit(gang("release", gpu=8, priority=1000)), "sweep-1", beneficiary="release-0")
    lines = said(why(scenario, "pod", "sweep-1"))
    assert "release (priority p1000, 1000) outranks sweep (p10, 10) in queue default." in lines
    assert not any(line.startswith("Votes") for line in lines)
    waiting = why(scenario, "pg", "release")
    assert (
        said(waiting)["Whether it may preempt or reclaim depends on the config. The default does neither."] == "unknown"
    )
    assert {change.kind for remedy in waiting.remedies for change in remedy.changes} == {"wait", "add-nodes"}


def test_a_job_is_told_what_was_evicted_for_it():
    lines = said(why(evicts(contested(), "sweep-1", beneficiary="release-0"), "pg", "release"))
    assert lines.keys() >= {"1 pod was evicted for it:", "00:00:01: sweep-1 on a was preempted for release-0"}


def test_a_scheduler_log_alone_shows_that_a_job_was_skipped(tmp_path):
    evidence = SAMPLES / "multi-queue-preempt" / "volcano-scheduler-0.log.gz"
    log = lahar_json("import", evidence, "--log", tmp_path / "log.db")["log"]
    (account,) = lahar_json("why", "pg", "ml/urgent", "--log", log)["accounts"]
    assert any(
        each["text"].startswith("In 10 cycles, Volcano's preempt found no pod") for each in account["statements"]
    )


def test_a_victim_that_our_plugins_would_refuse_is_not_justified():
    scenario = given(node("a", gpu=8), running("vip", pods=2, gpu=4, priority=1000)).configure(PREEMPT)
    lines = said(
        why(evicts(scenario.submit(gang("low", gpu=4, priority=10)), "vip-1", beneficiary="low-0"), "pod", "vip-1")
    )
    assert "Lahar's scheduler differs: it would not have allowed this victim." in lines
    assert not any("outranks" in line for line in lines)


def test_the_chain_goes_on_when_the_beneficiary_is_evicted_in_turn():
    scenario = binds(
        evicts(contested(), "sweep-1", beneficiary="release-0").wait(2).kubelet(), {"release-0": "a"}
    ).kubelet()
    evicts(scenario.submit(gang("fire", gpu=8, priority=9000)), "release-0", beneficiary="fire-0")
    assert "00:00:04: release-0 on a was preempted for fire-0" in said(why(scenario, "pod", "sweep-1"))


def test_a_reused_name_is_told_newest_first_and_can_be_picked_apart():
    scenario = evicts(contested(), "sweep-1", beneficiary="release-0")
    old = scenario.cluster.tasks["ml/sweep-1"].uid
    scenario.wait(2).kubelet().add(pod("sweep-1", group="sweep", gpu=4))
    both = why(scenario, "pod", "sweep-1")
    assert [account.uid for account in both.accounts] == [scenario.cluster.tasks["ml/sweep-1"].uid, old]
    assert both.summary.endswith("had this name: ml/sweep-1 was preempted at 00:00:01 to make room for ml/release-0.")
    assert [account.uid for account in why(scenario, "pod", "sweep-1", uid=old).accounts] == [old]
    before = why(scenario, "pod", "sweep-1", at="00:00:00")
    assert (before.summary, before.evictions) == ("ml/sweep-1 is running on a, since 00:00:00.", ())


@pytest.mark.parametrize(
    ("via", "is_cordoned", "summary"),
    [
        ("delete", False, "ml/sweep-0 was deleted at 00:00:01 by ops, and is still terminating on a."),
        ("eviction-api", True, "ml/sweep-0 was drained from a at 00:00:01 by ops."),
        ("eviction-api", False, "ml/sweep-0 was removed through the eviction API at 00:00:01 by ops."),
    ],
)
def test_a_delete_or_a_drain_is_not_called_a_preemption(via, is_cordoned, summary):
    scenario = contested()
    scenario.apply(*[NodeCordoned(**scenario.about(scenario.cluster.nodes["a"]))] * is_cordoned)
    scenario.apply(TaskDeletionRequested(**scenario.about(scenario.cluster.tasks["ml/sweep-0"]), via=via, actor="ops"))
    answer = why(scenario, "pod", "sweep-0")
    assert (answer.summary, answer.evictions) == (summary, ())


def test_a_group_without_pods_is_refused_with_the_gates_arithmetic():
    answer = why(capped().submit(group("train", queue="q", min_member=2, min_resources=amounts(gpu=4))), "pg", "train")
    assert blockers(answer) == [("proportion", GPU, 4, 2, ["ml/hog"])]
    assert "At enqueue, proportion refuses it: it needs 4 GPUs and has 2 left (capability 8 - allocated 6)." in said(
        answer
    )
    assert answer.remedies[0].text == "raise queue q's capability from 8 GPUs to 10 GPUs"


def test_an_admitted_job_that_holds_quota_is_named():
    scenario = capped().add(group("idle", queue="q", phase="Inqueue", min_member=1, min_resources=amounts(gpu=2)))
    answer = why(scenario.submit(gang("train", gpu=1, queue="q", min_resources=amounts(gpu=1))), "pod", "train-0")
    assert blockers(answer) == [("proportion", GPU, 1, 0, ["ml/hog", "ml/idle"])]


def test_a_blocker_is_of_the_whole_gang_and_not_of_the_pod_that_was_refused():
    answer = why(capped().submit(gang("train", pods=4, gpu=1, queue="q")), "pg", "train")
    assert blockers(answer) == [("proportion", GPU, 4, 2, ["ml/hog"])]


def test_free_room_that_is_split_across_nodes_does_not_count():
    scenario = given(node("a", gpu=8), node("b", gpu=8), running("x", pods=2, gpu=4, on=["a", "b"]))
    answer = why(scenario.configure(INSTALLED_POLICY).submit(gang("train", gpu=8)), "pod", "train-0")
    assert blockers(answer) == [("nodes", GPU, 8, 4, ["ml/x"])]
    assert "It may not evict anyone: the config's actions have neither preempt nor reclaim." in said(answer)


def test_why_it_may_not_preempt_is_said():
    scenario = given(node("a", gpu=8), running("peer", gpu=8, priority=10)).configure(PREEMPT)
    assert (
        "It cannot preempt: on 1 node priority allows no victim. It may evict only jobs below its own priority, 10."
    ) in said(why(scenario.submit(gang("train", gpu=8, priority=10)), "pg", "train"))


def test_a_pod_that_is_yet_to_be_made_is_answered_by_its_job():
    role = RoleSpec(name="w", replicas=2, min_available=2, template=PodSpec(request=amounts(gpu=2, pods=1)))
    scenario = capped()
    scenario.apply(JobSubmitted(**scenario.new("ml/train"), spec=JobSpec(queue="q", min_available=2, roles=(role,))))
    answer = why(scenario, "pod", "ml/train-w-1")
    assert (answer.subject, answer.cause) == ("vcjob/ml/train", "podgroup-missing")
    assert blockers(answer)[1:] == [("proportion", GPU, 4, 2, ["ml/hog"])]


def test_an_admitted_group_without_pods_is_not_said_to_be_free_to_start():
    scenario = given(node("a", gpu=8), group("idle", phase="Inqueue", min_member=1, min_resources=needing(1, gpu=2)))
    assert why(scenario, "pg", "idle").cause == "gang-incomplete"


def test_without_nodes_the_cause_is_unknown_and_not_a_lack_of_room():
    answer = why(given(gang("train", gpu=1, min_resources=amounts(gpu=1))), "pg", "train")
    assert (answer.cause, answer.blockers) == ("unknown", ())


def test_a_past_wait_says_when_our_scheduler_would_have_ended_it():
    scenario = given(node("a", gpu=8), running("old", gpu=8)).configure(INSTALLED_POLICY).submit(gang("train", gpu=8))
    binds(scenario.wait(5).delete("old").wait(10), {"train-0": "a"}).kubelet()
    assert said(why(scenario, "pod", "train-0")).keys() >= {
        "It waited 15 s for a node.",
        "00:00:02 to 00:00:05: the cluster has too little nvidia.com/gpu left for queue default",
        "Lahar's scheduler would have bound it at 00:00:06, and still 9 s later.",
    }


def test_a_queue_shows_how_its_share_comes_about():
    scenario = given(node("a", gpu=16), queue("big", weight=3), running("few", gpu=2, queue="big"))
    scenario.add(running("many", pods=14, gpu=1, queue="small")).submit(gang("more", gpu=4, queue="small"))
    answer = why(scenario, "queue", "small")
    assert answer.summary == "Queue small holds 14 GPUs, and deserves 14 GPUs; 1 job waits."
    derived = "weight 1 of 4 (big 3) gives it 4 of 16, and 10 more that others cannot use."
    assert f"Queue small deserves 14 GPUs: {derived}" in said(answer)


def test_a_node_says_why_its_room_stays_free():
    scenario = given(node("a", gpu=8, cordoned=True), node("b", gpu=8), running("x", gpu=8, on="b"), gang("y", gpu=4))
    answer = why(scenario, "node", "a")
    assert answer.summary.startswith("a is cordoned, and has 8 of 8 GPUs")
    assert "ml/y: a filter rules this node out" in said(answer)


def test_a_shared_explainer_gives_the_same_answers_in_any_order():
    scenario = binds(evicts(contested(), "sweep-1", beneficiary="release-0").wait(5).kubelet(), {"release-0": "a"})
    questions = [parse_reference(words.split()) for words in ("node a", "pod sweep-1", "pg release", "queue default")]
    with recorded(scenario) as recording:
        shared = Explainer(recording)
        assert [shared.explain(each) for each in questions] == [explain(recording, each) for each in questions]


def test_a_moment_before_the_object_is_refused():
    with pytest.raises(LaharError, match="no podgroup ml/release yet"):
        why(contested(), "pg", "release", at="00:00:00")


def test_shares_are_told_in_gpus_even_when_the_node_lacked_nothing():
    victims = running("old", pods=2, gpu=1, queue="p", min_member=1)
    scenario = given(node("a", gpu=8), queue("p"), queue("q"), victims).configure(RECLAIM)
    evicts(scenario.submit(gang("new", gpu=1, queue="q")).wait(1), "old-1", "reclaim", beneficiary="new-0")
    assert any(line.startswith("Queue p held 2 GPUs and deserved 2") for line in said(why(scenario, "pod", "old-1")))
