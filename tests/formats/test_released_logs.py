"""A log of any released format opens whole. Each folder here was written by its format's code, and is never changed."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from lahar.domain.events.registry import TOPICS, UPCASTERS
from lahar.store.format import FORMAT_VERSION
from tests.evidence.making import Importer, call, group, metadata, pod
from tests.formats.sample import CLOSING
from tests.support import EVERY_KIND, lahar, lahar_json

FORMATS = sorted(Path(__file__).parent.glob("v*/"))


def answers_in(folder):
    return json.loads(gzip.decompress((folder / "answers.json.gz").read_bytes()))


def cut_to(shape, value):
    """Without the keys that later releases added."""
    if isinstance(shape, dict) and isinstance(value, dict):
        return {key: cut_to(shape[key], value[key]) for key in shape if key in value}
    if isinstance(shape, list) and isinstance(value, list) and len(shape) == len(value):
        return list(map(cut_to, shape, value))
    return value


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture(params=["database", "export"])
def log(request, folder, tmp_path):
    path = tmp_path / "released.db"
    if request.param == "database":
        path.write_bytes(gzip.decompress((folder / "log.db.gz").read_bytes()))
    else:
        lahar_json("import", folder / "export.jsonl.gz", "--log", path)
    return path


def test_its_chain_is_intact(folder, log):
    verdict = lahar_json("verify", "--log", log)
    assert (verdict["ok"], verdict["head"]) == (True, answers_in(folder)["head"])


@pytest.mark.parametrize("command", ["events", "state"])
def test_it_says_what_it_said(folder, log, command):
    said = answers_in(folder)[command]
    assert cut_to(said, lahar_json(command, "--log", log)) == said


def test_it_can_be_questioned(log):
    assert "status-dropped" in {finding["rule"] for finding in lahar_json("diagnose", "--log", log)["findings"]}
    assert "to make room for ml/release-worker-0" in lahar("why", "pod", "ml/sweep-worker-3", "--log", log).out


def test_no_released_topic_is_lost(folder):
    assert {event["topic"] for event in answers_in(folder)["events"]} <= {*TOPICS, *UPCASTERS}


def format_of(log):
    with closing(sqlite3.connect(log)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_reading_leaves_its_format_and_appending_raises_it(folder, tmp_path):
    (log := tmp_path / "released.db").write_bytes(gzip.decompress((folder / "log.db.gz").read_bytes()))
    before = lahar_json("events", "--log", log)
    assert format_of(log) == int(folder.name.removeprefix("v"))

    (more := tmp_path / "more.yaml").write_text(EVERY_KIND.read_text().replace("acme", "later"))
    lahar_json("import", more, "--log", log)

    assert format_of(log) == FORMAT_VERSION
    assert lahar_json("events", "--log", log)[: len(before)] == before
    assert lahar_json("verify", "--log", log)["ok"]
    assert "later-disk" in lahar_json("state", "--log", log)["others"]["pv"]


def test_the_present_format_has_a_sample_with_every_topic():
    """A new topic needs a new format, and `python -m tests.formats.sample`."""
    folder = Path(__file__).parent / f"v{FORMAT_VERSION}"
    assert {event["topic"] for event in answers_in(folder)["events"]} | CLOSING == set(TOPICS)


@pytest.mark.parametrize("rounds", [1, 2])
def test_evidence_that_overlaps_a_first_format_log_is_not_refused_for_what_that_format_left_out(tmp_path, rounds):
    importing = Importer(tmp_path)
    gang, claim = (
        group("ml/g", "g", 1),
        {"kind": "PersistentVolumeClaim", "metadata": metadata("ml/c", "c", 2), "spec": {}},
    )
    last = call(60, "create", "pods", "ml/p", answer=pod("ml/p", "p", 3))
    importing(audit=[call(0, "create", "podgroups", "ml/g", answer=gang), "", last])

    gang["spec"]["subGroupPolicy"] = [{"name": "half"}]
    seen = [
        call(0, "create", "podgroups", "ml/g", answer=gang),
        call(1, "create", "persistentvolumeclaims", "ml/c", answer=claim),
        last,
    ]
    gang["metadata"]["resourceVersion"], claim["metadata"]["resourceVersion"] = "4", "5"
    later = [
        call(90, "update", "podgroups", "ml/g", answer=gang),
        call(91, "update", "persistentvolumeclaims", "ml/c", answer=claim),
    ]
    for _ in range(rounds):
        importing(audit=[*seen, *later])

    assert importing.story("ml/g") == ["created", "respecified"]
    assert (
        importing.state(70).groups["ml/g"].spec.subgroups,
        importing.state().groups["ml/g"].spec.subgroups[0].name,
    ) == ((), "half")
    assert importing.story("ml/c") == ["created", "binding-reported"]
