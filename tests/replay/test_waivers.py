"""Another scheduler's pods that mount volume claims are recomputed, on an assumption that is stated."""

import pytest

from lahar.domain.events.task import TaskConditionWritten, TaskFinished
from lahar.domain.events.volcano import ReleaseIdentified
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.statuses import Condition
from lahar.replay.core.subjects import Reference
from lahar.replay.diagnosis import diagnose_events
from lahar.replay.fidelity import fidelity
from lahar.replay.why.explainer import explain
from lahar.simulation.whatif import whatif
from lahar.testing.scenarios import amounts, gang, given, node, queue
from tests.diagnosis.support import found, happen
from tests.replay.volcano import binds, recorded

CLAIMS = ("volume claims",)
ASSUMPTION = "Lahar does not model volume claims, so it assumes that volume claims are bound and do not restrict nodes."
UNBOUND = "pod has unbound immediate PersistentVolumeClaims"


def waiting(*objects, features=CLAIMS, **job):
    cluster = given(node("a", gpu=8), *objects).configure(INSTALLED_POLICY)
    cluster.apply(ReleaseIdentified(uid="volcano", name="volcano", occurred_at=cluster.now, earliest="1.15.1"))
    return cluster.submit(gang("x", gpu=4, unmodelled=features, **job))


def complains(scenario, message):
    condition = Condition(type="PodScheduled", status="False", message=message)
    return happen(scenario.wait(1), TaskConditionWritten, "x-0", condition=condition)


def why(scenario):
    with recorded(scenario) as recording:
        return explain(recording, Reference("podgroup", "ml/x"))


def test_why_finds_the_gate_and_states_the_assumption():
    answer = why(waiting(queue("q", capability=amounts(gpu=2)), queue="q"))
    assert [(b.gate, b.needed, b.available) for b in answer.blockers] == [("proportion", 4, 2)]
    assert (ASSUMPTION, "assumed") in [(each.text, each.basis) for each in answer.accounts[0].statements]


def test_why_leads_with_what_the_scheduler_says_of_the_volumes():
    answer = why(complains(waiting(), UNBOUND))
    assert (answer.cause, answer.confidence) == ("volume", "confirmed")
    assert ([blocker.gate for blocker in answer.blockers], answer.remedies) == (["volumes"], ())


def test_a_claim_on_devices_is_not_assumed_away():
    scenario = waiting(features=("DRA claims",))
    assert why(scenario).cause == "unknown"
    assert not found(scenario, "pending-but-fits", after=60)


@pytest.mark.parametrize(("features", "verdict"), [((), "defect"), (CLAIMS, "suspected")])
def test_a_finding_that_rests_on_the_assumption_is_no_defect(features, verdict):
    (finding,) = found(waiting(features=features), "pending-but-fits", after=60)
    assert (finding.verdict, ASSUMPTION in finding.details) == (verdict, bool(features))


@pytest.mark.parametrize(
    ("message", "outcome"),
    [
        (UNBOUND, "passed"),
        ("1 node(s) had volume node affinity conflict", "passed"),
        ("Pod ml/volume-0 is not ready", "undecided"),
    ],
)
def test_a_job_that_the_scheduler_refused_is_not_said_to_fit(message, outcome):
    scenario = complains(waiting(), message).wait(60).add(node("late"))
    diagnosis = diagnose_events(scenario.events, rules=["pending-but-fits"])
    assert (diagnosis.findings, diagnosis.check.outcome) == ((), outcome)


@pytest.mark.parametrize(("chosen", "causes"), [("b", []), ("a", ["unmodelled"])])
def test_fidelity_compares_the_bind_and_blames_no_scheduler_for_the_node(chosen, causes):
    with recorded(binds(waiting(node("b", gpu=16)), {"x-0": chosen})) as recording:
        figure = fidelity(recording)
    assert (figure.binds.checked, [each.cause for each in figure.disagreements]) == (1, causes)


def test_whatif_starts_the_job_and_says_what_it_assumed():
    scenario = binds(waiting().wait(1), {"x-0": "a"}).kubelet().wait(60)
    with recorded(happen(scenario, TaskFinished, "x-0", phase="Succeeded")) as recording:
        answer = whatif(recording)
    assert [each.code for each in answer.assumptions] == ["feature-not-modelled"]
    assert answer.unchanged.jobs.finished == 1
