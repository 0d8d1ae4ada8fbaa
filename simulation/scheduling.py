"""Running the scheduler on a snapshot, as if every call to the cluster succeeded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from lahar.domain.behaviour import Behaviour, behaviour_of
from lahar.domain.built_in_queues import missing_built_in_queues
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.leadership import MarkedHypothetical
from lahar.domain.events.queue import QueueCreated
from lahar.domain.events.task import TaskDeleted, TaskStarted
from lahar.domain.instants import SECOND, Instant, format_instant
from lahar.domain.job_rules import owning_job
from lahar.domain.outcomes import successes
from lahar.domain.reasons import EvictionReason, Refusal
from lahar.domain.scope import DEFAULT_SCOPE, Scope
from lahar.domain.units import some_of
from lahar.extensions import plugins_for
from lahar.replay.core.answer import Answer
from lahar.replay.importing.importer import ImportOptions, import_evidence
from lahar.scheduler import Cycle, Scheduler
from lahar.simulation.assumptions import Qualified, of_snapshot
from lahar.simulation.logs import require_empty
from lahar.store.log import Location, Log, is_file, opened

_PERIOD = SECOND


class PlannedEviction(Answer):
    pod: str
    node: str
    action: str
    beneficiary: str
    reason: EvictionReason | None


class Schedule(Qualified):
    binds: dict[str, str]
    evicted: list[str]
    pipelined: dict[str, list[str]]
    """For each PodGroup, the nodes where its pods wait for room after the last cycle."""
    phases: dict[str, str]
    evictions: list[PlannedEviction]
    refusals: dict[str, tuple[Refusal, ...]]
    """Why each PodGroup still waits after the last cycle."""
    pending: int
    """This scheduler's pods that have no node after the last cycle."""
    cycles: int
    """Fewer than were asked for if nothing more could happen."""
    warnings: list[str]


def schedule(
    paths: Sequence[Path],
    log: Location | Log | None,
    config: Path | None = None,
    cycles: int = 1,
    scope: Scope = DEFAULT_SCOPE,
    progress: Callable[[int, int], None] | None = None,
    *,
    volcano_version: str | None = None,
) -> Schedule:
    """Import the inputs into a new log, if one is given, and run cycles a second apart. Raises LaharError.

    Between two cycles, bound pods start and terminating ones go. With `volcano_version`, it decides as that release.
    If the last cycle lifts a queue allocation gate, one more follows.
    """
    behaviour = behaviour_of(volcano_version)
    if log is not None and (isinstance(log, Log) or not is_file(log) or Path(log).exists()):
        with opened(log, create=True) as existing:
            require_empty(existing)
    events: list[Event] = []
    import_evidence(paths, log, ImportOptions(config=config, volcano_version=volcano_version), progress, keep=events)
    cluster = Cluster.of(events)
    with nullcontext() if log is None else opened(log) as imported:
        _record(imported, cluster, list(_opening(cluster)))
        assumptions = of_snapshot(cluster, scope)
        return _run(imported, cluster, cycles, scope, behaviour).model_copy(update={"assumptions": assumptions})


def _opening(cluster: Cluster) -> Iterator[Event]:
    yield MarkedHypothetical(occurred_at=cluster.now, basis="assumed")
    named = (group.queue for group in cluster.groups.values())
    for name, spec in missing_built_in_queues(cluster, cluster.policy, named).items():
        yield QueueCreated(uid=f"assumed-{name}", name=name, spec=spec, occurred_at=cluster.now, basis="assumed")


def _run(log: Log | None, cluster: Cluster, cycles: int, scope: Scope, behaviour: Behaviour) -> Schedule:
    scheduler = Scheduler(cluster, scope, plugins_for(cluster.policy), behaviour)
    ran: list[Cycle] = []
    start, number, asked = cluster.now, 0, cycles
    while True:
        now = start + number * _PERIOD
        if ran:
            _record(log, cluster, list(_kubelets(cluster, now)))
        ran.append(cycle := scheduler.decide(cluster.policy, now))
        _record(log, cluster, [*cycle.events, *successes(cycle.events, cycle.read, now)])
        if cycle.ungated and number + 1 == cycles == asked:
            cycles += 1
        if cycle.events or any(_kubelets(cluster, now)):
            following = number + 1
        else:
            # The cycles before the next deadline would all be as idle as this one.
            following = cycles if cycle.wake_at is None else -((start - cycle.wake_at) // _PERIOD)
        if following >= cycles:
            return _summary(cluster, ran, number + 1, scope)
        number = following


def _record(log: Log | None, cluster: Cluster, events: list[Event]) -> None:
    if events and log:
        log.append(events, after=cluster.position)
    for event in events:
        cluster.apply(event)


def _kubelets(cluster: Cluster, now: Instant) -> Iterator[Event]:
    for name, task in sorted(cluster.tasks.items()):
        if task.status in ("Bound", "Releasing"):
            kind = TaskStarted if task.status == "Bound" else TaskDeleted
            yield kind(uid=task.uid, name=name, occurred_at=now, basis="assumed")


def _summary(cluster: Cluster, ran: list[Cycle], cycles: int, scope: Scope) -> Schedule:
    ours = (task for task in cluster.tasks.values() if task.spec and task.spec.scheduler_name in scope.scheduler_names)
    evictions = [eviction for cycle in ran for eviction in cycle.evictions]
    pipelined: dict[str, set[str]] = {}
    for pod, node in ran[-1].pipelined.items():
        pipelined.setdefault(str(cluster.tasks[pod].group), set()).add(node)
    return Schedule(
        binds={pod: node for cycle in ran for pod, node in cycle.binds.items()},
        evicted=[eviction.name for eviction in evictions],
        pipelined={group: sorted(nodes) for group, nodes in sorted(pipelined.items())},
        phases={name: group.phase for name, group in sorted(cluster.groups.items()) if group.phase},
        evictions=[
            PlannedEviction(pod=e.name, node=e.node, action=e.action, beneficiary=e.beneficiary, reason=e.reason)
            for e in evictions
        ],
        refusals=dict(ran[-1].refusals),
        pending=sum(task.status == "Pending" for task in ours),
        cycles=cycles,
        warnings=_warnings(cluster, ran, scope),
    )


def _warnings(cluster: Cluster, ran: list[Cycle], scope: Scope) -> list[str]:
    warnings = list(dict.fromkeys(warning for cycle in ran for warning in cycle.warnings))
    if not (cluster.tasks or cluster.groups):
        warnings.append("the input holds no pod or PodGroup, so there is nothing to schedule")
    warnings += _left_out(cluster, scope)
    if (deadline := ran[-1].wake_at) is not None:
        warnings.append(
            f"the time is taken from the input as {format_instant(cluster.now)}, "
            f"so a job's deadline at {format_instant(deadline)} has not passed"
        )
    return warnings


def _left_out(cluster: Cluster, scope: Scope) -> Iterator[str]:
    """What its author probably expected to see placed."""
    owners = {owning_job(name, group.spec) for name, group in cluster.groups.items()}
    if podless := sorted(name for name, job in cluster.jobs.items() if not job.reported and name not in owners):
        yield f"left out, since only `lahar simulate` makes the PodGroup and pods of a Volcano Job: {some_of(podless)}"
    foreign: dict[str, list[str]] = {}
    for name, task in sorted(cluster.tasks.items()):
        if task.status == "Pending" and task.spec and task.group:
            foreign.setdefault(task.spec.scheduler_name, []).append(name)
    for scheduler, pods in sorted(foreign.items()):
        if scheduler not in scope.scheduler_names:
            yield f"left to the scheduler {scheduler}, though they are in a PodGroup: {some_of(pods)}"
