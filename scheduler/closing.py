"""The end of a cycle: what it decided as events, leaving out whatever the log already says."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.task import Pipelining, Task
from lahar.domain.claims import queue_charges
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import (
    BindDecided,
    EvictionDecided,
    PipeliningDecided,
    PodGroupStatusDecided,
    QueueAllocationDecided,
    RefusalChanged,
    UngatingDecided,
)
from lahar.domain.instants import Instant
from lahar.domain.reasons import Refusal
from lahar.domain.resources import PODS, nonzero
from lahar.scheduler.cache import Cache
from lahar.scheduler.cycle import Cycle, QueueTotals
from lahar.scheduler.refusals import (
    RejectionCollector,
    StandingRejections,
    are_implied,
    first_refusal_by_pod,
    obstacle_to,
    refusals_by_group,
    to_refusal,
)
from lahar.scheduler.repeats import Stalemate
from lahar.scheduler.session import Operation, Session
from lahar.scheduler.status import group_phase, group_status, queue_allocation
from lahar.scheduler.views import HOLDING, JobView, QueueView, TaskView


class CycleCloser:
    def __init__(self, session: Session, cache: Cache, now: Instant, stalemate: Stalemate | None) -> None:
        self._session, self._cache, self._now, self._stalemate = session, cache, now, stalemate

    def fill(self, cycle: Cycle) -> Cycle:
        awaiting = self._note_decisions(cycle)
        cycle.events.extend(map(self._bind, self._session.binds))
        cycle.events.extend(cycle.evictions)
        ungated = (task.source for task in self._session.ungated if not task.source.ungating)
        cycle.events.extend(UngatingDecided(**self._about(task)) for task in ungated)
        cycle.events.extend(self._pipelining_changes(awaiting))
        session = self._session
        changed = (*session.admitted, *(step.task.job for step in (*session.binds, *session.evictions)))
        self._cache.unreviewed.update((job.name, job) for job in changed)
        if session.explains:
            cycle = _with_refusals(cycle, self._review_jobs(cycle, RejectionCollector(session, awaiting)))
        else:
            self._review_phases(cycle)
        cycle.events.extend(self._queue_changes())
        if (state := self._session.state).is_live:
            cycle.total.update(state.total)
            for name, queue in state.queues.items():
                requested = dict(queue.requested) if queue.jobs or queue.requested[PODS] else None
                cycle.queues[name] = QueueTotals(queue.spec, requested, dict(queue.allocated))
        return cycle

    def sketch(self, cycle: Cycle, jobs: list[JobView]) -> Cycle:
        """The decisions and refusals alone. Statuses stay due for the next `fill`."""
        collector = RejectionCollector(self._session, self._note_decisions(cycle))
        return _with_refusals(cycle, {job.name: found for job in jobs if (found := collector.rejections_of(job))})

    def _note_decisions(self, cycle: Cycle) -> dict[TaskView, Operation]:
        """Returns the pods that wait for terminating ones."""
        session = self._session
        pipelined = self._pipelined()
        cycle.admitted.extend(job.name for job in session.admitted)
        cycle.ungated.extend(task.name for task in session.ungated)
        cycle.binds.update((step.task.name, step.node.name) for step in session.binds)
        cycle.evictions.extend(map(self._eviction, session.evictions))
        cycle.pipelined.update((step.task.name, step.node.name) for step in pipelined)
        reserved = {step.task: step.task.status for each in session.reserved.values() for step in each.steps}
        had_room = (task for task, status in (session.discarded | reserved).items() if status == "Allocated")
        cycle.schedulable.update(task.name for task in had_room if task.status in ("Allocated", "Pending"))
        # A pod can be pipelined where nothing terminates, since preempt ignores some filters. It waits for nothing.
        # The pods of a gang that evicted as one wait together.
        awaiting = {
            step.task: step for step in pipelined if step.node.is_freeing_room or step.action.startswith("gang")
        }
        self._release_reservations()
        return awaiting

    def _pipelined(self) -> list[Operation]:
        """Leaves out the pods of a gang that cannot start anyway, unless something was evicted for them."""
        session = self._session
        reserved = (step for statement in session.reserved.values() for step in statement.steps)
        steps = [*session.pipelined, *(step for step in reserved if step.task.status == "Pipelined")]
        hopeful = {job for job in {step.task.job for step in steps} if not session.tiers.check_pipelined(job)}
        beneficiaries = {step.beneficiary for step in session.evictions}
        return [step for step in steps if step.task.job in hopeful or step.task in beneficiaries]

    def _release_reservations(self) -> None:
        for statement in self._session.reserved.values():
            statement.rollback()
        for step in self._session.pipelined:
            self._session.move(step.task, "Pending", None)
        if self._stalemate:
            self._stalemate.version = self._session.state.changes.settle()

    def _bind(self, step: Operation) -> Event:
        return BindDecided(
            **self._about(step.task.source),
            node=step.node.name,
            action=step.action,
            score=step.score,
            reservation=step.task.reservation,
        )

    def _eviction(self, step: Operation) -> EvictionDecided:
        return EvictionDecided(
            **self._about(step.task.source),
            node=step.node.name,
            action=step.action,
            beneficiary=step.beneficiary.name if step.beneficiary else "",
            reason=step.reason,
        )

    def _pipelining_changes(self, awaiting: dict[TaskView, Operation]) -> Iterator[Event]:
        beneficiaries = {step.beneficiary for step in self._session.evictions}
        noted = (task for task in self._cache.pipelined if task.status == "Pending" and not obstacle_to(task.job))
        for task in sorted({*awaiting, *noted}, key=lambda task: task.name):
            step, source = awaiting.get(task), task.source
            before = source.pipelined or Pipelining(None, source.nominated_node)
            after = self._pipelining(task, step, task in beneficiaries)
            if after != before or task in beneficiaries:
                yield PipeliningDecided(
                    **self._about(source),
                    node=after.node,
                    action=step.action if step else None,
                    nominated_node=after.nominated_node,
                    changes_nomination=after.nominated_node != before.nominated_node,
                )

    def _pipelining(self, task: TaskView, step: Operation | None, was_evicted_for: bool) -> Pipelining:
        """A nomination lasts while pods there are terminating. Volcano's lasts forever, and bars a second try."""
        if step and was_evicted_for:
            return Pipelining(step.node.name, step.node.name)
        nominee = self._session.placer.nominee(task)
        nomination = nominee.name if nominee and nominee.is_freeing_room else None
        return Pipelining(step.node.name if step else nomination, nomination)

    def _review_jobs(self, cycle: Cycle, collector: RejectionCollector) -> StandingRejections:
        session, unreviewed, waiting = self._session, self._cache.unreviewed, self._session.state.waiting
        standing: StandingRejections = {}
        jobs = waiting | unreviewed
        for name in sorted(jobs):
            job, is_stale = jobs[name], unreviewed.pop(name, None) is not None
            raised = session.rejections.get(job)
            if raised and not is_stale and job.facts and job.facts.as_logged == [*raised]:
                standing[name], cycle.phases[name] = raised.values(), job.phase
                continue
            if rejections := collector.rejections_of(job):
                standing[name] = rejections
            if job.source is None or not job.is_ours:
                continue
            logged, written = job.source.refusals, len(cycle.events)
            if not are_implied(logged, rejections):
                logged, is_stale = tuple(map(to_refusal, rejections)), True
                cycle.events.append(RefusalChanged(**self._about(job.source), refusals=logged))
            if job.facts:
                job.facts.as_logged = [*raised] if raised and list(rejections) == [*raised.values()] else None
            if job.is_schedulable:
                if name in waiting:
                    cycle.phases[name] = job.phase
                if is_stale:
                    self._review_status(cycle, job, job.source, logged)
            if is_stale and len(cycle.events) > written:
                # The caller may never append these events, and then they are due again.
                unreviewed[name] = job
        return standing

    def _review_phases(self, cycle: Cycle) -> None:
        session, unreviewed = self._session, self._cache.unreviewed
        for name, job in sorted(unreviewed.items()):
            group = job.source if job.is_ours and job.is_schedulable else None
            if group and group.expected_phase != group_phase(job, session.has_gang, session.behaviour):
                self._review_status(cycle, job, group, ())
            else:
                del unreviewed[name]

    def _review_status(self, cycle: Cycle, job: JobView, group: PodGroup, refusals: tuple[Refusal, ...]) -> None:
        status = group_status(job, group.expected_status, refusals, self._session.has_gang, self._session.behaviour)
        if is_changed := status != group.expected_status:
            cycle.events.append(PodGroupStatusDecided(**self._about(group), status=status))
        if is_changed or job.name in cycle.phases:
            cycle.phases[job.name] = str(status.phase)

    def _queue_changes(self) -> Iterator[Event]:
        state, claimants = self._session.state, dict[QueueView, list[Task]]()
        for task in () if state.behaviour.claims_ignored else state.claimants.values():
            for queue in (task.queue, *task.queue.ancestors) if task.status in HOLDING else ():
                claimants.setdefault(queue, []).append(task.source)
        for queue in state.queues.values():
            allocated = queue_allocation(queue)
            if queue in claimants:
                allocated |= queue_charges(state.cluster, claimants[queue])
            if queue.source and allocated != nonzero(queue.source.expected_allocation or {}):
                yield QueueAllocationDecided(**self._about(queue.source), allocated=allocated)

    def _about(self, aggregate: Aggregate) -> dict[str, Any]:
        return {"uid": aggregate.uid, "name": aggregate.name, "occurred_at": self._now, "basis": "decided"}


def _with_refusals(cycle: Cycle, standing: StandingRejections) -> Cycle:
    return replace(cycle, refusals=refusals_by_group(standing), pod_refusals=first_refusal_by_pod(standing))
