"""Running the scheduler on a copy of a cluster until a job starts or nothing more happens."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from lahar.domain.cluster import Cluster
from lahar.domain.events.decisions import EvictionDecided
from lahar.domain.events.task import TaskStarted
from lahar.domain.gangs import count_ready
from lahar.domain.outcomes import successes
from lahar.domain.reasons import Refusal
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.remedies.changes import Change

_MOST_CYCLES = 5


class Goal(NamedTuple):
    """That a group reaches its minimum, or gains a pod if it has that already. With `pod`, that this pod is bound."""

    group: str
    pod: str | None = None
    is_admission: bool = False
    """Nothing is known of its pods, so being admitted is as far as it can be followed."""


class TrialResult(NamedTuple):
    starts: bool
    binds: dict[str, str]
    """Of the group's own pods."""
    evictions: list[EvictionDecided]
    """Those made for the group's pods."""
    refusals: tuple[Refusal, ...]
    """Those that remain at the end."""
    other_victims: tuple[str, ...] = ()
    """Pods that were evicted for other jobs meanwhile."""

    @property
    def victims(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(eviction.name for eviction in self.evictions))


class _Step(NamedTuple):
    """One cycle of a trial."""

    binds: dict[str | None, dict[str, str]]
    """By PodGroup."""
    evictions: list[tuple[str | None, EvictionDecided]]
    """Each with the PodGroup that it was for."""
    started: set[str]
    """The groups that have gained a pod in the trial, and have their minimum."""
    admitted: set[str]

    def reaches(self, goal: Goal) -> bool:
        if goal.pod:
            return goal.pod in self.binds.get(goal.group, ())
        return goal.group in (self.admitted if goal.is_admission else self.started)


class TrialRun:
    """What happens after some changes, if nothing arrives and only terminating or evicted pods end.

    It runs only as far as it is asked to, and answers for any job. The trials of a sandbox take turns on one copy
    of it, whose scheduler stays warm.
    """

    def __init__(self, sandbox: Sandbox, change: Callable[[Sandbox], Sequence[Change]]) -> None:
        self._sandbox, self._change = sandbox, change
        self.changes: tuple[Change, ...] = ()
        self._steps: list[_Step] = []
        self._refusals: Mapping[str, tuple[Refusal, ...]] = {}
        self._is_over = False

    def result(self, goal: Goal) -> TrialResult:
        if not (self._is_over or any(step.reaches(goal) for step in self._steps)):
            self._run_until(goal)
        binds: dict[str, str] = {}
        evictions: list[EvictionDecided] = []
        others: dict[str, None] = {}
        for step in self._steps:
            binds |= step.binds.get(goal.group, {})
            evictions += [eviction for group, eviction in step.evictions if group == goal.group]
            others |= {eviction.name: None for group, eviction in step.evictions if group != goal.group}
            if step.reaches(goal):
                return TrialResult(True, binds, evictions, (), tuple(others))
        return TrialResult(False, binds, evictions, self._refusals.get(goal.group, ()), tuple(others))

    @cached_property
    def placed_at_once(self) -> set[str]:
        """The groups that start whole on idle room. Finding them needs none of the evictions for other jobs."""
        with (scratch := self._free_scratch()).trial():
            self._change(scratch)
            _supply_rivals(scratch)
            cycle = scratch.scheduler.preview(scratch.policy, scratch.now, until="allocate", explains=False)
            return set() if cycle.evictions else set(_placed_whole(scratch.cluster, cycle.binds))

    @property
    def _under_way(self) -> "dict[TrialRun, Generator[_Step, None, None]]":
        return self._sandbox.once("trial under way", dict)

    def _free_scratch(self) -> Sandbox:
        while self._under_way:
            self._under_way.popitem()[1].close()
        return self._sandbox.once("scratch", self._sandbox.fork)

    def _run_until(self, goal: Goal) -> None:
        if self not in self._under_way:
            self._under_way[self] = self._from_the_start(self._free_scratch())
        for step in self._under_way[self]:
            if step.reaches(goal):
                return

    def _from_the_start(self, scratch: Sandbox) -> Generator[_Step, None, None]:
        with scratch.trial():
            self.changes, self._steps = tuple(self._change(scratch)), []
            for step in _cycles(scratch):
                self._steps.append(step)
                yield step
            self._refusals, self._is_over = scratch.scheduler.preview(scratch.policy, scratch.now).refusals, True


def run_trial(sandbox: Sandbox, goal: Goal) -> TrialResult:
    """With nothing changed. The sandbox stays as it is."""
    return sandbox.once("trial", lambda: TrialRun(sandbox, lambda _: ())).result(goal)


def _cycles(sandbox: Sandbox) -> Iterator[_Step]:
    cluster, gained = sandbox.cluster, set[str | None]()
    for _ in range(_MOST_CYCLES):
        _supply_rivals(sandbox)
        cycle = sandbox.scheduler.decide(sandbox.policy, sandbox.now, explains=False)
        binds: dict[str | None, dict[str, str]] = {}
        for pod, node in cycle.binds.items():
            binds.setdefault(cluster.tasks[pod].group, {})[pod] = node
        gained.update(binds)
        evictions = [(cluster.tasks[each.beneficiary].group, each) for each in cycle.evictions]
        sandbox.apply([*cycle.events, *successes(cycle.events, cycle.read, sandbox.now)])
        started = {name for name in gained if name and _has_minimum(cluster, name)}
        admitted = {name for name, group in cluster.groups.items() if group.expected_phase != "Pending"}
        yield _Step(binds, evictions, started, admitted)
        for pod in cycle.binds:
            sandbox.write(TaskStarted, cluster.tasks[pod])
        if not (sandbox.finish_terminations() or cycle.binds or cycle.admitted or cycle.ungated):
            break


def _supply_rivals(sandbox: Sandbox) -> None:
    """Jobs that this cycle admits get their pods at once, as the goal's has, or they would never compete with it."""
    cluster = sandbox.cluster
    if any(group.expected_phase == "Pending" and not cluster.members(name) for name, group in cluster.groups.items()):
        until = "enqueue" if sandbox.policy.actions.count("enqueue") == 1 else None
        for name in sandbox.scheduler.preview(sandbox.policy, sandbox.now, until=until, explains=False).admitted:
            sandbox.supply_pods(name)


def _placed_whole(cluster: Cluster, binds: Mapping[str, str]) -> Iterator[str]:
    for name in {cluster.tasks[pod].group or "" for pod in binds}:
        if binds.keys() >= (pods := cluster.members(name)).keys() and len(pods) >= _minimum(cluster, name):
            yield name


def _has_minimum(cluster: Cluster, name: str) -> bool:
    return count_ready(cluster.members(name).values()) >= _minimum(cluster, name)


def _minimum(cluster: Cluster, name: str) -> int:
    group = cluster.groups.get(name)
    return group.spec.min_member if group and group.spec else 1
