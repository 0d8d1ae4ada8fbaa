"""Evicts across queues, for the starving jobs of queues that hold less than they deserve."""

from lahar.domain.reasons import MayNotEvict, Reason
from lahar.scheduler.session import Session, Statement
from lahar.scheduler.victim_search import VictimSearch
from lahar.scheduler.views import JobView, TaskView


def run(session: Session) -> None:
    starving = session.by_queue(session.starving("reclaim"))
    search = VictimSearch(session, "reclaim")
    while starving:
        # Evictions lower the victims' shares, so the order is taken afresh.
        queue = min(starving, key=session.tiers.queue_order)
        overuse = session.tiers.check_overused(queue)
        for job in starving.pop(queue):
            if overuse:
                session.refuse("reclaim", job, overuse)
            else:
                _reclaim_for(session, search, job)


def _reclaim_for(session: Session, search: VictimSearch, job: JobView) -> None:
    statement = Statement(session)
    for task in session.placeable(job):
        if not session.tiers.is_starving(job):
            break
        if reason := _attempt(session, search, statement, task):
            session.refuse("reclaim", job, reason, task)
    search.settle(statement, job)


def _attempt(session: Session, search: VictimSearch, statement: Statement, task: TaskView) -> Reason | None:
    if not session.state.may_preempt(task):
        return MayNotEvict(gate="pod", because="policy-never")
    if reason := session.tiers.check_may_reclaim(task):
        return reason
    node = session.placer.nominee(task)
    if node and node.is_freeing_room and session.placer.best_nodes(task) == [node]:
        # Its earlier victims are still terminating: evicting others would gain nothing.
        search.pipeline(statement, task, node)
        return None
    return search.make_room(statement, task, "other-queues")
