"""The search: try the changes that the refusals point to, cheapest first, then make each as small as will do."""

import heapq
from collections.abc import Collection, Hashable, Iterator
from functools import cached_property, partial
from itertools import count
from typing import NamedTuple, TypeAlias

from lahar.domain.cluster import Cluster
from lahar.domain.gangs import is_ready
from lahar.domain.reasons import NoVictims, Refusal
from lahar.domain.resources import total
from lahar.replay.core.assumptions import blocking
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.core.sufficiency import Sufficiency
from lahar.replay.remedies.candidate_changes import BlockedJob, Candidate
from lahar.replay.remedies.changes import COSTS, MORE_CAPACITY, Change, ChangeKind, GangToBreak, Remedy
from lahar.replay.remedies.config_changes import config_changes
from lahar.replay.remedies.job_changes import job_changes
from lahar.replay.remedies.limit_changes import limit_changes
from lahar.replay.remedies.queue_changes import queue_changes
from lahar.replay.remedies.room_changes import room_changes
from lahar.replay.remedies.trials import Goal, TrialResult, TrialRun, run_trial
from lahar.replay.remedies.volume_changes import volume_changes

_MOST_CHANGES = 4
_MOST_PRUNED = 8
_TRIALS = range(8, 60)
"""How many plans are tried: the fewest on a large cluster, where each takes longest."""
_OBJECTS_TRIED = 40_000
_OBJECTS_FOR_ALTERNATIVES = 15_000
"""Past this much work, one remedy is enough."""

_Plan: TypeAlias = tuple[tuple[Candidate, int], ...]


class _TriedPlan(NamedTuple):
    changes: tuple[Change, ...]
    outcome: TrialResult


def find_remedies(
    sandbox: Sandbox,
    group: str,
    limit: int = 3,
    *,
    pod: str | None = None,
    kinds: Collection[ChangeKind] | None = None,
    evicting: bool | None = None,
) -> list[Remedy]:
    """Ways to start a group, or one of its pods, smallest first. Empty if it starts as things are, or none is found.

    `kinds` limits what may be changed, but a stuck job in the way is always pointed out.
    `evicting` asks for remedies that do, or do not, evict for it.
    """
    if not sandbox.cluster.members(group):
        sandbox = sandbox.fork()
        sandbox.supply_pods(group)
    goal = Goal(group, pod, is_admission=not sandbox.cluster.members(group))
    search = _Search(sandbox, goal, kinds, evicting)
    return [_remedy(sandbox, goal, tried) for tried in search.remedies(limit)]


def known_remedy(
    sandbox: Sandbox, goal: Goal, kinds: Collection[ChangeKind] = COSTS.keys(), evicting: bool | None = None
) -> Remedy | None:
    """A change that was found for another job in this sandbox, and whose trial starts this one too."""
    for trial in _common_remedies(sandbox).values() if sandbox.cluster.members(goal.group) else ():
        outcome, changes = trial.result(goal), trial.changes
        if outcome.starts and evicting in (None, bool(outcome.evictions)) and all(c.kind in kinds for c in changes):
            return None if run_trial(sandbox, goal).starts else _remedy(sandbox, goal, _TriedPlan(changes, outcome))
    return None


def _common_remedies(sandbox: Sandbox) -> dict[Hashable, TrialRun]:
    return sandbox.once("common remedies", dict)


def _remedy(sandbox: Sandbox, goal: Goal, tried: _TriedPlan) -> Remedy:
    changes, outcome = tried
    anyway = {*run_trial(sandbox, goal).other_victims, *outcome.victims}
    others = tuple(pod for pod in outcome.other_victims if pod not in anyway)
    assumed = sandbox.once("sufficiency", lambda: Sufficiency(sandbox)).of(goal.group)
    return Remedy(
        changes=changes,
        binds=outcome.binds,
        evicts=outcome.victims,
        also_evicts=others,
        broken_gangs=tuple(_broken_gangs(sandbox.cluster, dict.fromkeys((*outcome.victims, *others)))),
        assumptions=tuple(blocking(assumed, evicting=bool(outcome.evictions))),
    )


def _broken_gangs(cluster: Cluster, victims: Collection[str]) -> Iterator[GangToBreak]:
    for name in dict.fromkeys(cluster.tasks[pod].group for pod in victims if pod in cluster.tasks):
        group, pods = cluster.groups.get(name or ""), cluster.members(name or "").values()
        ready = [task for task in pods if is_ready(task)]
        left = [task for task in ready if task.name not in victims]
        stranded = total(task.request for task in left if task.is_allocated)
        if group and group.spec and stranded and len(left) < group.spec.min_member <= len(ready):
            yield GangToBreak(podgroup=group.name, left=len(left), min_member=group.spec.min_member, stranded=stranded)


class _Search:
    def __init__(self, base: Sandbox, goal: Goal, kinds: Collection[ChangeKind] | None, evicting: bool | None) -> None:
        self._base, self._goal, self._evicting = base, goal, evicting
        self._kinds = {"delete", *(COSTS if kinds is None else kinds)}
        self._trials: dict[_Plan, TrialRun] = {}
        """All but the one with nothing changed."""

    def remedies(self, limit: int) -> list[_TriedPlan]:
        size = self._base.size
        budget = min(max(_OBJECTS_TRIED // size, _TRIALS.start), _TRIALS.stop)
        solved: list[_Plan] = []
        order, seen = count(1), set()
        # Each plan waits with the refusals that it was made to lift.
        plans: list[tuple[int, int, _Plan, Hashable]] = [(0, 0, (), None)]
        while plans and budget and len(solved) < limit:
            if solved and (len(self._trials) + 1) * size > _OBJECTS_FOR_ALTERNATIVES:
                break
            _, _, plan, before = heapq.heappop(plans)
            if _keys(plan) in seen or any(_keys(known) <= _keys(plan) for known in solved):
                continue
            # When deleting what is stale is enough, the cluster lacks no capacity.
            if any(_kinds(known) == {"delete"} for known in solved) and _kinds(plan) & MORE_CAPACITY:
                continue
            seen.add(_keys(plan))
            budget -= 1
            if not plan and self.attempt(plan).outcome.starts:
                return []
            if self._succeeds(plan):
                solved.append(self._minimised(plan))
            elif len(plan) < _MOST_CHANGES and _gist(refusals := self.attempt(plan).outcome.refusals) != before:
                for longer in self._extensions(plan, refusals):
                    heapq.heappush(plans, (_cost(longer), next(order), longer, _gist(refusals)))
        for plan in filter(_is_common, solved):
            _common_remedies(self._base)[_steps(plan)] = self._trial(plan)
        return [self.attempt(plan) for plan in sorted(solved, key=self._size)]

    def _size(self, plan: _Plan) -> float:
        """Among like changes, the one that goes least far and evicts fewest."""
        steps = sum(step for candidate, step in plan if candidate.kind in ("wait", "add-nodes", "share"))
        return _cost(plan) + (steps + len(self.attempt(plan).outcome.evictions)) / 4

    def _extensions(self, plan: _Plan, refusals: tuple[Refusal, ...]) -> Iterator[_Plan]:
        sandbox = self._base.fork() if plan else self._base
        _apply(plan, sandbox)
        blocked = BlockedJob(sandbox, self._goal, refusals)
        of_room = partial(room_changes, kinds=self._kinds)
        for source in (queue_changes, limit_changes, config_changes, job_changes, volume_changes, of_room):
            for candidate in source(blocked):
                if candidate.key not in _keys(plan) and candidate.kind in self._kinds:
                    yield (*plan, (candidate, candidate.steps - 1))

    def _minimised(self, plan: _Plan) -> _Plan:
        for part in plan[:-1]:
            if self._succeeds(without := tuple(other for other in plan if other is not part)):
                plan = without
        for index in range(len(plan)):
            plan = self._singled_out(self._pruned(self._smallest_step(plan, index), index), index)
        return plan

    def _smallest_step(self, plan: _Plan, index: int) -> _Plan:
        """A small step is the likeliest to do, so it doubles from 0 before the range is halved."""
        candidate, high = plan[index]
        low = 0
        while low < high:
            step = min(low * 2, (low + high) // 2)
            if self._succeeds(_with(plan, index, candidate, step)):
                high = step
            else:
                low = step + 1
        return _with(plan, index, candidate, high)

    def _pruned(self, plan: _Plan, index: int) -> _Plan:
        """The last item of a list was needed. Some of those before it may not be."""
        for item in reversed(range(plan[index][1] if plan[index][1] <= _MOST_PRUNED else 0)):
            candidate, step = plan[index]
            if candidate.without and self._succeeds(fewer := _with(plan, index, candidate.without(item), step - 1)):
                plan = fewer
        return plan

    def _singled_out(self, plan: _Plan, index: int) -> _Plan:
        """One item further down a list may do what several at its head do together."""
        candidate, step = plan[index]
        for _ in range(min(candidate.steps - 1, _MOST_PRUNED) if step else 0):
            if not candidate.without:
                break
            candidate = candidate.without(0)
            if self._succeeds(single := _with(plan, index, candidate, 0)):
                return single
        return plan

    @cached_property
    def _others_evict(self) -> bool:
        """Then that is most of what a whole trial costs."""
        return bool(run_trial(self._base, self._goal).other_victims)

    def _succeeds(self, plan: _Plan) -> bool:
        if plan and not self._evicting and self._others_evict and self._goal.group in self._trial(plan).placed_at_once:
            return True
        outcome = self.attempt(plan).outcome
        return outcome.starts and self._evicting in (None, bool(outcome.evictions))

    def attempt(self, plan: _Plan) -> _TriedPlan:
        if not plan:
            return _TriedPlan((), run_trial(self._base, self._goal))
        trial = self._trial(plan)
        outcome = trial.result(self._goal)
        return _TriedPlan(trial.changes, outcome)

    def _trial(self, plan: _Plan) -> TrialRun:
        if plan not in self._trials:
            trial = TrialRun(self._base, partial(_apply, plan))
            self._trials[plan] = self._base.once(("trial", _steps(plan)), lambda: trial) if _is_common(plan) else trial
        return self._trials[plan]


def _apply(plan: _Plan, sandbox: Sandbox) -> tuple[Change, ...]:
    return tuple(candidate.apply(sandbox, step) for candidate, step in plan)


def _with(plan: _Plan, index: int, candidate: Candidate, step: int) -> _Plan:
    return *plan[:index], (candidate, step), *plan[index + 1 :]


def _is_common(plan: _Plan) -> bool:
    return all(candidate.is_common for candidate, _ in plan)


def _steps(plan: _Plan) -> Hashable:
    return tuple((candidate.key, step) for candidate, step in plan)


def _keys(plan: _Plan) -> frozenset[tuple[ChangeKind, str]]:
    return frozenset(candidate.key for candidate, _ in plan)


def _kinds(plan: _Plan) -> set[ChangeKind]:
    return {candidate.kind for candidate, _ in plan}


def _cost(plan: _Plan) -> int:
    return sum(COSTS[candidate.kind] for candidate, _ in plan)


def _gist(refusals: tuple[Refusal, ...]) -> Hashable:
    """A change that leaves this as it was got the job no further, so nothing is built on it."""
    return frozenset(
        (refusal.gist, tuple(refusal.reason.vetoed) if isinstance(refusal.reason, NoVictims) else ())
        for refusal in refusals
    )
