import json
import os
import subprocess
from dataclasses import replace
from importlib import metadata

import pytest

from lahar.domain.resources import GPU
from lahar.replay.diagnosis import Judgement, StateRule, available_rules, catalogue
from lahar.testing import Setup
from lahar.testing.strategies import hogs
from tests.support import EXECUTABLE, ROOT, lahar, lahar_json

WITHOUT_PROPORTION = """
actions: "enqueue, allocate, backfill"
tiers:
- plugins: [{name: priority}, {name: gang}, {name: conformance}]
- plugins: [{name: overcommit}, {name: drf}, {name: predicates}, {name: nodeorder}, {name: binpack}]
"""
BREAKS_GANGS = """
actions: "enqueue, allocate, reclaim"
tiers:
- plugins: [{name: priority}, {name: gang}]
- plugins: [{name: predicates}, {name: proportion, enableJobEnqueued: false}]
"""


def node(name, gpu=8):
    allocatable = {"cpu": "96", "memory": "768Gi", "pods": "110", GPU: str(gpu)}
    spec = {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name},
        "spec": spec,
        "status": {"allocatable": allocatable},
    }


def queue(name, **spec):
    return {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": name}, "spec": spec}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "uncapped.yaml").write_text(WITHOUT_PROPORTION)
    return tmp_path


def manifests(folder, *objects):
    (folder / "cluster.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
    return "cluster.yaml"


def failures(*arguments):
    result = lahar("fuzz", *arguments, "--fail-fast", "-o", "json")
    assert result.code == 1, result.err
    return json.loads(result.out)["failures"]


def test_the_default_config_passes_and_leaves_nothing_behind(folder):
    result = lahar_json("fuzz", "--examples", 5)
    assert (result["examples"], result["failures"]) == (5, [])
    assert result["reached"].keys() == {"preemption", "reclaim", "rollback"}
    assert [path.name for path in folder.iterdir()] == ["uncapped.yaml"]


def test_an_endless_eviction_loop_fails_without_being_asked_for():
    (failure,) = failures("--config", ROOT / "examples/configs/built-in-preempt.yaml", "--seed", 1)
    assert (failure["rule"], "enablePreemptable" in failure["remedy"]) == ("eviction-loop", True)
    assert lahar_json("simulate", failure["scenario"])["ending"] == "eviction-loop"


def test_a_rule_is_run_though_a_built_in_property_has_its_name(folder, monkeypatch):
    # Few examples open with a gang that can spare no pod, and only such a one can be broken.
    whole = lambda *arguments: hogs(*arguments).map(lambda job: replace(job, min_member=job.pods))  # noqa: E731
    monkeypatch.setattr("lahar.testing.machine.hogs", whole)
    (folder / "reclaim.yaml").write_text(BREAKS_GANGS)
    (failure,) = failures("--config", "reclaim.yaml", "--rule", "partial-gang", "--ignore", "eviction-loop")
    assert (failure["rule"], "since reclaim evicted" in failure["message"]) == ("partial-gang", True)


def test_a_search_that_binds_no_pod_could_not_decide(folder):
    (folder / "idle.yaml").write_text(WITHOUT_PROPORTION.replace("enqueue, allocate, backfill", "enqueue"))
    result = lahar("fuzz", "--config", "idle.yaml", "--examples", 2)
    assert (result.code, result.out.startswith("No example bound a pod")) == (3, True)


@pytest.mark.parametrize("seed", range(2))
def test_without_proportion_a_cap_is_broken_and_simulate_and_diagnose_show_it(seed):
    (failure,) = failures("--config", "uncapped.yaml", "--seed", seed)
    assert failure["rule"] == "queue-over-capability"
    assert len(failure["steps"]) <= 6

    lahar_json("simulate", failure["scenario"], "--log", "run.db")
    findings = lahar_json("diagnose", "--log", "run.db")["findings"]
    assert (failure["rule"], failure["subject"]) in [(finding["rule"], finding["subject"]) for finding in findings]


def test_a_seed_gives_the_same_output_whatever_the_hash_seed(folder):
    def run(hash_seed):
        command = [EXECUTABLE, "fuzz", "--config", "uncapped.yaml", "--seed", "7", "--fail-fast"]
        done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "PYTHONHASHSEED": hash_seed})
        return done.returncode, done.stdout

    first = run("1")
    assert first == run("2")
    assert first[0] == 1
    assert "Reproduce: lahar simulate fuzz-queue-over-capability-" in first[1]
    assert len(list(folder.iterdir())) == 2


def test_it_runs_on_the_users_queues_and_tainted_nodes(folder):
    cluster = manifests(folder, node("dgx-1"), node("dgx-2"), queue("research", capability={GPU: "6"}))
    (failure,) = failures("--config", "uncapped.yaml", cluster)
    assert failure["subject"] == "queue/research"
    assert failure["steps"][0].startswith("apply node dgx-")


def test_nodes_are_made_big_enough_to_reach_the_users_caps(folder):
    cluster = manifests(folder, queue("research", capability={"cpu": "4000"}))
    (failure,) = failures("--config", "uncapped.yaml", cluster)
    assert failure["subject"] == "queue/research"


def test_a_large_cluster_is_scaled_down_with_its_queues(folder):
    nodes = [node(f"dgx-{number}") for number in range(80)]
    setup = Setup.read(manifests(folder, *nodes, queue("q", capability={GPU: "325"}, deserved={GPU: "165"})))
    assert len(setup.nodes) == 8
    assert (setup.queues["q"].capability, setup.queues["q"].deserved) == ({GPU: 33}, {GPU: 16})
    assert "8 of the 80 nodes" in setup.notes[-1]


def test_nodes_and_queues_can_come_from_a_log():
    workload = ROOT / "examples/workloads/two-teams.yaml"
    lahar_json("simulate", workload, "--log", "run.db")
    from_log, from_manifests = Setup.read("run.db"), Setup.read(workload)
    assert from_log.queues
    assert (from_log.nodes, from_log.queues) == (from_manifests.nodes, from_manifests.queues)


class TwoJobs(StateRule):
    name = "two-jobs"
    kind = "podgroup"

    def holds(self, name):
        return len(self.cluster.groups) > 1

    def judge(self, name, lasted):
        return Judgement("policy", "There are two jobs.", "Have one.", [])


def test_a_rule_from_an_entry_point_can_be_asked_for(monkeypatch, request):
    point = metadata.EntryPoint("two-jobs", f"{__name__}:TwoJobs", catalogue.ENTRY_POINT_GROUP)
    monkeypatch.setattr(catalogue, "entry_points", lambda group: [point])
    available_rules.cache_clear()
    request.addfinalizer(available_rules.cache_clear)
    (failure,) = failures("--rule", "two-jobs")
    assert (failure["rule"], failure["remedy"]) == ("two-jobs", "Have one.")
    assert sum(step.startswith("submit") for step in failure["steps"]) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--rule", "evection-loop"], "There is no rule evection-loop"),
        (["--ignore", "starvation"], "There is no built-in property starvation"),
        (["--config", "absent.yaml"], "absent.yaml"),
        (["--config", ROOT / "examples/changes/one-more-node.yaml"], "holds no scheduler config"),
        (["--save-in", "uncapped.yaml/deeper"], "is not a folder"),
        ([ROOT / "LICENSE"], "LICENSE"),
    ],
)
def test_bad_input_is_refused_before_the_search(arguments, cause):
    result = lahar("fuzz", *arguments)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err
