"""A stretch of a log as a scenario: the same arrivals, run times and node changes, to be scheduled again."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from lahar.domain import job_rules
from lahar.domain.aggregates.coverage import Coverage
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.instants import Instant
from lahar.domain.scope import WAIVERS, Scope
from lahar.domain.specs import VOLCANO, JobSpec, PodSpec
from lahar.domain.units import counted, listed
from lahar.replay.core.assumptions import Assumption
from lahar.simulation.engine import Past
from lahar.simulation.formats.manifests import is_controlled
from lahar.simulation.history.arrivals import Arrivals, is_foreign
from lahar.simulation.history.run_times import Knowledge, RunTimes
from lahar.simulation.measures.job_metrics import JobMetrics
from lahar.simulation.scenario import SimulationScenario
from lahar.simulation.workload import Apply, Run, TimedAction

_UNSEEN: Mapping[Knowledge, str] = {
    "still_running": "still running at the end",
    "cut_short": "evicted or deleted before finishing",
    "never_started": "never started",
}


class RecordedWorkload(NamedTuple):
    scenario: SimulationScenario
    happened: JobMetrics
    end: Instant
    run_times: Counter[Knowledge]
    """How many pods' run times are known in each way."""
    guessed_jobs: set[str]
    """The jobs, by UID or by name, that have a pod whose end was not seen."""


def read_history(
    cluster: Cluster, at: Instant, later: Iterable[Event], horizon: Instant | None = None
) -> RecordedWorkload:
    """From a cluster at one moment, and the events that follow it. Raises LaharError if they show too little.

    What happened is measured up to the horizon. Run times are taken from the whole log.
    """
    arrivals = Arrivals(cluster.copy(), at)
    happened = JobMetrics(cluster, at)
    for event in later:
        if horizon is not None and event.occurred_at > horizon:
            happened.close(horizon, arrivals.cluster)
        happened(event, arrivals.cluster)
        arrivals.take(event)
    happened.close(arrivals.now, arrivals.cluster)
    arrivals.require_enough()
    filler = _RunFiller(arrivals)
    scope = Scope(scheduler_names=tuple(sorted(arrivals.scheduler_names)) or (VOLCANO,), waived=tuple(WAIVERS))
    operator_pods = {uid: filler.filled(steps) for uid, steps in arrivals.admissions.pods.items()}
    assumptions = list(arrivals.assumptions())
    for uid, (name, pods) in arrivals.admissions.assumed_pods(arrivals.cluster, scope).items():
        operator_pods[uid] = pods
        filler.count("never_started", name, len(pods))
        assumptions.append(Assumption(code="pods-assumed", names=(name,)))
    scenario = SimulationScenario(
        steps=filler.filled(arrivals.steps()),
        policy=cluster.config.policy or arrivals.first_policy(),
        delays=filler.times.usual_delays(),
        scope=scope,
        past=Past(cluster, at, [filler.filled_order(order) for order in arrivals.standing]),
        operator_pods=operator_pods,
        evidence=arrivals.cluster,
        assumptions=assumptions,
        notes=arrivals.notes(),
    )
    return RecordedWorkload(scenario, happened, arrivals.now, filler.knowledge, filler.guessed_jobs)


class _RunFiller:
    """Fills in how each job and pod runs, which is known only once the whole log has been read."""

    def __init__(self, arrivals: Arrivals) -> None:
        self._arrivals = arrivals
        self.times = RunTimes(arrivals.incarnations.values(), arrivals.now)
        self.knowledge: Counter[Knowledge] = Counter()
        self.guessed_jobs: set[str] = set()
        self._runs: defaultdict[str, dict[str, Run]] = defaultdict(dict)
        siblings = {times.slot: times.siblings for times in arrivals.incarnations.values()}
        for slot in self.times.slots():
            self._runs[slot.owner][slot.name], knowledge = self.times.run(slot)
            if of_siblings := siblings[slot]:
                self.count(knowledge, of_siblings[0])
        for uid, (name, spec) in arrivals.job_specs.items():
            self._fill_uncreated(uid, name, spec)

    def filled(self, steps: Iterable[TimedAction]) -> list[TimedAction]:
        return [
            TimedAction(after, self.filled_order(each) if isinstance(each, Apply) else each) for after, each in steps
        ]

    def filled_order(self, order: Apply) -> Apply:
        if isinstance(order.spec, JobSpec):
            return replace(order, runs=self._runs[order.uid or ""])
        if not isinstance(order.spec, PodSpec):
            return order
        slot = self._arrivals.incarnations[order.uid or ""].slot
        comes_back = not is_foreign(order.spec) and (slot in self._arrivals.replaced or is_controlled(order.spec))
        return replace(order, run=self._runs[slot.owner][slot.name]._replace(recreated=comes_back))

    def _fill_uncreated(self, uid: str, name: str, spec: JobSpec) -> None:
        runs = self._runs[uid]
        job = self._arrivals.cluster.jobs.get(name)
        if not runs and job and job.reported and job.reported.phase in job_rules.FINISHED:
            return
        for pod, role in job_rules.replicas(name, spec):
            if pod not in runs and pod not in self._arrivals.finished_before:
                duration = self.times.of_siblings.get((uid, role.name))
                runs[pod] = Run(duration)
                self.count("never_started" if duration is None else "estimated", uid)

    def count(self, knowledge: Knowledge, job: str, pods: int = 1) -> None:
        self.knowledge[knowledge] += pods
        if knowledge != "observed":
            self.guessed_jobs.add(job)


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
        notes.append(f"Unknown, and taken to run until something stops them: {listed(open_ended)}.")
    return notes
