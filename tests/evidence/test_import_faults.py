"""An import that is killed, runs out of room, or is fed nonsense."""

import copy
import json
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lahar.domain.errors import LaharError
from lahar.domain.kinds import KINDS
from lahar.evidence.formats.klog import KlogReader
from lahar.evidence.kubernetes.config import read_config
from lahar.evidence.kubernetes.objects import read_object
from lahar.evidence.kubernetes.patches import read_patch
from lahar.evidence.records import KlogRecord, Place, Tally
from lahar.evidence.survey import Survey
from tests.evidence.making import CONFIG, Importer, call, group, klog, node, pod, preemption, queue, watch
from tests.evidence.test_audit import EVICTED, STARTED
from tests.evidence.test_klog import GONE
from tests.support import SAMPLES, lahar

KILLED_WHILE_APPENDING = """
import os, signal, sys
from lahar.evidence.merging.history import MergedHistory
from lahar.replay.importing.importer import import_evidence
from lahar.store import log

log._BATCH = 10
whole = MergedHistory.__iter__

def interrupted(history):
    for number, event in enumerate(whole(history)):
        if number == 50:
            os.kill(os.getpid(), signal.SIGKILL)
        yield event

MergedHistory.__iter__ = interrupted
import_evidence([sys.argv[1]], sys.argv[2])
"""

OUT_OF_ROOM = """
import resource, signal
from lahar.evidence.staging import Stage

signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
with Stage() as stage:
    stage.write([bytes([number % 256]) * 10_000 for number in range(2000)])
"""


def test_the_same_command_after_a_kill_gives_the_same_log(tmp_path):
    sample, killed, calm = SAMPLES / "preempt-priority", tmp_path / "killed.db", tmp_path / "calm.db"
    process = subprocess.run([sys.executable, "-c", KILLED_WHILE_APPENDING, sample, killed], check=False)
    assert process.returncode == -signal.SIGKILL
    assert [lahar("import", sample, "--log", log).code for log in (killed, calm)] == [0, 0]
    assert lahar("export", "--log", killed).out == lahar("export", "--log", calm).out


def test_no_room_for_the_staging_table_gets_a_clear_message():
    process = subprocess.run([sys.executable, "-c", OUT_OF_ROOM], capture_output=True, text=True, check=False)
    assert "LaharError: The evidence could not be staged in the temporary folder" in process.stderr
    assert "TMPDIR" in process.stderr


def test_input_with_nothing_usable_says_what_is_accepted(imported):
    with pytest.raises(LaharError, match=r"notes is about scheduling. Lahar reads API audit logs"):
        imported(notes="Please help, nothing is being scheduled.")
    assert not imported.log.exists()


WORDS = [
    "",
    "-1",
    "1e999",
    "9" * 30,
    "a/b",
    "/",
    "True",
    "Running",
    "9999-12-31T23:59:59Z",
    "1970-01-02T00:00:00Z",
    "\ud800",
]
ODD_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "type", "cpu", ""]), inner, max_size=2)
    ),
    max_leaves=3,
)
TERM = {"key": "a", "operator": "In", "values": ["b"]}
RICH_SPEC = {
    "containers": [{"name": "c", "ports": [{"hostPort": 1}], "resources": {"limits": {"cpu": "1"}}}],
    "initContainers": [{"name": "i", "restartPolicy": "Always"}],
    "tolerations": [{"key": "a"}],
    "volumes": [{"name": "v"}],
    "topologySpreadConstraints": [{"labelSelector": {"matchExpressions": [TERM]}}],
    "terminationGracePeriodSeconds": 1,
}
STATUSES = [{"name": "c", "resources": {"requests": {"cpu": "1"}}, "state": {"terminated": {"exitCode": 1}}}]
OBJECTS = [
    pod("ml/p", "1", 12, 0, node="a", phase="Running", bound=1, evicted="preempt", deleting=5),
    {**pod("ml/p", "2", 14, 9), "spec": RICH_SPEC, "status": {"phase": "Failed", "containerStatuses": STATUSES}},
    group("ml/g", "g", 9, 0, phase="Running"),
    queue("q", "q", 5, 0, cpu="1"),
    {**node("a", "n", 1, 0), "spec": {"taints": [{"key": "a"}]}},
    {"kind": "Job", "metadata": {"name": "j"}, "spec": {"tasks": [{"replicas": 1, "template": {"spec": RICH_SPEC}}]}},
    {"kind": "PodDisruptionBudget", "metadata": {"name": "b"}, "spec": {"selector": {"matchLabels": {"a": "b"}}}},
    {"kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"volcano-scheduler.conf": CONFIG}},
    {
        "kind": "Event",
        "metadata": {"name": "e"},
        "involvedObject": {"kind": "Pod", "namespace": "ml", "name": "p", "uid": "1"},
        "reason": "Evict",
        "firstTimestamp": "2026-03-14T09:00:05Z",
    },
]
CALLS = [
    *STARTED,
    *EVICTED,
    call(3, "update", "podgroups", "ml/g", sent=OBJECTS[2], answer=group("ml/g", "g", 9, 0)),
    call(4, "patch", "queues", "q", sent=[{"op": "add", "path": "/spec/weight", "value": 2}]),
    call(5, "patch", "nodes/status", "a", sent={"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
    call(6, "update", "podgroups", "ml/g", code=409, answer={"message": GONE}),
    call(7, "create", "events", "ml/e", answer=OBJECTS[-1]),
    call(8, "deletecollection", "pods", "ml/", answer={"items": OBJECTS[:1]}),
]
LINES = [
    *preemption(20),
    klog(1, "Open Session a with <1> Job and <1> Queues"),
    klog(2, "Added pod <ml/p> into cache."),
    klog(3, "Binding Task <ml/p> to node <a>"),
    klog(21, f"Failed to update job <ml/g>: {GONE}"),
    klog(26, "Deleted pod <ml/p> from cache."),
    *preemption(30),
    "E0229 23:59:59.1 1 a.go:1] Evicting pod ml/p, because of reclaim",
]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@st.composite
def damaged(draw, originals):
    value = copy.deepcopy(draw(st.sampled_from(originals)))
    every = list(places(value))
    for index in draw(st.lists(st.integers(0, len(every) - 1), max_size=2)):
        parent, key = every[index]
        parent[key] = draw(ODD_VALUES)
    return value


def result_or_refusal(read, *arguments):
    try:
        return read(*arguments)
    except ValueError as refusal:
        return str(refusal)


@settings(max_examples=settings().max_examples * 5)
@given(damaged(OBJECTS), st.sampled_from(list(KINDS)))
def test_any_object_is_read_as_it_stands_or_refused_with_the_field_at_fault(value, kind):
    before = json.dumps(value)
    for read, arguments in ((read_config, [value]), (read_patch, [kind, value])):
        result_or_refusal(read, *arguments)
    result = result_or_refusal(read_object, value)
    if isinstance(result, str):
        assert any(str(place[-1]) in result for place in places(value) if place) or "name" in result
    elif result is not None:
        assert result.name.endswith(str(value["metadata"]["name"]))
        assert read_object(value | {"unheardOf": {"name": 1}}) == result
    assert json.dumps(value) == before


@given(st.sampled_from(LINES), st.integers(0, 120), st.text(max_size=5))
def test_any_log_line_is_counted_exactly_once(line, cut, noise):
    tally = Tally("log")
    KlogReader(Survey(), [].append, [].append).read(KlogRecord(Place("log", 1), line[:cut] + noise + line[cut:]), tally)
    assert tally.used + tally.ignored + tally.not_understood == 1


@given(
    st.lists(damaged([json.loads(line) for line in CALLS]), max_size=8),
    st.lists(st.tuples(st.sampled_from(["ADDED", "MODIFIED", "DELETED"]), damaged(OBJECTS)), max_size=3),
    st.lists(damaged(OBJECTS), max_size=3),
    st.lists(st.sampled_from(LINES), max_size=10, unique=True),
)
def test_any_mixture_gives_a_log_that_replays_or_a_clean_refusal(calls, changes, objects, lines):
    files = {"audit": list(map(json.dumps, calls)), "watch": watch(*changes), "objects": list(map(json.dumps, objects))}
    with tempfile.TemporaryDirectory() as folder:
        imported = Importer(Path(folder))
        try:
            imported(**files, log=lines)
        except LaharError:
            assert not imported.log.exists()
        else:
            assert imported.state().position == imported.result.events
