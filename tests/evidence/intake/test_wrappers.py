import base64
import json

import pytest

from lahar.domain.instants import parse_instant
from tests.evidence.intake import forms

RECORDS = [
    "I0314 09:26:53.100000       1 preempt.go:276] Try to preempt Task <ml/sweep-3> for Task <ml/release-0>",
    'E0314 09:26:53.200000       1 panic.go:262] "Observed a panic" stacktrace=<\n'
    "\tgoroutine 7 [running]:\n\tmain.run(0xc000)\n\t\t/src/main.go:12 +0x1d\n >",
    "I0314 09:26:53.300000       1 cache.go:180] Evicting pod ml/sweep-3, because of preempt",
    'I0314 09:26:54.400000       1 flags.go:57] FLAG: --default-queue="défaut"',
]
KLOG = "\n".join(RECORDS) + "\n"


def audit_event(number, verb, subresource, request, response, code):
    time = f"2026-03-14T09:26:5{number}.000000Z"
    target = {"resource": "pods", "namespace": "ml", "name": "a", "apiVersion": "v1"}
    return {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "RequestResponse",
        "auditID": f"id-{number}",
        "stage": "ResponseComplete",
        "requestURI": "/api/v1/namespaces/ml/pods/a" + (f"/{subresource}" if subresource else ""),
        "verb": verb,
        "user": {"username": "volcano"},
        "userAgent": "vc-scheduler/v0.0.0",
        "objectRef": target | ({"subresource": subresource} if subresource else {}),
        "responseStatus": {"code": code},
        "requestObject": request,
        "responseObject": response,
        "requestReceivedTimestamp": time,
        "stageTimestamp": time,
    }


POD = {"kind": "Pod", "metadata": {"name": "a", "labels": {"volcano.sh/job-name": "7"}}, "spec": {"priority": 10}}
EVENTS = [
    audit_event(1, "create", None, POD, POD, 201),
    audit_event(2, "create", "binding", {"kind": "Binding", "target": {"name": "gpu-0"}}, {"kind": "Status"}, 201),
    audit_event(3, "patch", "status", {"status": {"phase": "Running"}}, POD, 200),
    audit_event(4, "delete", None, {"kind": "DeleteOptions"}, POD, 200),
]
AUDIT = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in EVENTS)


def without_indentation(texts):
    return sorted([line.strip() for line in text.split("\n")] for text in texts)


@pytest.mark.parametrize("form", forms.ANY_LOG)
def test_a_wrapped_scheduler_log_gives_the_records_of_the_clean_one(read, form):
    result = read(forms.ANY_LOG[form](forms.stamped(KLOG)))
    assert without_indentation(result.texts) == without_indentation(RECORDS)
    assert result.tally.samples == []


@pytest.mark.parametrize("form", forms.ANY_LOG | forms.AUDIT_ONLY)
def test_a_wrapped_audit_log_gives_the_events_of_the_clean_one(read, form):
    result = read((forms.ANY_LOG | forms.AUDIT_ONLY)[form](forms.stamped(AUDIT)))
    events = [{"kind": "Event", "apiVersion": "audit.k8s.io/v1", **json.loads(each.json)} for each in result.records]
    assert sorted(events, key=lambda event: event["auditID"]) == EVENTS
    assert result.tally.samples == []


@pytest.mark.parametrize("form", forms.BYTES)
def test_packing_and_encoding_change_no_record_and_no_line_number(read, form):
    content = (KLOG + AUDIT).encode()
    assert read(forms.BYTES[form](content)).records == read(content).records


@pytest.mark.parametrize("form", ["kubectl --prefix --timestamps", "Fluent Bit", "Loki", "Cloud Logging"])
def test_a_wrapper_supplies_the_year_the_zone_and_the_replica(read, form):
    record = min(read(forms.ANY_LOG[form](forms.stamped(KLOG))).records, key=lambda record: record.wrapper_time)
    assert (record.wrapper_time, record.pod) == (parse_instant("2026-03-14T09:26:53.1Z"), forms.POD)


def test_a_local_time_in_a_prefix_is_not_taken_for_utc(read):
    (record,) = read(f"[scheduler] [2026-03-14 17:26:53] {RECORDS[0]}\n").records
    assert record.wrapper_time is None


def test_interleaved_replicas_keep_their_own_continuation_lines(read):
    lines = [("a", RECORDS[0]), ("b", RECORDS[2]), ("a", "\tmore of a"), ("b", "\tmore of b")]
    records = read("".join(f"[pod/{pod}/main] {text}\n" for pod, text in lines)).records
    assert {record.pod: record.text for record in records} == {
        "a": RECORDS[0] + "\n\tmore of a",
        "b": RECORDS[2] + "\n\tmore of b",
    }


def test_records_fused_by_email_are_parted(read):
    assert read(f"{RECORDS[0]} {RECORDS[2]}\n").texts == [RECORDS[0], RECORDS[2]]


def test_a_bare_panic_is_one_record(read):
    panic = "panic: runtime error\n[signal SIGSEGV]\ngoroutine 1 [running]:\nmain.(*A).run(0x0, {0x1, 0x2})\n\t/a.go:1"
    assert read(f"{RECORDS[0]}\n{panic}\n{RECORDS[2]}\n").texts == [RECORDS[0], panic, RECORDS[2]]


def test_a_stray_line_is_not_hidden_in_the_record_before_it(read):
    assert read(f"{RECORDS[0]}\nrpc error: connection reset\n").texts == [RECORDS[0], "rpc error: connection reset"]


def test_a_line_that_lost_part_of_its_header_gives_its_message(read):
    assert read("1 cache.go:180] Evicting pod ml/a, because of preempt").texts == [
        "Evicting pod ml/a, because of preempt"
    ]


def test_a_header_that_gke_parsed_into_fields_is_put_back(read):
    entry = {
        "jsonPayload": {"message": "Failed to update job <ml/a>", "pid": "1"},
        "severity": "ERROR",
        "sourceLocation": {"file": "job_updater.go", "line": "102"},
        "timestamp": "2026-03-14T09:26:53.589793Z",
    }
    assert read(json.dumps(entry)).texts == ["E0314 09:26:53.589793 1 job_updater.go:102] Failed to update job <ml/a>"]


def test_gke_marks_of_a_dry_run_and_of_a_conflict_are_kept(read):
    entry = forms.gke_entry(forms.stamped(AUDIT)[0]) | {"labels": {"command.gke.io/dryRun": "All"}}
    entry["protoPayload"]["status"] = {"code": 10, "message": "the object has been modified"}
    event = json.loads(read(json.dumps(entry)).records[0].json)
    assert event["requestURI"].endswith("?dryRun=All")
    assert (event["responseStatus"]["code"], event["responseStatus"]["reason"]) == (409, "Conflict")


def test_a_body_that_aks_skipped_is_absent(read):
    row = forms.aks_row(forms.stamped(AUDIT)[0]) | {"ResponseObject": "skipped-too-big-size-object"}
    assert "responseObject" not in json.loads(read(json.dumps(row)).records[0].json)


def test_times_in_a_csv_from_the_azure_portal_are_utc(read):
    row = {"Verb": "delete", "StageReceivedTime [UTC]": "3/4/2026, 9:26:53.589 PM"}
    row |= {"AuditId": "a", "ResponseStatus": '{"code":200}'}
    event = json.loads(read(forms.csv_of([row])).records[0].json)
    assert parse_instant(event["stageTimestamp"]) == parse_instant("2026-03-04T21:26:53.589Z")


def test_dots_that_elasticsearch_took_from_keys_are_put_back(read):
    event = EVENTS[0] | {"annotations": {"authorization_k8s_io/decision": "allow"}}
    source = json.dumps({"_source": {"kubernetes": {"audit": event}}}).replace("volcano.sh/", "volcano_sh/")
    assert json.loads(read(source).records[0].json)["responseObject"] == POD


def test_each_entry_of_a_pretty_export_has_its_own_line(read):
    result = read(forms.ANY_LOG["CloudWatch"](forms.stamped(AUDIT)))
    assert [record.place.line for record in result.records] == [3, 8, 13, 18]


def test_an_audit_line_is_passed_on_as_it_is_even_if_its_body_is_an_event(read):
    line = AUDIT.splitlines()[0].replace('{"kind":"Pod",', '{"kind":"Event","apiVersion":"v1", ')
    assert [record.json for record in read(line).records] == [line.encode()]


def test_the_body_of_a_cut_audit_event_is_not_taken_for_an_object(read):
    cut = AUDIT.splitlines()[0].partition(',"responseObject"')[0] + ","
    result = read(f"{cut}\n{AUDIT}2026-03-14T09:26:53Z {cut[30:]}\n")
    assert result.objects == []
    assert (result.tally.not_understood, len(result.texts), len(result.records)) == (1, 1, 5)


@pytest.mark.parametrize("split", [forms.split_cri, forms.split_docker])
def test_split_lines_are_joined_in_a_log_that_runs_backwards(read, split):
    parts = "\n".join(map(split, forms.stamped(f"{RECORDS[0]}\n{RECORDS[2]}\n{RECORDS[3]}\n"))).splitlines()
    assert read("\n".join(reversed(parts))).texts == [RECORDS[3], RECORDS[2], RECORDS[0]]


def test_an_entry_from_pub_sub_is_decoded(read):
    data = base64.b64encode(json.dumps(forms.gke_entry(forms.stamped(AUDIT)[0])).encode()).decode()
    assert json.loads(read(json.dumps([{"message": {"data": data}}])).records[0].json) == EVENTS[0]


def test_an_aks_query_need_not_keep_every_column(read):
    row = {key: cell for key, cell in forms.aks_row(forms.stamped(AUDIT)[0]).items() if key not in ("AuditId", "Stage")}
    assert json.loads(read(json.dumps([row])).records[0].json)["responseObject"] == POD


def test_a_csv_from_cloud_logging_gets_its_headers_back(read):
    row = {"jsonPayload.message": "Evicting", "sourceLocation.file": "cache.go", "sourceLocation.line": "1"}
    csv = forms.csv_of([row | {"timestamp": "2026-03-14T09:26:53Z"}])
    assert read(csv).texts == ["I0314 09:26:53.000000 1 cache.go:1] Evicting"]
