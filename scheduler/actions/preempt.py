"""Evicts within a queue: first for each starving job from the others, then within each such job."""

from functools import partial

from lahar.domain.reasons import MayNotEvict, Reason
from lahar.domain.resources import PODS
from lahar.scheduler.hypernode_search import without_topology
from lahar.scheduler.prospects import Prospects
from lahar.scheduler.session import Session, Statement
from lahar.scheduler.victim_search import VictimSearch
from lahar.scheduler.victims import VictimPool
from lahar.scheduler.views import JobView, TaskView


def run(session: Session) -> None:
    starving = session.by_queue(without_topology(session, "preempt", session.starving("preempt")))
    if not starving:
        return
    search, prospects = VictimSearch(session, "preempt"), Prospects(session)
    for jobs in starving.values():
        session.turns.take(session, "preempt", jobs, partial(_take_turn, session, search, prospects, jobs))


def _take_turn(session: Session, search: VictimSearch, prospects: Prospects, jobs: list[JobView]) -> None:
    for job in prospects.for_preempt(jobs, search):
        _between_jobs(session, search, job)
    for job in prospects.for_preempt_within(jobs, search):
        _within_job(session, search, job)


def preemptors_of(session: Session, job: JobView) -> list[TaskView]:
    """Each pass has a list of its own. With a shared one, a pass would use up another's preemptors."""
    return session.placeable(job)


def _between_jobs(session: Session, search: VictimSearch, job: JobView) -> None:
    statement, tasks, facts = Statement(session), preemptors_of(session, job), job.facts
    session.try_each("preempt", job, tasks, partial(_attempt, session, search, statement, "other-jobs"))
    if not search.settle(statement, job):
        job.facts = facts


def _within_job(session: Session, search: VictimSearch, job: JobView) -> None:
    statement = Statement(session)
    for task in preemptors_of(session, job):
        reason = _attempt(session, search, statement, "own-job", task)
        statement.commit()
        if reason:
            break


def _attempt(
    session: Session, search: VictimSearch, statement: Statement, pool: VictimPool, task: TaskView
) -> Reason | None:
    if not session.state.may_preempt(task):
        return MayNotEvict(gate="pod", because="policy-never")
    if (node := task.source.expected_nomination) and _must_wait_for_nominee(session, task):
        return MayNotEvict(gate="pod", because="nominated", node=node)
    session.filtered.add(task)
    return search.make_room(statement, task, pool)


def _must_wait_for_nominee(session: Session, task: TaskView) -> bool:
    """Volcano lets a nominated pod preempt again only if a filter rules its node out and waiting will not help."""
    if session.behaviour.preempt_repeats:
        return False
    node = session.placer.nominee(task)
    if node is None:
        return True
    failures = [f.eviction_may_help for f in session.placer.all_filters(task) if not f.passes[node.row]]
    if session.tiers.limits_pod_count and node.requested[PODS] >= node.allocatable[PODS]:
        failures.append(True)
    if session.tiers.limits_pod_count and task not in session.filtered:
        # The filters cannot answer for a pod that allocate has skipped, as it does for a queue's limit.
        failures.append(True)
    if not failures:
        return True
    return all(failures) and any(
        other.status == "Releasing"
        and (other.source.evicted_by or other.source.evicting)
        and (other.spec.priority or 0) < (task.spec.priority or 0)
        for other in node.tasks.values()
    )
