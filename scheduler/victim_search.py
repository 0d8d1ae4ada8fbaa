"""The search for a node and its victims, which preempt and reclaim share."""

import math
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from lahar.domain.reasons import QueueNotOpen, QueueTreeBroken, Reason
from lahar.domain.resources import PODS, Resources
from lahar.scheduler.dead_ends import DeadEnd, DeadEnds, Marks, SearchFailure
from lahar.scheduler.dry_run import DryRun, disruption
from lahar.scheduler.nodes import Mask, NodeView, Numbers
from lahar.scheduler.plugin import Reach
from lahar.scheduler.session import Operation, Session, Statement
from lahar.scheduler.tiers import Election, Evicting
from lahar.scheduler.victims import Audit, VictimPool, candidates_on, exemption, reasons_for
from lahar.scheduler.views import JobView, TaskView


class _Attempt(NamedTuple):
    task: TaskView
    pool: VictimPool
    queue_limit: Reason | None
    """What its queue says before any eviction. Only preempt has to overcome it."""


class _Plan(NamedTuple):
    node: NodeView
    election: Election
    victims: list[TaskView]


class VictimSearch:
    """Serves one run of one action."""

    def __init__(self, session: Session, action: Evicting) -> None:
        self._session, self._tiers, self._placer = session, session.tiers, session.placer
        self._action = action
        self._dry_run = DryRun.of(session.policy) if action == "preempt" else None
        self._reaches = {plugin.option.name: plugin.victim_vote_reads for plugin in session.tiers.voters(action)}
        self._votes_are_local = set(self._reaches.values()) <= {"node"}
        self._dead_ends = DeadEnds()

    def make_room(self, statement: Statement, task: TaskView, pool: VictimPool) -> Reason | None:
        """Evict what is needed on one node and pipeline the pod there, or change nothing and say why not."""
        search = self._search(task, pool)
        if isinstance(search.queue_limit, QueueNotOpen | QueueTreeBroken):
            return search.queue_limit
        key, reachable = self._key(search), self._placer.reachable(task)
        if refusal := self._dead_ends.recall(key, reachable):
            return refusal
        marks = self._dead_ends.marks(key, lambda: self._without_candidates(search))
        plans = self._plans(search, reachable, marks)
        if self._dry_run:
            sample = self._dry_run.sample(int(np.count_nonzero(reachable)))
            plan = min(islice(plans, sample), key=lambda plan: disruption(plan.victims), default=None)
        else:
            plan = next(plans, None)
        if plan is None:
            return self._dead_ends.give_up(key, reachable)
        self._carry_out(statement, search, plan)
        return None

    def pipeline(self, statement: Statement, task: TaskView, node: NodeView) -> None:
        statement.take(Operation(self._action, task, node), "Pipelined")
        self._dead_ends.note_change(node, (other.job for other in node.tasks.values()))
        if task.job.holding and not self._votes_are_local:
            # Its share has grown, which may make victims of its running pods.
            self._dead_ends.forget()

    def settle(self, statement: Statement, job: JobView) -> None:
        """Evictions stand only if they let the whole gang start."""
        shortage = self._tiers.check_pipelined(job)
        if shortage is None:
            statement.commit()
        elif statement:
            self._session.refuse(self._action, job, shortage)
            for step in statement.steps:
                self._dead_ends.note_change(step.node)
            if not self._votes_are_local:
                self._dead_ends.forget()
            statement.discard()

    def audit(self, task: TaskView, victim: TaskView, node: NodeView, pool: VictimPool) -> Audit:
        search, election = self._search(task, pool), self._elect(task, candidates_on(node, task, pool))
        plan = self._try(search, node) if node.spec and self._placer.reachable(task)[node.row] else None
        taken = plan.victims if isinstance(plan, _Plan) else []
        obstacle = self._obstacle(search, node)
        reason, *_ = reasons_for([victim, *taken], self._tiers, node, task, pool, election, obstacle)
        if exempt := exemption(victim, task, pool):
            reason = reason.model_copy(update={"votes": ()})
        return Audit(reason, victim in election.victims, [each.name for each in taken], exempt)

    def _elect(self, task: TaskView, candidates: list[TaskView]) -> Election:
        return self._tiers.elect_victims(self._action, task, self._tiers.in_eviction_order(candidates, task))

    def _search(self, task: TaskView, pool: VictimPool) -> _Attempt:
        return _Attempt(task, pool, self._tiers.check_allocatable(task) if self._action == "preempt" else None)

    def _obstacle(self, search: _Attempt, node: NodeView) -> Reason | None:
        return search.queue_limit or (self._filter_against(search.task, node) if self._dry_run and node.spec else None)

    def _key(self, search: _Attempt) -> Hashable:
        """All that a search's outcome on a node depends on in the preemptor, so that like ones share dead ends."""
        task = search.task
        return (
            search.pool,
            task.shape,
            task.queue,
            task.job if task.job.holding else None,
            task.name if self._dry_run and self._tiers.filters(task) else None,
            self._tiers.victim_basis(self._action, task),
            search.queue_limit and (tuple(_deficit(search.queue_limit).items()) or task.name),
        )

    def _without_candidates(self, search: _Attempt) -> Mask:
        """The nodes that hold no candidate and would need one."""
        table, load = self._placer.table, self._placer.table.load()
        empty: Mask = load.used[PODS] == 0
        if search.pool == "own-job":
            siblings = search.task.job.tasks.values() if search.task.job.holding else ()
            empty = table.everywhere()
            empty[[sibling.node.row for sibling in siblings if sibling.node and sibling.node.spec]] = False
        if self._action == "reclaim" or self._dry_run or search.queue_limit:
            return empty
        needs_victims = np.zeros(len(table), dtype=bool)
        for resource, amount in search.task.shape.needs:
            needs_victims |= load.promised[resource] + amount > load.allocatable[resource]
        return empty & needs_victims

    def _plans(self, search: _Attempt, reachable: Mask, marks: Marks) -> Iterator[_Plan]:
        untried = reachable & (marks == 0)
        if not untried.any():
            return
        if self._action == "reclaim" or self._dry_run:
            rows: Iterator[int] = map(int, np.flatnonzero(untried))
        else:
            rows = _best_first(np.where(untried, self._placer.scores(search.task, reachable), -math.inf))
        for row in rows:
            outcome = self._try(search, self._placer.table.nodes[row])
            if isinstance(outcome, _Plan):
                yield outcome
            else:
                self._dead_ends.mark(marks, self._placer.table.nodes[row], outcome)

    def _try(self, search: _Attempt, node: NodeView) -> _Plan | DeadEnd:
        task = search.task
        candidates = candidates_on(node, task, search.pool)
        is_clear = not search.queue_limit and _fits(task, node)
        if not candidates and (self._action == "reclaim" or self._dry_run or not is_clear):
            return DeadEnd(SearchFailure.NO_CANDIDATES, "node")
        if is_clear and not self._dry_run:
            return _Plan(node, Election([], None, []), [])
        if cause := _falls_short(search, node, candidates):
            return DeadEnd(cause, "node")
        if self._dry_run and not all(f.passes[node.row] for f in self._tiers.filters_blind_to_dry_runs(task)):
            return DeadEnd(SearchFailure.STILL_REFUSED, "cluster")

        election = self._elect(task, candidates)
        if not election.victims:
            last_words = {ballot.tier: ballot for ballot in election.ballots}.values()
            # A plugin that allows nobody will go on doing so: see `Plugin.victim_basis`.
            reach = self._reach(election) if any(ballot.allowed for ballot in last_words) else "node"
            return DeadEnd(SearchFailure.VETOED, reach, election.ballots[-1].plugin if election.ballots else "")
        if cause := _falls_short(search, node, election.victims):
            return DeadEnd(cause, self._reach(election))
        victims = self._simulate(task, node, election.victims)
        return _Plan(node, election, victims) if victims else DeadEnd(SearchFailure.STILL_REFUSED, "cluster")

    def _reach(self, election: Election) -> Reach:
        reaches = {self._reaches[ballot.plugin] for ballot in election.ballots}
        return "cluster" if "cluster" in reaches else "jobs" if "jobs" in reaches else "node"

    def _simulate(self, task: TaskView, node: NodeView, allowed: list[TaskView]) -> list[TaskView]:
        """The victims that it takes, or none if all of them would not do. The state is left as it was."""
        session, before = self._session, {}
        for victim in allowed:
            before[victim] = victim.status
            session.move(victim, "Evicted", node)
            if is_enough := self._is_cleared(task, node):
                break
        victims = list(before) if is_enough else []
        if self._dry_run:
            for victim in reversed(victims.copy()):
                session.move(victim, before[victim], node)
                if self._is_cleared(task, node):
                    victims.remove(victim)
                else:
                    session.move(victim, "Evicted", node)
        for victim, status in before.items():
            session.move(victim, status, node)
        return victims

    def _is_cleared(self, task: TaskView, node: NodeView) -> bool:
        if not _fits(task, node) or (self._action == "preempt" and self._tiers.check_allocatable(task)):
            return False
        return not (self._dry_run and self._filter_against(task, node))

    def _filter_against(self, task: TaskView, node: NodeView) -> Reason | None:
        return next((f.reason for f in self._tiers.filters(task) if not f.passes[node.row]), None)

    def _carry_out(self, statement: Statement, search: _Attempt, plan: _Plan) -> None:
        task, node = search.task, plan.node
        obstacle = self._obstacle(search, node)
        reasons = reasons_for(plan.victims, self._tiers, node, task, search.pool, plan.election, obstacle)
        for victim, reason in zip(plan.victims, reasons, strict=True):
            statement.take(Operation(self._action, victim, node, beneficiary=task, reason=reason), "Evicted")
        self.pipeline(statement, task, node)


def _fits(task: TaskView, node: NodeView) -> bool:
    return all(node.promised[resource] + amount <= node.allocatable[resource] for resource, amount in task.shape.needs)


def _deficit(queue_limit: Reason) -> Resources:
    return {shortfall.resource: shortfall.needed - shortfall.available for shortfall in queue_limit.shortfalls}


def _falls_short(search: _Attempt, node: NodeView, victims: list[TaskView]) -> SearchFailure | None:
    def freed(resource: str) -> int:
        return sum(victim.shape.request.get(resource, 0) for victim in victims)

    for resource, amount in search.task.shape.needs:
        missing = node.promised[resource] + amount - node.allocatable[resource]
        if missing > 0 and missing > freed(resource):
            return SearchFailure.TOO_SMALL
    if search.queue_limit and any(amount > freed(name) for name, amount in _deficit(search.queue_limit).items()):
        return SearchFailure.STILL_REFUSED
    return None


def _best_first(scores: Numbers) -> Iterator[int]:
    """The first node usually does, so the rest are sorted only on demand."""
    yield int(scores.argmax())
    yield from np.argsort(-scores, kind="stable")[1 : np.count_nonzero(scores > -math.inf)].tolist()
