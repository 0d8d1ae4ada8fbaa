"""What is not modelled comes before any figure, and replaces the figures when it is what was asked about."""

import json

import pytest

from lahar.simulation.formats.writing import workload_yaml
from tests.simulation.workloads import job, node, steps_of
from tests.support import SAMPLES, lahar, lahar_json

PLAIN = "actions: enqueue, allocate, preempt\ntiers:\n- plugins:\n  - name: gang\n  - name: proportion\n"
VENDORS = PLAIN + "  - {name: acme-npu, arguments: {weight: 1}}\n"
DUMP = SAMPLES / "status-dropped" / "dump.yaml.gz"
NUMA_POD = """
kind: Pod
metadata: {name: p, annotations: {volcano.sh/numa-topology-policy: %s}}
spec: {schedulerName: volcano, containers: [{name: c}]}
"""
MIG_POD = """
kind: Pod
metadata: {name: p, annotations: {volcano.sh/vgpu-mode: mig}}
spec: {containers: [{name: c}]}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain.yaml").write_text(PLAIN)
    (tmp_path / "vendors.yaml").write_text(VENDORS)
    (tmp_path / "workload.yaml").write_text(workload_yaml(steps_of(node("a"), job("j", "1m"))))
    (tmp_path / "node.yaml").write_text(workload_yaml(steps_of(node("b"))))
    return tmp_path


def log_under(config):
    return lahar_json("import", DUMP, "--config", config, "--log", "real.db")["log"]


def subjects(assumptions):
    return [(each["code"], each["plugin"] or each["names"][0]) for each in assumptions]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (lambda: ("schedule", DUMP, "--config", "vendors.yaml"), 0),
        (lambda: ("simulate", "workload.yaml", "--config", "vendors.yaml"), 0),
        (lambda: ("whatif", "--log", log_under("vendors.yaml"), "--apply", "node.yaml"), 0),
        (lambda: ("fuzz", "--config", "vendors.yaml", "--examples", 1), 3),
    ],
    ids=["schedule", "simulate", "whatif", "fuzz"],
)
def test_a_skipped_plugin_comes_first(arguments, code):
    text, result = lahar(*arguments()), json.loads(lahar(*arguments(), "-o", "json").out)
    assert next(iter(result)) == "assumptions"
    assert subjects(result["assumptions"]) == [("plugin-not-modelled", "acme-npu")]
    assert (text.code, text.out.splitlines()[0]) == (code, result["doubts"][0])


def test_a_run_that_is_modelled_whole_has_no_doubts():
    assert lahar_json("simulate", "workload.yaml", "--config", "plain.yaml")["doubts"] == []
    assert lahar_json("whatif", "--log", log_under("plain.yaml"), "--apply", "node.yaml")["doubts"] == []


@pytest.mark.parametrize(
    ("before", "after", "subject"),
    [
        (PLAIN, VENDORS, ("plugin-not-modelled", "acme-npu")),
        (VENDORS, PLAIN, ("plugin-not-modelled", "acme-npu")),
        (VENDORS, VENDORS.replace("weight: 1", "weight: 9"), ("plugin-not-modelled", "acme-npu")),
        (PLAIN, PLAIN.replace("preempt", "preempt, shuffle"), ("action-not-modelled", "shuffle")),
        (PLAIN, PLAIN + "  - name: pdb\n", ("kind-not-collected", "pdb")),
    ],
    ids=["added", "removed", "tuned", "action", "uncollected"],
)
def test_whatif_gives_no_figures_for_a_change_that_is_not_modelled(folder, before, after, subject):
    (folder / "before.yaml").write_text(before)
    (folder / "after.yaml").write_text(after)
    arguments = "whatif", "--log", log_under("before.yaml"), "--config", "after.yaml", "--into", "new.db"
    result = lahar_json(*arguments)
    assert (result["changed"], result["differences"], subjects(result["unmodelled_change"])) == (None, [], [subject])
    assert not any(map(str.isdigit, lahar(*arguments).out))
    assert not (folder / "new.db").exists()


def test_a_modelled_change_beside_a_skipped_plugin_has_figures(folder):
    (folder / "after.yaml").write_text(VENDORS.replace(", preempt", ""))
    result = lahar_json("whatif", "--log", log_under("vendors.yaml"), "--config", "after.yaml")
    assert (result["changed"]["evictions"], len(result["doubts"])) == (0, 1)


def test_whatif_gives_no_figures_when_it_would_ignore_an_applied_manifest(folder):
    (folder / "web.yaml").write_text("{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}")
    result = lahar_json("whatif", "--log", log_under("plain.yaml"), "--apply", "node.yaml", "--apply", "web.yaml")
    assert (result["changed"], result["unmodelled_change"][0]["names"]) == (None, ["apps/v1 Deployment"])


def test_whatif_gives_no_figures_for_an_edit_to_a_feature_that_is_not_modelled(folder):
    for name, policy in ("real", "none"), ("edited", "restricted"):
        (folder / f"{name}.yaml").write_text(NUMA_POD % policy)
    lahar_json("import", "real.yaml", "node.yaml", "plain.yaml", "--log", "real.db")
    result = lahar_json("whatif", "--log", "real.db", "--apply", "edited.yaml")
    assert (result["changed"], subjects(result["unmodelled_change"])) == (
        None,
        [("feature-not-modelled", "NUMA policy")],
    )


def test_simulate_does_not_compare_configs_that_differ_in_what_is_not_modelled(folder):
    configs = "--config", "plain.yaml", "--config", "vendors.yaml"
    result = lahar_json("simulate", "workload.yaml", *configs, "--report", "page.html")
    assert ([run["name"] for run in result["runs"]], list(result["not_run"])) == (["plain"], ["vendors"])
    page = (folder / "page.html").read_text()
    assert page.index("acme-npu") < page.index("Findings")


def test_a_pod_that_is_held_for_what_it_needs_is_a_doubt(folder):
    (folder / "pod.yaml").write_text(MIG_POD)
    result = lahar_json("simulate", "node.yaml", "pod.yaml", "plain.yaml")
    assert (result["jobs"]["waiting"], [each["code"] for each in result["assumptions"]]) == (1, ["need-not-modelled"])
