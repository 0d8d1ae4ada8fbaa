"""Fewer files may hide a fault. They never make one up."""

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


@needs_shared
def test_evictions_are_not_called_unprovoked_where_pods_could_have_finished_unseen(tmp_path):
    files = picked(SHARED / "recordings" / "busy-cluster", "watch-podgroups volcano")
    findings = lahar_json("replay", *files, "--log", tmp_path / "some.db")["findings"]
    assert findings
    assert not any(each["rule"] == "eviction-loop" and each["verdict"] == "defect" for each in findings)
