"""Places pods that request something. Queues and jobs take turns, and a gang's turn binds all of it or nothing."""

from collections import deque
from dataclasses import dataclass, field
from heapq import heappop, heappush

from lahar.domain.reasons import NoNode
from lahar.scheduler.plugin import Key
from lahar.scheduler.session import Operation, Session, Statement
from lahar.scheduler.views import JobView, QueueView, TaskView


@dataclass(slots=True)
class _Contender:
    job: JobView
    tasks: deque[TaskView]
    failed_roles: dict[str, NoNode] = field(default_factory=dict)


def run(session: Session) -> None:
    tiers = session.tiers
    if "enqueue" not in session.policy.actions:
        for job in session.jobs:
            if job.phase == "Pending":
                session.admit(job)

    lines = _line_up(session)
    queues = sorted((tiers.queue_order(queue), queue) for queue in lines)
    while queues:
        _, queue = heappop(queues)
        line = lines[queue]
        if overuse := tiers.check_overused(queue):
            for _, contender in line:
                session.refuse("allocate", contender.job, overuse)
            continue
        _, contender = heappop(line)
        statement = session.reserved.pop(contender.job, None) or Statement(session)
        _take_turn(session, statement, contender)
        if settle_turn(session, statement, contender.job) and contender.tasks:
            heappush(line, (tiers.job_order(contender.job), contender))
        if line:
            heappush(queues, (tiers.queue_order(queue), queue))


def _line_up(session: Session) -> dict[QueueView, list[tuple[Key, _Contender]]]:
    """For each queue, a heap of the jobs that have a pod to place."""
    lines: dict[QueueView, list[tuple[Key, _Contender]]] = {}
    for job in session.contenders():
        if tasks := deque(task for task in session.placeable(job) if not task.shape.is_best_effort):
            heappush(lines.setdefault(job.queue, []), (session.tiers.job_order(job), _Contender(job, tasks)))
    return lines


def _take_turn(session: Session, statement: Statement, contender: _Contender) -> None:
    """Place pods until the gang is ready, so that pods beyond its minimum go one to a turn."""
    job, tiers, failed_roles = contender.job, session.tiers, contender.failed_roles
    while contender.tasks:
        task = contender.tasks.popleft()
        role = task.spec.role
        if reason := tiers.check_allocatable(task) or (failed_roles.get(role) if role else None):
            session.refuse("allocate", job, reason, task)
            continue
        choice = session.placer.choose(task)
        if isinstance(choice, NoNode):
            session.refuse("allocate", job, choice, task)
            failed_roles[role] = choice
            if _is_worth_going_on(contender):
                continue
            return
        statement.take(
            Operation("allocate", task, choice.node, choice.score), "Allocated" if choice.fits_now else "Pipelined"
        )
        if tiers.is_ready(job):
            return


def _is_worth_going_on(contender: _Contender) -> bool:
    job, failed = contender.job, contender.failed_roles
    minimum, role_minimums = job.spec.min_member, job.spec.min_task_member
    if minimum >= len(job.tasks):
        return False
    if minimum < sum(role_minimums.values()):
        return job.counts.ready + sum(each.pending for role, each in job.roles.items() if role not in failed) >= minimum
    return all(job.roles[role].placed() >= role_minimums.get(role, 0) for role in failed)


def settle_turn(session: Session, statement: Statement, job: JobView) -> bool:
    """Commit if the gang is ready, and say whether it is. One that only waits for room keeps what it has reserved."""
    shortage = session.tiers.check_ready(job)
    if shortage is None:
        statement.commit()
        return True
    if statement or job.spec.min_member > 1:
        session.refuse("allocate", job, shortage)
    if session.tiers.check_pipelined(job):
        statement.discard()
    elif statement:
        session.reserved[job] = statement
    return False
