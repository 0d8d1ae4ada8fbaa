"""Admits Pending jobs, so that their controllers may create pods."""

from functools import partial

from lahar.scheduler.session import Session
from lahar.scheduler.views import JobView


def run(session: Session) -> None:
    pending = [job for job in session.jobs if job.phase == "Pending"]
    for jobs in session.by_queue(pending, in_job_order=False).values():
        session.turns.take(session, "enqueue", jobs, partial(_take_turn, session, jobs))


def _take_turn(session: Session, jobs: list[JobView]) -> None:
    for job in sorted(jobs, key=session.tiers.job_order):
        if job.spec.min_resources is not None and (reason := session.tiers.check_enqueue(job)):
            session.refuse("enqueue", job, reason)
        else:
            session.tiers.admitted(job)
            session.admit(job)
