"""Lifts the queue allocation gate, which hides a pod from autoscalers until its queue has room for it."""

from lahar.scheduler.session import Session
from lahar.scheduler.views import JobView


def lift_gates(session: Session, job: JobView) -> None:
    """As in Volcano, the pods are placed from the next cycle on."""
    for task in session.tiers.in_task_order([t for t in job.gate_users if t.spec.gates and t not in session.ungated]):
        is_free = task.shape.is_best_effort or task.source.ungating
        reason = None if is_free else session.tiers.check_allocatable(task)
        if reason is None:
            session.ungated[task] = None
        if refusal := reason or task.hold:
            session.refuse("allocate", job, refusal, task)
