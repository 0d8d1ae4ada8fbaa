import json

import pytest

from lahar.domain.events.task import TaskNominated
from lahar.replay.evictions.listing import evictions
from lahar.testing.scenarios import PREEMPT, gang, given, node, running
from tests.replay.volcano import binds, evicts, pipelines, recorded
from tests.support import FACTS, SAMPLES, lahar, lahar_json


def inferred(scenario):
    with recorded(scenario) as recording:
        (eviction,) = evictions(recording)
    return eviction.for_pod, eviction.for_podgroup, eviction.grounds, eviction.candidates


def after_an_eviction(*waiting, victim="sweep-0"):
    cluster = given(node("a", gpu=8), running("sweep", pods=2, gpu=4, priority=10, min_member=1)).configure(PREEMPT)
    return evicts(cluster.submit(*waiting).wait(5), victim)


def rivals():
    return after_an_eviction(gang("x", gpu=4, priority=100), gang("y", gpu=4, priority=100))


def test_the_pod_that_is_left_waiting_for_the_node_is_the_beneficiary():
    assert inferred(pipelines(rivals(), "y-0", "a")) == ("ml/y-0", "ml/y", "only-claimant", ())


def test_a_nomination_counts_as_a_message_does():
    scenario = rivals()
    scenario.apply(TaskNominated(**scenario.about(scenario.cluster.tasks["ml/y-0"]), node="a"))
    assert inferred(scenario)[0] == "ml/y-0"


def test_a_message_of_a_later_cycle_is_no_evidence():
    assert inferred(pipelines(rivals().wait(1), "y-0", "a")) == (None, None, None, ("ml/x-0", "ml/y-0"))


def test_the_next_bind_on_the_node_is_no_evidence():
    assert inferred(binds(rivals().wait(2).kubelet(), {"y-0": "a"}))[:2] == (None, None)


def test_two_equal_claimants_leave_it_open():
    assert inferred(pipelines(pipelines(rivals(), "x-0", "a"), "y-0", "a")) == (None, None, None, ("ml/x-0", "ml/y-0"))


def test_the_rerun_decides_only_when_it_picks_this_very_victim():
    waiting = gang("x", gpu=4, priority=100), gang("y", gpu=8, priority=50)
    assert inferred(after_an_eviction(*waiting, victim="sweep-1")) == ("ml/x-0", "ml/x", "rerun", ())
    assert inferred(after_an_eviction(*waiting, victim="sweep-0"))[:2] == (None, None)


@pytest.mark.parametrize(
    ("other", "grounds"),
    [
        ({"priority": 100, "queue": "elsewhere"}, "only-claimant"),
        ({"priority": 10}, "only-allowed-claimant"),
        ({"priority": 50}, "first-in-line"),
    ],
)
def test_a_claimant_that_cannot_be_the_cause_is_set_aside(other, grounds):
    scenario = after_an_eviction(gang("x", gpu=2, **other), gang("y", gpu=2, priority=100))
    assert inferred(pipelines(pipelines(scenario, "x-0", "a"), "y-0", "a")) == ("ml/y-0", "ml/y", grounds, ())


def test_when_only_the_job_is_clear_no_pod_is_named():
    scenario = after_an_eviction(gang("x", pods=2, gpu=2, priority=100))
    assert inferred(scenario) == (None, "ml/x", "only-entitled", ("ml/x-0", "ml/x-1"))


@pytest.mark.parametrize("incident", ["preempt-priority", "reclaim-queues", "multi-queue-preempt"])
def test_an_audit_log_alone_gives_each_beneficiarys_job(incident, tmp_path):
    log = tmp_path / "log.db"
    lahar("import", SAMPLES / incident / "audit.log.gz", "--log", log)
    truth = {each["uid"]: each["for"] for each in json.loads((FACTS / f"{incident}.json").read_text())["evictions"]}
    found = lahar_json("evictions", "--log", log)
    assert {each["uid"]: each["basis"] for each in found} == dict.fromkeys(truth, "inferred")
    assert all(truth[each["uid"]] in ([each["for"]] if each["for"] else each["candidates"]) for each in found)


def test_an_audit_log_without_bodies_is_told_as_far_as_it_goes(tmp_path):
    lahar("import", SAMPLES / "metadata-only" / "audit.log.gz", "--log", tmp_path / "log.db")
    told = lahar("why", "pod", "sweep-worker-1", "--log", tmp_path / "log.db").out
    assert "The evidence does not say by which action, or for whom.  [observed: audit.log.gz:222]" in told
