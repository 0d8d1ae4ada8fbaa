"""Evicts across queues, for the starving jobs of queues that hold less than they deserve."""

from collections import deque
from functools import partial
from heapq import heappop, heappush

from lahar.domain.reasons import MayNotEvict, Reason
from lahar.scheduler.heap import StaleHeap
from lahar.scheduler.hypernode_search import without_topology
from lahar.scheduler.prospects import Prospects
from lahar.scheduler.session import Session, Statement
from lahar.scheduler.victim_search import VictimSearch
from lahar.scheduler.views import JobView, QueueView, TaskView


def run(session: Session) -> None:
    is_open_to_all = session.behaviour.reclaim_beyond_minimum
    jobs = session.contenders() if is_open_to_all else session.starving("reclaim")
    starving = session.by_queue(without_topology(session, "reclaim", jobs))
    search = VictimSearch(session, "reclaim")
    if session.behaviour.reclaim_pod_by_pod:
        _pod_by_pod(session, search, starving)
        return
    while starving:
        # Evictions lower the victims' shares, so the order is taken afresh.
        queue = min(starving, key=session.tiers.queue_order)
        jobs = starving.pop(queue)
        session.turns.take(session, "reclaim", jobs, partial(_take_turn, session, search, jobs))


def _take_turn(session: Session, search: VictimSearch, jobs: list[JobView]) -> None:
    if overuse := session.tiers.check_overused(jobs[0].queue):
        for job in jobs:
            session.refuse("reclaim", job, overuse)
        return
    for job in Prospects(session).for_reclaim(jobs, search):
        _reclaim_for(session, search, job)


def _reclaim_for(session: Session, search: VictimSearch, job: JobView) -> None:
    statement = Statement(session)
    session.try_each("reclaim", job, session.placeable(job), partial(_attempt, session, search, statement))
    search.settle(statement, job)


def _pod_by_pod(session: Session, search: VictimSearch, jobs: dict[QueueView, list[JobView]]) -> None:
    """Queues take turns, a pod each. A pod that its queue refuses ends the turns of the whole queue."""
    tiers, queues = session.tiers, StaleHeap(jobs, session.tiers.queue_order)
    lines = {
        queue: [(tiers.job_order(job), job, deque(session.placeable(job))) for job in line]
        for queue, line in jobs.items()
    }
    while queues:
        if not (line := lines[queue := queues.pop()]):
            continue
        _, job, tasks = heappop(line)
        if not (tasks and (session.behaviour.reclaim_beyond_minimum or tiers.is_starving(job))):
            continue
        task, statement = tasks.popleft(), Statement(session)
        limit = tiers.check_overused(queue) or (
            _queue_refusal(session, task) if session.state.may_preempt(task) else None
        )
        reason = limit or _attempt(session, search, statement, task)
        statement.commit()
        if reason:
            session.refuse("reclaim", job, reason, task)
        if reason is None or isinstance(reason, MayNotEvict):
            heappush(line, (tiers.job_order(job), job, tasks))
        if not limit:
            queues.push(queue)


def _queue_refusal(session: Session, task: TaskView) -> Reason | None:
    limit = session.tiers.check_allocatable(task) if session.behaviour.reclaim_beyond_minimum else None
    return limit or session.tiers.check_may_reclaim(task)


def _attempt(session: Session, search: VictimSearch, statement: Statement, task: TaskView) -> Reason | None:
    if not session.state.may_preempt(task):
        return MayNotEvict(gate="pod", because="policy-never")
    if reason := session.tiers.check_may_reclaim(task):
        return reason
    session.filtered.add(task)
    node = None if session.behaviour.reclaim_repeats else session.placer.nominee(task)
    if node and node.is_freeing_room and session.placer.best_nodes(task) == [node]:
        # Its earlier victims are still terminating: evicting others would gain nothing.
        search.pipeline(statement, task, node)
        return None
    return search.make_room(statement, task, "other-queues")
