"""Faults that schedulers have really had, each planted in the code path where it would live."""

from lahar.domain.events.decisions import PodGroupStatusDecided
from lahar.domain.statuses import PodGroupStatus
from lahar.scheduler import state
from lahar.scheduler.actions import ACTIONS, allocate, preempt
from lahar.scheduler.session import Statement
from lahar.simulation.model import writes


def shared_preemptor_list(monkeypatch):
    """Each queue's last pass goes over the starving jobs of all queues, and drains the lists of those still to come."""
    real_run, real_preemptors, drained = ACTIONS["preempt"], preempt.preemptors_of, set()

    def run(session):
        queues = list(session.by_queue(job for job in session.contenders() if session.tiers.is_starving(job)))
        drained.clear()
        drained.update(queues[1:])
        real_run(session)

    def preemptors_of(session, job):
        return [] if job.queue in drained else real_preemptors(session, job)

    monkeypatch.setitem(ACTIONS, "preempt", run)
    monkeypatch.setattr(preempt, "preemptors_of", preemptors_of)


def allocation_per_replica(monkeypatch):
    """A scheduler adds up only the pods that it places itself."""
    real = state.charge_queue
    monkeypatch.setattr(state, "charge_queue", lambda task, sign: task.is_ours and real(task, sign))


def status_lost_on_write(monkeypatch):
    """The API server answers that it has stored a PodGroup, and keeps none of its status."""
    real = writes.success

    def success(decision, *arguments, **common):
        outcome = real(decision, *arguments, **common)
        is_status = isinstance(decision, PodGroupStatusDecided)
        return outcome.model_copy(update={"status": PodGroupStatus()}) if is_status else outcome

    monkeypatch.setattr(writes, "success", success)


def write_to_deleted_group(monkeypatch):
    """A cycle writes its own copy of each group, without looking whether the group is still there."""
    real = writes.Writes.is_outdated

    def is_outdated(self, decision):
        return not isinstance(decision, PodGroupStatusDecided) and real(self, decision)

    monkeypatch.setattr(writes.Writes, "is_outdated", is_outdated)


def gang_bound_in_part(monkeypatch):
    """A turn commits whatever it has placed."""
    real = allocate.settle_turn

    def settle_turn(session, statement, job):
        statement.commit()
        return real(session, statement, job)

    monkeypatch.setattr(allocate, "settle_turn", settle_turn)


def leaking_rollback(monkeypatch):
    """Undoing a statement stops one step short."""
    real = Statement.discard

    def discard(self):
        del self._steps[:1]
        real(self)

    monkeypatch.setattr(Statement, "discard", discard)
