"""The search for a node and its victims, which preempt and reclaim share."""

import math
from collections.abc import Hashable, Iterator
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from lahar.domain.reasons import NoVictims, QueueNotOpen, QueueTreeBroken, Reason
from lahar.scheduler.dead_ends import DeadEnd, DeadEnds, Veto
from lahar.scheduler.dry_run import DryRun, disruption
from lahar.scheduler.node_sets import NodeSet, from_mask, rows_in, set_of, to_mask
from lahar.scheduler.nodes import NodeView, Numbers
from lahar.scheduler.room import Evictable
from lahar.scheduler.session import Operation, Session, Statement
from lahar.scheduler.tiers import Election, Evicting
from lahar.scheduler.victims import Audit, VictimPool, candidates_on, exemption, freed, reasons_for
from lahar.scheduler.views import JobView, TaskView

_WORTH_ORDERING = 8
"""Up to so many nodes, voting on them all costs less than scoring them."""


class _Attempt(NamedTuple):
    task: TaskView
    pool: VictimPool
    queue_limit: Reason | None
    """What its queue says before any eviction. Only preempt has to overcome it."""
    deficit: list[tuple[str, int]]
    """What the victims must free in all for the sake of that limit."""
    statement: Statement | None = None
    """If no reason is wanted, the victims that a trial finds enough are not put back, and go straight in here."""


class _Plan(NamedTuple):
    node: NodeView
    election: Election
    victims: list[TaskView]
    """Those that are not in the attempt's statement already."""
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
        behaviour = self._behaviour
        # Volcano finds out only by evicting that the victims do not bring the queue within its limit.
        tries_anyway = behaviour.evictions_kept or behaviour.dry_run_ignores_limit or behaviour.rollback_leaves_traces
        self._minds_deficit = not (tries_anyway or behaviour.preempt_queue_test)
        self._bounds = session.victim_bounds[action]
        self._bounds.open()
        self._tried: dict[Hashable, DeadEnds] = {}
        """What only a trial could show, since the last change."""
        self._lacking_devices: dict[Hashable, NodeSet] = {}

    def make_room(self, statement: Statement, task: TaskView, pool: VictimPool) -> Reason | None:
        """Evict what is needed on one node and pipeline the pod there, or say why no node will do."""
        search = self._search(task, pool, None if self._dry_run or self._wants_reasons(statement) else statement)
        self._session.searches += 1
        unusable = search.queue_limit if type(search.queue_limit) in (QueueNotOpen, QueueTreeBroken) else None
        if unusable and not self._behaviour.evictions_kept:
            return unusable
        nodes, order, passed = self._placer.reachable(task), None, 0
        while isinstance(plan := self._find(search, nodes, order), _Plan) and not plan.is_enough:
            order = self._order(task, nodes) if order is None else order
            self._evict(statement, search, plan)
            row, rows = plan.node.row, np.arange(len(order))
            later = nodes & from_mask((order < order[row]) | ((order == order[row]) & (rows > row)))
            passed += (nodes ^ later).bit_count()
            search, nodes = self._search(task, pool), later
        if isinstance(plan, _Plan):
            self._evict(statement, search, plan)
            self.pipeline(statement, task, plan.node)
            return None
        if unusable or not passed:
            return unusable or plan
        count = "too_small" if self._action == "reclaim" else "still_refused"
        return plan.model_copy(update={"filtered": plan.filtered - passed, count: getattr(plan, count) + passed})

    def possible_victims(self, task: TaskView, pool: VictimPool) -> list[tuple[Evictable, NodeSet]]:
        self._catch_up()
        return self._bounds.possible_victims(task, pool)

    def deficit(self, task: TaskView) -> list[tuple[str, int]]:
        """What its victims must free for the sake of its queue."""
        return self._deficit(task, self.queue_limit(task))

    def _deficit(self, task: TaskView, limit: Reason | None) -> list[tuple[str, int]]:
        if not (limit and self._minds_deficit):
            return []
        return [each for each in limit.deficit if each[0] in task.shape.request]

    def _catch_up(self) -> None:
        if (changed := self._bounds.catch_up()) is not None:
            self._tried.clear()
            self._lacking_devices = {key: lacking & ~changed for key, lacking in self._lacking_devices.items()}

    def _find(self, search: _Attempt, nodes: NodeSet, order: Numbers | None) -> _Plan | NoVictims:
        self._catch_up()
        ends = DeadEnds()
        hopeful, unvoted = self._sift(search, nodes, ends)
        if 0 < unvoted.bit_count() <= _WORTH_ORDERING:
            hopeful ^= unvoted ^ self._vote(search, unvoted, ends)
            unvoted = 0
        if hopeful:
            plans = self._plans(search, nodes, hopeful, unvoted, ends, order)
            if self._dry_run:
                sample = islice(plans, self._dry_run.sample(nodes.bit_count()))
                plan = min(sample, key=lambda plan: disruption(plan.victims), default=None)
            else:
                plan = next(plans, None)
            if plan:
                return plan
        return ends.refusal(len(self._placer.table))

    def _sift(self, search: _Attempt, nodes: NodeSet, ends: DeadEnds) -> tuple[NodeSet, NodeSet]:
        """As `_try` would, on all nodes at once. Returns those left, and those of them that await a vote."""
        task, bounds, exempt = search.task, self._bounds, 0
        if task.job.holding and self._action == "preempt":
            exempt = nodes & set_of(sibling.node for sibling in task.job.tasks.values())
        if not (search.queue_limit or self._always_elects):
            fitting = nodes & self._placer.idle.fitting(task.shape)
            if fitting and self._lacking_devices:
                fitting &= ~self._lacking_devices.get(_device_needs(task), 0)
            exempt |= fitting if self._action == "preempt" else fitting & bounds.candidates(task, search.pool).nodes
        nodes ^= exempt
        if search.pool == "own-job":
            ends.without_candidates |= nodes
            return exempt, 0
        candidates = bounds.candidates(task, search.pool)
        ends.without_candidates |= nodes & ~candidates.nodes
        nodes = ends.keep_sufficient(nodes & candidates.nodes, candidates, task.shape, search.deficit)
        for blind in self._tiers.filters_blind_to_dry_runs(task) if self._dry_run else ():
            ends.still_refused |= nodes & ~(passing := from_mask(blind.passes))
            nodes &= passing
        if not nodes:
            return exempt, 0
        allowed = bounds.allowed(candidates, task)
        unvoted = nodes & ~allowed.voted
        return exempt | unvoted | ends.keep_allowed(nodes, allowed, task.shape, search.deficit), unvoted

    def _vote(self, search: _Attempt, nodes: NodeSet, ends: DeadEnds) -> NodeSet:
        """Returns those where the allowed victims could be enough."""
        allowed = self._bounds.vote(search.task, search.pool, nodes)
        return ends.keep_allowed(nodes, allowed, search.task.shape, search.deficit)

    def _plans(
        self,
        search: _Attempt,
        nodes: NodeSet,
        hopeful: NodeSet,
        unvoted: NodeSet,
        ends: DeadEnds,
        order: Numbers | None,
    ) -> Iterator[_Plan]:
        task, table = search.task, self._placer.table
        tried = self._tried.setdefault(self._key(search), DeadEnds())
        for row in self._best_first(task, nodes, ends.adopt(tried, hopeful), order):
            node, only = table.nodes[row], 1 << row
            if self._lacks_only_devices(search, node):
                is_left, unvoted_here = self._sift(search, only, ends)
                if not is_left or (unvoted_here and not self._vote(search, only, ends)):
                    continue
            elif unvoted & only and not self._vote(search, only, ends):
                continue
            outcome = self._try(search, node)
            if isinstance(outcome, _Plan):
                yield outcome
            else:
                tried.add(outcome, only)
                ends.add(outcome, only)

    def _lacks_only_devices(self, search: _Attempt, node: NodeView) -> bool:
        task = search.task
        if search.queue_limit or not (_fits(task, node) and self._tiers.check_devices(task, node)):
            return False
        key = _device_needs(task)
        self._lacking_devices[key] = self._lacking_devices.get(key, 0) | 1 << node.row
        return True

    def _best_first(self, task: TaskView, nodes: NodeSet, hopeful: NodeSet, order: Numbers | None) -> Iterator[int]:
        """The first node usually does, so the rest are sorted only on demand."""
        if hopeful.bit_count() < 2:
            yield from rows_in(hopeful)
            return
        order = self._order(task, nodes) if order is None else order
        scores = np.where(to_mask(hopeful, len(order)), order, -math.inf)
        yield int(scores.argmax())
        yield from np.argsort(-scores, kind="stable")[1 : hopeful.bit_count()].tolist()

    def pipeline(self, statement: Statement, task: TaskView, node: NodeView) -> None:
        statement.take(Operation(self._action, task, node), "Pipelined")
        if task.job.holding:
            self._bounds.note_gain()

    def settle(self, statement: Statement, job: JobView) -> bool:
        """Evictions stand only if they let the whole gang start. Returns whether anything stands."""
        if not statement:
            return False
        if (shortage := self._tiers.check_pipelined(job)) is None:
            statement.commit()
            return True
        self._session.refuse(self._action, job, shortage)
        self._bounds.note_gain()
        statement.discard()
        return False

    def audit(self, task: TaskView, victim: TaskView, node: NodeView, pool: VictimPool) -> Audit:
        search, election = self._search(task, pool), self._elect(task, candidates_on(node, task, pool, self._behaviour))
        is_reachable = node.spec and self._placer.reachable(task) >> node.row & 1
        plan = self._try(search, node, may_leave_traces=False) if is_reachable else None
        taken = plan.victims if isinstance(plan, _Plan) else []
        obstacle = self._obstacle(search, node)
        reason, *_ = reasons_for([victim, *taken], self._tiers, node, task, pool, election, obstacle)
        if exempt := exemption(victim, task, pool, self._behaviour):
            reason = reason.model_copy(update={"votes": ()})
        return Audit(reason, victim in election.victims, [each.name for each in taken], exempt)

    def _elect(self, task: TaskView, candidates: list[TaskView]) -> Election:
        return self._tiers.elect_victims(self._action, task, self._tiers.in_eviction_order(candidates, task))

    def _search(self, task: TaskView, pool: VictimPool, statement: Statement | None = None) -> _Attempt:
        limit = self.queue_limit(task)
        return _Attempt(task, pool, limit, self._deficit(task, limit), statement)

    def queue_limit(self, task: TaskView) -> Reason | None:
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
            _device_needs(task),
            task.queue,
            task.job if task.job.holding else None,
            task.name if self._dry_run and self._tiers.filters(task) else None,
            self._tiers.victim_basis(self._action, task),
            search.queue_limit and (search.queue_limit.deficit or task.name),
        )

    def _order(self, task: TaskView, nodes: NodeSet) -> Numbers:
        """Nodes are tried from the highest, and then by name."""
        is_scored, size = self._action != "reclaim" and not self._dry_run, len(self._placer.table)
        scores = self._placer.scores(task, to_mask(nodes, size)) if is_scored else np.zeros(size)
        return self._placer.with_ties_drawn(scores, task)

    def _try(self, search: _Attempt, node: NodeView, *, may_leave_traces: bool = True) -> _Plan | DeadEnd:
        task, behaviour = search.task, self._behaviour
        candidates = candidates_on(node, task, search.pool, behaviour)
        is_clear = not search.queue_limit and _fits(task, node) and not self._tiers.check_devices(task, node)
        if not candidates and (self._action == "reclaim" or self._dry_run or not is_clear):
            return "without_candidates"
        needs_no_victim = is_clear and not self._always_elects
        if needs_no_victim and not behaviour.one_victim_at_least:
            return _Plan(node, Election([], None, []), [])
        if cause := self._falls_short(search, node, candidates):
            return cause
        if self._dry_run and not all(f.passes[node.row] for f in self._tiers.filters_blind_to_dry_runs(task)):
            return "still_refused"

        election = self._elect(task, candidates)
        if not election.victims:
            return Veto(election.last_word)
        if needs_no_victim:
            return _Plan(node, election, [])
        if behaviour.devices_not_freed and not (is_clear or search.queue_limit) and _fits(task, node):
            return "still_refused"
        if cause := self._falls_short(search, node, election.victims):
            return cause
        victims, is_enough = self._simulate(search, node, election.victims)
        if is_enough or (behaviour.evictions_kept and not self._dry_run):
            return _Plan(node, election, victims, is_enough)
        if may_leave_traces and not self._dry_run and behaviour.rollback_leaves_traces:
            trial = Statement(self._session)
            for victim in victims:
                trial.take(Operation(self._action, victim, node), "Evicted")
            trial.rollback()
        return "still_refused"

    def _falls_short(self, search: _Attempt, node: NodeView, victims: list[TaskView]) -> DeadEnd | None:
        for resource, amount in search.task.shape.needs:
            missing = node.promised[resource] + amount - node.allocatable[resource]
            if missing > 0 and missing > freed(victims, resource):
                return "too_small"
        return "still_refused" if any(amount > freed(victims, name) for name, amount in search.deficit) else None

    def _simulate(self, search: _Attempt, node: NodeView, allowed: list[TaskView]) -> tuple[list[TaskView], bool]:
        """The victims that it puts back, and whether all are enough. It leaves them evicted only in a statement."""
        task, session, before = search.task, self._session, {}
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
        if is_enough and victims and search.statement is not None:
            for victim in victims:
                search.statement.note(Operation(self._action, victim, node, beneficiary=task), before[victim][0], node)
            return [], True
        for victim, (status, copies) in before.items():
            session.move(victim, status, node, copies)
        return victims, is_enough and bool(victims)

    def _is_cleared(self, task: TaskView, node: NodeView, victims: list[TaskView]) -> bool:
        if self._ignores_idle:
            return all(amount <= freed(victims, resource) for resource, amount in task.shape.needs)
        if not _fits(task, node) or self.queue_limit(task):
            return False
        if not self._behaviour.devices_not_freed and self._tiers.check_devices(task, node):
            return False
        return not (self._dry_run and self._filter_against(task, node))

    def _filter_against(self, task: TaskView, node: NodeView) -> Reason | None:
        return next((f.reason for f in self._tiers.filters(task) if not f.passes[node.row]), None)

    def _wants_reasons(self, statement: Statement) -> bool:
        session = self._session
        return session.explains and not (session.is_preview and any(step.reason for step in statement.steps))

    def _evict(self, statement: Statement, search: _Attempt, plan: _Plan) -> None:
        task, node, session, reasons = search.task, plan.node, self._session, []
        if self._wants_reasons(statement):
            obstacle = self._obstacle(search, node)
            reasons = reasons_for(plan.victims, self._tiers, node, task, search.pool, plan.election, obstacle)
            if session.is_preview:
                reasons = reasons[:1]
        for victim, reason in zip_longest(plan.victims, reasons):
            statement.take(Operation(self._action, victim, node, beneficiary=task, reason=reason), "Evicted")


def _fits(task: TaskView, node: NodeView) -> bool:
    return all(node.promised[resource] + amount <= node.allocatable[resource] for resource, amount in task.shape.needs)


def _device_needs(task: TaskView) -> Hashable:
    spec = task.spec
    return task.shape, spec.volumes, task.name if spec.resource_claims else None, spec.vgpu_options and task.job
