"""How often a job really starts in the range that `why --start` gave, and how wide that range is."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from math import exp
from math import log as ln
from pathlib import Path
from random import Random
from statistics import median
from typing import NamedTuple

import lahar
from benchmarks.harness import Figure
from benchmarks.whatif import BUSY
from lahar.domain.cluster import Cluster
from lahar.domain.instants import EPOCH, HOUR, MINUTE, SECOND, Duration, Instant, format_instant
from lahar.domain.specs import JobSpec, NodeSpec, PodSpec, PriorityClassSpec, QueueSpec, RoleSpec
from lahar.replay.causes.history import ROUTINE
from lahar.replay.core.subjects import job_name_of
from lahar.simulation.bands import spread
from lahar.simulation.measures.job_metrics import JobMetrics, JobRecord
from lahar.simulation.model.kubelets import Delays
from lahar.simulation.scenario import SimulationScenario, play
from lahar.simulation.workload import Apply, Run, TimedAction
from lahar.testing.scenarios import amounts

SEED, NODES, LOAD, DAYS = 1, 6, 0.8, 4
FIRST_CUT, BETWEEN_CUTS = 24 * HOUR, 8 * HOUR
RECORDING_CUTS = (30 * SECOND, 45 * SECOND)
"""From the first submission."""


class Family(NamedTuple):
    """Jobs of one name. Their run times are log-normal."""

    name: str
    queue: str
    priority_class: str
    share: float
    pods: int
    gpus: int
    median: Duration
    sigma: float


FAMILIES = (
    Family("eval", "prod", "high", 0.25, 1, 2, 15 * MINUTE, 0.3),
    Family("retrain", "prod", "normal", 0.1, 2, 4, 90 * MINUTE, 0.2),
    Family("finetune", "research", "normal", 0.2, 1, 4, 60 * MINUTE, 0.6),
    Family("pretrain", "research", "normal", 0.05, 2, 8, 120 * MINUTE, 0.4),
    Family("notebook", "research", "low", 0.15, 1, 1, 40 * MINUTE, 1.0),
    Family("sweep", "batch", "low", 0.25, 2, 2, 30 * MINUTE, 0.5),
)


class StartTrial(NamedTuple):
    at: Instant
    started_at: Instant | None
    forecast: tuple[Instant, Instant] | None
    from_past_waits: tuple[float, float] | None


def figures() -> Iterator[Figure]:
    with lahar.Log.temporary() as log:
        play(busy_workload(SEED), log)
        cuts = range(EPOCH + FIRST_CUT, EPOCH + DAYS * 24 * HOUR, BETWEEN_CUTS)
        yield from _figures("generated", list(backtest(log, cuts)), has_targets=True)
    if not all(path.is_dir() for path in BUSY):
        print(f"starts: the recordings are skipped, since they are not in {BUSY[0].parents[1]}", file=sys.stderr)
        return
    yield from _figures("recorded", [trial for path in BUSY for trial in _of_recording(path)], has_targets=False)


def busy_workload(seed: int) -> SimulationScenario:
    """Jobs come at random, and ask for `LOAD` of the GPUs on average."""
    random, size = Random(seed), amounts(cpu=64, memory="512Gi", gpu=8, pods=110)
    fixtures = [
        *(Apply(f"gpu-{n}", NodeSpec(allocatable=size)) for n in range(NODES)),
        *(Apply(name, QueueSpec(weight=weight)) for name, weight in (("prod", 2), ("research", 3), ("batch", 1))),
        *(
            Apply(name, PriorityClassSpec(value=value))
            for name, value in (("low", 10), ("normal", 100), ("high", 1000))
        ),
    ]
    work = sum(each.share * each.pods * each.gpus * each.median * exp(each.sigma**2 / 2) for each in FAMILIES)
    steps, after = [TimedAction(0, each) for each in fixtures], 0
    while (after := after + round(random.expovariate(LOAD * NODES * 8 / work))) < (DAYS + 1) * 24 * HOUR:
        (family,) = random.choices(FAMILIES, [each.share for each in FAMILIES])
        template = PodSpec(request=amounts(cpu=4 * family.gpus, memory="32Gi", gpu=family.gpus, pods=1))
        role = RoleSpec(name="worker", replicas=family.pods, min_available=family.pods, template=template)
        spec = JobSpec(
            queue=family.queue, priority_class=family.priority_class, min_available=family.pods, roles=(role,)
        )
        run = Run(round(random.lognormvariate(ln(family.median), family.sigma)))
        steps.append(TimedAction(after, Apply(f"ml/{family.name}-{len(steps)}", spec, run, time_to_live=MINUTE)))
    return SimulationScenario(steps, delays=Delays(start_up=20 * SECOND))


def backtest(log: lahar.Log, cuts: Iterable[Instant]) -> Iterator[StartTrial]:
    """At each cut, every job that has yet to start and has waited for more than a routine few cycles.

    A range that ends after the log does cannot be judged, and is left out.
    """
    with lahar.Recording(log) as recording:
        jobs = _jobs(recording)
        for at in cuts:
            for subject, forecast in lahar.forecast_starts(recording, format_instant(at)).items():
                job, start = jobs[job_name_of(subject.partition("/")[2])], forecast.start
                is_waiting = job.submitted_at + ROUTINE < at and (job.started_at is None or job.started_at > at)
                if is_waiting and not (start and start.latest > recording.head.logged_at):
                    past = _from_past_waits(job, jobs.values(), at)
                    yield StartTrial(at, job.started_at, start and (start.earliest, start.latest), past)


def _from_past_waits(job: JobRecord, jobs: Iterable[JobRecord], at: Instant) -> tuple[float, float] | None:
    """The middle 80% of its queue's waits that were longer than its own so far. With under five, of all, from now."""
    started = (each for each in jobs if each.queue == job.queue and each.started_at and each.started_at <= at)
    waits = [each.started_at - each.submitted_at for each in started]
    starts = [job.submitted_at + wait for wait in waits if job.submitted_at + wait > at]
    starts = starts if len(starts) >= 5 else [at + wait for wait in waits]
    return spread(starts) if starts else None


def _jobs(recording: lahar.Recording) -> dict[str, JobRecord]:
    cluster = Cluster()
    metrics = JobMetrics(cluster, recording.started_at)
    for entry in recording.entries():
        metrics(entry.event, cluster)
        cluster.apply(entry.event)
    return {job.name: job for job in metrics.jobs.values()}


def _of_recording(path: Path) -> list[StartTrial]:
    with lahar.Log.temporary() as log:
        lahar.import_evidence([path], log)
        with lahar.Recording(log) as recording:
            first = min(job.submitted_at for job in _jobs(recording).values())
        return list(backtest(log, (first + after for after in RECORDING_CUTS)))


def _figures(what: str, trials: Sequence[StartTrial], *, has_targets: bool) -> Iterator[Figure]:
    judged = [trial for trial in trials if trial.forecast and trial.from_past_waits]
    yield Figure(f"{what}: given a range", len(judged), "waiting", len(trials), unit="jobs")
    if not judged:
        return
    ours, theirs = [trial.forecast for trial in judged], [trial.from_past_waits for trial in judged]

    def held(ranges: Sequence[tuple[float, float]]) -> int:
        return sum(low <= (trial.started_at or 0) <= high for trial, (low, high) in zip(judged, ranges, strict=True))

    def width(ranges: Sequence[tuple[float, float]]) -> float:
        return median(high - low for low, high in ranges) / SECOND

    least, most = (0.7, 0.5) if has_targets else (None, None)
    yield Figure(f"{what}: started in the range", held(ours), "given one", len(judged), at_least=least, unit="jobs")
    yield Figure(f"{what}: started in the range from past waits", held(theirs), "the same", len(judged), unit="jobs")
    yield Figure(f"{what}: median width of the range", width(ours), "from past waits", width(theirs), at_most=most)
    # Past waits can give a narrow range by being wrong, so they are also stretched, with hindsight, to hold as often.
    stretched = (list(_stretched(judged, 1.02**step)) for step in range(300))
    if fair := next((ranges for ranges in stretched if held(ranges) >= held(ours)), None):
        yield Figure(f"{what}: the same", width(ours), "from past waits, stretched to hold as often", width(fair))


def _stretched(trials: Iterable[StartTrial], factor: float) -> Iterator[tuple[float, float]]:
    for at, _, _, (low, high) in trials:
        yield at + (low - at) / factor, at + (high - at) * factor
