"""Places pods that request nothing. Filters and scores apply, and queue limits do not."""

from lahar.domain.reasons import NoNode
from lahar.scheduler.session import Operation, Session, Statement
from lahar.scheduler.views import JobView


def run(session: Session) -> None:
    _take_back_pipelined(session)
    for jobs in session.by_queue(job for job in session.contenders() if job.counts.best_effort).values():
        for job in jobs:
            if not _fill(session, job):
                return


def _take_back_pipelined(session: Session) -> None:
    """preempt and reclaim pipeline such a pod even where it has room, and only this action would ever bind it."""
    waits = not session.behaviour.backfill_skips_the_wait
    beneficiaries = {step.beneficiary for step in session.evictions if waits}
    steps, session.pipelined = session.pipelined, []
    for step in steps:
        if step.task.shape.is_best_effort and step.task not in beneficiaries:
            session.move(step.task, "Pending", None)
        else:
            session.pipelined.append(step)


def _fill(session: Session, job: JobView) -> bool:
    """Returns whether the action goes on."""
    goes_on = True
    statement = session.reserved.pop(job, None) or Statement(session)
    for task in session.placeable(job):
        if not task.shape.is_best_effort:
            continue
        choice = session.placer.choose(task)
        if isinstance(choice, NoNode):
            session.refuse("backfill", job, choice, task)
            if goes_on := not session.behaviour.backfill_stops:
                continue
            break
        statement.take(
            Operation("backfill", task, choice.node, choice.score), "Allocated" if choice.fits_now else "Pipelined"
        )
        if session.tiers.is_ready(job):
            statement.commit()
    if statement and (shortage := session.tiers.check_ready(job)):
        session.refuse("backfill", job, shortage)
        session.reserved[job] = statement
    return goes_on
