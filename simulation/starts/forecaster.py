"""Runs a cluster forward many times, with run times and later jobs drawn from its past."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from math import inf
from statistics import median_low

from lahar.domain.cluster import Cluster
from lahar.domain.errors import LaharError
from lahar.domain.gangs import count_ready
from lahar.domain.identity import subject
from lahar.domain.instants import DAY, SECOND, Duration
from lahar.domain.job_rules import owning_job
from lahar.replay.causes import CauseFinder
from lahar.replay.causes.cause import Waiter
from lahar.replay.causes.reports import Reports
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.moments import moment_of, part_for
from lahar.replay.core.recording import Recording
from lahar.replay.core.replayer import Replayer
from lahar.replay.core.subjects import Reference, find
from lahar.simulation.assumptions import of_scenario
from lahar.simulation.bands import spread
from lahar.simulation.history.experience import Draws, Experience, is_service
from lahar.simulation.history.reading import RecordedWorkload, read_history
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
_MOST_PODS = 15_000
_HORIZON = 30 * DAY
_NEVER = 100 * 365 * DAY
_PATIENCE = 5 * SECOND
"""For how long a scheduler may leave a job that nothing holds."""
_FEWEST_RUNS = 5
"""After these, a job that is sure to get no range is no longer followed."""
_MOST_AWAITED = 5
_PARTIAL = ("list-partial", "nodes-unlisted", "pods-unsized", "pods-unseen")


def forecast_start(
    recording: Recording,
    reference: Reference,
    at: str | int | None = None,
    uid: str | None = None,
    volcano_version: str | None = None,
) -> StartForecast:
    """Of a pod, a PodGroup or a Volcano Job. Raises LaharError."""
    with part_for(recording, at) as part:
        return StartForecaster(part, at, volcano_version).forecast(reference, uid)


def forecast_starts(
    recording: Recording, at: str | int | None = None, volcano_version: str | None = None
) -> dict[str, StartForecast]:
    """Of every waiting job, by its `subject` in `waits`."""
    with part_for(recording, at) as part:
        forecaster = StartForecaster(part, at, volcano_version)
        return {subject(*job): forecast for job, forecast in forecaster.forecasts(forecaster.waiting).items()}


class StartForecaster:
    """Of one moment. It is given no event after that."""

    def __init__(self, recording: Recording, at: str | int | None = None, volcano_version: str | None = None) -> None:
        position, self._now = moment_of(recording, at)
        self._recording = copy(recording)
        self._recording.head = recording.log.head_at(position)
        self._replayer = Replayer(self._recording, volcano_version)
        self.cluster = self._replayer.seek(position)
        self._finder = CauseFinder(self._replayer, Reports(self._recording), self._now)
        self._later = LaterJobs()

    @cached_property
    def waiting(self) -> list[Waiter]:
        return self._finder.waiting()

    def forecast(self, reference: Reference, uid: str | None = None) -> StartForecast:
        if reference.kind not in ("pod", "podgroup", "vcjob"):
            raise LaharError(f"--start is for a pod, podgroup or vcjob, not a {reference.kind}.")
        asked, groups = find(self._recording, reference, uid)[0], self.cluster.groups
        known = self.cluster.objects(asked.kind).get(asked.name)
        if not known or known.uid != asked.uid:
            return StartForecast(at=self._now, reason_code="not-waiting")
        job = Waiter("pod" if asked.kind == "pod" else "podgroup", asked.name)
        if asked.kind == "vcjob":
            owned = (name for name in sorted(groups) if asked.name in (name, owning_job(name, groups[name].spec)))
            job = next((Waiter("podgroup", name) for name in owned), Waiter("vcjob", asked.name))
        return self.forecasts([job])[job]

    def forecasts(self, jobs: Iterable[Waiter]) -> dict[Waiter, StartForecast]:
        """The jobs share their runs, so many cost little more than one."""
        refused = {job: self._refused(job) for job in jobs}
        asked = {job: _as_followed(self.cluster, job) for job, code in refused.items() if not code}
        found = self._forecasts(list(dict.fromkeys(asked.values()))) if asked else {}
        return {
            job: StartForecast(at=self._now, reason_code=code) if code else found[asked[job]]
            for job, code in refused.items()
        }

    def _refused(self, job: Waiter) -> NoStartCode | None:
        if not self._finder.waits(job) or (job.kind == "podgroup" and _has_its_minimum(self.cluster, job.name)):
            return "not-waiting"
        if len(self.cluster.tasks) > _MOST_PODS:
            return "too-large"
        is_shown = job.name in self.cluster.objects(job.kind) or self.cluster.members(job.name)
        if job.kind == "workload" or not (is_shown and self._history):
            return "evidence"
        if any(each.code in _PARTIAL and each.affects == "anything" for each in self._assumptions):
            return "evidence"
        return "unexplained" if self._is_unexplained(job) else None

    def _is_unexplained(self, job: Waiter) -> bool:
        """Whether Lahar's scheduler would have served it by now. Whatever holds it, a simulation does not have."""
        if not _is_free(self._finder, job):
            return False
        if not self.cluster.coverage.follows("pod"):
            return True
        cluster, finder = self._earlier
        return job.name in cluster.objects(job.kind) and finder.waits(job) and _is_free(finder, job)

    @cached_property
    def _earlier(self) -> tuple[Cluster, CauseFinder]:
        at = self._now - _PATIENCE
        replayer = self._replayer.at(min(self._recording.log.position_at(at), self.cluster.position))
        return replayer.cluster, CauseFinder(replayer, Reports(self._recording), at)

    @cached_property
    def _history(self) -> RecordedWorkload | None:
        position = self._recording.head.position
        experience = Experience.until(self._recording, position, self._later, counts_every_end=True)
        try:
            return read_history(self._recording.state(position), self._now, (), experience=experience)
        except LaharError:
            return None

    @cached_property
    def _assumptions(self) -> tuple[Assumption, ...]:
        return of_scenario(self._scenario())

    @cached_property
    def _bases(self) -> Mapping[str, RunTimeBasis]:
        """Another scheduler's batch pod will end too, and nothing says when."""
        assert self._history
        batch = (name for name, task in self.cluster.tasks.items() if task.spec and not is_service(task.spec))
        return {**dict.fromkeys(batch, "age"), **self._history.bases()}

    def _scenario(self, seed: int | None = None, durations: Mapping[str, Duration] | None = None) -> SimulationScenario:
        assert self._history
        scenario = replace(self._history.scenario(seed, durations), behaviour=self._replayer.behaviour)
        return replace(scenario, policy=self._replayer.policy) if self._replayer.knows_config else scenario

    def _forecasts(self, jobs: Sequence[Waiter]) -> dict[Waiter, StartForecast]:
        cleared, runs = self._cleared(jobs), [self._run(jobs, 0)]
        codes: dict[Waiter, NoStartCode] = {}
        for job in jobs:
            if (start := cleared.starts.get(job)) and start.at > self._now + _NEVER // 2:
                codes[job] = "history"
            elif not start and cleared.is_settled and job not in runs[0].starts:
                codes[job] = "never"
        found = {job: self._without_range(job, code, cleared, runs[0]) for job, code in codes.items()}
        while followed := [job for job in jobs if job not in found]:
            runs.append(self._run(followed, len(runs)))
            found |= {job: self._from_runs(job, runs) for job in followed if _are_enough(job, runs)}
        return found

    def _run(self, jobs: Collection[Waiter], seed: int) -> ForwardRun:
        assert self._history
        scenario = self._scenario(seed)
        later = self._later.steps(self._now, self._history.model, Draws(seed), scenario.delays.start_up)
        return ForwardRun(jobs).play(scenario, later, _BUDGET + len(self.cluster.tasks), _HORIZON)

    def _cleared(self, jobs: Collection[Waiter]) -> ForwardRun:
        """Other jobs get out of the way at once, except that those whose ends cannot be foretold do so very late."""
        running = {name for name, task in self.cluster.tasks.items() if task.is_allocated}
        durations = {name: _NEVER * (basis == "age" and name in running) for name, basis in self._bases.items()}
        own = {job.name for job in jobs} | {job_of(self.cluster.tasks[job.name]) for job in jobs if job.kind == "pod"}
        others = (job for job in self.waiting if _as_followed(self.cluster, job).name not in own)
        withdrawals = (TimedAction(0, each) for job in others for each in _withdrawal(self.cluster, job))
        budget = _BUDGET + 6 * len(self.cluster.tasks)
        return ForwardRun(jobs).play(self._scenario(durations=durations), withdrawals, budget)

    @cached_property
    def _waiting_names(self) -> set[str]:
        unstarted = (job for job in self.waiting if not _has_its_minimum(self.cluster, job.name))
        return {_as_followed(self.cluster, job).name for job in unstarted}

    def _without_range(self, job: Waiter, code: NoStartCode, cleared: ForwardRun, run: ForwardRun) -> StartForecast:
        answer = StartForecast(at=self._now, reason_code=code, start_assumptions=self._assumptions)
        if code == "never":
            return answer
        unknown = (each for each in self._awaited(job, [cleared]) if each.basis == "age")
        return answer.model_copy(update={"waits_for": tuple(unknown)[:_MOST_AWAITED], "ahead": self._ahead(job, [run])})

    def _from_runs(self, job: Waiter, runs: Sequence[ForwardRun]) -> StartForecast:
        earliest, _ = spread([run.starts[job].at if job in run.starts else run.reached for run in runs])
        _, latest = spread([run.starts[job].at if job in run.starts else inf for run in runs])
        code: NoStartCode | None = None
        if 3 * sum(self._rests_on_a_guess(job, run) for run in runs) > len(runs):
            code = "history"
        elif latest == inf:
            code = "far-off"
        later = [sum(name not in self._known_jobs for name in _rivals(job, run)) for run in runs]
        return StartForecast(
            at=self._now,
            start=None if code else StartRange(earliest=int(earliest), latest=int(latest)),
            reason_code=code,
            not_before=int(earliest) if code == "far-off" else None,
            ahead=self._ahead(job, runs),
            waits_for=tuple(self._awaited(job, runs))[:_MOST_AWAITED],
            later_jobs_ahead=median_low(later),
            runs=len(runs),
            runs_started=sum(job in run.starts for run in runs),
            start_assumptions=self._assumptions,
        )

    @cached_property
    def _known_jobs(self) -> set[str]:
        return {*self.cluster.jobs, *self.cluster.groups, *map(job_of, self.cluster.tasks.values())}

    @cached_property
    def _is_mostly_guessed(self) -> bool:
        running = [
            self._bases.get(name) for name, task in self.cluster.tasks.items() if task.is_allocated and task.group
        ]
        return 2 * running.count("age") > len(running) - running.count(None)

    def _rests_on_a_guess(self, job: Waiter, run: ForwardRun) -> bool:
        """Whether it was let in by a pod whose end the history does not foretell, or that was never seen to end."""
        if not (start := run.starts.get(job)):
            return run.is_settled or self._is_mostly_guessed
        last = next(
            (end for end in reversed(run.ends) if end.at <= start.at and _is_near(start, end.queue, {end.node})), None
        )
        return last is not None and self._bases.get(last.pod) == "age"

    def _ahead(self, job: Waiter, runs: Sequence[ForwardRun]) -> tuple[str, ...]:
        times = defaultdict(list)
        for run in runs:
            for place, name in enumerate(each for each in _rivals(job, run) if each in self._waiting_names):
                times[name].append(place)
        usual = (name for name, places in times.items() if 2 * len(places) > len(runs))
        return tuple(sorted(usual, key=lambda name: (median_low(times[name]), name)))

    def _awaited(self, job: Waiter, runs: Sequence[ForwardRun]) -> Iterator[AwaitedJob]:
        """The most often awaited first."""
        counts, bases = Counter[str](), dict[str, RunTimeBasis]()
        by_queue = self._is_held_by_its_queue(job)
        for run, start in ((run, run.starts[job]) for run in runs if job in run.starts):
            ended = {
                end.job: self._bases[end.pod]
                for end in run.ends
                if end.at <= start.at and (end.node in start.nodes or (by_queue and end.queue == start.queue))
                if end.pod in self._bases and end.pod in self.cluster.tasks and self.cluster.tasks[end.pod].is_allocated
            }
            counts.update(ended.keys())
            bases |= ended
        for name in sorted(counts, key=lambda name: (-counts[name], name)):
            yield AwaitedJob(name=name, runs=counts[name], basis=bases[name])

    def _is_held_by_its_queue(self, job: Waiter) -> bool:
        asked = self._asked_as.get(job, job)
        return any(each.code.startswith("queue-") for each in self._finder.cause_without_flag(asked).obstacles)

    @cached_property
    def _asked_as(self) -> dict[Waiter, Waiter]:
        return {_as_followed(self.cluster, job): job for job in self.waiting}


def _are_enough(job: Waiter, runs: Sequence[ForwardRun]) -> bool:
    if len(runs) == _RUNS and 2 * sum(run.costs.get(job, _BUDGET) for run in runs) > _RUNS * _BUDGET:
        return True
    return len(runs) == _CHEAP_RUNS or (len(runs) >= _FEWEST_RUNS and sum(job not in run.starts for run in runs) > 1)


def _is_free(finder: CauseFinder, job: Waiter) -> bool:
    cause = finder.cause_without_flag(job)
    return not cause.obstacles and cause.code not in ("none", "victims-terminating")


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


def _has_its_minimum(cluster: Cluster, name: str) -> bool:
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
