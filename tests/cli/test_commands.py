import json
import os
import shutil
import subprocess
import sys

import pytest

from lahar.cli.main import COMMANDS
from lahar.replay.samples import SAMPLES as BUNDLED
from tests.support import EXECUTABLE, SAMPLES, lahar, lahar_json, tamper

PREEMPTION = SAMPLES / "preempt-priority"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "incident.db"
    lahar_json("import", PREEMPTION, "--log", path)
    return path


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command):
    assert f"lahar {command}" in lahar(command, "--help").out.partition("Example")[2]


def test_help_lists_each_command_once_under_its_job():
    listing = lahar("--help").out
    assert [name for name in COMMANDS if listing.count(f"\n  {name} ") != 1] == []
    assert listing.index("Run on a cluster:") < listing.index("\n  record ") < listing.index("Manage logs:")


def test_help_imports_no_heavy_library():
    listing = subprocess.run([sys.executable, "-X", "importtime", EXECUTABLE, "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in listing.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "kubernetes", "pydantic", "hypothesis", "eventsourcing"}


def test_the_shell_completes_commands_and_incidents():
    def completions(*words):
        request = {"_LAHAR_COMPLETE": "complete_bash", "COMP_WORDS": " ".join(words), "COMP_CWORD": str(len(words) - 1)}
        return subprocess.run([EXECUTABLE], env=os.environ | request, capture_output=True, text=True).stdout.split()

    assert completions("lahar", "dia") == ["diagnose"]
    assert completions("lahar", "demo", "recl") == ["reclaim-queues"]


def test_every_bundled_incident_can_be_named():
    assert sorted(BUNDLED) == sorted(folder.name for folder in SAMPLES.iterdir())


def test_the_demo_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    told = lahar("demo", "multi-scheduler-allocated").out
    assert "holds 10 CPUs" in told
    assert "2 or 6: volcano-scheduler-0, volcano-scheduler-1 and volcano-scheduler-2" in told
    assert list(tmp_path.iterdir()) == []


def test_check_fails_on_a_defect_only(tmp_path):
    assert lahar("replay", SAMPLES / "status-dropped", "--check", "--log", tmp_path / "a.db").code == 1
    assert lahar("replay", SAMPLES / "healthy", "--check", "--log", tmp_path / "b.db").code == 0


def test_without_a_named_log_commands_find_the_one_that_replay_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "no log in this folder" in lahar("state").err
    files = sorted(PREEMPTION.iterdir())
    first = lahar_json("replay", *files)
    assert len(lahar_json("evictions")) == 2
    again = lahar_json("replay", *reversed(files))
    assert (again["log"], again["events"]) == (first["log"], 0)

    second = lahar_json("replay", "-", stdin=(SAMPLES / "healthy" / "dump.yaml.gz").read_bytes())
    refusal = lahar("state")
    assert refusal.code == 2
    assert first["log"] in refusal.err
    assert second["log"] in refusal.err
    monkeypatch.setenv("LAHAR_LOG", first["log"])
    assert len(lahar_json("evictions")) == 2


@pytest.mark.parametrize(
    "at", ["2026-12-25T08:49:45Z", "2026-12-25T16:49:45+08:00", "08:49:45", "8:49:45.000", "16:49:45+08:00"]
)
def test_a_moment_in_any_spelling(log, at):
    state = lahar_json("state", "--log", log, "--at", at)
    assert state["pods"]["ml/sweep-worker-3"]["status"] == "Releasing"
    assert state["queues"]["research"]["allocated"]["nvidia.com/gpu"] == 8
    assert state["nodes"]["gpu-0"]["used"]["nvidia.com/gpu"] == 8
    assert lahar_json("state", "--log", log, "--at", state["position"])["pods"] == state["pods"]


@pytest.mark.parametrize(
    ("at", "complaint"),
    [
        ("yesterday", "not an RFC 3339 time"),
        ("2026-12-25T08:49:45", "has no zone"),
        ("03:00", "not within the log"),
        ("99999", "no position"),
    ],
)
def test_a_moment_that_cannot_be_meant_is_refused(log, at, complaint):
    result = lahar("state", "--log", log, "--at", at)
    assert (result.code, result.out) == (2, "")
    assert complaint in result.err


def test_before_the_log_nothing_is_claimed(log):
    state = lahar_json("state", "--log", log, "--at", "2020-01-01T00:00:00Z")
    assert (state["position"], state["sums_are_complete"]) == (0, False)


@pytest.mark.parametrize(
    "words",
    [
        ["pod", "ml/sweep-worker-3"],
        ["pod/sweep-worker-3", "-n", "ml"],
        ["pods/ml/sweep-worker-3"],
        ["po", "sweep-worker-3"],
    ],
)
def test_objects_are_named_as_in_kubectl(log, words):
    created = lahar_json("events", *words, "--type", "TaskCreated", "--log", log)
    assert [event["subject"] for event in created] == ["pod/ml/sweep-worker-3"] * 2
    assert (
        len(lahar_json("events", *words, "--uid", created[0]["uid"][:8], "--type", "task.created", "--log", log)) == 1
    )


def test_a_podgroup_is_found_by_its_job_and_a_near_miss_gets_suggestions(log):
    assert lahar_json("events", "pg", "ml/release", "--log", log)[0]["name"].startswith("ml/release-bfd091b4")
    assert "Did you mean ml/release?" in lahar("events", "pg", "ml/relaese", "--log", log).err
    assert "TaskEvicted" in lahar("events", "--type", "TaskEvict", "--log", log).err


def test_events_are_filtered_by_time(log):
    binds = lahar_json("events", "--type", "TaskBound", "--since", "08:49:45", "--until", "08:49:47", "--log", log)
    assert lahar_json("events", "--type", "TaskBound", "--since", "08:49:45", "--at", "08:49:47", "--log", log) == binds
    assert sorted(event["name"] for event in binds) == ["ml/release-worker-0", "ml/release-worker-1"]
    assert lahar_json("events", "--type", "NodeRemoved", "--log", log) == []


def test_verify_names_the_first_altered_event(tmp_path):
    lahar_json("import", PREEMPTION, "--log", log := tmp_path / "log.db")
    assert lahar_json("verify", "--log", log)["head"] in lahar("verify", "--log", log).out
    tamper(log, "UPDATE stored_events SET state = state || ' ' WHERE rowid >= 7")
    result = lahar("verify", "--log", log, "-o", "json")
    assert result.code == 1
    assert json.loads(result.out)["problems"][0].startswith("Event 7:")


def test_a_closed_pipe_is_no_error(log):
    done = subprocess.run(f"'{EXECUTABLE}' events --log '{log}' -o json | head -c 1", shell=True, capture_output=True)
    assert (done.stdout, done.stderr) == (b"[", b"")


def test_names_from_logs_stay_text(tmp_path):
    name = "[bold red]x\x1b[2J\n'); DROP TABLE history; --$(id)\u202e"
    pod = {
        "kind": "Pod",
        "apiVersion": "v1",
        "metadata": {"name": name, "namespace": "ml"},
        "spec": {"containers": [{}]},
    }
    lahar_json("import", "-", "--log", log := tmp_path / "log.db", stdin=json.dumps(pod).encode())
    for command in (
        ["state", "--all"],
        ["events"],
        ["events", "pod", f"ml/{name}"],
        ["events", "pod", "ml/x"],
        ["export"],
    ):
        result = lahar(*command, "--log", log)
        assert all(line.isprintable() for line in (result.out + result.err).split("\n"))
    assert "[bold red]x\\x1b[2J\\n'); DROP TABLE history" in lahar("events", "pod", f"ml/{name}", "--log", log).out
    assert list(lahar_json("state", "--log", log)["pods"]) == [f"ml/{name}"]


@pytest.mark.parametrize("command", ["import", "replay", "schedule", "simulate", "demo"])
def test_refused_input_leaves_no_new_file(tmp_path, command):
    (prose := tmp_path / "prose.txt").write_text("hello\n")
    assert lahar(command, prose, "--log", tmp_path / "new.db").code == 2
    assert list(tmp_path.iterdir()) == [prose]


def test_the_demo_can_be_repeated_but_never_enters_another_log(tmp_path, monkeypatch):
    monkeypatch.setenv("LAHAR_LOG", str(tmp_path / "log.db"))
    events = lahar_json("demo", "metadata-only")["events"]
    assert lahar_json("demo", "metadata-only")["events"] == 0
    assert "holds other events" in lahar("demo", "healthy").err
    assert lahar_json("state")["position"] == events + 1


@pytest.mark.parametrize("command", [("whatif", "--config"), ("fuzz", "--config"), ("state", "--at")])
def test_an_option_that_takes_one_value_is_refused_when_repeated(command):
    result = lahar(*command, "first", command[1], "second")
    assert (result.code, f"{command[1]} was given more than once" in result.err) == (2, True)


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM stored_events",
        "UPDATE stored_events SET state = substr(state, 1, 87) || '999999999999999999' || substr(state, 106)",
    ],
)
def test_a_damaged_log_gives_no_answer(log, tmp_path, change):
    tamper(damaged := shutil.copy(log, tmp_path), f"{change} WHERE rowid = 5")
    for command in "state", "events", "export", "diagnose":
        result = lahar(command, "--log", damaged)
        assert result.code == 2
        assert "event 5 cannot be read" in result.err


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE history ADD COLUMN my_note",
        "ALTER TABLE checkpoints DROP COLUMN hash",
        "UPDATE checkpoints SET position = 'x'",
    ],
)
def test_tables_that_someone_reshaped_give_the_same_answer(log, tmp_path, change):
    question = "events", "pod", "ml/sweep-worker-3", "--log", (copy := shutil.copy(log, tmp_path))
    before = lahar_json(*question)
    tamper(f"{copy}.projections", change)
    assert lahar_json(*question) == before


def test_a_name_that_is_not_text_is_refused(log):
    assert "not valid UTF-8" in lahar("events", "pod", os.fsdecode(b"\xff"), "--log", log).err


def test_a_moment_before_the_log_says_when_it_starts(log):
    assert "first event is at 2026-12-25T08:49:30" in lahar("state", "--log", log, "--at", "08:49").out


def test_the_time_of_undated_evidence_is_said_to_stand_in(tmp_path):
    queue = b"apiVersion: scheduling.volcano.sh/v1beta1\nkind: Queue\nmetadata: {name: a}\nspec: {weight: 1}\n"
    lahar_json("import", "-", "--log", log := tmp_path / "log.db", stdin=queue)
    assert "2000-01-01 stands in" in lahar("state", "--log", log).out


@pytest.mark.parametrize("grace", ["60", "60s", "1m"])
def test_a_state_shorter_than_the_grace_is_no_defect(tmp_path, grace):
    evidence = SAMPLES / "multi-queue-preempt"
    assert lahar("replay", evidence, "--check", "--grace", grace, "--log", tmp_path / "log.db").code == 0


def test_an_audit_log_without_bodies_shows_no_plain_zero(tmp_path):
    lahar_json("import", SAMPLES / "metadata-only" / "audit.log.gz", "--log", log := tmp_path / "log.db")
    told = lahar("state", "--log", log).out
    rows = {words[0][:8]: words[1:] for words in map(str.split, told.splitlines()) if words}
    assert rows["ml/sweep"] == ["?", "?", "0+", "0+", "?"]
    assert rows["research"] == ["-", "?", "?", "?", "?", "?"]
    assert "Deserved shares" not in told
