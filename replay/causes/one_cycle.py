"""What one cycle of Lahar's scheduler makes of every waiting job."""

from functools import cached_property
from typing import NamedTuple

from lahar.domain import reasons as r
from lahar.domain.cluster import Cluster
from lahar.domain.instants import Instant
from lahar.domain.policy import EVICTING
from lahar.domain.resources import is_countable
from lahar.domain.vgpu import VGPU_PARTS
from lahar.replay.causes.cause import Forecast, Obstacle
from lahar.replay.causes.obstacles import Obstacles, gates
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.release_reruns import ReleaseDifference
from lahar.replay.core.rerun import Rerunnable
from lahar.replay.core.sufficiency import Sufficiency
from lahar.replay.remedies.candidate_changes import pods_needed
from lahar.replay.remedies.trials import Goal
from lahar.scheduler import Cycle

_SETTINGS = ("config-assumed", "queue-assumed")


class Outlook(NamedTuple):
    obstacles: list[Obstacle]
    forecast: Forecast | None
    assumptions: list[Assumption]


class OneCycle:
    """The scheduler runs once however many jobs are asked about, and once more if that cycle evicts."""

    def __init__(self, view: Rerunnable, now: Instant, *, has_nodes: bool) -> None:
        self.view, self.now, self._has_nodes = view, now, has_nodes
        self.obstacles = Obstacles(view)
        self._sufficiency = Sufficiency(view)

    @cached_property
    def cycle(self) -> Cycle:
        return self.view.preview(now=self.now)

    def cycle_for(self, goal: Goal) -> Cycle:
        """The obstacle of a job that evictions would make room for is what it meets when nobody is evicted."""
        forecast = self._forecasts.get(goal.group)
        gains = (forecast and forecast.evicts) or goal.group in self._awaiting_victims
        return self._without_evictions if gains else self.cycle

    def flag_behind(self, goal: Goal) -> str | None:
        fault = self.fault_of_newest(goal)
        difference = fault[0] if fault else self._sufficiency.releases.why_it_waits(goal.group)
        return difference.flag if difference else None

    def outlook(self, goal: Goal) -> Outlook:
        assumptions = list(self._sufficiency.of(goal.group))
        shows_nodes = self._has_nodes and not any(each.code == "nodes-unlisted" and each.count for each in assumptions)
        if not self._has_nodes:
            assumptions.insert(0, Assumption(code="object-unseen", names=("the sizes of the nodes",)))
        forecast, cycle = self._forecasts.get(goal.group), self.cycle_for(goal)
        if fault := self.fault_of_newest(goal):
            forecast, cycle = None, fault[1]
            assumptions.append(Assumption(code="release-assumed"))
        if forecast and forecast.move == "bind":
            if goal.pod is None or goal.pod in forecast.pods:
                pods = {pod: node for pod, node in forecast.pods.items() if goal.pod in (None, pod)}
                return Outlook([], Forecast(move="bind", pods=pods) if self._has_nodes else None, assumptions)
            forecast = None
        own, obstacles = cycle.pod_refusals.get(goal.pod or ""), []
        for refusal in gates(sorted(cycle.refusals.get(goal.group, ()), key=lambda refusal: refusal != own)):
            obstacle = self.obstacles.of(refusal)
            if gap := self._gap_behind(obstacle, goal):
                assumptions.insert(0, gap)
            elif shows_nodes or _holds_on_any_nodes(obstacle):
                obstacles.append(obstacle)
        group = self.view.cluster.groups.get(goal.group)
        if any(each.code in _SETTINGS for each in assumptions) or (group and group.expected_phase == "Pending"):
            # Something else may refuse it first.
            obstacles = [
                each.model_copy(update={"is_certain": isinstance(each.reason, r.Missing)}) for each in obstacles
            ]
        if shows_nodes and obstacles and obstacles[0].reason.shortfalls and (too_large := self._too_large(goal)):
            # It matters more than the share that happens to refuse it first, but enqueue has a word of its own.
            obstacles.insert(obstacles[0].action == "enqueue", too_large)
        return Outlook(obstacles, forecast if self._has_nodes else None, assumptions)

    def fault_of_newest(self, goal: Goal) -> tuple[ReleaseDifference, Cycle] | None:
        forecast = self._forecasts.get(goal.group)
        return self._sufficiency.releases.fault_of_newest(goal.group) if forecast and forecast.move == "bind" else None

    @cached_property
    def _without_evictions(self) -> Cycle:
        policy = self.view.policy
        actions = tuple(action for action in policy.actions if action not in EVICTING)
        return self.view.preview(policy.model_copy(update={"actions": actions}), self.now)

    @cached_property
    def _awaiting_victims(self) -> set[str | None]:
        """The jobs that get room which is left over from evictions for others. Nothing there is terminating yet."""
        cluster, cleared = self.view.cluster, {eviction.node for eviction in self.cycle.evictions}
        calm = {
            n for n in cleared if all(task.expected_status != "Releasing" for task in cluster.residents(n).values())
        }
        return {cluster.tasks[pod].group for pod, node in self.cycle.pipelined.items() if node in calm}

    @cached_property
    def _forecasts(self) -> dict[str, Forecast]:
        tasks, cycle = self.view.cluster.tasks, self.cycle
        moves: dict[tuple[str | None, str], dict[str, str]] = {(name, "admit"): {} for name in cycle.admitted}
        for eviction in cycle.evictions:
            move = "reclaim" if "reclaim" in eviction.action else "preempt"
            moves.setdefault((tasks[eviction.beneficiary].group, move), {})[eviction.name] = eviction.node
        for pod, node in cycle.binds.items():
            moves.setdefault((tasks[pod].group, "bind"), {})[pod] = node
        return {
            job: Forecast.model_validate({"move": move, "pods": pods}) for (job, move), pods in moves.items() if job
        }

    def _gap_behind(self, obstacle: Obstacle, goal: Goal) -> Assumption | None:
        """Some refusals say only that the evidence or the model lacks something."""
        cluster, reason = self.view.cluster, obstacle.reason
        short = tuple(each.resource for each in reason.shortfalls)
        if short and obstacle.limit != "capability" and not any(_is_modelled(cluster, name) for name in short):
            return Assumption(code="feature-not-modelled", names=short)
        if isinstance(reason, r.Held) and reason.by == "unmodelled":
            return Assumption(code="feature-not-modelled", names=reason.names)
        if isinstance(reason, r.Missing):
            is_listed = cluster.coverage.covers("queue" if reason.gate == "queue" else "podgroup", "complete")
            name = f"{'queue' if reason.gate == 'queue' else 'PodGroup'} {reason.name}"
            return None if is_listed and not reason.is_named_only else Assumption(code="object-unseen", names=(name,))
        if isinstance(reason, r.TooFewPods) and not (
            cluster.members(goal.group) or cluster.coverage.covers("pod", "changes")
        ):
            return Assumption(code="object-unseen", names=("its pods",))
        return None

    def _too_large(self, goal: Goal) -> Obstacle | None:
        if any(each.code == "pods-assumed" for each in self._sufficiency.of(goal.group)):
            return None
        members = self.view.cluster.members(goal.group).values()
        pods = [task for task in members if task.expected_status == "Pending" and goal.pod in (None, task.name)]
        return self.obstacles.too_large(pods, 1 if goal.pod else len(pods_needed(self.view.cluster, goal)))


def _holds_on_any_nodes(obstacle: Obstacle) -> bool:
    if obstacle.reason.shortfalls:
        return obstacle.limit == "capability" or isinstance(obstacle.reason, r.QuotaExceeded)
    return not isinstance(obstacle.reason, r.NoNode | r.GangIncomplete | r.AwaitingRoom)


def _is_modelled(cluster: Cluster, resource: str) -> bool:
    """An old vGPU device plugin offers no memory or cores on the node, and its Volcano does not look for them there."""
    if resource in VGPU_PARTS:
        return any(resource in (node.allocatable or {}) for node in cluster.nodes.values())
    return is_countable(resource)
