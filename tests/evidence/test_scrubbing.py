"""Credentials in a message reach no log, whichever object or line carries the message."""

import json

import pytest

from lahar import Log, export_lines, import_evidence
from lahar.evidence.scrubbing import without_credentials

EXTENDER = '0/3 nodes are unavailable: 3 Insufficient cpu, Post "https://me:hunter2@extender/filter?key=hunter2": EOF.'
POD = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "train-0", "namespace": "ml", "uid": "1"}}
CONDITION = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": EXTENDER}
EVENT = {"involvedObject": {"kind": "Pod", **POD["metadata"]}, "reason": "FailedScheduling", "message": EXTENDER}
SPEC = {"schedulerName": "volcano", "containers": [{"name": "c"}]}
ERROR = "E0119 03:10:44.101060 1 job_controller_actions.go:223] Failed to sync with the extender: "


@pytest.mark.parametrize(
    "evidence",
    [
        json.dumps({**POD, "spec": SPEC, "status": {"phase": "Pending", "conditions": [CONDITION]}}),
        json.dumps({**POD, "kind": "Event", **EVENT, "firstTimestamp": "2026-03-01T12:00:00Z"}),
        ERROR + 'password="my hunter2" "token": "hunter2" --password hunter2 Authorization: Basic hunter2',
        ERROR + "client_secret=hunter2 AWS_SECRET_ACCESS_KEY=hunter2 apiKey=hunter2 X-Auth-Token: hunter2",
    ],
    ids=["condition", "event", "quoted", "assigned"],
)
def test_the_message_is_kept_without_its_credentials(tmp_path, evidence):
    (path := tmp_path / "evidence").write_text(evidence + "\n")
    import_evidence([path], location := tmp_path / "log.db")
    with Log.open(location) as log:
        stored = b"".join(export_lines(log))
    assert b"extender" in stored
    assert b"hunter2" not in stored


@pytest.mark.parametrize(
    "message",
    [
        'secret "registry" not found',
        "exceeded quota: team, requested: count/secrets=1",
        "1 node(s) had untolerated taint {example.com/key: gpu}",
        "Origin reason is renew-token: 0/3 nodes are unavailable: 3 Insufficient cpu.",
        '"Error syncing" key="ml/train"',
    ],
)
def test_a_message_that_only_speaks_of_secrets_or_keys_is_whole(message):
    assert without_credentials(message) == message
