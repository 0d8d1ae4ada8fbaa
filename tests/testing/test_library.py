import re
import subprocess
import sys

import pytest

import lahar.testing
from lahar.domain.errors import LaharError
from lahar.domain.events.decisions import BindDecided
from lahar.replay.importing.importer import import_evidence
from lahar.scheduler import Plugin
from lahar.testing import (
    Setup,
    Violation,
    amounts,
    assert_finding,
    assert_no_defects,
    config,
    fuzz,
    gang,
    given,
    node,
    queue,
)
from tests.support import ROOT, SAMPLES, lahar_json


def test_every_public_name_can_be_imported():
    assert all(getattr(lahar.testing, name).__name__ == name for name in lahar.testing.__all__)


def test_builders_and_assertions_do_not_load_hypothesis():
    program = "import sys; from lahar.testing import given, assert_finding; sys.exit('hypothesis' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_an_incident_fails_the_assertion_from_its_files_and_from_its_log(tmp_path):
    import_evidence([SAMPLES / "status-dropped"], tmp_path / "incident.db")
    for source in (SAMPLES / "status-dropped", tmp_path / "incident.db"):
        with pytest.raises(AssertionError, match="defect status-dropped podgroup/"):
            assert_no_defects(source, rules=["status-dropped"])


def test_a_missing_finding_says_what_was_there_instead():
    with pytest.raises(AssertionError, match=r"Expected a finding: status-dropped podgroup/x/y.\ndefect status-dr"):
        assert_finding(SAMPLES / "status-dropped", rule="status-dropped", subject="podgroup/x/y")


def test_a_named_rule_without_its_evidence_is_no_pass():
    with pytest.raises(AssertionError, match="write-to-deleted could not be checked"):
        assert_no_defects(SAMPLES / "healthy" / "dump.yaml.gz", rules=["write-to-deleted"])


def test_a_scenarios_decisions_are_held_to_the_invariants():
    scenario = given(node("a", gpu=8), queue("q", capability=amounts(gpu=2)), gang("big", queue="q", gpu=4))
    scenario.cycle(config("allocate", ["gang", "predicates"]))
    with pytest.raises(AssertionError, match=r"queue-over-capability queue/q, at event \d+"):
        assert_no_defects(scenario)


def test_ones_own_invariant_is_checked_too():
    def keep_off_a(cluster, event):
        is_on_a = isinstance(event, BindDecided) and event.node == "a"
        return Violation("keep-off-a", event.name, "it is on a") if is_on_a else None

    scenario = given(node("a", gpu=8), gang("job", gpu=4))
    scenario.cycle()
    assert_no_defects(scenario)
    with pytest.raises(AssertionError, match="keep-off-a ml/job-0"):
        assert_no_defects(scenario, invariants=[keep_off_a])


def test_a_whole_history_cannot_be_mixed_with_files():
    with pytest.raises(LaharError, match="whole history"):
        assert_no_defects(given(node("a")), SAMPLES / "healthy")


EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("source", EXAMPLES, ids=lambda source: re.search(r"def (test_\w+)", source)[1])
def test_the_example_in_the_docs_passes(source, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {"__name__": __name__}
    exec(source, names)
    for test in [value for name, value in names.items() if name.startswith("test_")]:
        test()


@pytest.mark.parametrize("workload", sorted((ROOT / "examples/pathologies").iterdir()), ids=lambda path: path.stem)
def test_each_saved_pathology_is_an_endless_eviction_loop(workload, tmp_path):
    assert lahar_json("simulate", workload, "--log", tmp_path / "run.db")["ending"] == "eviction-loop"
    assert_finding(tmp_path / "run.db", rule="eviction-loop", verdict="policy")


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: given(node("a", gpus=8)), "gpus is neither"),
        (lambda: given(node("a"), gang("x", gpus=4)), "gpus is neither"),
        (lambda: given(queue("q", capabilty=amounts(gpu=1))), "capabilty is neither"),
        (lambda: config("allocate", "gang"), "a tier is a list"),
    ],
)
def test_a_slip_in_a_builder_is_an_error(build, complaint):
    with pytest.raises(TypeError, match=complaint):
        build()


def test_a_check_that_could_never_fail_is_refused():
    def holds(cluster, event):
        return False

    with pytest.raises(LaharError, match="holds returned False"):
        assert_no_defects(given(node("a")), invariants=[holds])
    with pytest.raises(LaharError, match="holds returned False"):
        fuzz(Setup(invariants=[holds]), examples=1)
    with pytest.raises(LaharError, match="names the plugin mine"):
        fuzz(Setup(plugins={"mine": Plugin}), examples=1)
