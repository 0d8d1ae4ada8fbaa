"""The bundled incidents, against the facts that were noted when they were recorded."""

import gzip
import json
import os
import subprocess

import pytest

from lahar.domain.cluster import Cluster
from lahar.domain.instants import parse_instant
from lahar.evidence import staging
from lahar.replay.importing.importer import import_evidence
from lahar.store.export import export_lines
from lahar.store.log import Log
from tests.support import EXECUTABLE, FACTS, SAMPLES, lahar

SOURCES = {"audit": "audit*", "dump": "dump*", "watch": "watch-*", "klog": "volcano-*"}


@pytest.fixture
def log():
    with Log.temporary() as log:
        yield log


def facts_of(name):
    return json.loads((FACTS / f"{name}.json").read_text())


def files(name, *sources):
    return [path for source in sources for path in sorted((SAMPLES / name).glob(SOURCES[source]))]


def summary(log, at=None):
    state = Cluster.of(entry.event for entry in log.read(upto=at and log.position_at(parse_instant(at))))
    held = {queue: {key: n for key, n in sums.items() if key != "pods"} for queue, sums in state.allocated().items()}
    return {
        "allocated": {queue: sums for queue, sums in held.items() if sums},
        "placed": {name: task.node for name, task in state.tasks.items() if task.group and task.is_allocated},
    }


def evictions(log, *keys):
    names = {"pod": "name", "for": "beneficiary"}
    events = (entry.event for entry in log.read(topics=["task.evicted.v1"]))
    return sorted([getattr(event, names.get(key, key)) for key in keys] for event in events)


def noted(facts, *keys):
    return sorted([eviction[key] for key in keys] for eviction in facts["evictions"])


@pytest.mark.parametrize("name", [path.stem for path in sorted(FACTS.glob("*.json"))])
def test_all_sources_together_give_the_facts_once(log, name):
    facts, keys = facts_of(name), ("pod", "uid", "node", "action", "for")
    import_evidence([SAMPLES / name], log)
    assert evictions(log, *keys) == noted(facts, *keys)
    for moment in facts["moments"]:
        assert summary(log, moment.pop("at")) == moment
    for source in SOURCES:
        assert import_evidence(files(name, source), log).events == 0


@pytest.mark.parametrize(
    "sources", ["audit", "dump", "watch", "klog", "dump klog", "watch klog", "audit dump", "dump watch"]
)
def test_fewer_sources_give_the_same_evictions_and_end(log, sources):
    facts, paths = facts_of("reclaim-queues"), files("reclaim-queues", *sources.split())
    keys = ("pod", "node", "action", *["for"] * ("klog" in sources), *["uid"] * (sources != "klog"))
    import_evidence(paths, log)
    assert evictions(log, *keys) == noted(facts, *keys)
    assert sources == "klog" or summary(log) == facts["dump"]
    assert import_evidence(paths, log).events == 0


@pytest.mark.parametrize(
    ("sources", "node", "beneficiary"), [(["audit"], None, None), (["audit", "klog"], "gpu-0", "ml/release-worker-0")]
)
def test_a_metadata_level_audit_log_yields_its_eviction(log, sources, node, beneficiary):
    import_evidence(files("metadata-only", *sources), log)
    assert evictions(log, "pod", "node", "for") == [["ml/sweep-worker-1", node, beneficiary]]


def audit_lines(name):
    return gzip.decompress((SAMPLES / name / "audit.log.gz").read_bytes()).splitlines(keepends=True)


@pytest.mark.parametrize("name", ["preempt-priority", "metadata-only"])
def test_overlapping_rotations_one_by_one_tell_what_the_whole_file_does(log, tmp_path, name):
    def told(log):
        return sorted((e.event.occurred_at, e.event.topic, e.event.name) for e in log.read() if e.event.kind == "pod")

    lines = audit_lines(name)
    for start in range(0, len(lines), 40):
        (part := tmp_path / f"audit-{start}.log").write_bytes(b"".join(lines[max(start - 120, 0) : start + 40]))
        import_evidence([part], log)
    with Log.temporary() as whole:
        import_evidence(files(name, "audit"), whole)
        assert told(log) == told(whole)


def test_a_request_level_audit_log_gives_the_facts(log, tmp_path):
    facts = facts_of("preempt-priority")
    entries = ({**json.loads(line), "responseObject": None} for line in audit_lines("preempt-priority"))
    (path := tmp_path / "audit.log").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    import_evidence([path], log)
    assert evictions(log, "pod", "uid", "node", "action") == noted(facts, "pod", "uid", "node", "action")
    for moment in facts["moments"]:
        assert summary(log, moment.pop("at")) == moment
    assert import_evidence([path], log).events == 0


def test_staging_on_disk_gives_the_same_log_as_in_memory(log, monkeypatch):
    import_evidence([SAMPLES / "reclaim-queues"], log)
    monkeypatch.setattr(staging, "RUN", 37)
    with Log.temporary() as spilled:
        import_evidence([SAMPLES / "reclaim-queues"], spilled)
        assert list(export_lines(spilled)) == list(export_lines(log))


def test_the_log_does_not_depend_on_argument_order_or_hash_seed(tmp_path):
    lines = audit_lines("preempt-priority")
    paths = files("preempt-priority", "dump", "watch", "klog")
    for folder, part in (("a", lines[:250]), ("b", lines[200:])):
        (tmp_path / folder).mkdir()
        (path := tmp_path / folder / "audit.log").write_bytes(b"".join(part))
        paths.append(path)
    for seed, arguments in (("1", paths), ("2", paths[::-1])):
        command = [EXECUTABLE, "import", *arguments, "--log", tmp_path / f"{seed}.db"]
        subprocess.run(command, check=True, capture_output=True, env={**os.environ, "PYTHONHASHSEED": seed})
    assert lahar("export", "--log", tmp_path / "1.db").out == lahar("export", "--log", tmp_path / "2.db").out != ""
