"""`lahar why` on a snapshot that leaves things out: what the cluster reported, and what stays unknown."""

import pytest

from tests.diagnosis.support import (
    GPU,
    a_config,
    a_group,
    a_job,
    a_node,
    a_pod,
    a_queue,
    a_vcjob,
    manifest,
    replayed,
)
from tests.replay.asking import WAITS, ask, blockers, cause, details, missing, obstacles, texts
from tests.support import lahar_json


def test_the_default_queue_need_not_be_shown(why):
    answer = why(a_node("a"), a_job("hog", gpu=8, on="a"), WAITS)
    assert blockers(answer) == [("proportion", 4, 0, ["ml/hog"]), ("nodes", 4, 0, ["ml/hog"])]
    assert missing(answer)["queue-assumed"] == ["default"]
    assert not any("why queue" in command for command in answer["next"])


def test_another_queue_that_is_not_shown_leaves_the_cause_unknown(why):
    answer = why(a_node("a"), a_job("w", phase=None, queue="team"))
    assert (answer["cause"], missing(answer)["object-unseen"]) == ("unknown", ["queue team"])


def an_event(kind, name, reason, message, type="Normal"):
    about = {"kind": kind, "namespace": "ml", "name": name}
    fields = {"involvedObject": about, "type": type, "reason": reason, "message": message}
    return {**manifest("Event", f"{name}.{type}", "ml"), "apiVersion": "v1", **fields}


class TestWhatTheClusterReports:
    pending = a_group("w", phase="Pending", minResources={GPU: 4})
    refused = an_event("PodGroup", "w", "Unschedulable", "queue resource quota insufficient")
    vague = an_event("PodGroup", "w", "Unschedulable", "0/0 tasks in gang unschedulable", "Warning")

    @pytest.mark.parametrize("nodes", [[], [a_node("a", gpu=16)]], ids=["no nodes", "no pods"])
    def test_a_queue_that_reports_itself_full(self, why, nodes):
        answer = why(*nodes, a_queue("default", 6, capability={GPU: 8}), self.pending, self.refused)
        assert cause(answer) == ("queue-capability", "possible")
        assert obstacles(answer) == [("queue-capability", "reported", [])]
        assert blockers(answer) == [("proportion", 4, 2, [])]

    def test_a_queue_with_room_by_its_own_report_is_not_blamed(self, why):
        answer = why(a_queue("default", 4, capability={GPU: 8}), self.pending, self.vague)
        assert cause(answer) == ("unknown", None)

    def test_the_pods_outweigh_a_stale_report(self, why):
        pods = {"apiVersion": "v1", "kind": "List", "items": a_job("small", gpu=1, on="a")}
        answer = why(a_node("a"), a_queue("default", 6, capability={GPU: 8}), pods, self.pending)
        assert cause(answer) == ("passed-over", "likely")

    def test_the_event_leads_when_there_is_nothing_else(self, why):
        assert cause(why(self.pending, self.refused, self.vague)) == ("queue-capability", "possible")
        alone = why(self.refused, self.vague)
        assert cause(alone) == ("queue-capability", "possible")
        assert 'The scheduler warned: "0/0 tasks in gang unschedulable"' in texts(alone)

    def test_events_alone_show_who_waits(self, tmp_path):
        full = "0/3 nodes are unavailable: 3 Insufficient cpu."
        pods = [an_event("Pod", name, "FailedScheduling", full, "Warning") for name in ("w-0", "alone")]
        result = replayed(tmp_path, self.refused, *pods, an_event("PodGroup", "ran", "Scheduled", "pod group is ready"))
        assert {wait["subject"]: cause(wait) for wait in result["waits"]} == {
            "podgroup/ml/w": ("queue-capability", "possible"),
            "pod/ml/alone": ("node-resources", "possible"),
        }
        assert lahar_json("why", "pod", "ml/alone", "--log", result["log"])["cause"] == "node-resources"

    def test_the_event_is_outdated_by_an_admission(self, why):
        answer = why(a_group("w", phase="Inqueue"), self.refused)
        assert "refused" not in " ".join([answer["summary"], *texts(answer)])

    def test_room_that_unshown_pods_may_hold_is_not_called_free(self, why):
        running = {**a_group("hog", metadata={"resourceVersion": "7"}), "status": {"phase": "Running", "running": 2}}
        answer = why(a_node("a"), a_queue("default"), running, WAITS)
        assert answer["summary"] == "ml/w waits: the cause is unknown, because the evidence lacks pods of ml/hog."

    def test_a_pod_that_is_only_named_may_fill_its_node(self, why, tmp_path):
        named = manifest("Pod", "other", "ml", spec={"nodeName": "a"}, status={"phase": "Running"})
        answer = why(a_node("a"), a_queue("default"), named, WAITS)
        assert (answer["cause"], missing(answer)["pods-unsized"]) == ("unknown", ["ml/other"])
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
        answer = why(self.pending, self.refused, {**other, "metadata": {"name": "other", "namespace": "ml"}})
        assert answer["confidence"] == "possible"
        assert all(event["message"] in " ".join(texts(answer)) for event in (self.refused, other))

    def test_the_event_leads_when_a_snapshot_shows_no_obstacle(self, why):
        answer = why(a_node("a"), self.pending, self.refused)
        assert (cause(answer), answer["details"]["forecast"]["move"]) == (("queue-capability", "possible"), "admit")

    def test_nodes_that_the_scheduler_counted_and_the_evidence_lacks(self, why):
        group, pod = a_job("w", gpu=16, metadata={"resourceVersion": "7"})
        refusal = {"type": "PodScheduled", "status": "False", "message": "0/12 nodes are unavailable: 12 tainted."}
        pod["status"]["conditions"] = [refusal]
        answer = why(a_node("a"), a_queue("default"), group, pod)
        assert (answer["cause"], [each["count"] for each in answer["assumptions"] if each["count"]]) == (
            "unknown",
            [11],
        )
        assert f'The scheduler last wrote on w-0: "{refusal["message"]}"' in texts(answer)

    def test_a_job_that_reports_running_pods_is_not_said_to_wait_or_have_none(self, why, tmp_path):
        running = {**a_group("w"), "status": {"phase": "Running", "running": 2}}
        assert why(running)["summary"] == "ml/w reports 2 running pods, and the evidence shows none."
        log = replayed(tmp_path, a_node("a"), a_vcjob("old", phase="Running"), a_vcjob("new"))["log"]
        old, new = (lahar_json("why", "vcjob", name, "--log", log) for name in ("ml/old", "ml/new"))
        assert old["cause"] == "none"
        assert (new["cause"], missing(new)["pods-unseen"]) == ("unknown", ["ml/old"])

    def test_a_task_that_waits_for_another_is_named_and_not_conjured_up(self, why):
        job = a_vcjob("w")
        job["spec"]["tasks"].append({**job["spec"]["tasks"][0], "name": "main", "dependsOn": {"name": ["w"]}})
        owner = {"apiVersion": job["apiVersion"], "kind": "Job", "name": "w", "controller": True}
        roles = {"minTaskMember": {"w": 1, "main": 1}}
        group = a_group("w", 2, phase="Inqueue", metadata={"ownerReferences": [owner]}, **roles)
        pod = a_pod("w-w-0", "w", annotations={"volcano.sh/task-spec": "w"})
        quota = an_event("Job", "w", "FailedCreate", "exceeded quota", "Warning")
        answer = why(a_node("a"), a_queue("default"), job, group, pod, quota)
        assert cause(answer) == ("resource-quota", "confirmed")
        assert "Task main gets its pods only once w is ready (dependsOn)." in texts(answer)
        remedies = why(a_node("a"), a_queue("default"), job, group, pod)["remedies"]
        assert [change["kind"] for remedy in remedies for change in remedy["changes"]] == ["min-member"]


TREE = {"name": "capacity", "enableHierarchy": True}


def test_a_tree_whose_root_is_not_shown_is_not_broken(tmp_path):
    documents = a_config(proportion=TREE), a_node("a"), a_queue("default"), a_job("hog", gpu=8, on="a"), WAITS
    assert blockers(ask(tmp_path, "pg ml/w", *documents))[0] == ("nodes", 4, 0, ["ml/hog"])
    assert replayed(tmp_path, *documents[:3], WAITS)["findings"] == []


def test_a_node_does_not_take_an_unshown_queue_for_a_missing_one(tmp_path):
    answer = ask(tmp_path, "node a", a_node("a"), a_job("w", queue="team"))
    assert details(answer) == ["ml/w: the cause is unknown, because the evidence lacks queue team"]


def test_pods_of_unknown_size_leave_sums_unknown(tmp_path):
    named = manifest("Pod", "other", "ml", spec={"nodeName": "a"}, status={"phase": "Running"})
    documents = a_config(), a_node("a"), a_queue("default", 8), named, WAITS
    assert replayed(tmp_path, *documents)["findings"] == []
    assert ask(tmp_path, "queue default", *documents)["summary"].startswith("What queue default holds is unknown")


def test_a_refused_admission_is_quoted_where_the_job_seems_to_fit(tmp_path):
    refused = TestWhatTheClusterReports.refused
    result = replayed(tmp_path, a_config(), a_node("a"), a_queue("default"), WAITS, refused)
    assert result["findings"][0]["details"] == [f"The scheduler's own reason: {refused['message']}"]
