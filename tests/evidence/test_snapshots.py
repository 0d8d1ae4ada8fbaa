"""Lists, watch streams and manifests, which have no times of their own."""

import json

import pytest

from lahar.domain.errors import InputError
from lahar.domain.instants import EPOCH
from tests.evidence.making import CONFIG, at, call, documents, group, listing, node, pod, queue, watch

RUNNING = pod("ml/p", "1", 12, 0, node="a", phase="Running", bound=600)


def test_a_lone_snapshot_vouches_only_for_its_own_moment(imported):
    imported(dump=listing(RUNNING, group("ml/g", "g", 9, 0, phase="Running"), queue("q", "q", 5, -900, cpu="1")))
    assert [(event.occurred_at, event.precision) for event in imported.events("task.created")] == [(at(0), "second")]
    for topic in ("podgroup.status-written", "queue.allocation-reported", "evidence.observation-ended"):
        assert imported.one(topic).occurred_at == at(600)
    assert not imported.state(599).coverage.covers("pod", "names")
    assert imported.state().coverage.covers("pod", "complete")


def test_files_that_were_collected_together_share_their_moment(imported):
    imported(pods=listing(RUNNING), queues=listing(queue("q", "q", 5, -900, cpu="1")))
    assert imported.one("queue.allocation-reported").occurred_at == at(600)


def test_undated_manifests_get_the_fixed_epoch(imported):
    imported(cluster=documents(node(), queue(), group(), pod()))
    assert {(event.occurred_at, event.precision) for event in imported.events()} == {(EPOCH, "assumed")}
    assert imported.state().coverage.covers("pod", "complete")


def test_manifests_without_nodes_are_not_the_whole_cluster(imported):
    assert imported(paste=documents(group(), pod())).state().coverage.extents == {"pod": "some", "podgroup": "some"}


@pytest.mark.parametrize("uid_and_version", [(), ("1", 5)])
def test_before_and_after_copies_are_two_versions(imported, uid_and_version):
    paste = documents(queue("q", *uid_and_version, weight=1), queue("q", *uid_and_version, weight=5))
    assert imported(paste=paste).story("q") == ["created", "respecified"]
    assert imported(paste=paste).result.events == 0


def test_a_later_list_that_lacks_a_pod_shows_that_it_is_gone(imported):
    other = pod("ml/other", "2", 20, 900)
    imported(a_after=listing(node("a", "n", 1, 0), other), before=listing(node("a", "n", 1, 0), RUNNING))
    assert list(imported.state().tasks) == ["ml/other"]
    assert imported.one("task.deleted").basis == "assumed"


def test_a_list_of_another_namespace_shows_nothing_of_this_one(imported):
    imported(
        after=listing(node("a", "n", 1, 0), pod("web/x", "2", 20, 900)), before=listing(node("a", "n", 1, 0), RUNNING)
    )
    assert sorted(imported.state().tasks) == ["ml/p", "web/x"]


def test_a_manifest_merges_with_the_object_that_it_became(imported):
    submitted = group("g", min_member=4)
    imported(submitted=documents(submitted), dump=listing(group("ml/g", "1", 9, 0, min_member=2)))
    assert [(each.uid, each.spec.min_member) for each in imported.state().groups.values()] == [("1", 2)]


def test_a_manifest_gives_the_contents_that_a_metadata_level_audit_log_lacks(imported):
    imported(submitted=documents(group(min_member=4)), audit=[call(3, "create", "podgroups", "ml/g")])
    created = imported.one("podgroup.created")
    assert (created.occurred_at, created.spec.min_member) == (at(3), 4)


def test_manifests_in_two_namespaces_are_two_objects(imported):
    assert sorted(imported(both=documents(group("g"), group("ml/g"))).state().groups) == ["default/g", "ml/g"]


def test_watches_are_interleaved_by_resource_version(imported):
    pods = watch(
        ("ADDED", pod("ml/p", "1", 10, 0)),
        ("MODIFIED", RUNNING),
        ("DELETED", RUNNING | {"metadata": {**RUNNING["metadata"], "resourceVersion": "14"}}),
    )
    queues = watch(("ADDED", queue("q", "q", 5, 0)), ("MODIFIED", queue("q", "q", 13, 0, cpu="1")))
    imported(pods=pods, queues=queues)
    topics = [event.topic for event in imported.events() if event.kind != "evidence"]
    assert topics[-3:] == ["task.started.v1", "queue.allocation-reported.v1", "task.deleted.v1"]
    report = imported.one("queue.allocation-reported")
    assert (report.occurred_at, report.precision) == (at(600), "neighbour")


def test_a_table_row_gives_what_it_shows_and_no_more(imported):
    table = ["NAME   READY   STATUS    RESTARTS   AGE", "p      1/1     Running   0          5m"]
    task = imported(table=table).state().tasks["default/p"]
    assert (task.status, task.spec, task.node) == ("Running", None, None)
    assert not imported.state().coverage.covers("pod", "some")


def test_a_table_row_without_a_namespace_joins_the_only_object_of_its_name(imported):
    table = ["NAME   READY   STATUS    RESTARTS   AGE", "p      1/1     Running   0          5m"]
    (task,) = imported(table=table, submitted=documents(pod())).state().tasks.values()
    assert (task.name, task.status, task.request["cpu"]) == ("ml/p", "Running", 1000)


def test_the_config_option_overrides_a_config_among_the_inputs(imported):
    (override,) = imported.write(override=CONFIG.replace("preempt", "reclaim"))
    assert imported({"config": override}, config=CONFIG).one("policy").policy.actions[-1] == "reclaim"


def test_without_a_config_the_default_is_assumed_and_not_stored(imported):
    assert imported(dump=listing(RUNNING)).assumed("config") == "default"
    assert imported.events("policy") == []


def test_a_bad_object_is_refused_with_its_place_and_leaves_no_log(imported):
    with pytest.raises(InputError, match=r"cluster:\d+: queue q: weight must be a whole number"):
        imported(cluster=documents(node(), queue(weight="heavy")))
    assert list(imported.folder.glob("log.db*")) == []


def test_each_list_is_a_fresh_look_and_only_a_watch_follows_changes(imported):
    imported(before=listing(RUNNING), after=listing(RUNNING, pod("ml/other", "2", 20, 900)))
    looks = imported.events("evidence.coverage")
    assert [(look.occurred_at, look.unfollowed) for look in looks] == [(at(600), ("pod",)), (at(900), ("pod",))]
    changes = watch(
        ("ADDED", pod("ml/other", "2", 20, 900)),
        ("ADDED", pod("ml/new", "3", 21, 950)),
        ("DELETED", pod("ml/other", "2", 22, 900)),
    )
    assert imported(pods=changes).state().coverage.follows("pod")


@pytest.mark.parametrize(("status", "bound_to"), [(1, None), (8, None), (16, "a")], ids=["Pending", "Binding", "Bound"])
def test_a_node_that_the_scheduler_only_tried_is_no_bind_in_its_dump(imported, status, bound_to):
    task = {"Resreq": {}, "Status": status, "Pod": pod("ml/p", "1", 10, 0, node="a")}
    job = {"Tasks": {"1": task}, "TaskStatusIndex": {status: {"1": task}}, "PodGroup": group("ml/g", "2", 9, 0)}
    assert imported(dump=json.dumps({"ml/g": job})).state().tasks["ml/p"].node == bound_to
