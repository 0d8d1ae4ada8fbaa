"""Audit logs, whole and partial."""

import pytest

from tests.evidence.making import CONFIG, KUBELET, SCHEDULER, at, call, group, listing, node, pod, queue

BINDING = {"kind": "Binding", "metadata": {"name": "p", "uid": "1"}, "target": {"name": "a"}}


def running(version, **more):
    return pod("ml/p", "1", version, 0, node="a", phase="Running", bound=1, **more)


STARTED = [
    call(0.1, "create", "pods", "ml/p", answer=pod("ml/p", "1", 10, 0)),
    call(1.5, "create", "pods/binding", "ml/p", by=SCHEDULER, sent=BINDING, answer={"kind": "Status"}, code=201),
    call(9, "patch", "pods/status", "ml/p", by=KUBELET, answer=running(12)),
]
EVICTED = [
    call(20, "update", "pods/status", "ml/p", by=SCHEDULER, answer=running(13, evicted="preempt")),
    call(20.1, "delete", "pods", "ml/p", by=SCHEDULER, answer=running(14, evicted="preempt", deleting=20)),
    call(25, "delete", "pods", "ml/p", by=KUBELET, answer=running(15, deleting=20, grace=0)),
]


def refusal(message):
    return {"kind": "Status", "metadata": {}, "message": message}


@pytest.mark.parametrize("arrange", [list, lambda lines: lines[::-1], lambda lines: lines + lines[2:]])
def test_a_life_is_told_once_whatever_the_order_of_the_lines(imported, arrange):
    imported(audit=arrange(STARTED + EVICTED))
    assert [(event.topic, event.occurred_at) for event in imported.events("task")] == [
        ("task.created.v1", at(0.1)),
        ("task.bound.v1", at(1.5)),
        ("task.started.v1", at(9)),
        ("task.evicted.v1", at(20.1)),
        ("task.deleted.v1", at(25)),
    ]


def test_a_victim_holds_its_node_until_the_second_delete(imported):
    assert imported(audit=STARTED + EVICTED).state(22).used("a")["cpu"] == 1000
    assert imported.state(26).used("a") == {}


def test_a_recreation_that_is_logged_first_still_follows_the_deletion(imported):
    imported(audit=[*STARTED, *EVICTED, call(24.999, "create", "pods", "ml/p", answer=pod("ml/p", "2", 16, 24))])
    assert imported.story()[-2:] == ["deleted", "created"]
    assert imported.state().tasks["ml/p"].uid == "2"


@pytest.mark.parametrize("by", ["alice", "system:serviceaccount:airflow:airflow-scheduler"])
def test_a_delete_by_anyone_else_is_no_eviction(imported, by):
    """Not even of a pod that still bears the mark of an eviction that failed."""
    imported(
        audit=[*STARTED, call(90, "delete", "pods", "ml/p", by=by, answer=running(14, evicted="preempt", deleting=90))]
    )
    request = imported.one("task.deletion-requested")
    assert (request.actor, request.via) == (by, "delete")
    assert imported.events("task.evicted") == []


def test_a_drain_is_told_from_a_delete(imported):
    imported(audit=[*STARTED, call(20, "create", "pods/eviction", "ml/p", code=201)])
    assert imported.one("task.deletion-requested").via == "eviction-api"


def test_a_finalizer_keeps_a_pod_until_it_is_removed(imported):
    held = call(20, "delete", "pods", "ml/p", answer=running(14, deleting=20, grace=0, finalizers=["x"]))
    imported(audit=[*STARTED, held, call(40, "patch", "pods", "ml/p", answer=running(15, deleting=20, grace=0))])
    assert imported.one("task.deleted").occurred_at == at(40)


@pytest.mark.parametrize(
    "more",
    [
        {"query": "?dryRun=All"},
        {"sent": {"dryRun": ["All"]}},
        {"stage": "RequestReceived"},
        {"code": 409},
        {"code": 403},
    ],
)
def test_a_request_that_did_not_take_effect_changes_nothing(imported, more):
    assert imported(audit=[*STARTED, call(20, "delete", "pods", "ml/p", **more)]).story() == [
        "created",
        "bound",
        "started",
    ]


def test_a_generated_name_is_taken_from_the_response(imported):
    imported(audit=[call(1, "create", "pods", "ml/", answer=pod("ml/web-x7k", "1", 10, 1))])
    assert list(imported.state().tasks) == ["ml/web-x7k"]


@pytest.mark.parametrize("answer", [None, {"kind": "PodGroupList", "items": [group("ml/g", "1", 5, 0)]}])
def test_deleting_a_collection_deletes_what_is_in_the_namespace(imported, answer):
    lines = [
        call(0, "create", "podgroups", "ml/g", answer=group("ml/g", "1", 5, 0)),
        call(0, "create", "podgroups", "web/g", answer=group("web/g", "2", 6, 0)),
        call(5, "deletecollection", "podgroups", "ml/", answer=answer),
    ]
    assert list(imported(audit=lines).state().groups) == ["web/g"]


def test_a_window_that_starts_mid_flight_dates_the_past_by_the_pods_own_fields(imported):
    imported(audit=EVICTED)
    bound = imported.one("task.bound")
    assert (bound.occurred_at, bound.precision, bound.actor) == (at(1), "second", None)
    assert imported.one("task.evicted").action == "preempt"


def test_a_group_first_seen_mid_flight_has_no_phase_before_then(imported):
    imported(audit=[call(60, "update", "podgroups", "ml/g", answer=group("ml/g", "1", 5, 0, phase="Running"))])
    assert imported.state(30).groups["ml/g"].phase is None
    assert imported.state().groups["ml/g"].phase == "Running"


def test_at_metadata_level_an_eviction_is_seen_and_the_rest_stays_unknown(imported):
    lines = [
        call(0, "create", "pods", "ml/p"),
        call(1, "create", "pods/binding", "ml/p", by="custom-batch", uid="1"),
        call(20, "delete", "pods", "ml/p", by="custom-batch"),
        call(25, "create", "pods", "ml/p"),
        call(25.001, "delete", "pods", "ml/p", by=KUBELET, began=24.99),
    ]
    assert imported(audit=lines).story() == ["created", "bound", "evicted", "deleted", "created"]
    eviction = imported.one("task.evicted")
    assert (eviction.uid, eviction.action, eviction.node) == ("1", None, None)
    assert imported.state().tasks["ml/p"].spec is None
    assert any("kubectl get" in missing.command for missing in imported.result.missing)


def test_with_bodies_for_pods_only_groups_are_known_by_name(imported):
    state = imported(audit=[call(0, "create", "podgroups", "ml/g"), *STARTED]).state()
    assert (state.groups["ml/g"].spec, state.groups["ml/g"].phase) == (None, None)
    assert state.coverage.extents == {"pod": "changes", "podgroup": "names"}


def test_at_request_level_patches_are_applied(imported):
    capability = [{"op": "add", "path": "/spec/capability/nvidia.com~1gpu", "value": "4"}]
    lines = [
        call(0, "create", "nodes", "a", sent=node()),
        call(0, "create", "queues", "q", sent=queue(weight=3)),
        call(0, "create", "pods", "ml/p", sent=pod()),
        call(1, "create", "pods/binding", "ml/p", by=SCHEDULER, sent=BINDING),
        call(2, "patch", "pods/status", "ml/p", by=KUBELET, sent={"status": {"phase": "Running"}}),
        call(3, "patch", "nodes", "a", sent={"spec": {"unschedulable": True}}),
        call(4, "patch", "queues", "q", sent=capability),
        call(5, "patch", "nodes", "a", sent={"spec": {"unschedulable": None}}),
    ]
    state = imported(audit=lines).state(4)
    assert (state.tasks["ml/p"].status, state.used("a")["cpu"]) == ("Running", 1000)
    assert (state.nodes["a"].spec.cordoned, state.nodes["a"].allocatable["cpu"]) == (True, 8000)
    assert (state.queues["q"].spec.weight, state.queues["q"].spec.capability) == (3, {"nvidia.com/gpu": 4})
    assert not imported.state().nodes["a"].spec.cordoned
    assert imported(audit=lines).result.events == 0


def test_a_status_that_is_accepted_and_not_stored_is_recorded(imported):
    stored = group("ml/g", "1", 5, 0)
    imported(
        audit=[call(1, "update", "podgroups", "ml/g", sent=group("ml/g", "1", 5, 0, phase="Inqueue"), answer=stored)]
    )
    dropped = imported.one("podgroup.status-dropped")
    assert (dropped.sent.phase, dropped.stored.phase) == ("Inqueue", None)


def test_replicas_are_told_apart_by_pod_or_else_by_address(imported):
    lines = [
        call(1, "update", "queues/status", "q", by=SCHEDULER, replica=["s-0"], answer=queue("q", "1", 5, 0, cpu="2")),
        call(
            2, "update", "queues/status", "q", by=SCHEDULER, address=["10.0.0.2"], answer=queue("q", "1", 6, 0, cpu="6")
        ),
    ]
    assert [event.actor for event in imported(audit=lines).events("queue.allocation")] == [
        "s-0",
        f"{SCHEDULER}@10.0.0.2",
    ]


def test_a_success_that_changes_nothing_still_ends_a_run_of_conflicts(imported):
    lines = [
        call(0, "create", "queues", "q", answer=queue("q", "1", 5, 0)),
        call(1, "update", "queues/status", "q", by=SCHEDULER, code=409),
        call(2, "update", "queues/status", "q", by=SCHEDULER, answer=queue("q", "1", 6, 0)),
        call(3, "update", "queues/status", "q", by=SCHEDULER, answer=queue("q", "1", 7, 0)),
    ]
    assert imported(audit=lines).story("q") == ["created", "write-rejected", "write-accepted"]


def test_without_its_message_a_write_to_a_deleted_group_is_still_known_for_one(imported):
    lines = [
        call(0, "create", "podgroups", "ml/g"),
        call(1, "delete", "podgroups", "ml/g"),
        call(2, "update", "podgroups", "ml/g", by=SCHEDULER, code=409, uid="1"),
    ]
    assert imported(audit=lines).one("status.write-rejected").cause == "deleted"
    assert imported.state().groups == {}


def test_a_value_that_a_refusal_quotes_is_not_kept(imported):
    answer = refusal('PodGroup "g" is invalid: spec.x: Invalid value: "hunter2"')
    imported(audit=[call(2, "update", "podgroups", "ml/g", code=422, answer=answer)])
    assert imported.one("status.write-rejected").message == 'PodGroup "g" is invalid: spec.x: Invalid value'


def test_a_config_that_is_edited_takes_effect_then(imported):
    def config_map(text):
        return {"kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"volcano-scheduler.conf": text}}

    lines = [
        call(0, "create", "configmaps", "volcano-system/c", answer=config_map(CONFIG)),
        call(9, "update", "configmaps", "volcano-system/c", answer=config_map(CONFIG.replace("preempt", "reclaim"))),
    ]
    assert [imported(audit=lines).state(second).policy.actions[-1] for second in (5, 10)] == ["preempt", "reclaim"]


def test_a_closing_list_fills_in_what_the_window_never_touched(imported):
    dump = listing(node("a", "n", 2, -900), running(12), group("ml/g", "g", 3, -60, phase="Running"))
    state = imported(audit=STARTED, dump=dump).state(5)
    assert state.nodes["a"].allocatable["cpu"] == 8000
    assert state.coverage.covers("node", "complete")
    assert state.coverage.covers("pod", "complete")
    assert imported.story() == ["created", "bound", "started"]


def test_a_broken_line_is_counted_and_the_rest_is_read(imported):
    imported(audit=[STARTED[0], STARTED[1].replace('"verb":', '"verb"::'), STARTED[2]])
    (summary,) = imported.result.inputs
    assert (summary.used, summary.not_understood, summary.samples[0].line) == (2, 1, 2)


def test_at_metadata_level_a_pod_that_was_never_bound_goes_at_its_first_delete(imported):
    imported(audit=[call(0, "create", "pods", "ml/p"), call(5, "delete", "pods", "ml/p")])
    assert (imported.one("task.deleted").basis, imported.state().tasks) == ("assumed", {})


def test_the_node_in_a_status_request_is_not_a_bind(imported):
    imported(audit=[call(1, "update", "pods/status", "ml/p", by=SCHEDULER, sent=pod("ml/p", "1", 10, 0, node="a"))])
    assert imported.state().tasks["ml/p"].node is None


@pytest.mark.parametrize("side", ["sent", "answer"])
def test_server_side_apply_creates_what_is_not_there(imported, side):
    imported(audit=[call(0.5, "patch", "queues", "q", code=201, **{side: queue("q", "q", 5, 0, weight=3)})])
    created = imported.one("queue.created")
    assert (created.occurred_at, created.actor, created.spec.weight) == (at(0.5), "alice", 3)


def test_numbers_may_come_as_text(imported):
    last = EVICTED[2].replace('"deletionGracePeriodSeconds":0', '"deletionGracePeriodSeconds":"0"')
    assert imported(audit=[*STARTED, *EVICTED[:2], last]).one("task.deleted").occurred_at == at(25)
