"""What came of an eviction: did the job that it was for get the room? `why` and `diagnose` both ask here."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, TypeAlias

from lahar.domain.aggregates.coverage import Coverage
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskBound, TaskDeleted, TaskDeletionRequested, TaskEvicted
from lahar.domain.instants import SECOND, Instant
from lahar.domain.resources import shortfall, total
from lahar.replay.core.recording import Recording
from lahar.replay.evictions.listing import Eviction, EvictionIndex

OutcomeCode: TypeAlias = Literal[
    "started", "started-elsewhere", "room-taken", "never-started", "still-waiting", "unknown"
]
"""started: a pod of the job was bound to the victim's node. started-elsewhere: the beneficiary was bound to another.
room-taken: other pods got the room, and had to be evicted in turn. never-started: the beneficiary was deleted first.
"""

_HANDOVER = 5 * SECOND
"""Freed room is given out within this long, and so are the nodes of one gang."""
_EVENTS_SEARCHED = 5000
_MOST_ARRIVALS = 20


@dataclass(slots=True, eq=False)
class EvictionOutcome:
    victim: Task
    eviction: TaskEvicted
    position: int
    beneficiary: str
    job: str
    """The beneficiary's PodGroup, or its own name if it has none."""
    code: OutcomeCode = "still-waiting"
    gone_at: Instant | None = None
    arrivals: list[Task] = field(default_factory=list)
    """The pods bound to the node from the eviction until just after the victim had gone."""
    settled_by: Event | None = None
    """The bind, the deletion or the second eviction."""
    settled_position: int = 0

    @property
    def node(self) -> str | None:
        return self.eviction.node or self.victim.node

    @property
    def takers(self) -> list[Task]:
        """The arrivals that belong to other jobs."""
        return [task for task in self.arrivals if job_of(task) != self.job]

    def settle(self, code: OutcomeCode, event: Event, position: int) -> None:
        self.code, self.settled_by, self.settled_position = code, event, position


class OutcomeTracker:
    """It hears each event before the cluster applies it."""

    hears = (TaskEvicted, TaskBound, TaskDeletionRequested, TaskDeleted)

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._by_job: defaultdict[str, list[EvictionOutcome]] = defaultdict(list)
        self._by_node: defaultdict[str | None, list[EvictionOutcome]] = defaultdict(list)
        self._leaving: dict[str, EvictionOutcome] = {}

    def follow(self, victim: Task, eviction: TaskEvicted, position: int, pod: str, job: str) -> EvictionOutcome:
        """Start to follow an eviction for that pod of that job."""
        for earlier in self._by_job[job]:
            if earlier.code == "still-waiting" and victim in earlier.takers:
                again = total(task.request for task in earlier.takers if task is victim or task.evicted_by)
                if earlier.victim.spec and not shortfall(earlier.victim.request, again):
                    earlier.settle("room-taken", eviction, position)
        outcome = self._leaving[victim.uid] = EvictionOutcome(victim, eviction, position, pod, job)
        self._by_job[job].append(outcome)
        self._by_node[outcome.node].append(outcome)
        # Evictions and binds are separate calls, so the beneficiary's bind may have landed first.
        if (task := self._cluster.tasks.get(pod)) and task.bound_at is not None:
            bind = TaskBound(uid=task.uid, name=pod, occurred_at=task.bound_at, node=task.node)
            self._hear_start(outcome, bind, task.position)
        return outcome

    def hear(self, event: Event, position: int) -> None:
        task = self._cluster.tasks.get(event.name)
        if task is None or task.uid != event.uid:
            return
        if isinstance(event, TaskBound):
            self._hear_bind(task, event, position)
        elif isinstance(event, TaskDeletionRequested | TaskDeleted):
            if isinstance(event, TaskDeleted) and (leaving := self._leaving.pop(task.uid, None)):
                leaving.gone_at = event.occurred_at
            for outcome in self._by_job.get(job_of(task), ()):
                if (outcome.code, outcome.beneficiary) == ("still-waiting", task.name):
                    # A pod that a scheduler evicted had a node, though the evidence missed its bind.
                    outcome.settle("unknown" if task.evicted_by else "never-started", event, position)

    def _hear_bind(self, task: Task, bind: TaskBound, position: int) -> None:
        horizon, on_node = bind.occurred_at - _HANDOVER, self._by_node.get(bind.node, []) if bind.node else []
        on_node[:] = [outcome for outcome in on_node if (outcome.gone_at or horizon) >= horizon]
        for outcome in on_node:
            outcome.arrivals.append(task)
        of_job = self._by_job.get(job_of(task), [])
        of_job[:] = [outcome for outcome in of_job if _may_change(outcome, horizon)]
        for outcome in of_job:
            self._hear_start(outcome, bind, position)

    def _hear_start(self, outcome: EvictionOutcome, bind: TaskBound, position: int) -> None:
        """A gang's pods may swap nodes, so any of them can use the room."""
        is_beneficiary = bind.name == outcome.beneficiary
        if bind.node == outcome.node is not None or (is_beneficiary and None in (bind.node, outcome.node)):
            outcome.settle("started", bind, position)
        elif is_beneficiary:
            outcome.settle("started-elsewhere", bind, position)


def _may_change(outcome: EvictionOutcome, horizon: Instant) -> bool:
    if outcome.code == "started-elsewhere" and outcome.settled_by:
        return outcome.settled_by.occurred_at >= horizon
    return outcome.code in ("still-waiting", "never-started")


def job_of(task: Task) -> str:
    return task.group or task.name


def outcome_of(recording: Recording, index: EvictionIndex, eviction: Eviction) -> EvictionOutcome | None:
    """None when it is not known whom the eviction was for. Only the events of the pods involved are read."""
    if not eviction.beneficiaries:
        return None
    binds = recording.entries(eviction.position, eviction.position + _EVENTS_SEARCHED, [TaskBound.topic])
    arrivals = (event.name for *_, event in binds if isinstance(event, TaskBound) and event.node == eviction.node)
    pods = {eviction.pod, *eviction.beneficiaries, *islice(arrivals, _MOST_ARRIVALS)}
    cluster, outcome = Cluster(), None
    tracker = OutcomeTracker(cluster)
    for position, _, _, event in heapq.merge(*(recording.history("pod", pod) for pod in pods)):
        row = index.row_of(event.uid) if isinstance(event, TaskEvicted) and position >= eviction.position else None
        known = index.resolve(row) if row and (outcome is None or outcome.code == "still-waiting") else None
        if known and known.beneficiaries and isinstance(event, TaskEvicted):
            pod, victim = known.beneficiaries[0], cluster.tasks.get(event.name) or Task(event.uid, event.name)
            job = job_of(cluster.tasks[pod]) if pod in cluster.tasks else known.for_podgroup or pod
            followed = tracker.follow(victim, event, position, pod, job)
            outcome = outcome or followed
        tracker.hear(event, position)
        cluster.apply(event)
    if outcome and outcome.code in ("still-waiting", "never-started") and not _shows_every_bind(recording):
        outcome.code = "unknown"
    return outcome


def _shows_every_bind(recording: Recording) -> bool:
    coverage = Coverage()
    for entry in recording.history("evidence", "evidence"):
        entry.event.apply(coverage)
    return coverage.covers("pod", "changes")
