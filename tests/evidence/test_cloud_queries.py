"""What a query or a console leaves of a log: some columns, other types, local times, another order."""

import json

import pytest

from lahar.domain.errors import InputError
from tests.evidence.intake import forms
from tests.evidence.making import SCHEDULER, at, call, klog, pod

REFUSED = {
    "@timestamp": "2026-03-14 09:00:05.250",
    "verb": "update",
    "user.username": SCHEDULER,
    "objectRef.resource": "podgroups",
    "objectRef.namespace": "ml",
    "objectRef.name": "g",
    "responseStatus.code": "409",
}
AKS_DELETE = {
    "Verb": "delete",
    "User": json.dumps({"username": SCHEDULER}),
    "ObjectRef": json.dumps({"resource": "pods", "namespace": "ml", "name": "p"}),
}


def insights(row):
    return json.dumps({"results": [[{"field": field, "value": value} for field, value in row.items()]]})


def test_chosen_fields_are_dated_by_their_row(imported):
    refusal = imported(audit=insights(REFUSED)).one("status.write-rejected")
    assert (refusal.name, refusal.code, refusal.occurred_at) == ("ml/g", 409, at(5.25))


def test_the_whole_message_wins_over_fields_beside_it(imported):
    creation = call(5, "create", "pods", "ml/p", answer=pod("ml/p", "1", 10, 5))
    row = {"auditID": "7", "verb": "create", "objectRef.resource": "pods", "@message": creation}
    assert imported(audit=insights(row)).one("task.created").uid == "1"


@pytest.mark.parametrize(
    "export",
    [
        insights({field: value for field, value in REFUSED.items() if field != "responseStatus.code"}),
        json.dumps([AKS_DELETE | {"TimeGenerated": "2026-03-14T09:00:05Z", "ResponseObject": "None"}]),
    ],
    ids=["Insights", "AKS"],
)
def test_a_request_whose_outcome_was_not_exported_is_no_success(imported, export):
    with pytest.raises(InputError, match="without its response status"):
        imported(audit=export)


def test_an_event_that_was_stripped_of_its_status_is_read_with_a_note(imported):
    event = json.loads(call(5, "delete", "pods", "ml/p", by=SCHEDULER))
    del event["responseStatus"]
    (note,) = imported(audit=json.dumps(event)).result.inputs[0].notes
    assert "taken to have succeeded" in note


@pytest.mark.parametrize(
    ("zone", "time"), [("UTC", "04/03/2026, 09:00:05.250"), ("Local Time", "3/4/2026, 9:00:05.250 AM")]
)
def test_an_ambiguous_time_from_the_azure_portal_is_refused(imported, zone, time):
    row = AKS_DELETE | {f"TimeGenerated [{zone}]": time, "ResponseStatus": '{"code":200}'}
    with pytest.raises(InputError, match="local or day first"):
        imported(audit=forms.csv_of([row]))


def test_a_zone_named_by_its_cities_does_not_break_a_csv(imported):
    line = klog(5, "Evicting pod ml/p, because of preempt")
    row = {"TimeGenerated [Amsterdam, Berlin, Rome]": "3/14/2026, 10:00:05.000 AM", "LogMessage": line}
    assert imported({"year": 2026}, log=forms.csv_of([row])).one("task.evicted").occurred_at == at(5)


@pytest.mark.parametrize(("code", "created"), [("0", ["1"]), ("10", [])])
def test_a_row_of_a_bigquery_sink_is_an_audit_event(imported, code, created):
    payload = {
        "methodName": "io.k8s.core.v1.pods.create",
        "resourceName": "core/v1/namespaces/ml/pods/p",
        "status": {"code": code},
        "requestJson": None,
        "responseJson": json.dumps(pod("ml/p", "1", 10, 5)),
    }
    row = {"protopayload_auditlog": payload, "timestamp": "2026-03-14 09:00:05"}
    imported(audit=json.dumps([row]), log=[klog(9, "Open Session 1 with")])
    assert [each.uid for each in imported.events("task.created")] == created


DUMP = [
    klog(1, "Dump of jobs info in scheduler cache", "dumper.go"),
    klog(2, "", "dumper.go"),
    "Job (ml/g): namespace ml (q), name g, minAvailable 1, podGroup <nil>",
    "\t 0: Task (1:ml/p): job ml/g, nodeName a, status Running, pri 1, resreq cpu 1000.00, preemptable true",
    klog(3, "Dump of hyperNodes info in scheduler cache", "dumper.go"),
]


@pytest.mark.parametrize(
    "export",
    [json.dumps(DUMP, indent=4), "\t".join(DUMP), [f"2026-03-14T09:00:03Z {{}} {line.strip()}" for line in DUMP[::-1]]],
    ids=["messages as JSON", "messages as text", "logcli"],
)
def test_a_dump_of_the_cache_keeps_its_tasks(imported, export):
    assert imported(log=export).state().tasks["ml/p"].node == "a"
