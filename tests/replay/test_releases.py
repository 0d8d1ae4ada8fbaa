import pytest

from lahar.domain.behaviour import FLAGS
from lahar.domain.events.volcano import ReleaseIdentified
from lahar.domain.policy import INSTALLED_POLICY
from lahar.replay.core.releases import UNKNOWN_RELEASE, named_release
from lahar.replay.core.replayer import Replayer
from lahar.replay.core.subjects import Reference
from lahar.replay.core.sufficiency import assumptions
from lahar.replay.faults import known_faults
from lahar.replay.why.explainer import explain
from lahar.testing.scenarios import PREEMPT, gang, given, node, queue, running
from tests.replay.volcano import evicts, recorded


def sign(earliest=None, latest=None):
    return ReleaseIdentified(occurred_at=0, earliest=earliest, latest=latest)


def test_each_sign_narrows_the_release():
    assert str(UNKNOWN_RELEASE.narrowed(sign(latest="1.12"))) == "Volcano 1.12 or earlier"
    assert str(UNKNOWN_RELEASE.narrowed(sign("1.7", "1.12")).narrowed(sign("1.8"))) == "Volcano 1.8 to 1.12"


def test_a_sign_that_contradicts_the_rest_is_an_upgrade():
    assert str(UNKNOWN_RELEASE.narrowed(sign("1.7", "1.8")).narrowed(sign("1.15", "1.15"))) == "Volcano 1.15"


@pytest.mark.parametrize(
    ("version", "is_affected"),
    [("1.2", False), ("v1.8.2", True), ("1.12", True), ("1.12.4", False), ("1.13.2", True), ("1.15.1", False)],
)
def test_lost_preemptors_were_fixed_on_each_branch(version, is_affected):
    assert known_faults()["lost-preemptors"].may_affect(named_release(version)) == is_affected


def test_a_range_is_rerun_as_its_newest_release_and_lists_each_behaviour_once():
    release = UNKNOWN_RELEASE.narrowed(sign("1.12", "1.13"))
    assert release.behaviour.release == "1.13.3"
    assert [each.release for each in release.behaviours()] == ["1.13.3", "1.13.0", "1.12.4"]
    assert UNKNOWN_RELEASE.behaviour.flags == ()


def closed_queue(earliest, latest):
    scenario = given(queue("q", state="Closed"), node("a"), gang("x", cpu=1, queue="q"))
    with recorded(scenario.configure(INSTALLED_POLICY).apply(sign(earliest, latest))) as recording:
        return assumptions(Replayer(recording).at(recording.head.position), "ml/x")


def test_a_range_whose_releases_answer_differently_is_an_assumption():
    (uncertain,) = (each for each in closed_queue("1.11", "1.13") if each.code == "release-uncertain")
    assert uncertain.names == ("1.11.2", "1.11.0")
    assert "release-uncertain" not in [each.code for each in closed_queue("1.12", "1.15")]


def test_why_names_the_old_behaviour_behind_an_eviction():
    scenario = (
        given(node("a", gpu=8), running("low", gpu=8, priority=10)).configure(PREEMPT).apply(sign("1.10", "1.10"))
    )
    scenario.submit(gang("x", gpu=8, priority=100, may_preempt=False))
    with recorded(evicts(scenario, "low-0", beneficiary="x-0")) as recording:
        answer = explain(recording, Reference("pod", "ml/low-0"))
    assert FLAGS["never-policy-ignored"].describe() in answer.model_dump_json()
