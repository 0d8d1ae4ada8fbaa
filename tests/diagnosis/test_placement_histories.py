"""The rules about binds and waits, over a history."""

import pytest

from lahar.domain.events.node import NodeResized
from lahar.domain.events.queue import QueueRespecified
from lahar.domain.events.task import TaskBound, TaskDeleted, TaskFinished
from lahar.domain.events.volcano import ReleaseIdentified, SessionOpened
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.specs import QueueSpec
from lahar.replay.diagnosis import budget, diagnose_events
from lahar.testing.scenarios import PREEMPT, amounts, config, gang, given, group, needing, node, queue, running
from tests.diagnosis.support import found, happen, verdicts


def bind(cluster, pod, on="a"):
    return happen(cluster.wait(1), TaskBound, pod, node=on, actor="scheduler-1")


class TestNodeOvercommitted:
    rule = "node-overcommitted"

    @pytest.fixture
    def cluster(self):
        return given(node("a", gpu=8), running("x", pods=2, gpu=4)).submit(gang("y", gpu=1), gang("plain", cpu=1))

    def test_a_bad_bind_is_a_defect(self, cluster):
        (finding,) = found(bind(cluster, "y-0"), self.rule)
        assert finding.verdict == "defect"
        assert "ml/y-0 was bound there by scheduler-1" in finding.summary

    def test_lost_hardware_is_not_until_a_bind_adds_to_it(self, cluster):
        happen(cluster.wait(1), NodeResized, "a", allocatable=amounts(cpu=64, gpu=7))
        (finding,) = found(bind(cluster, "plain-0").wait(10), self.rule, after=0)
        assert (finding.verdict, "lost hardware" in finding.summary) == ("suspected", True)
        assert verdicts(bind(cluster, "y-0"), self.rule, after=10) == {"node/a": "defect"}

    def test_a_bind_that_is_logged_just_before_the_room_is_freed(self, cluster):
        assert not found(happen(bind(cluster, "y-0").wait(0.1), TaskDeleted, "x-0"), self.rule, after=60)

    def test_the_kubelets_refusal_makes_a_short_excess_count(self, cluster):
        happen(bind(cluster, "y-0").wait(0.5), TaskFinished, "y-0", phase="Failed", reason="OutOfnvidia.com/gpu")
        assert verdicts(cluster, self.rule, after=60) == {"node/a": "defect"}


class TestQueueOverCapability:
    rule = "queue-over-capability"

    @pytest.fixture
    def cluster(self):
        capped = queue("default", capability=amounts(gpu=4))
        return given(node("a", gpu=8), capped, running("x", gpu=4)).configure(INSTALLED_POLICY).submit(gang("y", gpu=1))

    def test_a_bind_past_the_cap_is_a_defect(self, cluster):
        assert not found(cluster, self.rule, after=60)
        assert verdicts(bind(cluster, "y-0"), self.rule, after=60) == {"queue/default": "defect"}

    def test_lowering_the_cap_is_policy(self, cluster):
        happen(cluster, QueueRespecified, "default", spec=QueueSpec(capability=amounts(gpu=2)))
        assert verdicts(cluster, self.rule, after=60) == {"queue/default": "policy"}

    def test_so_is_a_config_that_enforces_none(self, cluster):
        assert cluster.cycle(config("enqueue, allocate", ["gang"])).bound
        assert verdicts(cluster, self.rule, after=60) == {"queue/default": "policy"}

    def test_a_tree_charges_the_parent(self):
        tree = config("enqueue, allocate", [{"name": "capacity", "enableHierarchy": True}])
        queues = queue("root"), queue("org", capability=amounts(gpu=4)), queue("team", parent="org")
        cluster = given(node("a", gpu=8), *queues).configure(tree).submit(gang("x", gpu=6, queue="team"))
        assert verdicts(bind(cluster, "x-0"), self.rule, after=60) == {"queue/org": "defect"}


def test_a_guarantee_becomes_unfundable_when_a_node_shrinks():
    cluster = given(node("a", gpu=8), queue("vip", guarantee=amounts(gpu=8)))
    assert not found(cluster, "unfundable-guarantee", after=60)
    happen(cluster.wait(60), NodeResized, "a", allocatable=amounts(gpu=7))
    assert verdicts(cluster, "unfundable-guarantee", after=60) == {"queue/vip": "policy"}


class TestPartialGang:
    rule = "partial-gang"

    @pytest.fixture
    def cluster(self):
        return given(node("a", gpu=8)).submit(gang("x", pods=2, gpu=4))

    def test_a_gang_started_in_part_is_a_defect(self, cluster):
        assert verdicts(bind(cluster, "x-0"), self.rule, after=60) == {"podgroup/ml/x": "defect"}

    def test_a_short_gap_between_binds_is_normal(self, cluster):
        assert not found(bind(bind(cluster, "x-0"), "x-1"), self.rule, after=60)

    def test_so_is_clearing_away_pods_that_have_succeeded(self, cluster):
        cluster.cycle()
        happen(cluster.wait(9).finish("x-0").wait(9), TaskDeleted, "x-0")
        assert not found(cluster, self.rule, after=60)

    def test_a_gang_broken_by_preemption_is_policy(self, cluster):
        cluster.cycle()
        assert cluster.kubelet().submit(gang("urgent", gpu=4, priority=9)).cycle(PREEMPT).evicted
        (finding,) = found(cluster.wait(1).kubelet(), self.rule, after=60)
        assert finding.verdict == "policy"
        assert "enablePreemptable: false from plugin gang" in finding.remedy


def test_a_reservation_whose_pods_are_gone_and_that_blocks_a_job_is_a_defect():
    cluster = given(node("a", gpu=8)).submit(gang("x", gpu=8, phase="Inqueue", min_resources=needing(1, gpu=8)))
    cluster.submit(group("next", min_member=1, min_resources=needing(1, gpu=8)))
    assert not found(cluster, "stale-reservation", after=60)
    happen(cluster.wait(60), TaskDeleted, "x-0")
    assert verdicts(cluster, "stale-reservation", after=60) == {"podgroup/ml/x": "defect"}


class TestPendingButFits:
    rule = "pending-but-fits"

    def test_a_job_that_the_scheduler_ignores(self):
        cluster = given(node("a", gpu=8)).configure(INSTALLED_POLICY).submit(gang("x", pods=2, gpu=4))
        assert not found(cluster, self.rule, after=4)
        assert verdicts(cluster, self.rule, after=5) == {"podgroup/ml/x": "defect"}

    def test_a_job_that_is_placed_soon_after_room_frees(self):
        cluster = given(node("a", gpu=8), running("first", gpu=8)).configure(INSTALLED_POLICY).submit(gang("x", gpu=8))
        assert not found(bind(cluster.wait(60).finish("first-0").wait(2), "x-0"), self.rule, after=60)

    def test_a_plugin_that_is_not_modelled_may_have_refused(self):
        cluster = given(node("a", gpu=8)).configure(config("allocate", ["gang", "usage"])).submit(gang("x", gpu=4))
        (finding,) = found(cluster, self.rule, after=60)
        assert (finding.verdict, "usage" in finding.remedy) == ("suspected", True)


class TestMissedPreemption:
    rule = "missed-preemption"

    def cluster(self, release, latest=None):
        cluster = given(node("a", gpu=8), gang("low", gpu=8, priority=1, phase="Inqueue")).configure(PREEMPT)
        cluster.apply(ReleaseIdentified(occurred_at=cluster.now, earliest=release, latest=latest or release))
        return bind(cluster, "low-0").submit(gang("urgent", gpu=8, priority=9))

    def test_cycles_pass_and_nothing_is_evicted(self):
        cluster = self.cluster("1.15")
        for _ in range(8):
            cluster.wait(1).apply(SessionOpened(occurred_at=cluster.now))
        (finding,) = found(cluster.wait(0.5), self.rule)
        assert (finding.verdict, finding.related) == ("defect", ("pod/ml/low-0",))
        assert "5270" not in str(finding.details)

    def test_a_release_that_spares_pods_which_have_not_started_is_only_suspected(self):
        (finding,) = found(self.cluster("1.7", "1.9"), self.rule, after=60)
        assert finding.verdict == "suspected"
        assert "only pods that are Running" in finding.remedy

    def test_it_is_no_miss_in_a_release_that_is_known_to_spare_them(self):
        assert not found(self.cluster("1.7"), self.rule, after=60)

    def test_waiting_for_a_victim_to_leave_is_not_a_miss(self):
        cluster = self.cluster("1.15")
        assert cluster.wait(1).cycle().evicted
        assert not found(cluster, self.rule, after=60)


class TestStarvation:
    def overtaken(self, count, priority=1):
        cluster = given(node("a", gpu=8), running("long", gpu=1)).submit(gang("big", gpu=8, priority=9))
        for number in range(count):
            assert cluster.wait(10).add(gang(f"small-{number}", gpu=1, priority=priority)).cycle(INSTALLED_POLICY).bound
        return cluster

    def test_later_lower_jobs_keep_passing(self):
        (finding,) = found(self.overtaken(4), "starvation")
        assert (finding.subject, finding.verdict, len(finding.related)) == ("podgroup/ml/big", "policy", 4)
        assert "sla plugin in the first tier" in finding.remedy
        assert "No run has confirmed" in finding.remedy

    def test_a_job_that_only_a_cordoned_node_could_hold_is_not_starved(self):
        cluster = given(node("a", gpu=4), node("b", gpu=8, cordoned=True)).submit(gang("big", gpu=8, priority=9))
        for number in range(4):
            assert cluster.wait(10).add(gang(f"small-{number}", gpu=1)).cycle(INSTALLED_POLICY).bound
        assert not found(cluster, "starvation", after=60)

    def test_one_is_backfill_and_equals_are_no_overtakers(self):
        assert not found(self.overtaken(1), "starvation", after=60)
        assert not found(self.overtaken(4, priority=9), "starvation", after=60)


@pytest.mark.parametrize(("allowance", "is_unchecked"), [(budget._ALLOWANCE, False), (-1000, True)])
def test_reruns_that_were_spread_out_are_owned_up_to(monkeypatch, allowance, is_unchecked):
    monkeypatch.setattr(budget, "_ALLOWANCE", allowance)
    cluster = given(node("a", gpu=8), running("long", gpu=8)).configure(INSTALLED_POLICY)
    for number in range(10):
        cluster.wait(2).add(gang(f"late-{number}", gpu=8))
    diagnosis = diagnose_events(cluster.events, rules=["pending-but-fits"])
    assert ["every moment" in each.needs for each in diagnosis.unchecked] == [True] * is_unchecked
