"""Admits Pending jobs, so that their controllers may create pods."""

from lahar.scheduler.session import Session


def run(session: Session) -> None:
    for jobs in session.by_queue(job for job in session.jobs if job.phase == "Pending").values():
        for job in jobs:
            if job.spec.min_resources is not None and (reason := session.tiers.check_enqueue(job)):
                session.refuse("enqueue", job, reason)
            else:
                session.tiers.admitted(job)
                session.admit(job)
