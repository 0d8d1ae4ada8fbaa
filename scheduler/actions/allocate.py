"""Places pods that request something. Queues and jobs take turns, and a gang's turn binds all of it or nothing."""

from collections import deque
from functools import partial
from heapq import heappop, heappush
from typing import TypeAlias

from lahar.scheduler.heap import StaleHeap
from lahar.scheduler.hypernode_search import HyperNodeSearch
from lahar.scheduler.plugin import Key
from lahar.scheduler.prospects import Prospects
from lahar.scheduler.queue_gate import lift_gates
from lahar.scheduler.session import Session, Statement
from lahar.scheduler.turns import Contender, take_turn
from lahar.scheduler.views import JobView, QueueView

_Line: TypeAlias = list[tuple[Key, Contender | HyperNodeSearch]]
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
    jobs = session.contenders()
    if not (session.explains or session.reserved or tiers.has_queue_tree):
        # In a tree, even a turn that places nothing bears on the order of queues.
        jobs = Prospects(session).for_allocate(jobs)
    lines = _line_up(session, jobs)
    queues = sorted((tiers.queue_order(queue), queue) for queue in lines)
    table, ranked_at = session.state.table, dict[QueueView, int]()
    while queues:
        key, queue = heappop(queues)
        is_unchanged = ranked_at.get(queue) == (version := table.version)
        if is_unchanged or not _is_overused(session, queue, lines[queue]):
            _serve_next(session, lines[queue])
            if lines[queue]:
                key = key if is_unchanged and version == table.version else tiers.queue_order(queue)
                ranked_at[queue] = version
                heappush(queues, (key, queue))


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
    room = session.state.network.room() if any(job.subgroups for job in jobs) else {}
    for job in jobs:
        tasks = deque([task for task in session.facts(job).placeable if not task.shape.is_best_effort])
        if tasks or job.gate_users or session.behaviour.queue_order:
            contender = HyperNodeSearch(session, job, room) if job.subgroups else Contender(job, tasks)
            heappush(lines.setdefault(job.queue, []), (session.tiers.job_order(job), contender))
    return lines


def _is_overused(session: Session, queue: QueueView, line: _Line) -> bool:
    if overuse := session.tiers.check_overused(queue):
        for _, contender in line:
            if contender.tasks or contender.job.gate_users:
                session.refuse("allocate", contender.job, overuse)
    return overuse is not None


def _serve_next(session: Session, line: _Line) -> None:
    _, contender = heappop(line)
    if contender.job.gate_users:
        lift_gates(session, contender.job)
    if not contender.tasks or (isinstance(contender, Contender) and _is_refused_whole(session, contender)):
        return
    statement = session.reserved.pop(contender.job, None) or Statement(session)
    if isinstance(contender, HyperNodeSearch):
        is_stopped = contender.take_turn(statement)
    else:
        is_stopped = take_turn(session, statement, contender, partial(session.refuse, "allocate", contender.job))
    is_ready = settle_turn(session, statement, contender.job)
    goes_on = is_ready and not (is_stopped and session.behaviour.turn_ends_early)
    if contender.tasks and (goes_on or session.behaviour.failed_gang_retried):
        heappush(line, (session.tiers.job_order(contender.job), contender))


def _is_refused_whole(session: Session, contender: Contender) -> bool:
    """Most of a backlog waits for its queue. That is the same for every pod of a gang, so one is asked about."""
    job, tasks = contender.job, contender.tasks
    if not (job.facts and (reason := session.tiers.check_allocatable(tasks[0]))):
        return False
    if job in session.reserved or not (len(tasks) == 1 or session.has_like_pods(job)):
        return False
    session.refuse("allocate", job, reason, *tasks)
    if job.facts.unready and job.spec.min_member > 1:
        session.refuse("allocate", job, job.facts.unready)
    return True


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
