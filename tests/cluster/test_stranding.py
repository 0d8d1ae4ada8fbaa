"""Gangs that a refused bind or a lost node leaves part-bound."""

from contextlib import ExitStack

import pytest

from lahar.cluster import clock
from lahar.cluster.journal import Journal
from lahar.cluster.notices import Notices
from lahar.cluster.status_writes import ReportGroup, StatusRoutes
from lahar.cluster.stranding import StrandedGangs
from lahar.domain.events.job import JobSubmitted
from lahar.domain.events.node import NodeRemoved
from lahar.domain.events.task import BindFailed, TaskBound, TaskDeleted, TaskEvicted
from lahar.domain.scope import DEFAULT_SCOPE
from lahar.domain.specs import JobSpec, LifecyclePolicy, Owner
from lahar.domain.statuses import Condition, PodGroupStatus
from lahar.store.log import Log
from lahar.testing.scenarios import gang, given, node, pod
from tests.support import lahar_json

STATEFUL = Owner(kind="StatefulSet", name="train", api_group="apps")
VOLCANO_JOB = Owner(kind="Job", name="train", api_group="batch.volcano.sh")


class Served(clock.TimeSource):
    """A scenario whose API server refuses binds to some nodes."""

    def __init__(self, scenario, log, refusing):
        self.scenario, self.cluster, self.refusing, self.log = scenario, scenario.cluster, set(refusing), log
        self._journal, self._told, self.deleted = Journal(log), 0, []
        self._gangs = StrandedGangs(self._journal, DEFAULT_SCOPE, Notices(None, "volcano"), "replica")

    def now(self):
        return self.scenario.now

    def monotonic(self):
        return self.scenario.now / 1e6

    def run(self, seconds, step=1):
        for _ in range(seconds // step):
            self.scenario.wait(step).cycle(settle=False)
            for task in [task for task in self.cluster.tasks.values() if task.binding]:
                outcome = {**self.scenario.about(task), "node": task.binding.node, "decision": task.binding.position}
                is_refused = task.binding.node in self.refusing
                self.scenario.apply(BindFailed(**outcome, code=403) if is_refused else TaskBound(**outcome))
            for eviction in self._tend():
                about = self.scenario.about(task := self.cluster.tasks[eviction.name])
                evicted = TaskEvicted(**about, action=eviction.action, decision=task.evicting.position)
                self.scenario.apply(evicted, TaskDeleted(**about))
                self.deleted.append(eviction.name)
        self._tend()
        return self

    def _tend(self):
        self._journal.add(self.scenario.events[self._told :])
        evictions = self._gangs.tend()
        self._journal.store()
        self.scenario.apply(*(entry.event for entry in self.log.read(len(self.scenario.events))))
        self._told = len(self.scenario.events)
        return evictions

    @property
    def nodes(self):
        return sorted(task.node for task in self.cluster.tasks.values() if task.node)

    @property
    def conditions(self):
        return [each.type for each in self.cluster.groups["ml/train"].expected_status.conditions]


@pytest.fixture
def served():
    def start(nodes, *parts, refusing=(), owner=STATEFUL):
        scenario = given(*(node(name, cpu=1) for name in nodes), gang("train", pods=3, cpu=1, owner=owner), *parts)
        made = Served(scenario, held.enter_context(Log.temporary()), refusing)
        held.enter_context(clock.using(made))
        return made

    with ExitStack() as held:
        yield start


def test_a_pod_whose_bind_is_refused_goes_to_another_node(served):
    cluster = served("abcd", refusing="a").run(60, step=2)
    assert (cluster.nodes, cluster.deleted) == (["b", "c", "d"], [])
    assert "Scheduled" in cluster.conditions


def test_a_node_that_refused_is_tried_again(served):
    cluster = served("abc", refusing="a").run(3)
    assert (cluster.nodes, cluster.conditions) == (["b", "c"], ["Unschedulable"])
    assert lahar_json("why", "pg", "train", "--log", cluster.log.path)["cause"] == "bind-refused"
    cluster.refusing.clear()
    assert cluster.run(20).nodes == ["a", "b", "c"]


def test_a_gang_that_cannot_be_completed_gives_up_its_nodes_once(served):
    cluster = served("abc", refusing="a").run(25)
    assert cluster.deleted == []
    assert (cluster.run(10).nodes, len(cluster.deleted)) == ([], 2)
    cluster.scenario.add(*(pod(f"new-{index}", group="train", cpu=1, owner=STATEFUL) for index in range(2)))
    assert len(cluster.run(900, step=30).deleted) == 2
    assert lahar_json("verify", "--log", cluster.log.path)["ok"]
    [eviction, _] = lahar_json("evictions", "--log", cluster.log.path)
    assert (eviction["action"], eviction["for"]) == ("rollback", None)


@pytest.mark.parametrize(
    ("owner", "action", "deleted"),
    [
        (None, None, 0),
        (Owner(kind="Job", name="train", api_group="batch"), None, 0),
        (VOLCANO_JOB, "RestartJob", 2),
        (VOLCANO_JOB, "AbortJob", 0),
    ],
)
def test_only_pods_that_will_be_made_again_are_deleted(served, owner, action, deleted):
    def job(scenario):
        policies = (LifecyclePolicy(action=action or "SyncJob", events=("PodEvicted",)),)
        yield JobSubmitted(**scenario.new("ml/train"), spec=JobSpec(policies=policies))

    cluster = served("abc", job, refusing="a", owner=owner).run(120, step=10)
    assert len(cluster.deleted) == deleted


@pytest.mark.parametrize(("has_started", "patience"), [(False, 30), (True, 300)])
def test_a_gang_that_loses_a_node_is_not_scheduled_and_gives_up_the_others(served, has_started, patience):
    cluster = served("abc").run(1)
    if has_started:
        cluster.scenario.kubelet()
    cluster.scenario.apply(NodeRemoved(**cluster.scenario.about(cluster.cluster.nodes["c"])))
    assert (cluster.run(patience, step=10).deleted, cluster.conditions) == ([], ["Unschedulable"])
    assert cluster.run(30, step=10).nodes == []


@pytest.mark.parametrize(("phase", "latest"), [("Running", "Scheduled"), ("Unknown", "Unschedulable")])
def test_the_condition_that_holds_now_has_the_latest_time(phase, latest):
    conditions = Condition(type="Scheduled"), Condition(type="Unschedulable")
    times = {each.type: f"2020-01-01T00:00:0{int(each.type != latest)}Z" for each in conditions}
    stored = {"conditions": [{**each.model_dump(), "lastTransitionTime": times[each.type]} for each in conditions]}
    write = ReportGroup("ml/x", "1", 1, StatusRoutes(), PodGroupStatus(phase=phase, conditions=conditions), False)
    revised = write.revised(stored)
    assert max(revised["conditions"], key=lambda each: each["lastTransitionTime"])["type"] == latest
    assert write.revised(revised) == revised
