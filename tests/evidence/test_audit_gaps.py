"""Audit logs that lack a body or a query string, or were edited by hand."""

import json

import pytest

from tests.evidence.intake import forms
from tests.evidence.making import KUBELET, at, call, node, pod

CREATED = call(0, "create", "pods", "ml/p", answer=pod("ml/p", "1", 10, 0))


def exported(form, *lines):
    events = [json.loads(line) | {"level": "RequestResponse", "userAgent": "kubectl"} for line in lines]
    for event in events:
        event["objectRef"]["apiVersion"] = "v1"
    return [form(line) for line in forms.stamped("\n".join(map(json.dumps, events)))]


def test_a_body_that_aks_skipped_says_nothing_of_the_other_pods(imported):
    small, large = exported(forms.aks_row, CREATED, call(1, "create", "pods", "ml/large"))
    large |= dict.fromkeys(("RequestObject", "ResponseObject"), "skipped-too-big-size-object")
    assert imported(audit=json.dumps([small, large])).state().coverage.covers("pod", "changes")


@pytest.mark.parametrize(
    ("by", "story"),
    [
        ("kuberay-operator", ["created"]),
        ("system:serviceaccount:kube-system:namespace-controller", ["created", "deletion-requested", "deleted"]),
    ],
)
def test_a_gke_deletecollection_may_have_had_a_selector(imported, by, story):
    entries = exported(forms.gke_entry, CREATED, call(9, "deletecollection", "pods", "ml/", by=by))
    assert imported(audit=json.dumps(entries)).story() == story


@pytest.mark.parametrize("sent", [None, {"metadata": {"finalizers": None}}], ids=["Metadata", "Request"])
@pytest.mark.parametrize("is_over", [True, False])
def test_a_write_after_a_delete_shows_that_a_finalizer_held_the_object(imported, sent, is_over):
    lines = [
        call(0, "create", "nodes", "a", sent=sent and node("a")),
        call(100, "delete", "nodes", "a"),
        call(200, "patch", "nodes/status", "a", by=KUBELET),
        call(400, "patch", "nodes", "a", sent=sent),
    ]
    imported(audit=lines if is_over else lines[:-1])
    assert [event.occurred_at for event in imported.events("node.")] == [at(0), at(400)][: 1 + is_over]
    assert list(imported.state().nodes) == ([] if is_over else ["a"])


def test_a_write_after_a_delete_may_be_to_a_replacement(imported):
    verbs = ("create", "delete", "create", "patch")
    imported(audit=[call(100 * n, verb, "nodes", "a") for n, verb in enumerate(verbs)])
    assert [event.occurred_at for event in imported.events("node.")] == [at(0), at(100), at(200)]


def test_volcanos_descheduler_is_not_the_scheduler(imported):
    by = "system:serviceaccount:volcano-system:volcano-descheduler"
    imported(audit=[CREATED, call(9, "create", "pods/eviction", "ml/p", by=by, code=201)])
    request = imported.one("task.deletion-requested")
    assert (request.actor, request.via) == (by, "eviction-api")


@pytest.mark.parametrize(
    "line",
    [
        CREATED + ",",
        CREATED[:-1] + ",}",
        CREATED.replace("]", ",]").replace("[,]", "[]"),
        "audit: " + CREATED[:-1] + ", }",
    ],
    ids=["after", "in an object", "in an array", "behind a prefix"],
)
def test_a_trailing_comma_loses_no_line(imported, line):
    imported(audit=[line, call(1, "create", "nodes", "a", answer=node("a", "n", 11, 1))])
    assert (imported.story(), imported.result.inputs[0].not_understood) == (["created"], 0)


def test_trailing_commas_in_a_document_leave_its_strings_alone(imported):
    manifest = pod()
    manifest["spec"]["nodeSelector"] = {"odd": "a,}"}
    imported(pod=json.dumps(manifest, indent=1).replace('"\n', '",\n'))
    assert "a,}" in imported.one("task.created").model_dump_json()
