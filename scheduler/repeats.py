"""While nothing that they read changes, the actions would refuse every job as before. Their outcome is used again."""

from collections.abc import Hashable
from dataclasses import dataclass

from lahar.domain.instants import Instant
from lahar.scheduler.session import Operation, Rejection, Session, Statement
from lahar.scheduler.views import JobView, Status, TaskView


@dataclass
class Stalemate:
    """What the actions after enqueue came to in a cycle that bound and evicted nothing."""

    inputs: object
    at: Instant
    rejections: dict[JobView, dict[Hashable, Rejection]]
    pipelined: list[Operation]
    reserved: dict[JobView, list[tuple[Operation, Status]]]
    rollbacks: int
    discarded: dict[TaskView, Status]
    drawn_at: Instant | None
    """The log time, if it settled ties between nodes."""
    version: int = -1
    """Of the views, once the cycle has given up what it reserved."""

    @classmethod
    def of(cls, session: Session, inputs: object, now: Instant, *, has_moved: bool) -> "Stalemate":
        cluster = session.state.cluster
        return cls(
            inputs,
            now,
            {job: each for job, each in session.rejections.items() if job.phase != "Pending"},
            list(session.pipelined),
            {job: [(step, step.task.status) for step in each.steps] for job, each in session.reserved.items()},
            session.rollbacks,
            session.discarded,
            cluster.now if has_moved and cluster.scheduler.tie_seed is not None else None,
        )

    def holds(self, session: Session, inputs: object, now: Instant) -> bool:
        state = session.state
        is_same = self.version == state.changes.settle() and self.inputs == inputs
        return is_same and now >= self.at and self.drawn_at in (None, state.cluster.now)

    def repeat(self, session: Session) -> None:
        session.rejections.update(self.rejections)
        session.rollbacks, session.discarded = self.rollbacks, self.discarded
        session.pipelined = list(self.pipelined)
        for step in self.pipelined:
            session.move(step.task, "Pipelined", step.node)
        for job, steps in self.reserved.items():
            session.reserved[job] = statement = Statement(session)
            statement.redo(steps)


def inputs_of(session: Session, jobs: list[JobView]) -> object:
    """What those actions read that `NetChanges` does not follow. None if it cannot be told."""
    state, tiers = session.state, session.tiers
    if not tiers.is_built_in or tiers.reads_idle_jobs or state.behaviour.queue_order:
        return None
    if "enqueue" in session.policy.actions[1:]:
        return None
    return (
        jobs,
        [job for job in jobs if job.phase == "Pending"],
        [(queue.jobs > 0, queue.source and queue.source.reported.state) for queue in state.queues.values()],
        tiers.wake_at(jobs),
        session.explains,
        state.cluster.scheduler.tie_seed,
    )
