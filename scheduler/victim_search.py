"""The search for a node and its victims, which preempt and reclaim share."""

import math
from collections.abc import Hashable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from lahar.domain.reasons import NoVictims, QueueNotOpen, QueueTreeBroken, Reason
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
    is_enough: bool = True
    """False when the release evicts these although the pod cannot then be pipelined."""


class VictimSearch:
    """Serves one run of one action."""

    def __init__(self, session: Session, action: Evicting) -> None:
        self._session, self._tiers, self._placer = session, session.tiers, session.placer
        self._action, self._behaviour = action, session.behaviour
        self._dry_run = DryRun.of(session.policy) if action == "preempt" and not self._behaviour.no_dry_run else None
        self._ignores_idle = action == "reclaim" and self._behaviour.reclaim_ignores_idle
        self._always_elects = bool(
            self._dry_run or self._ignores_idle or (action == "reclaim" and self._behaviour.reclaim_evicts_first)
        )
        """Whether a node with room takes a victim too."""
        self._reaches = {plugin.option.name: plugin.victim_vote_reads for plugin in session.tiers.voters(action)}
        self._votes_are_local = set(self._reaches.values()) <= {"node"}
        self._dead_ends = DeadEnds()

    def make_room(self, statement: Statement, task: TaskView, pool: VictimPool) -> Reason | None:
        """Evict what is needed on one node and pipeline the pod there, or say why no node will do."""
        search = self._search(task, pool)
        unusable = search.queue_limit if isinstance(search.queue_limit, QueueNotOpen | QueueTreeBroken) else None
        if unusable and not self._behaviour.evictions_kept:
            return unusable
        nodes, order, passed = self._placer.reachable(task), None, 0
        while isinstance(plan := self._find(search, nodes, order), _Plan) and not plan.is_enough:
            order = self._order(task, nodes) if order is None else order
            self._evict(statement, search, plan)
            self._dead_ends.forget()
            row, rows = plan.node.row, np.arange(len(nodes))
            later = nodes & ((order < order[row]) | ((order == order[row]) & (rows > row)))
            passed += int(np.count_nonzero(nodes) - np.count_nonzero(later))
            search, nodes = self._search(task, pool), later
        if isinstance(plan, _Plan):
            self._evict(statement, search, plan)
            self.pipeline(statement, task, plan.node)
            return None
        if unusable or not passed:
            return unusable or plan
        count = "too_small" if self._action == "reclaim" else "still_refused"
        return plan.model_copy(update={"filtered": plan.filtered - passed, count: getattr(plan, count) + passed})

    def _find(self, search: _Attempt, nodes: Mask, order: Numbers | None) -> _Plan | NoVictims:
        key = self._key(search)
        if refusal := self._dead_ends.recall(key, nodes):
            return refusal
        plans = self._plans(search, nodes, self._dead_ends.marks(key, lambda: self._without_candidates(search)), order)
        if self._dry_run:
            sample = self._dry_run.sample(int(np.count_nonzero(nodes)))
            plan = min(islice(plans, sample), key=lambda plan: disruption(plan.victims), default=None)
        else:
            plan = next(plans, None)
        return plan or self._dead_ends.give_up(key, nodes)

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
        search, election = self._search(task, pool), self._elect(task, candidates_on(node, task, pool, self._behaviour))
        is_reachable = node.spec and self._placer.reachable(task)[node.row]
        plan = self._try(search, node, may_leave_traces=False) if is_reachable else None
        taken = plan.victims if isinstance(plan, _Plan) else []
        obstacle = self._obstacle(search, node)
        reason, *_ = reasons_for([victim, *taken], self._tiers, node, task, pool, election, obstacle)
        if exempt := exemption(victim, task, pool, self._behaviour):
            reason = reason.model_copy(update={"votes": ()})
        return Audit(reason, victim in election.victims, [each.name for each in taken], exempt)

    def _elect(self, task: TaskView, candidates: list[TaskView]) -> Election:
        return self._tiers.elect_victims(self._action, task, self._tiers.in_eviction_order(candidates, task))

    def _search(self, task: TaskView, pool: VictimPool) -> _Attempt:
        return _Attempt(task, pool, self._queue_limit(task))

    def _queue_limit(self, task: TaskView) -> Reason | None:
        if self._action == "reclaim":
            return None
        is_lenient = self._behaviour.preempt_queue_test
        return self._tiers.check_overused(task.queue) if is_lenient else self._tiers.check_allocatable(task)

    def _obstacle(self, search: _Attempt, node: NodeView) -> Reason | None:
        if search.queue_limit or not node.spec:
            return search.queue_limit
        return (
            self._filter_against(search.task, node) if self._dry_run else self._tiers.check_devices(search.task, node)
        )

    def _key(self, search: _Attempt) -> Hashable:
        """All that a search's outcome on a node depends on in the preemptor, so that like ones share dead ends."""
        task = search.task
        return (
            search.pool,
            task.shape,
            task.queue,
            task.job if task.job.holding else None,
            task.spec.volumes,
            task.name if task.spec.resource_claims or (self._dry_run and self._tiers.filters(task)) else None,
            task.spec.vgpu_options and task.job,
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

    def _order(self, task: TaskView, nodes: Mask) -> Numbers:
        """Nodes are tried from the highest, and then by name."""
        is_scored = self._action != "reclaim" and not self._dry_run
        scores = self._placer.scores(task, nodes) if is_scored else np.zeros(len(nodes))
        return self._placer.with_ties_drawn(scores, task)

    def _plans(self, search: _Attempt, nodes: Mask, marks: Marks, order: Numbers | None) -> Iterator[_Plan]:
        untried = nodes & (marks == 0)
        if not untried.any():
            return
        order = self._order(search.task, nodes) if order is None else order
        for row in _best_first(np.where(untried, order, -math.inf)):
            outcome = self._try(search, self._placer.table.nodes[row])
            if isinstance(outcome, _Plan):
                yield outcome
            else:
                self._dead_ends.mark(marks, self._placer.table.nodes[row], outcome)

    def _try(self, search: _Attempt, node: NodeView, *, may_leave_traces: bool = True) -> _Plan | DeadEnd:
        task, behaviour = search.task, self._behaviour
        candidates = candidates_on(node, task, search.pool, behaviour)
        is_clear = not search.queue_limit and _fits(task, node) and not self._tiers.check_devices(task, node)
        if not candidates and (self._action == "reclaim" or self._dry_run or not is_clear):
            return DeadEnd(SearchFailure.NO_CANDIDATES, "node")
        needs_no_victim = is_clear and not self._always_elects
        if needs_no_victim and not behaviour.one_victim_at_least:
            return _Plan(node, Election([], None, []), [])
        if cause := self._falls_short(search, node, candidates):
            return DeadEnd(cause, "node")
        if self._dry_run and not all(f.passes[node.row] for f in self._tiers.filters_blind_to_dry_runs(task)):
            return DeadEnd(SearchFailure.STILL_REFUSED, "cluster")

        election = self._elect(task, candidates)
        if not election.victims:
            last_words = {ballot.tier: ballot for ballot in election.ballots}.values()
            # A plugin that allows nobody will go on doing so: see `Plugin.victim_basis`.
            reach = self._reach(election) if any(ballot.allowed for ballot in last_words) else "node"
            return DeadEnd(SearchFailure.VETOED, reach, election.ballots[-1].plugin if election.ballots else "")
        if needs_no_victim:
            return _Plan(node, election, [])
        if behaviour.devices_not_freed and not (is_clear or search.queue_limit) and _fits(task, node):
            return DeadEnd(SearchFailure.STILL_REFUSED, "node")
        if cause := self._falls_short(search, node, election.victims):
            return DeadEnd(cause, self._reach(election))
        victims, is_enough = self._simulate(task, node, election.victims)
        if is_enough or (behaviour.evictions_kept and not self._dry_run):
            return _Plan(node, election, victims, is_enough)
        if may_leave_traces and not self._dry_run and self._rollback_leaves_traces:
            trial = Statement(self._session)
            for victim in victims:
                trial.take(Operation(self._action, victim, node), "Evicted")
            trial.rollback()
        return DeadEnd(SearchFailure.STILL_REFUSED, "cluster")

    @property
    def _rollback_leaves_traces(self) -> bool:
        return self._behaviour.rollback_hides_victim or self._behaviour.rollback_marks_running

    def _falls_short(self, search: _Attempt, node: NodeView, victims: list[TaskView]) -> SearchFailure | None:
        for resource, amount in search.task.shape.needs:
            missing = node.promised[resource] + amount - node.allocatable[resource]
            if missing > 0 and missing > _freed(victims, resource):
                return SearchFailure.TOO_SMALL
        # Volcano finds out only by evicting that they do not bring the queue within its limit.
        behaviour = self._behaviour
        tries_anyway = behaviour.evictions_kept or behaviour.dry_run_ignores_limit or self._rollback_leaves_traces
        if search.queue_limit and not (tries_anyway or behaviour.preempt_queue_test):
            deficit = {name: n for name, n in _deficit(search.queue_limit).items() if name in search.task.shape.request}
            if any(amount > _freed(victims, resource) for resource, amount in deficit.items()):
                return SearchFailure.STILL_REFUSED
        return None

    def _reach(self, election: Election) -> Reach:
        reaches = {self._reaches[ballot.plugin] for ballot in election.ballots}
        return "cluster" if "cluster" in reaches else "jobs" if "jobs" in reaches else "node"

    def _simulate(self, task: TaskView, node: NodeView, allowed: list[TaskView]) -> tuple[list[TaskView], bool]:
        """The victims that it takes, and whether they are enough. The state is left as it was."""
        session, before = self._session, {}
        frees_devices = not self._behaviour.devices_not_freed
        lacks_devices = frees_devices and self._tiers.check_devices(task, node)
        for victim in allowed if self._dry_run else self._tiers.as_they_are_evicted(allowed, task):
            before[victim] = victim.status, victim.copies
            session.move(victim, "Evicted", node)
            if is_enough := self._is_cleared(task, node, list(before)):
                break
        victims = list(before)
        if is_enough and not frees_devices:
            is_enough = not self._tiers.check_devices(task, node)
        if is_enough and (self._dry_run or lacks_devices):
            for victim in reversed(victims.copy()):
                session.move(victim, before[victim][0], node, before[victim][1])
                if self._is_cleared(task, node, victims):
                    victims.remove(victim)
                else:
                    session.move(victim, "Evicted", node)
        elif self._dry_run and self._behaviour.dry_run_ignores_limit:
            is_enough = not self._filter_against(task, node)
        for victim, (status, copies) in before.items():
            session.move(victim, status, node, copies)
        return victims, is_enough and bool(victims)

    def _is_cleared(self, task: TaskView, node: NodeView, victims: list[TaskView]) -> bool:
        if self._ignores_idle:
            return all(amount <= _freed(victims, resource) for resource, amount in task.shape.needs)
        if not _fits(task, node) or self._queue_limit(task):
            return False
        if not self._behaviour.devices_not_freed and self._tiers.check_devices(task, node):
            return False
        return not (self._dry_run and self._filter_against(task, node))

    def _filter_against(self, task: TaskView, node: NodeView) -> Reason | None:
        return next((f.reason for f in self._tiers.filters(task) if not f.passes[node.row]), None)

    def _evict(self, statement: Statement, search: _Attempt, plan: _Plan) -> None:
        task, node = search.task, plan.node
        obstacle = self._obstacle(search, node)
        reasons = reasons_for(plan.victims, self._tiers, node, task, search.pool, plan.election, obstacle)
        for victim, reason in zip(plan.victims, reasons, strict=True):
            statement.take(Operation(self._action, victim, node, beneficiary=task, reason=reason), "Evicted")


def _fits(task: TaskView, node: NodeView) -> bool:
    return all(node.promised[resource] + amount <= node.allocatable[resource] for resource, amount in task.shape.needs)


def _deficit(queue_limit: Reason) -> Resources:
    return {shortfall.resource: shortfall.needed - shortfall.available for shortfall in queue_limit.shortfalls}


def _freed(victims: list[TaskView], resource: str) -> int:
    return sum(victim.shape.request.get(resource, 0) for victim in victims)


def _best_first(scores: Numbers) -> Iterator[int]:
    """The first node usually does, so the rest are sorted only on demand."""
    yield int(scores.argmax())
    yield from np.argsort(-scores, kind="stable")[1 : np.count_nonzero(scores > -math.inf)].tolist()
