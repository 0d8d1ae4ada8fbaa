"""Running our scheduler on the history as it passes, to find jobs that waited and need not have."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from lahar.domain import reasons as r
from lahar.domain.aggregates.queue import ROOT
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events import node, podgroup, priority_class, queue, task
from lahar.domain.events.base import Event
from lahar.domain.events.budget import BudgetEvent
from lahar.domain.events.decisions import EvictionDecided
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.gaps import GapMarked
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.instants import SECOND, Instant
from lahar.domain.policy import EVICTING, Policy, is_preempt
from lahar.domain.specs import DEFAULT_QUEUE
from lahar.projections.totals import Touched
from lahar.replay.core.priorities import unknown_class
from lahar.replay.core.relaxed_policy import free_to_evict, hindered_actions, without_quotas
from lahar.replay.core.rerun import Rerunnable
from lahar.replay.core.sandbox import Sandbox, described_nodes
from lahar.replay.core.sufficiency import Sufficiency
from lahar.replay.diagnosis.budget import RerunBudget
from lahar.replay.diagnosis.packing import is_refused_for_volumes
from lahar.replay.diagnosis.scene import Scene
from lahar.scheduler import Cycle

_MATERIAL = (
    *(node.NodeEvent, priority_class.PriorityClassEvent, BudgetEvent, PolicyChanged, CoverageEstablished, GapMarked),
    *(queue.QueueCreated, queue.QueueRespecified, queue.QueueStateChanged, queue.QueueDeleted),
    *(podgroup.PodGroupCreated, podgroup.PodGroupRespecified, podgroup.PodGroupDeleted),
    *(task.TaskCreated, task.TaskRespecified, task.TaskBound, task.TaskStarted, task.TaskFinished, task.TaskLost),
    *(task.TaskEvicted, task.TaskDeletionRequested, task.TaskDeleted, task.TaskNominated),
)
"""Events that can change a decision. So can a change of phase."""

_QUOTA_REASONS = (
    r.QueueLimit,
    r.QueueOverused,
    r.ClusterFull,
    r.QueueNotOpen,
    r.QueueTreeBroken,
    r.ActionMissing,
    r.ActionTooEarly,
    r.Missing,
)


def quota_refusal(refusals: Iterable[r.Refusal]) -> r.Refusal | None:
    """The first that keeps a job from idle room. A limit that only bars it from evicting does not."""
    placing = (x for x in refusals if x.action not in EVICTING or isinstance(x.reason, r.ActionTooEarly))
    return next((refusal for refusal in placing if isinstance(refusal.reason, _QUOTA_REASONS)), None)


class Chance(NamedTuple):
    """How a waiting group could have started."""

    places: Mapping[str, str]
    """The node of each of its pods."""
    evictions: tuple[EvictionDecided, ...] = ()
    refusals: tuple[r.Refusal, ...] = ()
    """What the config in force holds against it. With none, the scheduler should have taken the chance."""


class Reruns:
    """While jobs wait and things change, it reruns once a second, and looks past obstacles once in a grace period.

    A budget thins that out where cycles are costly, so that the time taken stays in proportion to the history.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene, self._cluster = scene, scene.cluster
        self.idle_chances: dict[str, Chance] = {}
        self.eviction_chances: dict[str, Chance] = {}
        self.runs = 0
        self.is_thinned = False
        """Whether the budget has ever put off a run that was due."""
        self.valid_since: Instant = 0
        """The last change before the latest run."""
        self.lapsed_at: Instant = 0
        """The first change after the run before that."""
        self._waiting: dict[str, Instant] = {}
        self._phases: dict[str, str] = {}
        self._first_change: Instant | None = None
        self._last_change: Instant = 0
        self._ran_at: Instant = 0
        self._looked_at: Instant = 0
        self._budget = RerunBudget()
        self._fork: _FollowingFork | None = None
        scene.followers.append(self._follow)

    def _follow(self, event: Event) -> None:
        if self._fork:
            self._fork.sandbox.cluster.apply(event)
        now = self._cluster.now
        if isinstance(event, _MATERIAL):
            self._first_change, self._last_change = self._first_change or now, now
        elif isinstance(event, task.TaskConditionWritten):
            pod = self._cluster.tasks.get(event.name)
            if pod and pod.spec and pod.spec.unmodelled:
                # It may bring news of its volumes, which is no change to the cluster.
                self._first_change = self._first_change or now
        elif isinstance(event, podgroup.PodGroupStatusWritten):
            before, after = self._phases.get(event.name, "Pending"), event.status.phase or "Pending"
            self._phases[event.name] = after
            if before != after:
                self._first_change = self._first_change or now
                # Our own cycle admits jobs too, so a chance is no younger for the job having been admitted.
                if (before, after) != ("Pending", "Inqueue"):
                    self._last_change = now

    def catch_up(self, touched: Touched, until: Instant, at_once: bool) -> None:
        for name in self._cluster.groups if touched.everything else touched.groups:
            if self._scene.is_waiting(name):
                self._waiting.setdefault(name, self._cluster.now)
            else:
                self._waiting.pop(name, None)
        if self._first_change is None:
            return
        is_due = self._is_due(until)
        is_scheduled = self._scene.is_first_sight or (is_due and self._budget.allows(self._cluster, until))
        self.is_thinned |= is_due and not is_scheduled
        if not (is_scheduled or at_once):
            return
        self.lapsed_at, self.valid_since, self._first_change = self._first_change, self._last_change, None
        self._ran_at = self._cluster.now
        self.runs += 1
        idle, evicting = self.idle_chances, self.eviction_chances
        self.idle_chances, self.eviction_chances = {}, {}
        if self._waiting and self.sees_enough():
            self._rerun(idle, evicting, looks_further=at_once or until >= self._looked_at + self._scene.grace)
        if not (is_scheduled or self._budget.allows(self._cluster, until)):
            # This run was only to confirm. A new chance would call for another, and so on without end.
            self.idle_chances = {name: chance for name, chance in self.idle_chances.items() if name in idle}
            self.eviction_chances = {name: c for name, c in self.eviction_chances.items() if name in evicting}

    def _is_due(self, until: Instant) -> bool:
        if not self._scene.follows("pod"):
            return False
        since = next(iter(self._waiting.values()), None)
        if since is None:
            return bool(self.idle_chances or self.eviction_chances)
        return until >= max(since, self._ran_at) + min(SECOND, self._scene.grace)

    def sees_enough(self) -> bool:
        """A node's idle room is an illusion unless all its pods are known, and a share unless all nodes are."""
        scene, nodes = self._scene, self._cluster.nodes
        if not (scene.shows("node") and nodes) or scene.lacks_nodes():
            return False
        if any(gap.code in ("pods-unsized", "pods-unseen") for gap in Sufficiency(scene.replayer).of_objects):
            return False
        return all(scene.may_show_all_pods_of("node", name) for name in nodes)

    def _rerun(self, idle: Mapping[str, Chance], evicting: Mapping[str, Chance], looks_further: bool) -> None:
        """Unless it `looks_further`, groups that are still refused keep the chances that they had."""
        policy = self._scene.policy
        cycle = self._scene.replayer.preview()
        waiting = [name for name in self._waiting if name in self._cluster.groups]
        self.idle_chances, self.eviction_chances = _chances(cycle, self._cluster, waiting)
        self._budget.spend(self._scene, waiting)
        refused = {
            name: cycle.refusals[name]
            for name in waiting
            if cycle.refusals.get(name) and name not in self.idle_chances and name not in self.eviction_chances
            if all(self._is_firm(refusal.reason) for refusal in cycle.refusals[name])
        }
        unbuilt = {name: () for name in waiting if name in cycle.admitted and not self._cluster.members(name)}
        if not (looks_further or self._scene.is_first_sight):
            self.idle_chances |= {n: c for n, c in idle.items() if n in (refused if c.refusals else unbuilt)}
            self.eviction_chances |= {n: c for n, c in evicting.items() if n in refused and c.refusals}
        elif refused or unbuilt:
            self._looked_at = self._cluster.now
            self._budget.spend(self._scene, waiting, cycles=2)
            self._look_past_obstacles(policy, refused, unbuilt)

    def _is_firm(self, reason: r.Reason) -> bool:
        """False for a job whose room is already being made, and for what the evidence may merely lack."""
        if isinstance(reason, r.Missing):
            is_absent = reason.gate == "queue" and not reason.is_named_only and self._scene.may_show_all("queue")
            return is_absent and reason.name != DEFAULT_QUEUE
        if isinstance(reason, r.QueueTreeBroken):
            return ROOT in self._cluster.queues
        return not isinstance(reason, r.AwaitingRoom)

    def _look_past_obstacles(
        self, policy: Policy, refused: Mapping[str, tuple[r.Refusal, ...]], unbuilt: Collection[str]
    ) -> None:
        """`unbuilt` groups should have been admitted, and have no pods for the config in force to place."""
        podless = [name for name in (*refused, *unbuilt) if not self._cluster.members(name)]
        queues = [self._cluster.groups[name].queue or DEFAULT_QUEUE for name in refused]
        view: Rerunnable = self._scene.replayer
        if self._fork or podless or not self._cluster.queues.keys() >= {*queues} or described_nodes(self._cluster):
            if not (self._fork and self._fork.sandbox.policy == policy):
                self._fork = _FollowingFork(self._scene)
            view = self._fork.supplied(podless, queues)
        limited = [name for name, refusals in refused.items() if quota_refusal(refusals)]
        if limited or unbuilt:
            cycle = view.scheduler.preview(without_quotas(policy), view.now, explains=False)
            for name, chance in _chances(cycle, view.cluster, [*limited, *unbuilt])[0].items():
                self.idle_chances[name] = chance._replace(refusals=refused.get(name, ()))
        queued = [name for name in refused if self._cluster.groups[name].queue in self._cluster.queues]
        unadmitted = {name for name in queued if any(each.action == "enqueue" for each in refused[name])}
        if queued and ((hindered := hindered_actions(policy, view.behaviour)) or unadmitted):
            cycle = view.scheduler.preview(free_to_evict(policy), view.now)
            for name, chance in _chances(cycle, view.cluster, queued)[1].items():
                if name in unadmitted or any(each.action in hindered for each in chance.evictions):
                    self.eviction_chances[name] = chance._replace(refusals=refused[name])


class _FollowingFork:
    """A copy that follows the cluster, in which groups that wait for admission have their pods already."""

    def __init__(self, scene: Scene) -> None:
        self.sandbox = scene.replayer.fork()
        self._supplied: dict[str, list[Task]] = {}

    def supplied(self, groups: Collection[str], queues: Iterable[str]) -> Sandbox:
        sandbox, wanted = self.sandbox, set(groups)
        sandbox.now = sandbox.cluster.now
        for name in [name for name in self._supplied if name not in wanted]:
            for pod in self._supplied.pop(name):
                sandbox.write(task.TaskDeleted, pod)
        for name in groups:
            if not sandbox.cluster.members(name):
                sandbox.supply_pods(name)
                self._supplied[name] = list(sandbox.cluster.members(name).values())
        for name in queues:
            sandbox.supply_queue(name)
        return sandbox


def _chances(cycle: Cycle, cluster: Cluster, groups: list[str]) -> tuple[dict[str, Chance], dict[str, Chance]]:
    """Of the groups that the cycle starts on idle room, and of those for which it evicts another job's pods."""
    places: dict[str | None, dict[str, str]] = {}
    for pod, node_name in (*cycle.binds.items(), *cycle.pipelined.items()):
        places.setdefault(cluster.tasks[pod].group, {})[pod] = node_name
    victims: dict[str | None, list[EvictionDecided]] = {}
    for eviction in cycle.evictions:
        if (group := cluster.tasks[eviction.beneficiary].group) != cluster.tasks[eviction.name].group:
            victims.setdefault(group, []).append(eviction)
    idle, evicting = {}, {}
    for name in groups:
        pods = [cluster.tasks[pod] for pod in places.get(name, ())]
        if not pods or is_refused_for_volumes(pods):
            continue
        if name in victims:
            preempted = (cluster.tasks[e.name].group for e in victims[name] if is_preempt(e.action))
            if not any(unknown_class(cluster, group) for group in preempted):
                evicting[name] = Chance(places[name], tuple(victims[name]))
        elif bound := {pod: node_name for pod, node_name in places[name].items() if pod in cycle.binds}:
            idle[name] = Chance(bound)
    return idle, evicting
