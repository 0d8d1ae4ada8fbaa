"""The rules about queues that do not get their share."""

import pytest

from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.task import TaskEvicted
from lahar.domain.policy import INSTALLED_POLICY
from lahar.replay.diagnosis import diagnose_events
from lahar.testing.scenarios import RECLAIM, config, gang, given, having, node, queue, running
from tests.diagnosis.support import found, happen, of
from tests.support import SHARED, lahar_json, needs_shared

ONE_TIER = config("enqueue, allocate, reclaim", ["gang", "predicates", "proportion"])


def without_lists(cluster):
    """As an audit log shows it: every change, and no object that nobody touched."""
    return [
        event.model_copy(update={"extents": dict.fromkeys(event.extents, "changes")})
        if isinstance(event, CoverageEstablished)
        else event
        for event in cluster.events
    ]


class TestReclaimWithinShare:
    rule = "reclaim-within-share"

    def cluster(self, prod_pods):
        """Of 16 GPUs, prod deserves 8, new 4, and hog 4. Only prod has pods to spare."""
        return given(
            node("a", gpu=16),
            queue("prod", weight=2),
            running("prod", pods=prod_pods, gpu=2, min_member=1, queue="prod"),
            running("hog", gpu=16 - 2 * prod_pods, queue="hog"),
            gang("backlog", gpu=16, queue="prod"),
        ).submit(gang("new", pods=2, min_member=1, gpu=2, queue="new"))

    def test_gang_alone_picks_the_victim(self):
        cluster = self.cluster(prod_pods=2)
        assert cluster.cycle(RECLAIM).evicted == {"prod-1": "new-0"}
        (finding,) = found(cluster, self.rule)
        assert (finding.subject, finding.verdict, finding.related) == ("queue/prod", "policy", ("pod/ml/prod-1",))
        assert "held 4 GPUs and deserved 8" in finding.summary

    def test_the_remedy_stops_it(self):
        assert not self.cluster(prod_pods=2).cycle(ONE_TIER).evicted

    @pytest.mark.parametrize(("evicted", "found_in"), [(2, []), (3, [("pod/ml/prod-2",)])])
    def test_a_queue_above_its_share_may_be_taken_down_to_it(self, evicted, found_in):
        cluster = self.cluster(prod_pods=6).configure(RECLAIM).wait(1)
        for number in range(evicted):
            happen(cluster, TaskEvicted, f"prod-{number}", action="reclaim")
        assert [finding.related for finding in found(cluster, self.rule)] == found_in

    def test_without_full_lists_no_share_is_known(self):
        cluster = happen(self.cluster(prod_pods=2).configure(RECLAIM).wait(1), TaskEvicted, "prod-1", action="reclaim")
        diagnosis = diagnose_events(without_lists(cluster), rules=[self.rule])
        assert (diagnosis.findings, diagnosis.checked) == ((), ())


class TestQueueBelowShare:
    rule = "queue-below-share"

    def cluster(self, held=8, gpu=2, **job):
        cluster = given(node("a", gpu=8), running("hog", gpu=held, queue="hog")).configure(INSTALLED_POLICY)
        return cluster.submit(gang("late", gpu=gpu, queue="late", **job))

    def test_another_queue_keeps_its_share(self):
        (finding,) = found(self.cluster(), self.rule, after=60)
        assert (finding.subject, finding.verdict, finding.ongoing) == ("queue/late", "policy", True)
        assert finding.related == ("podgroup/ml/late", "queue/hog")

    def test_the_idle_room_is_scattered(self):
        small = running("small", pods=2, gpu=3, on=["a", "b"], queue="small")
        cluster = given(node("a", gpu=8), node("b", gpu=8), small).configure(INSTALLED_POLICY)
        (finding,) = found(cluster.submit(gang("big", gpu=8, queue="big")), self.rule, after=60)
        assert (finding.subject, finding.related) == ("queue/big", ("podgroup/ml/big",))

    def test_a_short_wait_does_not_count(self):
        assert not found(self.cluster(), self.rule, after=15)

    def test_nor_does_one_that_ended_in_time(self):
        assert not found(self.cluster().wait(18).finish("hog-0"), self.rule, after=60)

    @pytest.mark.parametrize(
        "twin",
        [{"held": 4}, {"gpu": 6}, {"node_selector": having(zone="none").requirements}],
        ids=["it fits idle room", "larger than the share", "no node suits it"],
    )
    def test_a_job_that_its_share_would_not_help(self, twin):
        assert not found(self.cluster(**twin), self.rule, after=60)

    def test_without_full_lists_no_share_is_known(self):
        cluster = self.cluster().wait(60).add(node("b"))
        assert diagnose_events(cluster.events, rules=[self.rule]).findings
        diagnosis = diagnose_events(without_lists(cluster), rules=[self.rule])
        assert (diagnosis.findings, diagnosis.checked) == ((), ())


@needs_shared
def test_a_busy_cluster_in_which_gang_decides(tmp_path):
    result = lahar_json("replay", SHARED / "recordings-1.15" / "busy", "--log", tmp_path / "log.db")
    reclaims = {finding["subject"]: finding["occurrences"] for finding in of(result, "reclaim-within-share")}
    assert reclaims == {"queue/research": 3, "queue/prod": 2, "queue/batch": 1}
    assert [finding["subject"] for finding in of(result, "queue-below-share")] == ["queue/prod"]
