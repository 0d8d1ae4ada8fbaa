"""One cycle in progress: what the actions read, and what they have decided so far."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from lahar.domain.behaviour import Behaviour
from lahar.domain.policy import Policy
from lahar.domain.reasons import EvictionReason, MayNotEvict, Reason
from lahar.domain.reservations import Reservation
from lahar.scheduler.fruitless_turns import FruitlessTurns
from lahar.scheduler.job_facts import JobFacts
from lahar.scheduler.nodes import NodeView
from lahar.scheduler.placement import Placer
from lahar.scheduler.state import ClusterState
from lahar.scheduler.tiers import Evicting, Tiers
from lahar.scheduler.victim_bounds import VictimBounds
from lahar.scheduler.views import JobView, QueueView, Status, TaskView


class Operation(NamedTuple):
    """A pod's move to a node, or its eviction from one."""

    action: str
    task: TaskView
    node: NodeView
    score: float | None = None
    beneficiary: TaskView | None = None
    reason: EvictionReason | None = None


Rejection: TypeAlias = tuple[str, Reason, list[TaskView]]
"""The action, its reason and the pods, of which there are none when it is to the job as a whole."""

_NOT_STARVING = MayNotEvict(gate="podgroup", because="not-starving")


@dataclass
class Session:
    state: ClusterState
    policy: Policy
    tiers: Tiers
    placer: Placer
    victim_bounds: Mapping[Evicting, VictimBounds]
    turns: FruitlessTurns
    jobs: list[JobView]
    """The waiting jobs that this scheduler can do something for, by name."""
    has_gang: bool
    explains: bool = True
    """Otherwise nobody reads the reasons, so a job that is sure to be refused needs no turn."""
    is_preview: bool = False
    """Then only the first victim of a job's turn gets a reason."""
    admitted: list[JobView] = field(default_factory=list)
    binds: list[Operation] = field(default_factory=list)
    evictions: list[Operation] = field(default_factory=list)
    pipelined: list[Operation] = field(default_factory=list)
    reserved: "dict[JobView, Statement]" = field(default_factory=dict)
    """Statements that are neither committed nor discarded. Their room is blocked for the rest of the cycle."""
    rejections: dict[JobView, dict[Hashable, Rejection]] = field(default_factory=dict)
    ungated: dict[TaskView, None] = field(default_factory=dict)
    rollbacks: int = 0
    discarded: dict[TaskView, Status] = field(default_factory=dict)
    """How far each pod had got in the last statement that was discarded with it."""
    filtered: set[TaskView] = field(default_factory=set)
    """The pods for which an action has run the node filters."""
    searches: int = 0
    """How often the room on nodes was looked at, in preempt and reclaim."""

    @cached_property
    def behaviour(self) -> Behaviour:
        return self.state.behaviour

    def admit(self, job: JobView) -> None:
        job.phase = "Inqueue"
        self.admitted.append(job)

    def move(self, task: TaskView, status: Status, node: NodeView | None, copies: int | None = None) -> None:
        """Every change that an action makes to a pod goes through here, so that plugins can follow it."""
        before = None if task.status == "Evicted" else task.node
        after = None if status == "Evicted" else node
        is_placed = task.status == "Pending"
        if copies is None:
            copies = self.copies_of_placed if is_placed else task.copies if before is after else self._copies(status)
        self.state.move(task, status, node, copies)
        if before is after:
            return
        if before:
            for release in self.tiers.on_release:
                release(task, before)
        if after:
            for reserve in self.tiers.on_reserve:
                reserve(task, after)
        if status == "Pending":
            task.reservation = None
        elif is_placed:
            for choose in self.tiers.reservations:
                if chosen := choose(task):
                    task.reservation = (task.reservation or Reservation()).model_copy(update=chosen)

    @cached_property
    def copies_of_placed(self) -> int:
        return 0 if not self.tiers.follows_pods else 2 if self.state.behaviour.placed_twice else 1

    def _copies(self, status: Status) -> int:
        if status == "Pending" or not self.tiers.follows_pods:
            return 1
        return 0 if status == "Evicted" or (self.behaviour.rollback_hides_victim and self.tiers.has_predicates) else 1

    def refuse(self, action: str, job: JobView, reason: Reason, *tasks: TaskView) -> None:
        if not self.explains:
            return
        if (rejections := self.rejections.get(job)) is None:
            rejections = self.rejections[job] = {}
        if rejection := rejections.get(key := (action, reason.gist)):
            rejection[2].extend(tasks)
        else:
            rejections[key] = action, reason, [*tasks]

    def facts(self, job: JobView) -> JobFacts:
        if job.facts:
            return job.facts
        facts = JobFacts(job, self.tiers)
        job.facts = facts if self.tiers.is_built_in else None
        return facts

    def has_like_pods(self, job: JobView) -> bool:
        """Whether what refuses one of its placeable pods refuses the rest, so long as nothing moves."""
        return self.tiers.is_built_in and not self.state.pod_index.terms and self.facts(job).has_like_pods

    def contenders(self) -> list[JobView]:
        """The admitted, valid jobs that have a pending pod."""
        return [
            job
            for job in self.jobs
            if job.pending and job.phase != "Pending" and not (job.facts or self.facts(job)).invalid
        ]

    def admitted_jobs(self) -> list[JobView]:
        """The contenders, and the jobs that wait for nothing. In old releases these take turns too."""
        jobs = (
            job for _, job in sorted(self.state.jobs.items()) if job.is_ours and job.is_schedulable and not job.hold
        )
        return [job for job in jobs if job.phase != "Pending" and not self.tiers.check_valid(job)]

    def starving(self, action: str) -> list[JobView]:
        """The contenders that may evict. The others are told so."""
        jobs = []
        for job in self.contenders():
            if (job.facts or self.facts(job)).is_starving:
                jobs.append(job)
            else:
                self.refuse(action, job, _NOT_STARVING)
        return jobs

    def by_queue(self, jobs: Iterable[JobView], *, in_job_order: bool = True) -> dict[QueueView, list[JobView]]:
        """In queue order, and each queue's jobs in job order, as things stand."""
        queues: dict[QueueView, list[JobView]] = defaultdict(list)
        for job in jobs:
            queues[job.queue].append(job)
        for line in queues.values() if in_job_order else ():
            line.sort(key=self.tiers.job_order)
        if len(queues) < 2:
            return dict(queues)
        by_name = sorted(queues, key=lambda queue: queue.name)
        return {queue: queues[queue] for queue in sorted(by_name, key=self.tiers.queue_order)}

    def placeable(self, job: JobView) -> list[TaskView]:
        """A new list of its pending pods that nothing holds back, in task order."""
        return self.facts(job).placeable.copy()

    def try_each(
        self, action: str, job: JobView, tasks: list[TaskView], attempt: Callable[[TaskView], Reason | None]
    ) -> None:
        """Make room for one pod after another while the job starves, and note each refusal."""
        table, are_alike = self.state.table, len(tasks) > 1 and self.has_like_pods(job)
        for index, task in enumerate(tasks):
            if not (job.facts.is_starving if job.facts else self.tiers.is_starving(job)):
                return
            version = table.version
            if reason := attempt(task):
                if are_alike and version == table.version:
                    self.refuse(action, job, reason, *tasks[index:])
                    return
                self.refuse(action, job, reason, task)


class Statement:
    """Operations that change the cycle's state at once, and become decisions together or not at all."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._steps: list[tuple[Operation, Status, NodeView | None]] = []

    def __bool__(self) -> bool:
        return bool(self._steps)

    @property
    def steps(self) -> list[Operation]:
        return [step for step, _, _ in self._steps]

    def take(self, step: Operation, status: Status) -> None:
        self.note(step, step.task.status, step.task.node)
        self._session.move(step.task, status, step.node)

    def note(self, step: Operation, was: Status, was_on: NodeView | None) -> None:
        """For a caller that moves the pod itself."""
        self._steps.append((step, was, was_on))

    def commit(self) -> None:
        session = self._session
        for step, _, _ in self._steps:
            if step.task.status == "Allocated":
                session.state.move(step.task, "Binding", step.node, step.task.copies)
                session.binds.append(step)
            elif step.task.status == "Pipelined":
                session.pipelined.append(step)
            else:
                session.evictions.append(step)
        self._steps = []

    def discard(self) -> None:
        self._session.rollbacks += bool(self._steps)
        self._session.discarded.update((step.task, step.task.status) for step, _, _ in self._steps)
        self.rollback()

    def checkpoint(self) -> int:
        return len(self._steps)

    def withdraw(self, checkpoint: int) -> list[tuple[Operation, Status]]:
        """Roll back, and return what `redo` needs."""
        steps = [(step, step.task.status) for step, _, _ in self._steps[checkpoint:]]
        self.rollback(checkpoint)
        return steps

    def redo(self, steps: Iterable[tuple[Operation, Status]]) -> None:
        for step, status in steps:
            self.take(step, status)

    def rollback(self, checkpoint: int = 0) -> None:
        """Undo what was taken since the checkpoint, last first."""
        while len(self._steps) > checkpoint:
            step, status, node = self._steps.pop()
            is_marked = status == "Bound" and self._session.behaviour.rollback_marks_running
            self._session.move(step.task, "Running" if is_marked else status, node)
