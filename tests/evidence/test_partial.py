"""Evidence that shows less than it seems to. What it leaves out stays unknown."""

import json

import pytest

from tests.evidence.intake import forms
from tests.evidence.making import SCHEDULER, at, call, clock, group, klog, listing, node, pod, preemption, queue, watch
from tests.evidence.test_audit import STARTED, refusal, running
from tests.support import lahar_json


def counting(name, pods):
    return group(name, name, 9, 0) | {"status": {"phase": "Running", "running": pods}}


def test_an_export_on_one_line_keeps_the_success_that_ends_a_conflict(imported):
    calls = [
        call(1, "create", "queues", "q", answer=queue("q", "q", 5, 1)),
        call(2, "update", "queues/status", "q", by=SCHEDULER, answer=refusal("modified"), code=409),
        call(3, "update", "queues/status", "q", by=SCHEDULER, answer=queue("q", "q", 6, 1)),
    ]
    assert imported(audit=f"[{','.join(calls)}]").one("status.write-accepted").occurred_at == at(3)


def test_pods_are_not_followed_between_the_end_of_an_audit_log_and_a_newer_list(imported):
    imported(audit=STARTED, dump=listing(running(12), pod("ml/later", "2", 40, 30), node()))
    assert imported.state(5).coverage.follows("pod")
    assert not imported.state(20).coverage.follows("pod")


def placed(seconds):
    return [klog(seconds, "Binding Task <ml/next> to node <a>"), klog(seconds + 0.01, "Committing operations ...")]


@pytest.mark.parametrize(("lines", "is_followed"), [(placed(20), False), ([klog(20, "Open Session 1 with")], True)])
def test_an_audit_log_has_ended_if_the_scheduler_logs_a_change_that_it_lacks(imported, lines, is_followed):
    assert imported(audit=STARTED, log=lines).state(19).coverage.follows("pod") == is_followed


def test_a_deletion_just_after_the_end_of_an_audit_log_is_taken_from_the_scheduler(imported):
    calls = [*STARTED, call(20, "delete", "pods", "ml/p", answer=pod("ml/p", "1", 15, 0, node="a", deleting=20))]
    assert not imported(audit=calls, log=[klog(21, "Deleted pod <ml/p> from cache.")]).state().tasks


@pytest.mark.parametrize("later", [placed(20), listing(running(12), pod("ml/next", "2", 40, 20))])
def test_one_watch_may_end_before_the_others(imported, later):
    pods = watch(("ADDED", pod("ml/p", "1", 10, 0)), ("MODIFIED", running(12)), ("ADDED", pod("ml/next", "2", 13, 3)))
    queues = watch(("ADDED", queue("q", "q", 5, 0)), ("MODIFIED", queue("q", "q", 50, 0, weight=2)))
    nodes = watch(
        ("ADDED", node("a", "a", 4, 0)), ("MODIFIED", node("a", "a", 6, 0)), ("ADDED", node("b", "b", 60, 30))
    )
    coverage = imported(pods=pods, queues=queues, nodes=nodes, later=later).state(19).coverage
    assert (coverage.follows("pod"), coverage.follows("queue")) == (False, True)


def test_requests_alone_do_not_show_what_an_older_pod_held(imported):
    calls = [
        call(1, "create", "pods", "ml/q", sent=pod("ml/q")),
        call(9, "patch", "pods/status", "ml/old", sent={"status": {"phase": "Succeeded"}}),
        call(10, "delete", "pods", "ml/old", sent={"gracePeriodSeconds": 0}),
    ]
    imported(audit=calls, dump=listing(pod("ml/q", "2", 20, 1), node("a", "a", 30, 11)))
    assert not imported.state(5).coverage.covers("pod", "complete")
    assert imported.state().coverage.covers("pod", "complete")


def test_pods_are_not_followed_by_an_audit_log_that_leaves_out_their_status(imported):
    finished = pod("ml/p", "1", 15, 0, node="a", phase="Succeeded", deleting=20, grace=0)
    finished["status"]["startTime"] = "2026-03-14T09:00:05Z"
    coverage = imported(audit=[*STARTED[:2], call(20, "delete", "pods", "ml/p", answer=finished)]).state(5).coverage
    assert coverage.covers("pod", "changes")
    assert not coverage.follows("pod")


def test_a_pod_from_just_before_the_window_is_not_created_by_its_first_write(imported):
    imported(audit=[call(0.9, "update", "pods/status", "ml/p", by=SCHEDULER, answer=pod("ml/p", "1", 11, 0))])
    created = imported.one("task.created")
    assert (created.occurred_at, created.precision, created.actor) == (at(0), "second", None)


@pytest.mark.parametrize(
    ("groups", "is_complete"),
    [
        ({"ml/g": 1}, True),
        ({"ml/g": 1, "ml/stale": 2}, True),
        ({"ml/g": 2}, False),
        ({"ml/g": 1, "ml/other": 2, "ml/third": 1}, False),
    ],
)
def test_a_list_is_filtered_if_its_groups_count_pods_that_it_lacks(imported, groups, is_complete):
    imported(dump=listing(running(12), *(counting(*each) for each in groups.items())))
    assert imported.state().coverage.covers("pod", "complete") == is_complete


def test_a_filtered_list_of_pods_casts_no_doubt_on_what_is_reported(tmp_path):
    gang = counting("ml/g", 2)
    gang["spec"]["minMember"] = 2
    dump = listing(running(12), gang, queue("q", "q", 5, 0, cpu="2"), node("a", "a", 1, 0))
    assert lahar_json("replay", "-", "--log", tmp_path / "log.db", stdin=dump.encode())["findings"] == []


@pytest.mark.parametrize(("selector", "pods"), [("", ["ml/q"]), ("-l app=q", ["ml/p", "ml/q"])])
def test_a_later_list_that_was_pasted_with_its_selector_deletes_nothing(imported, selector, pods):
    later = f"$ kubectl get pods -n ml {selector} -o json\n" + listing(pod("ml/q", "2", 90, 900))
    imported(before=listing(running(12), pod("ml/q", "2", 13, 2)), later=later)
    assert sorted(imported.state().tasks) == pods


@pytest.mark.parametrize(("listed_at", "drops"), [(30, 1), (1, 0)])
def test_a_requested_status_was_dropped_if_a_later_list_lacks_it(imported, listed_at, drops):
    sent = call(5, "update", "podgroups", "ml/g", by=SCHEDULER, sent=group("ml/g", "g", 9, 0, phase="Inqueue"))
    imported(audit=[sent], dump=listing(group("ml/g", "g", 9, 0), node("a", "a", 10, listed_at)))
    assert len(imported.events("podgroup.status-dropped")) == drops


@pytest.mark.parametrize("form", ["GKE", "AKS"])
def test_replicas_are_told_apart_by_their_address_on_a_managed_cluster(imported, form):
    event = json.loads(STARTED[1]) | {"level": "Request", "userAgent": "vc-scheduler"}
    event["objectRef"]["apiVersion"] = "v1"
    (line,) = forms.stamped(json.dumps(event))
    entry = forms.aks_row(line) | {"SourceIps": '["10.0.0.7"]'}
    if form == "GKE":
        entry = forms.gke_entry(line)
        entry["protoPayload"]["requestMetadata"]["callerIp"] = "10.0.0.7"
    assert imported(audit=json.dumps(entry)).one("task.bound").actor == f"{SCHEDULER}@10.0.0.7"


EVENT_TABLE = """NAMESPACE   LAST SEEN   TYPE      REASON      OBJECT   MESSAGE
ml          5m          Normal    Scheduled   pod/p    Successfully assigned ml/p to a
ml          2m          Warning   Evict       pod/p    Pod is evicted, because of preempt
"""
REPLACEMENT = pod("ml/p", "2", 40, 22)
REPLACED = {
    "a list": listing(REPLACEMENT),
    "a table": "NAMESPACE NAME READY STATUS RESTARTS AGE\nml p 0/1 Pending 0 1m",
    "the scheduler's log": [
        *preemption(20),
        klog(21, "Deleted pod <ml/p> from cache."),
        klog(22, "Added pod <ml/p> into cache."),
    ],
    "an audit log": [
        *STARTED,
        call(
            20, "delete", "pods", "ml/p", by=SCHEDULER, answer=pod("ml/p", "1", 15, 0, node="a", deleting=20, grace=0)
        ),
        call(22, "create", "pods", "ml/p", answer=REPLACEMENT),
    ],
}


@pytest.mark.parametrize("other", REPLACED.values(), ids=REPLACED)
def test_a_table_of_events_neither_binds_nor_evicts_a_pods_replacement(imported, other):
    eviction = imported(events=EVENT_TABLE, other=other).one("task.evicted")
    assert (eviction.node, eviction.action) == ("a", "preempt")
    assert not any(task.node or task.releasing_since for task in imported.state().tasks.values())
    assert imported(events=EVENT_TABLE, other=other).result.events == 0


def test_a_bind_that_follows_an_eviction_in_a_table_is_of_the_replacement(imported):
    rebound = "ml          1m          Normal    Scheduled   pod/p    Successfully assigned ml/p to b"
    assert imported(events=EVENT_TABLE + rebound).one("task.evicted").node == "a"
    assert (imported.state().tasks["ml/p"].status, imported.state().tasks["ml/p"].node) == ("Bound", "b")


def test_a_pod_that_only_an_old_event_names_casts_no_doubt_on_a_list(imported):
    notice = {
        "kind": "Event",
        "metadata": {"name": "old.1", "namespace": "ml"},
        "involvedObject": {"kind": "Pod", "name": "old", "namespace": "ml", "uid": "0"},
        "reason": "Evict",
        "message": "Pod is evicted, because of preempt",
        "firstTimestamp": "2026-03-14T08:30:00Z",
    }
    imported(audit=STARTED, dump=listing(running(12), notice))
    assert imported.state(1).coverage.covers("pod", "complete")
    assert list(imported.state().tasks) == ["ml/p"]


@pytest.mark.parametrize("added", [[], [klog(1, "Added pod <ml/p> into cache.")]], ids=["older", "added"])
def test_a_pod_from_before_an_audit_log_without_bodies_is_evicted_once(imported, added):
    calls = [call(10, "update", "queues", "q"), call(20.1, "delete", "pods", "ml/p", by=SCHEDULER)]
    assert imported(audit=calls, log=[*added, *preemption(20)]).one("task.evicted").beneficiary == "ml/urgent-0"


def evict_event(seconds, uid):
    return {
        "kind": "Event",
        "metadata": {"name": "p.1", "namespace": "ml"},
        "involvedObject": {"kind": "Pod", "name": "p", "namespace": "ml", "uid": uid},
        "reason": "Evict",
        "message": "Pod is evicted, because of preempt",
        "firstTimestamp": clock(seconds),
    }


EVICTED_AT_20 = {
    "an Event": listing(evict_event(20, "1")),
    "an Event without a UID": listing(evict_event(20, None)),
    "a log": preemption(20),
}
DESCRIBED = """Name:         p
Namespace:    ml
Node:         b/10.0.0.2
Start Time:   Sat, 14 Mar 2026 09:00:50 +0000
Status:       Running
Containers:
  c:
    Image:  trainer
"""
WITHOUT_A_UID = {
    **{f"created at {n}": listing(pod("ml/p", None, None, n, node="b", phase="Running", bound=50)) for n in (20, 45)},
    "described": DESCRIBED,
}


@pytest.mark.parametrize("eviction", EVICTED_AT_20.values(), ids=EVICTED_AT_20)
@pytest.mark.parametrize("shown", WITHOUT_A_UID.values(), ids=WITHOUT_A_UID)
def test_a_pod_without_a_uid_is_not_evicted_before_it_was_there(imported, eviction, shown):
    evicted = imported(eviction=eviction, shown=shown).one("task.evicted")
    task = imported.state().tasks["ml/p"]
    assert (task.status, task.node, task.releasing_since) == ("Running", "b", None)
    assert evicted.node != "b"
    assert evicted.uid != task.uid
    assert imported(eviction=eviction, shown=shown).result.events == 0


@pytest.mark.parametrize("eviction", EVICTED_AT_20.values(), ids=EVICTED_AT_20)
def test_a_pod_without_a_uid_is_the_victim_of_a_later_eviction(imported, eviction):
    imported(eviction=eviction, shown=listing(pod("ml/p", None, None, 3, node="a", phase="Running", bound=5)))
    assert imported.one("task.evicted").uid == imported.one("task.bound").uid
