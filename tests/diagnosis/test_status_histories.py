"""The rules about published status, over a history."""

import pytest

from lahar.domain.events.gaps import ChangesArrivedLate, GapMarked
from lahar.domain.events.leadership import EpochStarted
from lahar.domain.events.podgroup import PodGroupStatusDropped, PodGroupStatusWritten
from lahar.domain.events.queue import QueueAllocationReported
from lahar.domain.events.writes import StatusWriteAccepted, StatusWriteRejected
from lahar.domain.statuses import PodGroupStatus
from lahar.testing.scenarios import Scenario, amounts, gang, given, node, running
from tests.diagnosis.support import found, happen, verdicts


def report(cluster, cpu, actor="scheduler-0"):
    return happen(cluster, QueueAllocationReported, "default", allocated=amounts(cpu=cpu), actor=actor)


def write_phase(cluster, phase):
    return happen(cluster, PodGroupStatusWritten, "x", status=PodGroupStatus(phase=phase))


def reject(cluster, cause, **fields):
    fields = {"about": "podgroup", "by_scheduler": True, "actor": "scheduler-0", **fields}
    return happen(cluster, StatusWriteRejected, "x", cause=cause, **fields)


@pytest.fixture
def cluster():
    return given(node("a"), running("x", pods=5, cpu=2)).wait(60)


class TestQueueAllocatedMismatch:
    rule = "queue-allocated-mismatch"

    def test_competing_writers_are_named(self, cluster):
        for replica, cpu in [(0, 2), (1, 4), (2, 4)] * 3:
            report(cluster.wait(1), cpu, f"s{replica}")
        (finding,) = found(cluster, self.rule)
        assert finding.verdict == "defect"
        assert (
            finding.summary
            == "Queue default holds 10 CPUs in 5 pods, but 3 writers kept reporting 2 or 4: s0, s1 and s2."
        )

    def test_a_figure_that_is_right_half_of_the_time_is_still_fought_over(self, cluster):
        for replica, cpu in [(0, 10), (1, 0)] * 5:
            report(cluster.wait(1), cpu, f"s{replica}")
        assert verdicts(cluster, self.rule) == {"queue/default": "defect"}

    def test_it_must_last_for_the_grace_period(self, cluster):
        report(report(cluster, 4).wait(4), 10)
        assert not found(cluster, self.rule, after=60)
        assert found(cluster, self.rule, after=60, grace=3)

    def test_repeats_fold(self, cluster):
        for number in range(3):
            report(report(cluster, 4).wait(10), 10 + number).add(running(f"more-{number}", cpu=1))
            report(cluster, 11 + number).wait(10)
        (finding,) = found(cluster, self.rule)
        assert (finding.occurrences, finding.ongoing) == (3, False)

    def test_a_report_that_trails_a_busy_queue_is_no_mismatch(self, cluster):
        for number in range(20):
            report(cluster.submit(running(f"more-{number}", cpu=1)).wait(0.5), 10 + number)
        assert not found(cluster, self.rule)

    def test_nothing_is_taken_to_last_through_a_gap(self, cluster):
        since = report(cluster, 4).now
        cluster.wait(600).apply(GapMarked(occurred_at=cluster.now, about="queue", since=since, cause="watch expired"))
        assert not found(report(cluster, 10), self.rule, after=60)

    @pytest.mark.parametrize(
        ("resumption", "fields"), [(ChangesArrivedLate, {}), (EpochStarted, {"epoch": 2, "holder": "b", "lease": "x"})]
    )
    def test_nothing_is_taken_to_last_while_nobody_watched(self, cluster, resumption, fields):
        report(cluster, 4).wait(600).apply(resumption(occurred_at=cluster.now, **fields))
        assert not found(report(cluster, 10), self.rule, after=60)


class TestStatusDropped:
    def test_one_drop_counts_at_once(self, cluster):
        happen(cluster, PodGroupStatusDropped, "x", sent=PodGroupStatus(phase="Running"), stored=PodGroupStatus())
        (finding,) = found(cluster, "status-dropped")
        assert (finding.verdict, finding.evidence) == ("defect", (len(cluster.events),))

    def test_a_refused_write_is_not_a_drop(self, cluster):
        assert not found(reject(cluster, "conflict"), "status-dropped", after=60)


class TestWriteToDeleted:
    @pytest.mark.parametrize("cause", ["deleted", "recreated"])
    def test_one_write_counts_at_once(self, cluster, cause):
        (finding,) = found(reject(cluster, cause), "write-to-deleted")
        assert (finding.subject, finding.verdict) == ("podgroup/ml/x", "defect")
        assert finding.summary.endswith("No decision was harmed.")

    def test_a_version_conflict_or_another_writer_is_something_else(self, cluster):
        assert not found(reject(reject(cluster, "conflict"), "deleted", by_scheduler=False), "write-to-deleted")

    def test_a_decision_of_our_own_about_a_deleted_group(self):
        cluster = given(node("a"), gang("x", cpu=1))
        stale = Scenario().apply(*cluster.events).cycle().cycle.events
        assert verdicts(cluster.delete("x").apply(*stale), "write-to-deleted") == {"podgroup/ml/x": "defect"}


class TestWriteConflicts:
    rule = "write-conflicts"

    def test_conflicts_that_go_on(self, cluster):
        for _ in range(7):
            reject(cluster.wait(1), "conflict")
        (finding,) = found(cluster, self.rule)
        assert (finding.verdict, finding.occurrences) == ("defect", 7)

    def test_conflicts_between_successes_are_routine(self, cluster):
        for _ in range(20):
            reject(reject(cluster.wait(1), "conflict").wait(1), "conflict")
            happen(cluster, StatusWriteAccepted, "x", about="podgroup", actor="scheduler-0")
        assert not found(cluster, self.rule, after=60)

    def test_another_writers_success_settles_nothing(self, cluster):
        for _ in range(7):
            happen(reject(cluster.wait(1), "conflict"), StatusWriteAccepted, "x", about="podgroup", actor="controller")
        assert found(cluster, self.rule)

    def test_an_invalid_write_counts_at_once_unless_a_later_one_succeeds(self, cluster):
        assert verdicts(reject(cluster, "invalid"), self.rule) == {"podgroup/ml/x": "defect"}
        assert not found(write_phase(cluster.wait(1), "Running"), self.rule)

    @pytest.mark.parametrize(("pause", "expected"), [(1, {"podgroup/ml/x": "suspected"}), (60, {})])
    def test_a_scheduler_log_does_not_show_successes(self, cluster, pause, expected):
        for _ in range(7):
            reject(cluster.wait(pause), "conflict")
        cluster.events[:] = cluster.events[-7:]
        assert verdicts(cluster, self.rule) == expected


class TestPhaseMismatch:
    rule = "phase-mismatch"

    def test_a_wrong_phase_that_lasts(self, cluster):
        assert not found(write_phase(cluster, "Pending"), self.rule, after=4)
        assert verdicts(cluster, self.rule, after=5) == {"podgroup/ml/x": "defect"}

    def test_flapping(self):
        cluster = given(node("a"), gang("x", cpu=100, phase="Pending"))
        for phase in ["Inqueue", "Pending"] * 3:
            write_phase(cluster.wait(1), phase)
        (finding,) = found(cluster, self.rule)
        assert "flapped between Inqueue and Pending: 6 changes" in finding.summary

    def test_changes_that_follow_the_pods_are_no_flapping(self):
        cluster = given(node("a"), gang("x", pods=6, cpu=100, phase="Pending"))
        for number, phase in enumerate(["Inqueue", "Pending"] * 3):
            write_phase(cluster.wait(1).finish(f"x-{number}", succeeded=False), phase)
        assert not found(cluster, self.rule)
