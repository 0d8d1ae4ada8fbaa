from dataclasses import replace

import pytest

from lahar.domain.events.task import TaskFinished
from lahar.domain.events.volcano import ReleaseIdentified
from lahar.domain.policy import INSTALLED_POLICY
from lahar.replay.fidelity import fidelity, measuring
from lahar.scheduler import Scheduler, decide
from lahar.testing.scenarios import PREEMPT, gang, given, node, running
from tests.replay.volcano import binds, evicts, recorded
from tests.support import SAMPLES, SHARED, lahar_json, needs_shared


def measured(scenario, version="1.15.1"):
    with recorded(scenario) as recording:
        return fidelity(recording, version)


def causes(figure):
    return [(each.pod, each.cause, each.difference) for each in figure.disagreements]


def two_nodes(second=8):
    return given(node("a", gpu=8), node("b", gpu=second)).configure(INSTALLED_POLICY)


def test_a_node_with_an_equal_score_agrees():
    figure = measured(binds(two_nodes().submit(gang("x", gpu=4)), {"x-0": "b"}))
    assert (figure.binds.checked, figure.share) == (1, 1.0)


def test_a_node_with_a_lower_score_does_not():
    figure = measured(binds(two_nodes(second=16).submit(gang("x", gpu=4)), {"x-0": "a"}))
    assert (figure.share, causes(figure)) == (0.0, [("ml/x-0", "unexplained", None)])
    assert figure.disagreements[0].text == "ml/x-0 was bound to a; our scheduler would have preferred b."


def test_a_bind_into_a_full_node_is_unexplained():
    scenario = binds(given(node("a", gpu=8)).submit(gang("x", gpu=8)), {"x-0": "a"}).submit(gang("y", gpu=8))
    assert causes(measured(binds(scenario, {"y-0": "a"}))) == [("ml/y-0", "unexplained", None)]


@pytest.mark.parametrize("features", [(), ("volume claims",)])
def test_a_pod_that_ended_just_before_the_bind_is_put_down_to_timing(features):
    scenario = binds(two_nodes(second=16).submit(gang("old", gpu=14)), {"old-0": "b"})
    scenario.submit(gang("x", gpu=4, unmodelled=features)).wait(1)
    scenario.apply(TaskFinished(**scenario.about(scenario.cluster.tasks["ml/old-0"]), phase="Succeeded"))
    assert causes(measured(binds(scenario.wait(0.05), {"x-0": "a"}))) == [("ml/x-0", "timing", None)]


def test_the_same_victim_agrees():
    scenario = given(node("a", gpu=8), running("sweep", pods=2, gpu=4, priority=10, min_member=1)).configure(PREEMPT)
    figure = measured(evicts(scenario.submit(gang("x", gpu=4, priority=100)), "sweep-1", beneficiary="x-0"))
    assert (figure.evictions.checked, figure.evictions.agreed) == (1, 1)


def eviction_despite_never():
    scenario = given(node("a", gpu=8), running("sweep", gpu=8, priority=10)).configure(PREEMPT)
    return evicts(scenario.submit(gang("x", gpu=8, priority=100, may_preempt=False)), "sweep-0", beneficiary="x-0")


def test_a_log_is_judged_as_its_own_release():
    assert measured(eviction_despite_never(), "1.10.2").share == 1.0
    assert causes(measured(eviction_despite_never(), "1.11")) == [("ml/sweep-0", "unexplained", None)]


def test_a_rerun_with_one_flag_changed_names_the_difference():
    assert causes(measured(eviction_despite_never(), None)) == [("ml/sweep-0", "release", "never-policy-ignored")]


def test_a_range_of_releases_is_judged_as_the_one_that_fits_best():
    scenario = eviction_despite_never()
    figure = measured(scenario.apply(ReleaseIdentified(occurred_at=scenario.now, earliest="1.10", latest="1.12")), None)
    assert (figure.share, figure.rerun_as, figure.release) == (1.0, "1.10.2", "Volcano 1.10 to 1.12")


def test_binds_alone_do_not_make_100_percent_when_no_eviction_could_be_compared():
    scenario = binds(two_nodes().add(running("old", gpu=1)).submit(gang("x", gpu=4)), {"x-0": "b"})
    figure = measured(evicts(scenario.wait(5), "old-0", "shuffle"))
    assert (figure.binds.agreed, figure.evictions.checked, figure.share) == (2, 0, 2 / 3)


def test_our_own_decisions_count_neither_way():
    scenario = two_nodes().submit(gang("x", gpu=4))
    scenario.cycle()
    figure = measured(scenario)
    assert (figure.share, figure.unchecked) == (None, {"made by our own scheduler": 1})


def test_a_long_log_is_sampled_and_says_so(monkeypatch):
    monkeypatch.setattr(measuring, "_ALLOWANCE", 0)
    scenario = given(node("a", cpu=100))
    for job in range(20):
        binds(scenario.submit(gang(f"x{job}", cpu=1)), {f"x{job}-0": "a"})
    figure = measured(scenario)
    assert figure.share == 1.0
    assert figure.unchecked == {"left out of the sample, in a long log": 20 - figure.binds.checked}


def test_binds_may_be_logged_in_any_order(tmp_path):
    figure = lahar_json("replay", SAMPLES / "multi-queue-preempt", "--log", tmp_path / "log.db")["fidelity"]
    assert (figure["binds"], figure["evictions"]) == ({"checked": 49, "agreed": 49}, {"checked": 1, "agreed": 1})


@needs_shared
def test_an_old_busy_cluster_is_retraced(tmp_path):
    figure = lahar_json("replay", SHARED / "recordings" / "busy-cluster", "--log", tmp_path / "log.db")["fidelity"]
    assert (figure["binds"]["checked"], figure["evictions"]["checked"]) == (112, 34)
    assert figure["share"] > 0.92


def test_a_preview_is_the_cycle_without_its_events_and_changes_nothing():
    scenario = given(node("a", gpu=10), running("sweep", pods=2, gpu=4, priority=10, min_member=1))
    scenario.submit(gang("x", gpu=4, priority=100), gang("y", pods=2, gpu=2, min_member=1), gang("z", gpu=20))
    warm, cold = Scheduler(scenario.cluster), decide(scenario.cluster, PREEMPT, scenario.now)
    assert warm.preview(PREEMPT, scenario.now) == replace(cold, events=[], phases={})
    assert warm.decide(PREEMPT, scenario.now) == cold
    assert cold.binds or cold.evictions
