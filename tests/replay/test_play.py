"""Answers from manifests alone: the jobs are played in their order, on room that is assumed."""

from functools import partial

import pytest

from lahar.evidence.formats.prose import tells_of_a_wait
from lahar.evidence.formats.room import room_in
from tests.replay import manifests as m
from tests.replay.manifests import GPU, config, deployment, manifest, priority_class, queue, template, vcjob
from tests.replay.test_controllers import OURS, pytorch, spark
from tests.support import lahar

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


def test_a_sound_ticket_raises_no_alarm(answer):
    preempting = config("enqueue, allocate, preempt", ["priority", "gang", "conformance"], ["predicates", "proportion"])
    jobs = vcjob("a", 1, pods=4, minimum=1, priority="high"), deployment("web", OURS, 2), vcjob("b", 2, priority="low")
    result = answer(preempting, CAPPED, *CLASSES, *jobs)
    assert (result.findings, result.waits) == ((), ())
    assert result.fragments.started == ("default/a", "default/web", "default/b")


@pytest.mark.parametrize("names", [("a", "z"), ("z", "a")])
def test_the_later_manifest_is_the_one_that_waits(answer, names):
    result = answer(PLAIN, CAPPED, *(vcjob(name, 6) for name in names))
    assert waits(result) == [(f"vcjob/default/{names[1]}", "queue-capability", "possible")]
    assert result.waits[0].details.obstacle.rivals.holders == (f"default/{names[0]}",)
    assert {"manifests-played", "room-assumed"} <= codes(result.waits[0])


def test_a_job_larger_than_its_queue_is_settled_if_the_config_is_there(answer):
    settled, open_ = answer(PLAIN, CAPPED, pytorch()), answer(CAPPED, pytorch())
    assert (waits(settled), settled.fragments.to_settle) == (
        [("workload/default/x", "queue-capability", "likely")],
        None,
    )
    assert "wait" not in settled.waits[0].remedy
    assert (open_.waits[0].confidence, open_.fragments.to_settle.split()[0]) == ("possible", "kubectl")


def test_the_answer_ends_with_one_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = lahar("replay", "-", stdin=m.ticket(PLAIN, CAPPED, vcjob("a", 6), vcjob("b", 6)).encode()).out
    assert out.count("kubectl") == 1
    assert out.splitlines()[-1].lstrip().startswith("kubectl get")


def test_a_queues_status_stands_in_for_its_pods(answer):
    full = queue(capability={"cpu": "10"}, holds=8)
    assert waits(answer(PLAIN, full, vcjob("new", 4))) == [("vcjob/default/new", "queue-capability", "possible")]
    assert waits(answer(PLAIN, full, vcjob("old", 8), vcjob("new", 2))) == []


def test_a_sentence_gives_the_room(answer):
    job = vcjob("wide", 6, queue="default")
    assert waits(answer("We have 2 nodes with 4 CPUs each.", PLAIN, job))[0][1:] == ("node-resources", "possible")
    assert waits(answer("We have two nodes with 8 CPUs each.", PLAIN, job)) == []


@pytest.mark.parametrize(
    ("sentence", "is_told"),
    [
        ("The last job stays Pending for hours.", True),
        ("Its pods are still in the Pending state", True),
        ("The second job cannot be scheduled, and I expected it to run", True),
        ("Reclaim never happens here.", True),
        ("Preemption doesn't work for us", True),
        ("任务一直pending，请问为什么", True),  # noqa: RUF001
        ("All jobs run, and nothing is pending.", False),
        ("Will these jobs stay pending with this config?", False),
        ("We want to be sure that the job is not preempted", False),
        ("No pod is pending any more.", False),
    ],
)
def test_what_sentences_say_of_a_wait(sentence, is_told):
    assert tells_of_a_wait(sentence) == is_told


def test_a_job_that_is_said_to_wait_is_unknown_and_not_fine(answer):
    result = answer("This job stays Pending for ever.", PLAIN, CAPPED, vcjob("a", 1))
    assert (waits(result), result.fragments.to_settle.split()[0]) == ([("vcjob/default/a", "unknown", None)], "kubectl")


@pytest.mark.parametrize(
    ("second", "reason"), [({"priority": "high"}, "no-preempt"), ({"queue": "default"}, "no-reclaim")]
)
def test_an_eviction_that_is_expected_needs_its_action(answer, second, reason):
    parts = (PLAIN, queue(), *CLASSES, vcjob("a", 2, pods=4, minimum=1, priority="low"), vcjob("b", 2, **second))
    config_only = config("allocate", ["priority", "gang"], ["predicates"])
    assert waits(answer("Here are our two jobs.", *parts)) == []
    (wait,) = answer("The second job does not evict the first.", config_only, *parts[1:]).waits
    assert (wait.subject, wait.confidence) == ("vcjob/default/b", "possible")
    assert wait.details.obstacle.rivals.out_of_reach == reason


def test_a_gang_that_runs_in_part_points_to_its_operator(answer):
    rows = "NAME READY STATUS RESTARTS AGE\nx-master-0 1/1 Running 0 3m\nx-worker-0 0/1 Pending 0 3m"
    result = answer(PLAIN, queue(), pytorch(), f"```\n{rows}\n```")
    assert (rules(result), [each.subject for each in result.waits]) == (
        ["workload-mismatch"],
        ["pod/default/x-worker-0"],
    )


def test_a_queues_message_that_is_quoted_in_part_is_not_blamed_on_a_resource_quota(answer):
    result = answer("The job can't enqueue: resource quota insufficient.", PLAIN, CAPPED, vcjob("a", 6), vcjob("b", 6))
    assert {each.cause for each in result.waits} == {"queue-capability"}


def test_the_schedulers_line_about_a_resource_quota_is_not_blamed_on_the_queue(answer):
    line = (
        "I1227 06:01:38.325445    1354 resourcequota.go:89] enqueueable false for job: ml/a, because :resource quota"
        " insufficient, requested: map[], used: map[], limited: map[]"
    )
    assert [each.cause for each in answer(f"```\n{line}\n```").waits] == ["resource-quota"]


def test_a_table_of_nodes_gives_the_room(answer):
    table = "| node | size |\n|---|---|\n| node1 | {0}c8g |\n| node2 | {0}c8g |"
    job = vcjob("wide", 6, queue="default")
    assert waits(answer(table.format(4), PLAIN, job))[0][1:] == ("node-resources", "possible")
    assert waits(answer(table.format(8), PLAIN, job)) == []


@pytest.mark.parametrize(
    ("sentence", "room"),
    [
        ("Volcano 1.9.0, one node with 23 CPUs.", (1, {"cpu": 23000})),
        ("3 workers, 8 GPUs each", (3, {GPU: 8})),
        ("Two nodes (16 cores, 64Gi)", (2, {"cpu": 16000, "memory": 2**36})),
        ("4 nodes with 32 GPUs in total", (1, {GPU: 32})),
        ("The cluster has 12 cards.", (1, {GPU: 12})),
        ("集群有2个节点，每个节点8卡", (2, {GPU: 8})),  # noqa: RUF001
        ("My only node has 72 CPUs.", (1, {"cpu": 72000})),
        ("The node has 48 cores", (1, {"cpu": 48000})),
        ("There are 10 GPUs in our cluster.", (1, {GPU: 10})),
        ("Two GPU nodes. Each node has 8 A100 GPUs", (2, {GPU: 8})),
        ("Total resource is 16 gpus", (1, {GPU: 16})),
        ("the cluster has the GPUs for it", None),
        ("Each of the nodes has 8 GPUs", None),
        ("The job has 4 workers with 2 GPUs each", None),
        ("The queue has 10 CPUs free", None),
        ("Our 12 GPU machines are shared", None),
        ("I asked for 6 GPUs", None),
        ("0 nodes with 8 GPUs", None),
    ],
)
def test_what_sentences_say_of_the_room(sentence, room):
    found = room_in(sentence)
    assert (found and (found.nodes, found.each)) == room


def test_a_selector_is_not_blamed_on_nodes_that_were_made_up(answer):
    pod = template(1, schedulerName="volcano", nodeSelector={"pool": "a"})
    assert waits(answer("It is one node with 8 CPUs.", PLAIN, deployment("web", pod))) == []


def test_a_quota_forbids_the_pods(answer):
    quota = manifest("v1", "ResourceQuota", "small", {"hard": {"requests.cpu": "10"}})
    result = answer(PLAIN, quota, pytorch())
    assert waits(result) == [("workload/default/x", "resource-quota", "possible")]
    assert result.waits[0].details.obstacle.reason.quota == "default/small"


def test_a_pending_row_is_a_wait_even_when_nothing_explains_it(answer):
    table = "```\nNAME   READY  STATUS   RESTARTS  AGE\nx-driver  0/1  Pending  0  6m\n```"
    assert waits(answer(queue(), table)) == [("pod/default/x-driver", "unknown", None)]
    assert waits(answer(queue(), spark(), table)) == [("workload/default/x", "unknown", None)]
    assert waits(answer(queue(capability={"cpu": "2"}), spark(), table))[0][1] == "queue-capability"


@pytest.mark.parametrize(("others", "found"), [(1, []), (0, [("podgroup/default/g", "gang-incomplete", "possible")])])
def test_workloads_that_name_one_podgroup_are_one_gang(answer, others, found):
    group = manifest("scheduling.volcano.sh/v1beta1", "PodGroup", "g", {"minMember": 4, "queue": "team"})
    pod = {**template(schedulerName="volcano"), "metadata": {"annotations": {"scheduling.k8s.io/group-name": "g"}}}
    assert waits(answer(PLAIN, queue(), group, deployment("x", pod, 3), deployment("y", pod, others))) == found


def test_a_job_seen_waiting_beside_one_that_runs_is_played_on_a_full_cluster(answer):
    preempting = config("enqueue, allocate, preempt", ["priority", "gang"], ["predicates"])
    jobs = vcjob("old", 1, pods=2, priority="low"), vcjob("new", 1, priority="high")
    rows = "old-run-0  1/1  Running  0  9m\nold-run-1  1/1  Running  0  9m\nnew-run-0  0/1  Pending  0  6m"
    (wait,) = answer(preempting, queue(), *CLASSES, *jobs, f"```\nNAME READY STATUS RESTARTS AGE\n{rows}\n```").waits
    assert (wait.subject, wait.cause, wait.confidence) == ("vcjob/default/new", "node-resources", "possible")
    assert wait.details.obstacle.rivals.vetoes[0].vetoed == {"gang": 1}


@pytest.mark.parametrize(("action", "why"), [("preempt", "other-queue"), ("reclaim", "not-reclaimable")])
def test_the_room_is_held_where_the_action_cannot_reach(answer, action, why):
    evicting = config(f"enqueue, allocate, {action}", ["priority", "gang"], ["predicates", "proportion"])
    jobs = vcjob("old", 1, pods=4, minimum=1), vcjob("new", 2, queue="other")
    (wait,) = answer("It is one node with 4 CPUs.", evicting, queue(reclaimable=False), queue("other"), *jobs).waits
    assert wait.details.obstacle.rivals.out_of_reach == why
