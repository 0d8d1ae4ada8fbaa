"""Runs a cluster forward many times, with run times and later jobs drawn from its past, and sums up the runs."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from math import inf
from statistics import median_low

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.gangs import count_ready
from lahar.domain.instants import DAY, MINUTE, Duration, Instant
from lahar.domain.job_rules import owning_job
from lahar.replay.causes.cause import Cause, Waiter
from lahar.replay.core.replayer import Replayer
from lahar.simulation.assumptions import of_scenario
from lahar.simulation.bands import spread
from lahar.simulation.history.experience import Draws, is_service
from lahar.simulation.history.reading import RecordedWorkload
from lahar.simulation.history.run_time_model import RunTimeBasis
from lahar.simulation.scenario import SimulationScenario
from lahar.simulation.starts.forecast import AwaitedJob, NoStartCode, StartForecast, StartRange
from lahar.simulation.starts.forward_run import ForwardRun, Placement, job_of
from lahar.simulation.starts.later_jobs import LaterJobs
from lahar.simulation.workload import Delete, TimedAction

_BUDGET = 18_000
"""The work of one run, in events."""
_RUNS, _CHEAP_RUNS = 9, 19
"""Either gives a range that holds four times in five. More runs make its ends steadier."""
_FEWEST_RUNS = 5
"""After these, a job that is sure to get no range is no longer followed."""
_HORIZON = 30 * DAY
_VERY_LATE = 100 * 365 * DAY
_OVERDUE = 10 * MINUTE
"""A pod that is this late in starting or in stopping is stuck."""
_MOST_AWAITED = 5


class Ensemble:
    def __init__(self, history: RecordedWorkload, later: LaterJobs, now: Replayer, waiting: Sequence[Waiter]) -> None:
        self._history, self._later, self._replayer, self._waiting = history, later, now, waiting
        cluster = self._cluster = now.cluster
        self._now = history.end
        self._stuck = {name: task for name, task in cluster.tasks.items() if _is_stuck(task, self._now)}
        # Another scheduler's batch pod will end too, and nothing says when.
        batch = (name for name, task in cluster.tasks.items() if task.spec and not is_service(task.spec))
        self._bases: dict[str, RunTimeBasis] = {**dict.fromkeys(batch, "age"), **history.bases()}
        self._running = {name for name, task in cluster.tasks.items() if task.is_allocated and name in self._bases}
        self._bases.update(dict.fromkeys(self._running & self._stuck.keys(), "age"))
        unknown = [self._bases[name] == "age" for name in self._running if cluster.tasks[name].group]
        self._is_mostly_unknown = 2 * sum(unknown) > len(unknown)
        self._unstarted = {_as_followed(cluster, job).name for job in waiting if not has_its_minimum(cluster, job.name)}
        self._known = {*cluster.jobs, *cluster.groups, *map(job_of, cluster.tasks.values())}
        scenario = self._scenario()
        self.assumptions = of_scenario(scenario if now.knows_config else replace(scenario, policy=None))

    def forecasts(self, causes: Mapping[Waiter, Cause]) -> dict[Waiter, StartForecast]:
        followed = {job: _as_followed(self._cluster, job) for job in causes}
        held_by_queue = {followed[job] for job, cause in causes.items() if cause.code.startswith("queue-")}
        jobs = list(dict.fromkeys(followed.values()))
        cleared, runs, found = self._cleared(jobs), [self._run(jobs, 0)], {}
        answer = StartForecast(at=self._now, start_assumptions=self.assumptions)
        for job in jobs:
            if (start := cleared.starts.get(job)) and start.at > self._now + _VERY_LATE // 2:
                unknown = [each for each in self._awaited(job, [cleared], job in held_by_queue) if each.basis == "age"]
                ahead, waits_for = self._ahead(job, runs), tuple(unknown[:_MOST_AWAITED])
                found[job] = answer.model_copy(
                    update={"reason_code": "history", "ahead": ahead, "waits_for": waits_for}
                )
            elif not start and cleared.is_settled and job not in runs[0].starts:
                found[job] = answer.model_copy(update={"reason_code": "never"})
        while left := [job for job in jobs if job not in found]:
            runs.append(self._run(left, len(runs)))
            found |= {job: self._sum_up(job, runs, job in held_by_queue) for job in left if _are_enough(job, runs)}
        return {job: found[followed[job]] for job in causes}

    def _scenario(self, seed: int | None = None, durations: Mapping[str, Duration] | None = None) -> SimulationScenario:
        now = self._replayer
        return replace(self._history.scenario(seed, durations), behaviour=now.behaviour, policy=now.policy)

    def _run(self, jobs: Collection[Waiter], seed: int) -> ForwardRun:
        scenario = self._scenario(seed)
        later = self._later.steps(self._now, self._history.model, Draws(seed), scenario.delays.start_up)
        return ForwardRun(jobs).play(scenario, later, _BUDGET, _HORIZON)

    def _cleared(self, jobs: Collection[Waiter]) -> ForwardRun:
        """Other jobs get out of the way at once, except that those whose ends cannot be foretold do so very late."""
        cluster = self._cluster
        durations = {
            name: _VERY_LATE * (basis == "age" and name in self._running) for name, basis in self._bases.items()
        }
        own = {job_of(cluster.tasks[job.name]) if job.kind == "pod" else job.name for job in jobs}
        others = (job for job in self._waiting if own.isdisjoint((job.name, _as_followed(cluster, job).name)))
        withdrawals = (TimedAction(0, each) for job in others for each in _withdrawal(cluster, job))
        return ForwardRun(jobs).play(self._scenario(None, durations), withdrawals, _BUDGET + 4 * len(cluster.tasks))

    def _sum_up(self, job: Waiter, runs: Sequence[ForwardRun], by_queue: bool) -> StartForecast:
        starts = [run.starts[job] for run in runs if job in run.starts]
        earliest, _ = spread([run.starts[job].at if job in run.starts else run.reached for run in runs])
        _, latest = spread([run.starts[job].at if job in run.starts else inf for run in runs])
        waits_for = list(self._awaited(job, runs, by_queue))
        code: NoStartCode | None = "far-off" if latest == inf else None
        if stuck := list(self._terminating_in_the_way(starts)):
            code, waits_for = "terminating", stuck
        elif 3 * sum(self._rests_on_a_guess(job, run) for run in runs) > len(runs):
            code, waits_for = "history", sorted(waits_for, key=lambda each: each.basis != "age")
        return StartForecast(
            at=self._now,
            start=None if code else StartRange(earliest=int(earliest), latest=int(latest)),
            reason_code=code,
            not_before=int(earliest) if code == "far-off" else None,
            ahead=self._ahead(job, runs),
            waits_for=tuple(waits_for[:_MOST_AWAITED]),
            later_jobs_ahead=median_low(sum(name not in self._known for name in _rivals(job, run)) for run in runs),
            runs=len(runs),
            runs_started=len(starts),
            start_assumptions=self.assumptions,
        )

    def _terminating_in_the_way(self, starts: Sequence[Placement]) -> Iterator[AwaitedJob]:
        """A simulated kubelet removes them at once, which the real one has failed to do."""
        for name, task in sorted(self._stuck.items()):
            runs = sum(task.node in start.nodes for start in starts)
            if task.status == "Releasing" and 2 * runs > len(starts):
                yield AwaitedJob(name=name, runs=runs, basis="age")

    def _rests_on_a_guess(self, job: Waiter, run: ForwardRun) -> bool:
        """Whether it was let in, or kept out, by pods whose ends the history does not foretell."""
        if not (start := run.starts.get(job)):
            return run.is_settled or self._is_mostly_unknown
        near = (end for end in reversed(run.ends) if end.at <= start.at and _is_near(start, end.queue, {end.node}))
        return any(self._bases.get(end.pod) == "age" for end in islice(near, 1))

    def _ahead(self, job: Waiter, runs: Sequence[ForwardRun]) -> tuple[str, ...]:
        places = defaultdict(list)
        for run in runs:
            for place, name in enumerate(each for each in _rivals(job, run) if each in self._unstarted):
                places[name].append(place)
        usual = (name for name in places if 2 * len(places[name]) > len(runs))
        return tuple(sorted(usual, key=lambda name: (median_low(places[name]), name)))

    def _awaited(self, job: Waiter, runs: Sequence[ForwardRun], by_queue: bool) -> Iterator[AwaitedJob]:
        """The most often awaited first."""
        counts, bases = Counter[str](), dict[str, RunTimeBasis]()
        for run, start in ((run, run.starts[job]) for run in runs if job in run.starts):
            ended = {
                end.job: self._bases[end.pod]
                for end in run.ends
                if end.pod in self._running and end.at <= start.at
                if end.node in start.nodes or (by_queue and end.queue == start.queue)
            }
            counts.update(ended.keys())
            bases |= ended
        for name in sorted(counts, key=lambda name: (-counts[name], name)):
            yield AwaitedJob(name=name, runs=counts[name], basis=bases[name])


def _is_stuck(task: Task, now: Instant) -> bool:
    if task.status == "Releasing" and task.releasing_since and task.spec and task.node:
        return task.releasing_since + task.spec.grace_period + _OVERDUE < now
    return task.status == "Bound" and (task.bound_at or now) + _OVERDUE < now


def _are_enough(job: Waiter, runs: Sequence[ForwardRun]) -> bool:
    if len(runs) == _RUNS and 2 * sum(run.costs.get(job, _BUDGET) for run in runs) > _RUNS * _BUDGET:
        return True
    return len(runs) == _CHEAP_RUNS or (len(runs) >= _FEWEST_RUNS and sum(job not in run.starts for run in runs) > 1)


def _is_near(start: Placement, queue: str | None, nodes: Collection[str | None]) -> bool:
    return queue == start.queue or not start.nodes.isdisjoint(nodes)


def _rivals(job: Waiter, run: ForwardRun) -> list[str]:
    """The jobs that started before it, in its queue or on its nodes."""
    start, rivals = run.starts.get(job), []
    for other in run.jobs.values():
        if start and (other.job == start.job or other.at > start.at):
            break
        if start is None or _is_near(start, other.queue, other.nodes):
            rivals.append(other.job)
    return rivals


def has_its_minimum(cluster: Cluster, name: str) -> bool:
    spec = cluster.groups[name].spec if name in cluster.groups else None
    return count_ready(cluster.members(name).values()) >= max(spec.min_member if spec else inf, 1)


def _as_followed(cluster: Cluster, job: Waiter) -> Waiter:
    """By the name that a run knows it by."""
    if job.kind != "podgroup":
        return job
    if members := cluster.members(job.name):
        return Waiter("podgroup", job_of(members[min(members)]))
    group = cluster.groups.get(job.name)
    return Waiter("podgroup", (group and owning_job(job.name, group.spec)) or job.name)


def _withdrawal(cluster: Cluster, job: Waiter) -> list[Delete]:
    """Nothing for a job that holds room."""
    members, name = cluster.members(job.name), _as_followed(cluster, job).name
    if job.kind == "workload" or any(task.is_allocated for task in members.values()):
        return []
    if job.kind != "pod" and name in cluster.jobs:
        return [Delete("vcjob", name)]
    return [*(Delete("pod", pod) for pod in sorted(members)), Delete(job.kind, job.name)]
