"""The rules about evictions, over a history."""

import pytest

from lahar.domain.events.task import TaskBound, TaskEvicted
from lahar.domain.events.volcano import ReleaseIdentified
from lahar.replay.evictions.listing import EvictionIndex
from lahar.replay.evictions.outcomes import outcome_of
from lahar.testing.scenarios import PREEMPT, amounts, gang, given, node, pod, queue, running
from tests.diagnosis.support import found, happen, verdicts
from tests.replay.volcano import recorded


def evict(cluster, victim, beneficiary, action="preempt"):
    return happen(cluster, TaskEvicted, victim, action=action, beneficiary=beneficiary and f"ml/{beneficiary}")


def bind(cluster, name, on="a"):
    return happen(cluster.wait(1), TaskBound, name, node=on)


def outcomes(cluster):
    """As `why` tells them, oldest first."""
    with recorded(cluster) as recording:
        index = EvictionIndex(recording)
        return [outcome_of(recording, index, eviction).code for eviction in index.resolve_all(index.rows)]


class TestUselessEviction:
    rule = "useless-eviction"

    @pytest.fixture
    def cluster(self):
        cluster = given(node("a", gpu=8), running("low", pods=2, gpu=4, min_member=1, priority=1))
        cluster.apply(ReleaseIdentified(occurred_at=cluster.now, earliest="1.15"))
        return cluster.submit(gang("urgent", gpu=4, priority=9)).wait(1)

    def test_an_eviction_that_pays_off(self, cluster):
        bind(evict(cluster, "low-1", "urgent-0").wait(30).kubelet(), "urgent-0")
        assert not found(cluster, self.rule, after=60)

    def test_the_beneficiary_never_starts(self, cluster):
        assert not found(evict(cluster, "low-1", "urgent-0").wait(30), self.rule), "the victim has yet to leave"
        bind(cluster.kubelet().add(gang("thief", gpu=4)), "thief-0")
        (finding,) = found(cluster, self.rule, after=60)
        assert (finding.subject, finding.verdict) == ("pod/ml/low-1", "defect")
        assert finding.details == ("Volcano does not reserve freed room, and it went to ml/thief-0.",)

    def test_a_beneficiary_that_is_cancelled_proves_no_fault(self, cluster):
        evict(cluster, "low-1", "urgent-0").wait(1).delete("urgent")
        assert verdicts(cluster, self.rule, after=60) == {"pod/ml/low-1": "suspected"}

    def test_the_beneficiary_starts_on_another_node(self, cluster):
        bind(evict(cluster, "low-1", "urgent-0").add(node("b", gpu=4)), "urgent-0", on="b")
        assert verdicts(cluster, self.rule) == {"pod/ml/low-1": "policy"}
        assert outcomes(cluster) == ["started-elsewhere"]

    def test_the_pods_of_a_gang_may_swap_nodes(self):
        cluster = given(node("a", gpu=4), node("b", gpu=4), running("low", gpu=4, on="a", priority=1))
        evict(cluster.submit(gang("urgent", pods=2, gpu=4, priority=9)), "low-0", "urgent-0").wait(1).kubelet()
        bind(bind(cluster, "urgent-0", on="b"), "urgent-1", on="a")
        assert (found(cluster, self.rule, after=60), outcomes(cluster)) == ([], ["started"])

    def test_when_the_room_is_lost_the_first_eviction_is_wasted_and_the_second_needed(self, cluster):
        bind(evict(cluster, "low-1", "urgent-0").wait(1).kubelet().add(gang("thief", gpu=4)), "thief-0")
        bind(evict(cluster.wait(1), "thief-0", "urgent-0").wait(1).kubelet(), "urgent-0")
        assert verdicts(cluster, self.rule, after=60) == {"pod/ml/low-1": "policy"}
        assert outcomes(cluster) == ["room-taken", "started"]

    def test_one_victim_too_many(self, cluster):
        bind(evict(evict(cluster, "low-1", "urgent-0"), "low-0", "urgent-0").wait(1).kubelet(), "urgent-0")
        (finding,) = found(cluster, self.rule)
        assert finding.subject == "pod/ml/low-0"
        assert "did not need it" in finding.summary

    @pytest.mark.parametrize(("release", "verdict"), [("1.15", "defect"), ("1.8", "suspected")])
    def test_reclaim_that_ignores_idle_room(self, release, verdict):
        cluster = given(node("a", gpu=8), running("other", gpu=4, queue="q")).submit(gang("x", gpu=4))
        cluster.apply(ReleaseIdentified(occurred_at=cluster.now, earliest=release, latest=release))
        bind(evict(cluster, "other-0", "x-0", "reclaim").wait(1).kubelet(), "x-0")
        assert verdicts(cluster, self.rule) == {"pod/ml/other-0": verdict}

    def test_a_victim_may_be_needed_for_the_queues_cap_and_not_the_node(self):
        capped = queue("default", capability=amounts(gpu=4))
        cluster = given(node("a", gpu=8), capped, running("low", gpu=4, priority=1))
        assert cluster.submit(gang("urgent", gpu=4, priority=9)).cycle(PREEMPT).evicted
        assert cluster.wait(1).kubelet().cycle().bound
        assert not found(cluster, self.rule, after=60)


class TestEvictionLoop:
    rule = "eviction-loop"

    def churned(self, rounds, beneficiary):
        cluster = given(node("a", gpu=8), running("low", gpu=8)).submit(gang("urgent", gpu=8))
        for number in range(rounds):
            evict(cluster.wait(10), "low-0", beneficiary(cluster, number)).wait(1).kubelet()
            cluster.add(pod("low-0", group="low", gpu=8, on="a"))
        return cluster

    @pytest.mark.parametrize("beneficiary", ["urgent-0", None])
    def test_one_slot_is_evicted_again_and_again(self, beneficiary):
        (finding,) = found(self.churned(3, lambda *_: beneficiary), self.rule)
        assert (finding.subject, finding.verdict, finding.occurrences) == ("podgroup/ml/low", "defect", 3)

    def test_each_replacement_may_have_a_new_name(self):
        cluster = given(node("a", gpu=8), running("ray", gpu=8)).submit(gang("urgent", gpu=8))
        for number in range(4):
            evict(cluster.wait(10), f"ray-{number}", "urgent-0").wait(1).kubelet()
            cluster.add(pod(f"ray-{number + 1}", group="ray", gpu=8, on="a"))
        (finding,) = found(cluster, self.rule)
        assert (finding.subject, finding.verdict, finding.occurrences) == ("podgroup/ml/ray", "defect", 4)

    @pytest.mark.parametrize("pause", [0, 10])
    def test_evicting_a_jobs_pods_one_after_another_is_no_loop(self, pause):
        cluster = given(node("a", gpu=8), running("low", pods=4, gpu=2)).submit(gang("urgent", gpu=8))
        for number in range(4):
            evict(cluster.wait(pause), f"low-{number}", "urgent-0")
        assert not found(cluster, self.rule)

    def test_twice_is_no_loop(self):
        assert not found(self.churned(2, lambda *_: "urgent-0"), self.rule)

    def test_nor_is_giving_way_to_each_new_arrival(self):
        def arrival(cluster, number):
            cluster.add(gang(f"new-{number}", gpu=8))
            return f"new-{number}-0"

        assert not found(self.churned(5, arrival), self.rule)
