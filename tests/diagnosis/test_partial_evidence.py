"""Fewer files may hide a fault. They never make one up."""

import gzip
import json

import pytest

from tests.support import SAMPLES, SHARED, lahar_json, needs_shared


def alarms(log, *paths):
    findings = lahar_json("replay", *paths, "--log", log)["findings"]
    return {(each["rule"], each["subject"]) for each in findings if each["verdict"] != "policy"}


def picked(folder, prefixes):
    return [path for prefix in prefixes.split() for path in folder.glob(f"{prefix}*")]


@pytest.mark.parametrize(
    ("sample", "files"),
    [
        ("healthy", "watch-pods watch-queues"),
        ("status-dropped", "watch-pods watch-queues volcano"),
        ("healthy", "dump watch-nodes watch-podgroups"),
        ("preempt-priority", "dump watch-nodes watch-pods volcano"),
        ("multi-scheduler-allocated", "watch-queues volcano"),
    ],
)
def test_some_of_an_incidents_files_raise_no_alarm_that_all_of_them_do_not(tmp_path, sample, files):
    folder = SAMPLES / sample
    assert alarms(tmp_path / "some.db", *picked(folder, files)) <= alarms(tmp_path / "all.db", folder)


def audit_window(path, folder, since="", until="24"):
    lines = gzip.decompress((folder / "audit.log.gz").read_bytes()).decode().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if since <= json.loads(line)["stageTimestamp"][11:] < until))
    return path


def test_a_pod_that_finished_at_an_unknown_time_proves_no_defect(tmp_path):
    folder = SAMPLES / "healthy"
    audit = audit_window(tmp_path / "audit.log", folder, since="08:52:31.08")
    (finding,) = lahar_json("replay", audit, folder / "dump.yaml.gz", "--log", tmp_path / "log.db")["findings"]
    assert (finding["rule"], finding["verdict"]) == ("queue-allocated-mismatch", "suspected")
    assert "finished at an unknown time" in finding["remedy"]


@needs_shared
def test_no_beneficiary_is_inferred_from_who_waited_when_the_audit_log_ended(tmp_path):
    folder, log = SHARED / "recordings" / "busy-cluster", tmp_path / "log.db"
    audit = audit_window(tmp_path / "audit.log", folder, until="08:53:58")
    lahar_json("import", audit, folder / "dump.yaml.gz", folder / "scheduler.yaml", "--log", log)
    later = [each for each in lahar_json("evictions", "--log", log) if each["at"][11:] > "08:54:00"]
    assert later
    assert [each["for"] for each in later] == [None] * len(later)


@needs_shared
def test_evictions_are_not_called_unprovoked_where_pods_could_have_finished_unseen(tmp_path):
    files = picked(SHARED / "recordings" / "busy-cluster", "watch-podgroups volcano")
    findings = lahar_json("replay", *files, "--log", tmp_path / "some.db")["findings"]
    assert findings
    assert not any(each["rule"] == "eviction-loop" and each["verdict"] == "defect" for each in findings)
