"""Places pods that request something. Queues and jobs take turns, and a gang's turn binds all of it or nothing."""

from collections import deque
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import islice
from typing import TypeAlias

from lahar.domain.constraints import UNCONSTRAINED
from lahar.domain.reasons import NoNode
from lahar.scheduler.heap import StaleHeap
from lahar.scheduler.nodes import Mask
from lahar.scheduler.placement import Choice
from lahar.scheduler.plugin import Key, NodeFilter
from lahar.scheduler.session import Operation, Session, Statement
from lahar.scheduler.views import JobView, QueueView, TaskView


@dataclass(slots=True)
class _Contender:
    job: JobView
    tasks: deque[TaskView]
    failed_roles: dict[str, NoNode] = field(default_factory=dict)


_Line: TypeAlias = list[tuple[Key, _Contender]]
"""A heap of one queue's jobs."""


def run(session: Session) -> None:
    tiers = session.tiers
    if "enqueue" not in session.policy.actions:
        for job in session.jobs:
            if job.phase == "Pending":
                session.admit(job)

    if session.behaviour.queue_order:
        _rank_before_turns(session)
        return
    lines = _line_up(session, session.contenders())
    queues = sorted((tiers.queue_order(queue), queue) for queue in lines)
    while queues:
        _, queue = heappop(queues)
        if not _is_overused(session, queue, line := lines[queue]):
            _serve_next(session, line)
            if line:
                heappush(queues, (tiers.queue_order(queue), queue))


def _rank_before_turns(session: Session) -> None:
    lines = _line_up(session, session.admitted_jobs())
    queues = StaleHeap(sorted(lines, key=session.tiers.queue_order), session.tiers.queue_order)
    while queues:
        queue = queues.pop()
        if (line := lines[queue]) and not _is_overused(session, queue, line):
            queues.push(queue)
            _serve_next(session, line)


def _line_up(session: Session, jobs: list[JobView]) -> dict[QueueView, _Line]:
    lines: dict[QueueView, _Line] = {}
    for job in jobs:
        tasks = deque(task for task in session.placeable(job) if not task.shape.is_best_effort)
        if tasks or session.behaviour.queue_order:
            heappush(lines.setdefault(job.queue, []), (session.tiers.job_order(job), _Contender(job, tasks)))
    return lines


def _is_overused(session: Session, queue: QueueView, line: _Line) -> bool:
    if overuse := session.tiers.check_overused(queue):
        for _, contender in line:
            if contender.tasks:
                session.refuse("allocate", contender.job, overuse)
    return overuse is not None


def _serve_next(session: Session, line: _Line) -> None:
    _, contender = heappop(line)
    if not contender.tasks:
        return
    statement = session.reserved.pop(contender.job, None) or Statement(session)
    is_stopped = _take_turn(session, statement, contender)
    is_ready = settle_turn(session, statement, contender.job)
    goes_on = is_ready and not (is_stopped and session.behaviour.turn_ends_early)
    if contender.tasks and (goes_on or session.behaviour.failed_gang_retried):
        heappush(line, (session.tiers.job_order(contender.job), contender))


def _take_turn(session: Session, statement: Statement, contender: _Contender) -> bool:
    """Place pods until the gang is ready, so that those beyond its minimum go one to a turn. True if it gave up."""
    job, tiers, failed_roles, behaviour = contender.job, session.tiers, contender.failed_roles, session.behaviour
    untried: dict[str, Mask] | None = {} if behaviour.role_error_cache and _may_differ(contender) else None
    while contender.tasks:
        task = contender.tasks.popleft()
        role = task.spec.role
        if reason := tiers.check_allocatable(task) or (failed_roles.get(role) if role else None):
            session.refuse("allocate", job, reason, task)
            continue
        session.filtered.add(task)
        choice = session.placer.choose(task) if untried is None else _choose_among(session, task, untried)
        if isinstance(choice, NoNode):
            session.refuse("allocate", job, choice, task)
            failed_roles[role] = choice
            if not behaviour.turn_ends_early and _is_worth_going_on(contender):
                continue
            return True
        statement.take(
            Operation("allocate", task, choice.node, choice.score), "Allocated" if choice.fits_now else "Pipelined"
        )
        if tiers.is_ready(job):
            break
    return False


def _may_differ(contender: _Contender) -> bool:
    """Whether a node that refuses one pod could take a later one of the same role."""
    shapes = {(task.spec.role, task.shape) for task in islice(contender.tasks, contender.job.spec.min_member)}
    is_mixed = len(shapes) > len({role for role, _ in shapes})
    return is_mixed or any(shape.constraints is not UNCONSTRAINED for _, shape in shapes)


def _choose_among(session: Session, task: TaskView, nodes_by_role: dict[str, Mask]) -> Choice | NoNode:
    """Only among the nodes that have refused no earlier pod of its role."""
    role, feasible = task.spec.role, session.placer.feasible(task)
    skipped = feasible & ~nodes_by_role.get(role, feasible)
    if role:
        nodes_by_role[role] = feasible & ~skipped
    cause = "skipped after refusing an earlier pod of its role"
    return session.placer.choose(task, NodeFilter(cause, ~skipped, True, "passed-over") if skipped.any() else None)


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
