"""One audit log in several exports is still one audit log."""

import json
import re

import pytest

from tests.evidence.intake import forms
from tests.evidence.making import KUBELET, SCHEDULER, at, call, queue


def write(seconds, code=409):
    more = {"by": SCHEDULER, "replica": ["scheduler-0"], "address": ["10.0.0.7"], "began": seconds - 0.004}
    event = json.loads(call(seconds, "update", "queues/status", "q", code=code, **more))
    event["objectRef"]["apiVersion"] = "v1beta1"
    return json.dumps(event | {"level": "Metadata", "userAgent": "vc-scheduler"})


def from_gke(lines):
    entries = [forms.gke_entry(line) for line in forms.stamped("\n".join(lines))]
    for entry, line in zip(entries, lines, strict=True):
        entry["timestamp"] = json.loads(line)["requestReceivedTimestamp"]
        entry["protoPayload"]["requestMetadata"]["callerIp"] = "10.0.0.7"
    return json.dumps(entries, indent=1)


def to_milliseconds(lines):
    return [re.sub(r"(\.\d{3})\d{3}", r"\1", line) for line in lines]


CREATION = call(0, "create", "queues", "q", answer=queue("q", "1", 5, 0))
WRITES = [write(1.123456), write(1.323456), write(2.123456, 200), write(3.123456), write(4.123456, 200)]
EXPORTS = {
    "GKE": from_gke,
    "AKS csv": lambda lines: forms.AUDIT_ONLY["AKS csv"](forms.stamped("\n".join(to_milliseconds(lines)))),
    "milliseconds": to_milliseconds,
    "seconds": lambda lines: [re.sub(r"\.\d{6}", "", line) for line in lines],
}


def outcomes(imported):
    return [(event.topic, event.occurred_at, event.actor) for event in imported.events("status.")]


EXPECTED = [
    (f"status.write-{outcome}.v1", at(seconds + 0.123456), "scheduler-0")
    for outcome, seconds in (("rejected", 1), ("rejected", 1.2), ("accepted", 2), ("rejected", 3), ("accepted", 4))
]


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
@pytest.mark.parametrize("order", [list, reversed])
def test_a_request_in_two_exports_counts_once(imported, export, order):
    files = {"native": [CREATION, *WRITES], "export": export(WRITES)}
    assert outcomes(imported(**dict(order(files.items())))) == EXPECTED


def test_a_later_import_of_a_less_exact_export_adds_nothing(imported):
    imported(native=[CREATION, *WRITES])
    assert imported(export=to_milliseconds(WRITES)).result.events == 0


def test_a_replica_keeps_its_name_where_only_one_export_reaches(imported):
    imported(native=[CREATION, *WRITES[:2]], export=from_gke(WRITES[1:]))
    assert [actor for _, _, actor in outcomes(imported)] == ["scheduler-0"] * 5


def test_requests_whose_ids_were_blanked_out_stay_apart(imported):
    blanked = [json.dumps(json.loads(line) | {"auditID": "xxx"}) for line in WRITES]
    assert outcomes(imported(audit=[CREATION, *blanked])) == EXPECTED


def evicted_three_times():
    """At Metadata level and to the second, so that a pod's end and its replacement have the same time."""
    steps = [(0, "create", "pods", "alice"), (1, "create", "pods/binding", SCHEDULER), (2, "delete", "pods", SCHEDULER)]
    steps.append((2, "delete", "pods", KUBELET))
    return [call(2 * n + after, verb, what, "ml/p", by=by) for n in range(3) for after, verb, what, by in steps]


@pytest.mark.parametrize(("end", "start"), [(8, 2), (9, 3), (9, 5), (12, 1)])
def test_overlapping_exports_imported_in_turn_count_each_eviction_once(imported, end, start):
    lines = evicted_three_times()
    imported(first=lines[:end])(second=lines[start:])
    assert [event.occurred_at for event in imported.events("task.evicted")] == [at(2), at(4), at(6)]
