"""From the scheduler's refusals, which are about one pod, to what the whole job asks for and who has it."""

from collections.abc import Sequence
from functools import partial

from lahar.domain import reasons as r
from lahar.domain.aggregates.task import Task
from lahar.domain.gangs import count_ready
from lahar.domain.instants import Instant
from lahar.domain.resources import PODS, Resources, total
from lahar.domain.units import by_importance
from lahar.replay.causes.cause import Obstacle
from lahar.replay.causes.obstacles import Obstacles, gates
from lahar.replay.causes.wording import describe_with_figures
from lahar.replay.core.relaxed_policy import without_overcommit, without_quotas
from lahar.replay.core.rerun import Rerunnable
from lahar.replay.remedies.candidate_changes import pods_needed
from lahar.replay.remedies.trials import Goal
from lahar.replay.why.explanation import Blocker
from lahar.replay.why.holders import holders_of
from lahar.scheduler import Cycle


class RefusedJob:
    """One job's refusals in one cycle."""

    def __init__(self, view: Rerunnable, cycle: Cycle, goal: Goal) -> None:
        self.view, self.goal = view, goal
        self._cluster, self._cycle = view.cluster, cycle
        self.refusals = cycle.refusals.get(goal.group, ())
        self.needed = pods_needed(self._cluster, goal)
        group = self._cluster.groups.get(goal.group)
        self._ready = count_ready(self._cluster.members(goal.group).values())
        self.has_minimum = bool(group and group.spec and self._ready >= group.spec.min_member)
        self.placed = self._placed()

    def further(self, met: Sequence[Obstacle], now: Instant) -> list[tuple["RefusedJob", Obstacle]]:
        """A cycle names only the first quota that refuses a job. These are the gates that it would meet next."""
        reasons, policy = [each.reason for each in met if each.limit != "reported"], self.view.policy
        view = self.view
        found: list[tuple[RefusedJob, Obstacle]] = []
        if any(isinstance(reason, r.ClusterFull) for reason in reasons):
            found += self._met_in(view.preview(without_overcommit(policy), now), r.QueueLimit)
        if reasons and all(isinstance(reason, r.ClusterFull | r.QueueLimit | r.QueueOverused) for reason in reasons):
            unlimited = view.once("unlimited", lambda: without_quotas(policy))
            found += self._met_in(view.scheduler.preview(unlimited, now, only=self.goal.group), r.NoNode)
        return found

    def _met_in(self, cycle: Cycle, gate: type[r.Reason]) -> list[tuple["RefusedJob", Obstacle]]:
        view = self.view
        other = RefusedJob(view, cycle, self.goal)
        refusals = [refusal for refusal in gates(other.refusals) if isinstance(refusal.reason, gate)]
        return [(other, view.once("obstacles", lambda: Obstacles(view)).of(refusal)) for refusal in refusals[:1]]

    def blockers(self, obstacle: Obstacle) -> list[Blocker]:
        """One for each resource, scarcest first."""
        whole = self.for_whole_job(obstacle)
        reason, text = whole.reason, describe_with_figures(obstacle if isinstance(whole.reason, r.NoNode) else whole)
        blocker = partial(Blocker, gate=reason.gate, action=obstacle.action, reason=text)
        if isinstance(reason, r.TooFewPods | r.GangIncomplete):
            return [blocker(resource=PODS, needed=reason.needs, available=reason.has)]
        found = []
        for short in reason.shortfalls:
            holders, ahead = holders_of(self.view, self._cycle, obstacle, short, self.goal.group, self.needed)
            found.append(
                blocker(
                    resource=short.resource,
                    needed=short.needed,
                    available=max(short.available, 0),
                    holders=holders,
                    ahead=ahead,
                    terms=short.terms,
                )
            )
        return found or [blocker()]

    def for_whole_job(self, obstacle: Obstacle) -> Obstacle:
        """What the job's other pods had taken when this one was refused is given back to the gate."""
        reason, shortfalls = obstacle.reason, list(obstacle.reason.shortfalls)
        if obstacle.action != "enqueue" and isinstance(reason, r.QueueLimit | r.QueueOverused | r.NoNode):
            asked, placed = total(task.request for task in self.needed), total(task.request for task in self.placed)
            widened = [_widened(s, asked, placed, is_queues=isinstance(reason, r.QueueOverused)) for s in shortfalls]
            shortfalls = [short for short in widened if short.needed > max(short.available, 0)] or shortfalls
        shortfalls.sort(key=lambda short: by_importance(short.resource))
        return obstacle.model_copy(update={"reason": reason.model_copy(update={"shortfalls": tuple(shortfalls)})})

    def _placed(self) -> list[Task]:
        """The pods that found room in a turn that was then undone."""
        turn = [refusal for refusal in self.refusals if refusal.action == "allocate"]
        counts = [
            e.reason.has - self._ready for e in turn if isinstance(e.reason, r.GangIncomplete) and not e.reason.role
        ]
        count = min(max([*counts, 0]), len(self.needed) - 1)
        refused = {refusal.pod for refusal in turn}
        return sorted(self.needed, key=lambda task: task.name in refused)[:count]


def _widened(short: r.Shortfall, asked: Resources, placed: Resources, *, is_queues: bool) -> r.Shortfall:
    """An overused queue's shortfall is of all its jobs together."""
    returned, needed = placed.get(short.resource, 0), asked.get(short.resource, 0)
    return r.Shortfall(
        resource=short.resource,
        needed=needed if is_queues else max(needed, short.needed + returned),
        available=short.available + returned,
        terms={name: amount + returned * (name == "allocated") for name, amount in short.terms.items()},
    )
