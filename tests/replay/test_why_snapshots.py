"""`lahar why` on hand-written manifests: the headline and the blockers behind each gate."""

import pytest

from tests.diagnosis.support import (
    GPU,
    a_class,
    a_config,
    a_group,
    a_job,
    a_node,
    a_pod,
    a_queue,
    a_vcjob,
    evict_events,
    manifest,
    replayed,
)
from tests.support import lahar, lahar_json

WAITS = a_job("w", phase=None)
TAINT = {"key": "team", "value": "ads", "effect": "NoSchedule"}


@pytest.fixture
def why(tmp_path):
    def why(*documents, actions="enqueue, allocate, backfill"):
        log = replayed(tmp_path, a_config(actions), *documents)["log"]
        return lahar_json("why", "pg", "ml/w", "--log", log)

    return why


def blockers(answer):
    return [(b["gate"], b["needed"], b["available"], b["held_by"]) for b in answer["blockers"]]


def test_a_share_that_is_only_the_cap_is_called_the_cap(why):
    answer = why(a_node("a", gpu=16), a_queue("default", capability={GPU: 8}), a_job("hog", gpu=6, on="a"), WAITS)
    assert answer["summary"] == f"ml/w waits: queue default would exceed its capability of {GPU}."
    assert blockers(answer) == [("proportion", 4, 2, ["ml/hog"])]


def test_the_default_queue_need_not_be_shown(why):
    answer = why(a_node("a"), a_job("hog", gpu=8, on="a"), WAITS)
    assert blockers(answer) == [("proportion", 4, 0, ["ml/hog"]), ("nodes", 4, 0, ["ml/hog"])]
    assumed = [each["text"] for each in answer["accounts"][0]["statements"] if each["basis"] == "assumed"]
    assert any(text.startswith("The evidence lacks queue default") for text in assumed)
    assert not any("why queue" in command for command in answer["next"])


def test_another_queue_that_is_not_shown_leaves_the_cause_unknown(why):
    answer = why(a_node("a"), a_job("w", phase=None, queue="team"))
    assert answer["summary"] == "ml/w waits: its queue team is not in the evidence, so the cause is unknown."


def test_a_share_that_is_the_whole_cluster_is_called_the_cluster(why):
    answer = why(a_node("a"), a_queue("default"), a_job("hog", gpu=8, on="a"), WAITS)
    assert answer["summary"] == f"ml/w waits: the cluster has too little {GPU} left for queue default."
    assert blockers(answer) == [("proportion", 4, 0, ["ml/hog"]), ("nodes", 4, 0, ["ml/hog"])]


def test_a_resource_that_no_node_has_is_not_blamed_on_the_queue(why):
    assert why(a_node("a", gpu=0), a_queue("default"), WAITS)["summary"] == f"ml/w waits: no node has any {GPU}."


def test_a_cap_behind_the_overcommit_gate_is_listed_too(why):
    admitted = a_job("dead", 0, minimum=1, minResources={GPU: 8})
    answer = why(a_node("a"), a_queue("default"), admitted, a_job("w", phase=None, minResources={GPU: 4}))
    assert blockers(answer) == [("overcommit", 4, 1, ["ml/dead"]), ("proportion", 4, 0, ["ml/dead"])]
    assert (
        answer["remedies"][0]["text"] == "wait for ml/dead to end (ml/dead is not running, and may have to be deleted)"
    )


def test_a_closed_queue_is_named_even_when_nothing_is_known_of_the_pods(why):
    answer = why(a_node("a"), {**a_queue("default"), "status": {"state": "Closed"}}, a_group("w", 2))
    assert answer["summary"].endswith("once it has pods, queue default is Closed.")
    assert blockers(answer) == [("proportion", None, None, [])]


def test_a_class_that_never_preempts_is_the_thing_to_change(why):
    never = {**a_class("high", 1000), "preemptionPolicy": "Never"}
    urgent = a_job("w", priorityClassName="high", pod={"priorityClassName": "high"})
    cluster = a_node("a"), a_queue("default"), never, a_job("low", 2, on="a", minimum=1), urgent
    answer = why(*cluster, actions="enqueue, allocate, preempt")
    assert answer["remedies"][0]["text"] == "give its pods a preemptionPolicy other than Never"


@pytest.mark.parametrize(
    ("node", "pod", "named"),
    [
        ({}, {"nodeSelector": {"zone": "b"}}, "Its nodeSelector asks for zone=b."),
        ({"taints": [TAINT]}, {}, "It does not tolerate team=ads:NoSchedule."),
        ({"unschedulable": True}, {}, "Cordoned: a."),
    ],
)
def test_the_filter_that_rules_the_nodes_out_is_named(why, node, pod, named):
    answer = why(a_node("a", **node), a_queue("default"), a_job("w", pod=pod))
    assert answer["accounts"][0]["statements"][0]["details"] == [named]


def said(answer):
    return " ".join(statement["text"] for statement in answer["accounts"][0]["statements"])


def test_what_guarantees_leave_is_not_called_the_queues_capability(why):
    answer = why(a_node("a"), a_queue("default"), a_queue("vip", guarantee={"resource": {GPU: 6}}), WAITS)
    assert answer["summary"] == f"ml/w waits: the guarantees of other queues leave too little {GPU} for queue default."
    assert "capability of" not in said(answer)


def test_a_pod_that_no_node_could_hold_is_not_blamed_on_the_share(why):
    cluster = a_node("a"), a_node("b"), a_queue("default"), a_job("x", gpu=8, on="a")
    assert why(*cluster, a_job("w", gpu=12))["summary"].endswith("w-0 needs 12 GPUs, and the largest node has only 8.")
    assert "largest" not in why(*cluster, a_group("w", minResources={GPU: 12}))["summary"]


def test_room_that_the_gangs_first_pods_take_is_not_called_full(why):
    answer = why(a_node("a"), a_queue("default"), a_job("x", on="a"), a_job("w", 2))
    assert "Quotas aside, of the 2 pods that it needs at once, only 1 can be placed." in said(answer)


def test_a_class_on_the_pods_alone_is_pointed_out_and_is_the_one_to_give(why):
    cluster = a_node("a"), a_queue("default"), a_class("low", 10), a_class("high", 1000), a_job("x", 2, on="a")
    answer = why(*cluster, a_job("w", pod={"priorityClassName": "high"}), actions="enqueue, allocate, preempt")
    assert "Its pods have priority class high, but a job's priority is its PodGroup's" in said(answer)
    assert answer["remedies"][0]["text"] == "give it priority class high (1000)"


def test_no_rival_is_invented_for_a_job_that_is_alone(why):
    assert why(a_node("a"), a_queue("default"), WAITS, actions="allocate, enqueue")["summary"] == (
        "ml/w waits: our scheduler would admit it now, and place it in the next cycle."
    )


def test_room_that_nothing_will_allocate_is_not_said_to_go_to_others(why):
    cluster = a_node("a"), a_queue("default"), a_class("high", 1000), a_job("x", 2, on="a")
    assert why(*cluster, a_job("w", priorityClassName="high"), actions="preempt")["summary"] == (
        "ml/w waits: our scheduler would preempt x-1 on a for it, but then the config has no allocate action."
    )


@pytest.mark.parametrize(
    ("other", "opening"),
    [
        (a_pod("w-1", "w", gpu=8), "ml/w has 1 of the 2 pods that it needs, and waits for the rest:"),
        (a_pod("w-1", "w", on="a", phase="Failed"), "ml/w is running, 1 pod short of its minimum:"),
    ],
    ids=["pending", "failed"],
)
def test_half_a_gang_is_called_that(why, other, opening):
    answer = why(a_node("a"), a_queue("default"), a_group("w", 2, phase="Inqueue"), a_pod("w-0", "w", on="a"), other)
    assert answer["summary"].startswith(opening)


def test_a_deleted_pod_that_still_holds_its_room_says_so(tmp_path):
    leaving = a_pod("w-0", "w", on="a", metadata={"deletionTimestamp": "2026-03-14T09:00:30Z"})
    log = replayed(tmp_path, a_node("a"), a_group("w"), leaving)["log"]
    assert lahar_json("why", "pod", "ml/w-0", "--log", log)["summary"].endswith("and is still terminating on a.")


def test_an_aborted_job_is_not_said_to_wait(why):
    owner = {"ownerReferences": [{"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "w"}]}
    job = manifest("Job", "w", "ml", spec={"tasks": []}, status={"state": {"phase": "Aborted"}})
    answer = why(a_node("a"), a_queue("default"), job, a_group("w", phase="Pending", metadata=owner))
    assert answer["summary"].startswith("ml/w is Aborted, so no pod is being made for it")


def test_a_minimum_above_what_the_pods_request_is_pointed_out(why):
    answer = why(a_node("a"), a_queue("default"), a_job("w", phase="Pending", minResources={GPU: 64}))
    assert answer["accounts"][0]["statements"][0]["details"] == [
        "That is its minResources. Its pods request only 4 GPUs."
    ]


def made(minute):
    return {"creationTimestamp": f"2026-03-14T09:{minute:02}:00Z"}


def test_a_wait_is_dated_from_the_pods_when_earlier_ones_may_have_run(why):
    cluster = a_node("a"), a_queue("default"), a_job("x", gpu=8, on="a", metadata=made(50))
    answer = why(*cluster, a_group("w", metadata=made(0)), a_pod("w-0", "w", metadata=made(40)))
    assert answer["summary"].startswith("ml/w has waited for at least 10 min:")


def test_a_pod_is_no_candidate_to_have_gained_from_its_own_eviction(tmp_path):
    log = replayed(tmp_path, a_node("a"), a_job("w", on="a", metadata=made(30)), evict_events("w-0", 2))["log"]
    assert [eviction["candidates"] for eviction in lahar_json("evictions", "--log", log)] == [[], []]


def an_event(kind, name, reason, message, type="Normal"):
    about = {"kind": kind, "namespace": "ml", "name": name}
    fields = {"involvedObject": about, "type": type, "reason": reason, "message": message}
    return {**manifest("Event", f"{name}.{type}", "ml"), "apiVersion": "v1", **fields}


def texts(answer):
    return [statement["text"] for statement in answer["accounts"][0]["statements"]]


class TestWhatTheClusterReports:
    pending = a_group("w", phase="Pending", minResources={GPU: 4})
    refused = an_event("PodGroup", "w", "Unschedulable", "queue resource quota insufficient")
    vague = an_event("PodGroup", "w", "Unschedulable", "0/0 tasks in gang unschedulable", "Warning")
    quoted = 'queue\'s quota refused to admit it, with the Event "queue resource quota insufficient".'

    @pytest.mark.parametrize("nodes", [[], [a_node("a", gpu=16)]], ids=["no nodes", "no pods"])
    def test_a_queue_that_reports_itself_full(self, why, nodes):
        answer = why(*nodes, a_queue("default", 6, capability={GPU: 8}), self.pending, self.refused)
        said = "it needs 4 GPUs, and queue default reports that it holds 6 of its capability of 8."
        assert (answer["summary"], answer["accounts"][0]["headline"]["basis"]) == (f"ml/w waits: {said}", "inferred")
        assert blockers(answer) == [("proportion", 4, 2, [])]
        assert f"Its {self.quoted}" in texts(answer)

    def test_a_queue_with_room_by_its_own_report_is_not_blamed(self, why):
        answer = why(a_queue("default", 4, capability={GPU: 8}), self.pending, self.vague)
        assert answer["summary"] == "ml/w waits: the evidence does not show why."

    def test_the_pods_outweigh_a_stale_report(self, why):
        pods = {"apiVersion": "v1", "kind": "List", "items": a_job("small", gpu=1, on="a")}
        answer = why(a_node("a"), a_queue("default", 6, capability={GPU: 8}), pods, self.pending)
        assert "our scheduler would admit it now" in answer["summary"]

    def test_the_event_leads_when_there_is_nothing_else(self, why):
        assert why(self.pending, self.refused, self.vague)["summary"] == f"ml/w waits: its {self.quoted}"
        warning = 'The scheduler warned: "0/0 tasks in gang unschedulable"'
        assert texts(why(self.refused, self.vague))[:2] == [f"Its {self.quoted}", warning]

    def test_the_event_is_outdated_by_an_admission(self, why):
        answer = why(a_group("w", phase="Inqueue"), self.refused)
        assert "refused" not in " ".join([answer["summary"], *texts(answer)])

    def test_room_that_unshown_pods_may_hold_is_not_called_free(self, why):
        running = {**a_group("hog", metadata={"resourceVersion": "7"}), "status": {"phase": "Running", "running": 2}}
        answer = why(a_node("a"), a_queue("default"), running, WAITS)
        assert answer["summary"] == "ml/w waits: the evidence lacks pods of ml/hog, so the cause is unknown."

    def test_a_pod_that_is_only_named_may_fill_its_node(self, why, tmp_path):
        named = manifest("Pod", "other", "ml", spec={"nodeName": "a"}, status={"phase": "Running"})
        summary = why(a_node("a"), a_queue("default"), named, WAITS)["summary"]
        assert summary == "ml/w waits: the evidence lacks the requests of ml/other, so the cause is unknown."
        log = replayed(tmp_path, a_node("a", unschedulable=True), named, WAITS)["log"]
        assert lahar_json("why", "node", "a", "--log", log)["summary"] == (
            "What is free on a, which is cordoned, is unknown: "
            "the evidence does not show what each of its pods requests."
        )

    def test_events_about_a_vcjob_and_a_pod(self, tmp_path):
        quota = an_event("Job", "j", "FailedCreate", "exceeded quota: gpus", "Warning")
        no_node = an_event("Pod", "p", "FailedScheduling", "0/3 nodes are unavailable", "Warning")
        log = replayed(tmp_path, a_vcjob("j"), quota, no_node)["log"]
        of_job, of_pod = (lahar_json("why", name, "-n", "ml", "--log", log) for name in ("vcjob/j", "pod/p"))
        assert 'Its controller could not create a pod: "exceeded quota: gpus"' in texts(of_job)
        assert 'The scheduler last wrote on p: "0/3 nodes are unavailable"' in texts(of_pod)

    def test_of_several_refusals_none_is_called_the_current_one(self, why):
        other = an_event("PodGroup", "w", "Unschedulable", "resource in cluster is overused")
        summary = why(self.pending, self.refused, {**other, "metadata": {"name": "other", "namespace": "ml"}})[
            "summary"
        ]
        assert all(event["message"] in summary for event in (self.refused, other))

    def test_the_event_leads_when_a_snapshot_shows_no_obstacle(self, why):
        answer = why(a_node("a"), self.pending, self.refused)
        assert answer["summary"] == f"ml/w waits: its {self.quoted}"
        assert texts(answer)[0].startswith("On what the evidence shows, our scheduler would admit it now")

    def test_nodes_that_the_scheduler_counted_and_the_evidence_lacks(self, why):
        group, pod = a_job("w", gpu=16, metadata={"resourceVersion": "7"})
        refusal = {"type": "PodScheduled", "status": "False", "message": "0/12 nodes are unavailable: 12 tainted."}
        pod["status"]["conditions"] = [refusal]
        answer = why(a_node("a"), a_queue("default"), group, pod)
        assert "lacks 11 of the 12 nodes that the scheduler tried" in answer["summary"]
        assert f'The scheduler last wrote on w-0: "{refusal["message"]}"' in texts(answer)

    def test_a_job_that_reports_running_pods_is_not_said_to_wait_or_have_none(self, why, tmp_path):
        running = {**a_group("w"), "status": {"phase": "Running", "running": 2}}
        assert why(running)["summary"] == "ml/w reports 2 running pods, and the evidence shows none."
        log = replayed(tmp_path, a_node("a"), a_vcjob("old", phase="Running"), a_vcjob("new"))["log"]
        old, new = (lahar_json("why", "vcjob", name, "--log", log)["summary"] for name in ("ml/old", "ml/new"))
        assert old.startswith("ml/old is Running")
        assert new == "ml/new waits: the evidence lacks pods of ml/old, so the cause is unknown."

    def test_a_task_that_waits_for_another_is_named_and_not_conjured_up(self, why):
        job = a_vcjob("w")
        job["spec"]["tasks"].append({**job["spec"]["tasks"][0], "name": "main", "dependsOn": {"name": ["w"]}})
        owner = {"apiVersion": job["apiVersion"], "kind": "Job", "name": "w", "controller": True}
        roles = {"minTaskMember": {"w": 1, "main": 1}}
        group = a_group("w", 2, phase="Inqueue", metadata={"ownerReferences": [owner]}, **roles)
        pod = a_pod("w-w-0", "w", annotations={"volcano.sh/task-spec": "w"})
        quota = an_event("Job", "w", "FailedCreate", "exceeded quota", "Warning")
        answer = why(a_node("a"), a_queue("default"), job, group, pod, quota)
        assert texts(answer)[:2] == [
            'Its controller could not create a pod: "exceeded quota"',
            "Task main gets its pods only once w is ready (dependsOn).",
        ]
        assert [remedy["text"] for remedy in answer["remedies"]] == ["lower its minMember from 2 to 1"]


def ask(tmp_path, question, *documents):
    return lahar_json("why", *question.split(), "--log", replayed(tmp_path, *documents)["log"])


TREE = {"name": "capacity", "enableHierarchy": True}


def test_a_tree_whose_root_is_not_shown_is_not_broken(tmp_path):
    documents = a_config(proportion=TREE), a_node("a"), a_queue("default"), a_job("hog", gpu=8, on="a"), WAITS
    assert blockers(ask(tmp_path, "pg ml/w", *documents))[0] == ("nodes", 4, 0, ["ml/hog"])
    assert replayed(tmp_path, *documents[:3], WAITS)["findings"] == []


@pytest.mark.parametrize(
    ("actions", "deserved", "said"),
    [
        ("allocate, reclaim", 4, ["4 GPUs more than it deserves, and other queues may reclaim from it."]),
        ("allocate", 4, ["4 GPUs more than it deserves, and the config has no reclaim action to take that back."]),
        ("allocate, reclaim", 8, []),
    ],
)
def test_what_may_be_reclaimed_from_a_queue(tmp_path, actions, deserved, said):
    group, pod = a_job("hog", gpu=8, on="a")
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = 1
    config = a_config(actions, proportion={"name": "capacity"})
    answer = ask(
        tmp_path, "queue default", config, a_node("a"), a_queue("default", deserved={GPU: deserved}), group, pod
    )
    assert [text.removeprefix("It holds ") for text in texts(answer) if text.startswith("It holds ")] == said


def test_a_device_that_is_not_allocatable_is_named(tmp_path):
    node = a_node("a", gpu=7)
    node["status"]["capacity"] = {**node["status"]["allocatable"], GPU: 8, "cpu": 65}
    assert "Of its capacity, 1 GPU cannot be allocated." in texts(ask(tmp_path, "node a", node))
    summary = ask(tmp_path, "pg ml/w", node, a_queue("default"), a_job("w", gpu=8))["summary"]
    assert summary.endswith("has only 7; part of the capacity of a is not allocatable.")
    for pods, cause in (2, "That points to lost hardware"), (3, "does not show whether a bad bind or lost hardware"):
        (finding,) = replayed(tmp_path, node, a_job("x", pods, on="a"))["findings"]
        assert cause in finding["summary"]


def test_a_node_does_not_take_an_unshown_queue_for_a_missing_one(tmp_path):
    statements = ask(tmp_path, "node a", a_node("a"), WAITS)["accounts"][0]["statements"]
    assert ["ml/w: its queue is not in the evidence"] in [statement["details"] for statement in statements]


def test_pods_of_unknown_size_leave_sums_unknown(tmp_path):
    named = manifest("Pod", "other", "ml", spec={"nodeName": "a"}, status={"phase": "Running"})
    documents = a_config(), a_node("a"), a_queue("default", 8), named, WAITS
    assert replayed(tmp_path, *documents)["findings"] == []
    assert ask(tmp_path, "queue default", *documents)["summary"].startswith("What queue default holds is unknown")


def test_an_older_job_without_pods_competes_in_a_remedy(tmp_path):
    def unadmitted(name, minute):
        return a_group(name, minResources={GPU: 8}, metadata={"creationTimestamp": f"2026-03-14T09:0{minute}:00Z"})

    cluster = a_config(), a_node("a"), a_queue("default"), a_job("hog", gpu=8, on="a")
    answer = ask(tmp_path, "pg ml/w", *cluster, unadmitted("older", 1), unadmitted("w", 2), unadmitted("younger", 3))
    awaited = [change["awaited"] for remedy in answer["remedies"] for change in remedy["changes"] if change["awaited"]]
    assert awaited
    assert all(jobs == ["ml/hog", "ml/older"] for jobs in awaited)


def test_a_refused_admission_is_quoted_where_the_job_seems_to_fit(tmp_path):
    refused = TestWhatTheClusterReports.refused
    result = replayed(tmp_path, a_config(), a_node("a"), a_queue("default"), WAITS, refused)
    assert result["findings"][0]["details"] == [f"The scheduler's own reason: {refused['message']}"]


def test_one_large_job_is_awaited_rather_than_two_small_ones(tmp_path):
    holders = a_job("large", gpu=8, on="a"), a_job("small-1", on="b"), a_job("small-2", on="b")
    queued = [
        a_group(name, minResources={GPU: 4}, metadata={"creationTimestamp": f"2026-03-14T09:0{minute}:00Z"})
        for minute, name in enumerate(("older", "w"))
    ]
    answer = ask(tmp_path, "pg ml/w", a_config(), a_node("a"), a_node("b"), a_queue("default"), *holders, queued)
    assert answer["remedies"][0]["text"] == "wait for ml/large to end"


def test_folded_findings_do_not_pass_off_one_remedy_as_all(tmp_path):
    closed = {**a_queue("closed"), "status": {"state": "Closed"}}
    queues = closed, a_queue("capped", capability={GPU: 1})
    jobs = a_job("x", queue="closed"), a_job("y", queue="capped")
    log = replayed(tmp_path, a_config(), a_node("a"), *queues, *jobs)["log"]
    assert "Also, not all with this remedy: podgroup/ml/y." in lahar("diagnose", "--log", log).out
