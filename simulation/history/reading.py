"""A stretch of a log as a scenario: the same arrivals, run times and node changes, to be scheduled again."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar

from lahar.domain import job_rules
from lahar.domain.aggregates.coverage import Coverage
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.instants import Duration, Instant
from lahar.domain.scope import WAIVERS, Scope
from lahar.domain.specs import DEFAULT_QUEUE, VOLCANO, JobSpec, PodSpec
from lahar.domain.units import counted, listed
from lahar.replay.core.assumptions import Assumption
from lahar.simulation.engine import Past
from lahar.simulation.formats.manifests import is_controlled
from lahar.simulation.history.arrivals import Arrivals, is_foreign
from lahar.simulation.history.deadlines import deadlines_in
from lahar.simulation.history.experience import Draws, Experience
from lahar.simulation.history.run_time_model import RunTimeBasis, Siblings
from lahar.simulation.history.run_times import Knowledge, RunTimes, Slot
from lahar.simulation.measures.job_metrics import JobMetrics
from lahar.simulation.scenario import SimulationScenario
from lahar.simulation.workload import Action, Apply, Run, TimedAction

_UNSEEN: Mapping[Knowledge, str] = {
    "still_running": "still running at the end",
    "cut_short": "evicted or deleted before finishing",
    "never_started": "never started",
}


_A = TypeVar("_A", bound=Action)


class _PodRecord(NamedTuple):
    run: Run
    """As far as it was observed."""
    siblings: Siblings | None
    """None for a pod that runs until it is stopped, such as a service's."""
    seen: Duration = 0
    deadline: Duration | None = None
    """The longest that it may run."""


class RecordedWorkload:
    """What arrived after a moment, and what the whole log says of how it runs."""

    def __init__(self, past: Past, arrivals: Arrivals, happened: JobMetrics, experience: Experience) -> None:
        self.happened, self.end = happened, arrivals.now
        self.run_times: Counter[Knowledge] = Counter()
        """How many pods' run times are known in each way."""
        self.guessed_jobs: set[str] = set()
        """The jobs, by UID or by name, that have a pod whose end was not seen."""
        self._past, self._arrivals, self._experience = past, arrivals, experience
        self.model = experience.run_times(arrivals.cluster, arrivals.now)
        self._start_ups, self._shut_downs = sorted(experience.start_ups), sorted(experience.shut_downs)
        self._is_real = not arrivals.cluster.scheduler.is_hypothetical or not experience.is_lahars
        self._scope = Scope(
            scheduler_names=tuple(sorted(arrivals.scheduler_names)) or (VOLCANO,), waived=tuple(WAIVERS)
        )
        self._operator_pods = dict(arrivals.admissions.pods)
        self._assumptions = list(arrivals.assumptions())
        self._pods: dict[Slot, _PodRecord] = {}
        self._note_created()
        self._note_uncreated()

    @property
    def pods(self) -> int:
        return len(self._pods)

    @property
    def is_certain(self) -> bool:
        """Whether every draw would give the same run."""
        return not (self._is_real or self.guessed_jobs)

    def bases(self) -> dict[str, RunTimeBasis]:
        """By name, what each pod's run time is drawn from. One that runs until it is stopped is left out."""
        return {
            slot.name: self.model.basis(pod.siblings, pod.seen, pod.deadline) if pod.siblings else "deadline"
            for slot, pod in self._pods.items()
            if pod.siblings or pod.deadline is not None
        }

    def scenario(self, seed: int | None = None, durations: Mapping[str, Duration] | None = None) -> SimulationScenario:
        """The seed draws what the log leaves open. Without one, each such thing is its median.

        `durations`, by the pod's name, are taken instead of a draw.
        """
        draws, arrivals, past = Draws(seed), self._arrivals, self._past
        runs: defaultdict[str, dict[str, Run]] = defaultdict(dict)
        for slot, pod in self._pods.items():
            if durations and slot.name in durations:
                pod = pod._replace(run=pod.run._replace(duration=durations[slot.name]))
            runs[slot.owner][slot.name] = self._drawn(slot, pod, draws)

        def filled(steps: Iterable[TimedAction]) -> list[TimedAction]:
            return [TimedAction(after, self._with_runs(action, runs)) for after, action in steps]

        delays = self._experience.delays()
        if seed is not None and self._is_real:
            delays = delays._replace(first_cycle=int(draws.quantile("cycle") * delays.period))
        return SimulationScenario(
            steps=filled(arrivals.steps()),
            policy=past.cluster.config.policy or arrivals.first_policy(),
            delays=delays,
            scope=self._scope,
            past=past._replace(
                orders=[self._with_runs(order, runs) for order in arrivals.standing],
                tie_seed=None if self._experience.is_lahars else seed,
            ),
            operator_pods={uid: filled(steps) for uid, steps in self._operator_pods.items()},
            evidence=arrivals.cluster,
            assumptions=self._assumptions,
            notes=arrivals.notes(),
        )

    def _drawn(self, slot: Slot, pod: _PodRecord, draws: Draws) -> Run:
        run = pod.run
        if run.duration is None and pod.siblings:
            quantile = draws.quantile("run", pod.siblings.job)
            run = run._replace(duration=self.model.run_time(pod.siblings, pod.seen, quantile, pod.deadline))
        elif run.duration is None:
            run = run._replace(duration=pod.deadline)
        if run.start_up is None and self._is_real:
            run = run._replace(start_up=draws.pick(self._start_ups, "start", slot.name))
        if run.shut_down is None and self._is_real:
            run = run._replace(shut_down=draws.pick(self._shut_downs, "stop", slot.name))
        return run

    def _with_runs(self, order: _A, runs: Mapping[str, Mapping[str, Run]]) -> _A:
        if isinstance(order, Apply) and isinstance(order.spec, JobSpec):
            return replace(order, runs=runs[order.uid or ""])
        if not (isinstance(order, Apply) and isinstance(order.spec, PodSpec)):
            return order
        times = self._arrivals.incarnations.get(order.uid or "")
        slot = times.slot if times else Slot("", order.name)
        comes_back = not is_foreign(order.spec) and (slot in self._arrivals.replaced or is_controlled(order.spec))
        return replace(order, run=runs[slot.owner][slot.name]._replace(recreated=comes_back))

    def _note_created(self) -> None:
        incarnations = self._arrivals.incarnations
        times = RunTimes(incarnations, self._experience.stalls, self.end)
        deadlines = deadlines_in(self._arrivals.cluster, self.end)
        for slot, uid in {each.slot: uid for uid, each in incarnations.items()}.items():
            (run, knowledge), job = times.run(slot), incarnations[uid].siblings
            siblings = self._experience.siblings.get(uid) if job else None
            pod = _PodRecord(run, siblings, times.seen_running(slot), deadlines.get(uid))
            self._note(slot, pod, knowledge, job and job[0])

    def _note_uncreated(self) -> None:
        arrivals, cluster = self._arrivals, self._arrivals.cluster
        owners = {slot.owner for slot in self._pods}
        for uid, (name, spec) in arrivals.job_specs.items():
            job = cluster.jobs.get(name)
            if uid in owners or not (job and job.reported and job.reported.phase in job_rules.FINISHED):
                for pod, role in job_rules.replicas(name, spec):
                    if Slot(uid, pod) not in self._pods and pod not in arrivals.finished_before:
                        record = _PodRecord(
                            Run(), Siblings(uid, role.name, name, spec.queue), 0, role.template.deadline
                        )
                        self._note(Slot(uid, pod), record, "never_started", uid)
        for uid, (name, pods) in arrivals.admissions.assumed_pods(cluster, self._scope).items():
            self._operator_pods[uid] = pods
            self._assumptions.append(Assumption(code="pods-assumed", names=(name,)))
            queue = cluster.groups[name].queue if name in cluster.groups else None
            record = _PodRecord(Run(), Siblings(name, "", name, queue or DEFAULT_QUEUE))
            for order in (order for _, order in pods if isinstance(order, Apply)):
                self._note(Slot("", order.name), record, "never_started", name)

    def _note(self, slot: Slot, pod: _PodRecord, knowledge: Knowledge, job: str | None) -> None:
        self._pods[slot] = pod
        if job and knowledge != "observed":
            self.guessed_jobs.add(job)
            if pod.siblings and self.model.basis(pod.siblings, pod.seen) == "siblings":
                knowledge = "estimated"
        if job:
            self.run_times[knowledge] += 1


def read_history(
    cluster: Cluster,
    at: Instant,
    later: Iterable[Event],
    horizon: Instant | None = None,
    experience: Experience | None = None,
) -> RecordedWorkload:
    """From a cluster at one moment, and the events that follow it. Raises LaharError if they show too little.

    What happened is measured up to the horizon. `experience` is of the time before, and learns the rest.
    """
    arrivals, happened, experience = Arrivals(cluster.copy(), at), JobMetrics(cluster, at), experience or Experience()
    for event in later:
        if horizon is not None and event.occurred_at > horizon:
            happened.close(horizon, arrivals.cluster)
        happened(event, arrivals.cluster)
        experience(event, arrivals.cluster)
        arrivals.take(event)
    happened.close(arrivals.now, arrivals.cluster)
    arrivals.require_enough()
    return RecordedWorkload(Past(cluster, at), arrivals, happened, experience)


def first_full_view(events: Iterable[tuple[int, Event]]) -> int | None:
    """The position from which a log shows what happens to pods. Before it, a snapshot shows only the survivors."""
    coverage = Coverage()
    for position, event in events:
        if isinstance(event, CoverageEstablished):
            event.apply(coverage)
            if coverage.covers("pod", "changes"):
                return position
    return None


def describe_run_times(known: Mapping[Knowledge, int]) -> list[str]:
    """What the rerun assumes, in sentences."""
    total, notes = sum(known.values()), []
    if known.get("observed", 0) < total:
        notes.append(f"The log shows the whole run time of {known.get('observed', 0):,} of {counted(total, 'pod')}.")
    if estimated := known.get("estimated"):
        notes.append(f"For {estimated:,}, it is taken from the pods of the same job and role that finished.")
    if open_ended := [f"{known[key]:,} {words}" for key, words in _UNSEEN.items() if known.get(key)]:
        notes.append(f"For the rest it is estimated from other jobs and from the pod's age: {listed(open_ended)}.")
    return notes
