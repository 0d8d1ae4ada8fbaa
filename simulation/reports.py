"""The figures of one run. Times are in seconds; resource-seconds count cpu in millicores and memory in bytes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from pydantic import Field

from lahar.domain.instants import HOUR, SECOND, Duration, Instant
from lahar.domain.resources import CPU, PODS, Resources, is_gpu, nonzero, total
from lahar.domain.wording import describe_refusal
from lahar.projections.job_costs import percentile
from lahar.replay.core.answer import Answer, Time
from lahar.simulation.engine import EndingCause
from lahar.simulation.measures.gang_breaks import GangBreak
from lahar.simulation.measures.job_metrics import EvictionRecord, JobMetrics, JobRecord, Outcome
from lahar.simulation.measures.meter import Meter


class Jobs(Answer):
    submitted: int
    finished: int
    """completed + failed."""
    unfinished: int
    """running + waiting + lost + deleted."""
    completed: int
    failed: int
    running: int
    waiting: int
    lost: int
    deleted: int


class Waits(Answer):
    """From a job's submission until its minimum of pods is bound. See `report_of` for those that never start."""

    started: int
    never_started: int
    mean: float | None
    p50: float | None
    p95: float | None
    max: float | None


class AllWaits(Waits):
    by_queue: dict[str, Waits]
    by_priority: dict[str, Waits]
    """By priority class, highest first."""


class Work(Answer):
    gpu_hours: float
    cpu_hours: float
    resource_seconds: dict[str, int]


class QueueReport(Answer):
    jobs: Jobs
    wait: Waits
    evictions: int
    utilisation: dict[str, float]
    """Its part of all that the nodes offered."""
    fair_share: float | None
    """How much of its share by weight it held while jobs of any queue waited. None when queues never competed."""
    lost: Work


class JobRow(Answer):
    key: str = Field(exclude=True)
    """The same for one job in every run of a workload."""
    kind: str
    name: str
    queue: str
    priority_class: str | None
    priority: int
    submitted_at: Time
    started_at: Time | None
    ended_at: Time | None
    outcome: Outcome
    evictions: int
    waits_because: str | None = None


class RunEviction(Answer):
    at: Time
    pod: str
    job: str | None
    node: str | None
    action: str | None
    for_pod: str | None = Field(serialization_alias="for")
    gpu_hours: float


class BrokenGang(Answer):
    """An eviction left it under its minimum, so all of its pods lost their work."""

    job: str
    at: Time
    minimum: int
    pods_left: int
    holding: Resources
    """What those pods went on holding, to no use."""


class SharedGpus(Answer):
    """The best case for a trace whose tasks ask for parts of GPUs. In the run itself, each takes whole ones."""

    tasks: int
    gpu_utilisation: float | None
    jobs: Jobs
    wait: AllWaits
    evictions: int


class Report(Answer):
    name: str
    """Of the config, or of the run."""
    log: str | None = None
    since: Time
    until: Time
    ending: EndingCause | Literal["recorded"]
    looping: list[str] = Field(default_factory=list)
    jobs: Jobs
    evictions: int
    wait: AllWaits
    utilisation: dict[str, float]
    """Requested on nodes over allocatable, through the whole run."""
    fairness: float | None
    """Jain's index of the queues' `fair_share`: 1 is even, 1/n is one queue served alone."""
    queues: dict[str, QueueReport]
    lost: Work
    """What evicted pods had done, and the rest of each gang that an eviction broke."""
    stranded: Work
    """What broken gangs held until they were whole again. `utilisation` counts it as used."""
    broken_gangs: list[BrokenGang]
    redone: Work
    """What other pods had done before a restart of their job or the loss of their node."""
    unfinished: list[JobRow]
    shared_gpus: SharedGpus | None = None
    warnings: list[str] = Field(default_factory=list)
    timeline: list[JobRow] = Field(exclude=True)
    """Every job, in order of submission."""
    evicted: list[RunEviction] = Field(exclude=True)


def report_of(metrics: JobMetrics, name: str, horizon: Instant | None = None, **outcome: object) -> Report:
    """`outcome` gives the fields that the metrics cannot know, from `ending` on.

    Runs that are compared share a `horizon`, up to which a job that has not started counts as waiting. Otherwise a run
    would look better for never starting it.
    """
    span = metrics.meter.since, horizon
    meter, records = metrics.meter, list(metrics.jobs.values())
    by_queue: defaultdict[str, list[JobRecord]] = defaultdict(list)
    by_priority: defaultdict[str, list[JobRecord]] = defaultdict(list)
    for record in sorted(records, key=lambda record: (-record.priority, record.priority_class or "")):
        by_queue[record.queue].append(record)
        by_priority[record.priority_class or "(none)"].append(record)
    queues = {queue: _queue_report(queue, by_queue[queue], metrics, span) for queue in sorted(by_queue)}
    timeline = sorted((_row(key, record) for key, record in metrics.jobs.items()), key=lambda row: row.submitted_at)
    return Report.model_validate(
        {
            "name": name,
            "since": meter.since,
            "until": meter.now,
            "jobs": _jobs(records),
            "evictions": len(metrics.evictions),
            "wait": AllWaits(
                **dict(_waits(records, *span)),
                by_queue={queue: report.wait for queue, report in queues.items()},
                by_priority={name: _waits(members, *span) for name, members in by_priority.items()},
            ),
            "utilisation": _utilisation(total(meter.used.values()), meter),
            "fairness": _jain([report.fair_share for report in queues.values() if report.fair_share is not None]),
            "queues": queues,
            "lost": _work(eviction.lost for eviction in metrics.evictions),
            "stranded": _work(each.stranded for each in metrics.gang_breaks),
            "broken_gangs": [_broken_gang(each) for each in metrics.gang_breaks if each.left],
            "redone": _work([metrics.redone]),
            "unfinished": [row for row in timeline if row.outcome not in ("completed", "failed")],
            "timeline": timeline,
            "evicted": [_eviction_row(eviction) for eviction in metrics.evictions],
            **outcome,
        }
    )


def seconds(duration: Duration | float) -> float:
    return round(duration / SECOND, 3)


def _queue_report(
    queue: str, records: Sequence[JobRecord], metrics: JobMetrics, span: tuple[Instant, Instant | None]
) -> QueueReport:
    meter = metrics.meter
    evictions = [eviction for eviction in metrics.evictions if eviction.job and eviction.job.queue == queue]
    return QueueReport(
        jobs=_jobs(records),
        wait=_waits(records, *span),
        evictions=len(evictions),
        utilisation=_utilisation(meter.used.get(queue, {}), meter),
        fair_share=round(meter.served[queue] / meter.contended[queue], 4) if meter.contended[queue] else None,
        lost=_work(eviction.lost for eviction in evictions),
    )


def _jobs(records: Sequence[JobRecord]) -> Jobs:
    counts = Counter(record.outcome for record in records)
    finished = counts["completed"] + counts["failed"]
    return Jobs(
        submitted=len(records),
        finished=finished,
        unfinished=len(records) - finished,
        completed=counts["completed"],
        failed=counts["failed"],
        running=counts["running"],
        waiting=counts["waiting"],
        lost=counts["lost"],
        deleted=counts["deleted"],
    )


def _waits(records: Sequence[JobRecord], since: Instant, until: Instant | None) -> Waits:
    """A job that had started before the run began says nothing of the run."""
    ends = [
        (record, record.started_at) for record in records if (record.started_at or 0) >= since and record.started_at
    ]
    started = len(ends)
    for record in records:
        if until is not None and record.started_at is None and record.outcome != "completed":
            ends.append((record, (record.outcome == "deleted" and record.ended_at) or until))
    waits = sorted(max(end - record.submitted_at, 0) for record, end in ends)
    p50, p95, most = (seconds(percentile(waits, part)) if waits else None for part in (0.5, 0.95, 1))
    return Waits(
        started=started,
        never_started=sum(record.started_at is None for record in records),
        mean=seconds(sum(waits) / len(waits)) if waits else None,
        p50=p50,
        p95=p95,
        max=most,
    )


def _utilisation(used: Mapping[str, int], meter: Meter) -> dict[str, float]:
    offered = sorted(meter.offered.items())
    return {name: round(used.get(name, 0) / amount, 6) for name, amount in offered if amount > 0 and name != PODS}


def _jain(shares: Sequence[float]) -> float | None:
    if len(shares) < 2 or not any(shares):
        return None
    return round(sum(shares) ** 2 / (len(shares) * sum(share**2 for share in shares)), 4)


def _work(parts: Iterable[Resources]) -> Work:
    amounts = total(parts)
    return Work(
        gpu_hours=round(sum(amount for name, amount in amounts.items() if is_gpu(name)) / HOUR, 4),
        cpu_hours=round(amounts.get(CPU, 0) / 1000 / HOUR, 4),
        resource_seconds=nonzero({name: amount // SECOND for name, amount in amounts.items() if name != PODS}),
    )


def _row(key: str, record: JobRecord) -> JobRow:
    outcome = record.outcome
    return JobRow(
        key=key,
        kind=record.kind,
        name=record.name,
        queue=record.queue,
        priority_class=record.priority_class,
        priority=record.priority,
        submitted_at=record.submitted_at,
        started_at=record.started_at,
        ended_at=None if outcome in ("running", "waiting") else record.ended_at,
        outcome=outcome,
        evictions=record.evictions,
        waits_because=describe_refusal(record.refusals[0]) if record.refusals and outcome == "waiting" else None,
    )


def _broken_gang(broken: GangBreak) -> BrokenGang:
    holding = {name: amount for name, amount in total(broken.left).items() if name != PODS}
    return BrokenGang(job=broken.job, at=broken.at, minimum=broken.minimum, pods_left=len(broken.left), holding=holding)


def _eviction_row(eviction: EvictionRecord) -> RunEviction:
    return RunEviction(
        at=eviction.at,
        pod=eviction.pod,
        job=eviction.job.name if eviction.job else None,
        node=eviction.node,
        action=eviction.action,
        for_pod=eviction.beneficiary,
        gpu_hours=_work([eviction.lost]).gpu_hours,
    )
