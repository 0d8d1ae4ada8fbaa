"""What `--check` and `assert_no_defects` let through."""

import json

import pytest
import yaml

from lahar.replay.diagnosis import diagnose_events
from lahar.testing import assert_no_defects, config, given, node
from tests.diagnosis.support import a_config, a_job, a_node, a_queue
from tests.evidence.making import klog
from tests.support import SAMPLES, lahar, lahar_json

OPENED = klog(1, "Open Session abc with <1> Job and <1> Queues")
PANIC = klog(2, "Observed a panic: runtime error: index out of range", "runtime.go", "E")


def snapshot(*objects):
    return {"apiVersion": "v1", "kind": "List", "items": [a_node("a"), a_queue("default"), *objects]}


RUNNING = snapshot(*a_job("x", on="a"))


@pytest.mark.parametrize(
    ("evidence", "code", "reasons"),
    [
        ([a_config(), RUNNING], 0, []),
        ([a_config(drf={"name": "xgpu"}), RUNNING], 0, []),
        ([a_config(drf={"name": "binpak"}), RUNNING], 1, ["defect"]),
        ([a_config("enqueue, backfill")], 1, ["defect", "unchecked"]),
        (f"{OPENED}\n{PANIC}\n", 1, ["crash", "unchecked"]),
        (f"{OPENED}\n", 3, ["unchecked"]),
        ([a_config()], 3, ["unchecked"]),
        ([a_config(), snapshot(*a_job("x"))], 3, ["suspected"]),
    ],
    ids=["sound", "vendor", "misspelt", "no allocate", "panic", "one line", "config alone", "suspicion"],
)
def test_every_check_gives_the_same_answer(tmp_path, evidence, code, reasons):
    path, log = tmp_path / "evidence", tmp_path / "log.db"
    path.write_text(evidence if isinstance(evidence, str) else yaml.safe_dump_all(evidence))
    replayed = lahar("replay", path, "--log", log, "--check", "-o", "json")
    assert (replayed.code, json.loads(replayed.out)["check"]["reasons"]) == (code, reasons)
    assert lahar("diagnose", "--log", log, "--check").code == code
    assert lahar("diagnose", "--log", log).code == 0
    if code:
        with pytest.raises(AssertionError):
            assert_no_defects(log)
    else:
        assert_no_defects(log)


def test_a_lone_scheduler_log_is_enough_for_the_rules_about_writes(tmp_path):
    (path := tmp_path / "last-night.txt").write_text(f"{OPENED}\n")
    assert {"write-conflicts", "write-to-deleted"} <= set(
        lahar_json("replay", path, "--log", tmp_path / "log.db")["checked"]
    )


def test_a_healthy_recording_passes(tmp_path):
    assert lahar("replay", SAMPLES / "healthy", "--log", tmp_path / "log.db", "--check").code == 0


@pytest.mark.parametrize(("rules", "code"), [(["config-trap"], 0), (["config-trap", "write-conflicts"], 3)])
def test_each_chosen_rule_must_have_its_evidence(tmp_path, rules, code):
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(a_config()))
    lahar("import", path, "--log", tmp_path / "log.db")
    chosen = [word for rule in rules for word in ("--rule", rule)]
    assert lahar("diagnose", "--log", tmp_path / "log.db", "--check", *chosen).code == code


@pytest.mark.parametrize(
    ("names", "outcome"),
    [
        ("binpak gnag gamg Gang dfr predicate proprotion proportional node-order numaaware conformence", "failed"),
        ("priorities overcommitment", "undecided"),
        ("xgpu cce-gpu-topology-priority nodelocalvolume networkresource nodeCSIscheduling slo", "passed"),
        ("volcano-npu_v6.0.0_linux-x86_64 gpu-binpack gang-v2 binpack2 reservation oversubscription", "passed"),
    ],
    ids=["misspelt", "similar", "vendors", "forks"],
)
def test_a_misspelt_plugin_is_told_from_a_vendors(names, outcome):
    def checked(name):
        cluster = given(node("a")).configure(config("allocate", [name]))
        return diagnose_events(cluster.events, rules=["config-trap"]).check.outcome

    assert {name: checked(name) for name in names.split()} == dict.fromkeys(names.split(), outcome)
