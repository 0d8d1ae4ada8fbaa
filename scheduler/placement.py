"""Finding a pod's best node. Fit and scores are worked out once per shape, then only for nodes that change."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lahar.domain.reasons import NodeFiltered, NoNode, Shortfall
from lahar.domain.resources import PODS
from lahar.domain.scope import Scope
from lahar.scheduler.node_sets import NodeSet, from_mask
from lahar.scheduler.nodes import Amount, Load, Mask, NodeTable, NodeView, Numbers
from lahar.scheduler.plugin import NodeFilter
from lahar.scheduler.room import IdleRoom
from lahar.scheduler.state import ClusterState
from lahar.scheduler.tiers import Tiers
from lahar.scheduler.views import Shape, TaskView

_REMEMBERED_SHAPES = 512
_NOT_OF_ITS_SPEC = ("nodegroup", "volume", "bind-refused")
_NO_NODE = NoNode.model_construct(gate="nodes", nodes=0)


class Choice(NamedTuple):
    node: NodeView
    fits_now: bool
    """Otherwise it fits once terminating pods are gone."""
    score: float | None


class Ranking:
    """Every node as one shape sees it."""

    def __init__(self, shape: Shape, table: NodeTable, tiers: Tiers, in_scope: list[NodeFilter]) -> None:
        self._table, self._needs = table, shape.needs
        self._counts_pods = tiers.limits_pod_count or shape.is_best_effort
        self._scorers = tiers.scorers(shape)
        self.filters = in_scope + tiers.fixed_filters(shape)
        self.preferences = tiers.fixed_preferences(shape)
        self.eligible = _passing(table.everywhere(), self.filters)
        self._few = 12 + len(table) // 100
        """Up to so many nodes are quicker to rate one by one."""
        self._scores: Numbers | None = None
        self._scored_at = table.version
        self._version: int | None = None

    @cached_property
    def reachable(self) -> NodeSet:
        return from_mask(_passing(self._table.everywhere(), (f for f in self.filters if not f.eviction_may_help)))

    def _fit(self, load: Load, eligible: Amount) -> tuple[Amount, Amount]:
        allocatable, used, promised = load.allocatable, load.used, load.promised
        fits = eligible & (load.requested[PODS] < allocatable[PODS]) if self._counts_pods else eligible
        fits_now = fits
        for resource, amount in self._needs:
            room = allocatable[resource] - amount
            fits = fits & (promised[resource] <= room)
            fits_now = fits_now & (used[resource] <= room)
        return fits, fits & fits_now

    def _score(self, load: Load) -> Amount:
        score = 0.0
        for scorer in self._scorers:
            score = score + scorer(load)
        return score

    @property
    def scores(self) -> Numbers:
        """Those of full nodes are worked out only here, since only preempt reads them."""
        table = self._table
        if self._scores is None or (rows := table.changed_since(self._scored_at, at_most=self._few)) is None:
            self._scores = np.zeros(len(table)) + self._score(table.load())
        else:
            for row in rows:
                self._scores[row] = self._score(table.nodes[row])
        self._scored_at = table.version
        return self._scores

    def _rate_all(self) -> None:
        fits, fits_now = self._fit(self._table.load(), self.eligible)
        self.fits: Mask = fits.copy()
        self.ready: Numbers = np.where(fits_now, self.scores if fits_now.any() else 0.0, -math.inf)
        """The scores of the nodes where it fits now."""
        self._version = self._table.version
        self.refusal: NoNode | None = None

    def catch_up(self) -> None:
        table = self._table
        if self._version == table.version:
            return
        rows = None if self._version is None else table.changed_since(self._version, at_most=self._few)
        if rows is None:
            self._rate_all()
            return
        for row in rows:
            self.fits[row], fits_now = self._fit(table.nodes[row], self.eligible.item(row))
            self.ready[row] = self._score(table.nodes[row]) if fits_now else -math.inf
        self._version, self.refusal = table.version, None


class Placer:
    def __init__(self, state: ClusterState, tiers: Tiers, scope: Scope) -> None:
        self._state, self._tiers = state, tiers
        self.table = state.table
        selected = NodeFilter(
            "outside this scheduler's node selector", self.table.matching(scope.node_selector), code="node-selector"
        )
        self._in_scope = [selected] if scope.node_selector else []
        if state.behaviour.not_ready_dropped:
            ready = self.table.partition("ready", lambda spec: spec.ready).spread(bool)
            self._in_scope.append(NodeFilter("not ready", ready, code="taint"))
        self._rankings: dict[Shape, Ranking] = {}

    @cached_property
    def idle(self) -> IdleRoom:
        return IdleRoom(self.table)

    def ranking(self, shape: Shape) -> Ranking:
        ranking = self._unrefreshed(shape)
        ranking.catch_up()
        return ranking

    def choose(self, task: TaskView, also: NodeFilter | None = None, *, explains: bool = True) -> Choice | NoNode:
        """The nominated node if it is feasible; else the best score, with idle nodes first and ties by name."""
        ranking, filters = self.ranking(task.shape), self._tiers.filters(task)
        if also:
            filters.append(also)
        if ranking.refusal and not filters:
            return ranking.refusal
        if task.source.expected_nomination and (nominated := self._feasible_nominee(task, ranking, filters)):
            return Choice(nominated, _idle(ranking, filters).item(nominated.row), None)
        is_plain = not (filters or ranking.preferences or self._state.behaviour.future_idle_first)
        if self.table.nodes and is_plain and not self._tiers.preferences(task):
            row = self.with_ties_drawn(ranking.ready, task).argmax()
            if (score := ranking.ready.item(row)) > -math.inf:
                return Choice(self.table.nodes[row], True, score)
        if np.count_nonzero(ranking.fits) and (candidates := self._best_class(ranking, filters)).any():
            scores = self.scores(task, candidates)
            row = self.with_ties_drawn(scores, task).argmax()
            return Choice(self.table.nodes[row], _idle(ranking, filters).item(row), scores.item(row))
        if not explains:
            return _NO_NODE
        refusal = self._explain(task.shape, ranking.filters + filters)
        ranking.refusal = None if filters else refusal
        return refusal

    def with_ties_drawn(self, scores: Numbers, task: TaskView) -> Numbers:
        """Only in a rerun that has a seed. Otherwise equal scores stay equal, and the first name wins."""
        cluster = self._state.cluster
        if (seed := cluster.scheduler.tie_seed) is None:
            return scores
        lots = hashlib.shake_128(ascii((seed, task.name, cluster.now)).encode()).digest(4 * len(scores))
        drawn: Numbers = scores + np.frombuffer(lots, "<u4") * (1e-7 / 2**32)
        return drawn

    def best_nodes(self, task: TaskView) -> list[NodeView]:
        """Every node that `choose` could have taken, were ties drawn at random."""
        ranking, filters = self.ranking(task.shape), self._tiers.filters(task)
        if nominated := self._feasible_nominee(task, ranking, filters):
            return [nominated]
        candidates = self._best_class(ranking, filters)
        if not candidates.any():
            return []
        scores = self.scores(task, candidates)
        return [self.table.nodes[row] for row in np.flatnonzero(scores >= scores.max() - 1e-9)]

    def scores(self, task: TaskView, candidates: Mask) -> Numbers:
        """Minus infinity for the other nodes."""
        if task.shape.is_best_effort and self._state.behaviour.backfill_first_fit:
            return np.where(candidates, 0.0, -math.inf)
        ranking = self._unrefreshed(task.shape)
        scores = ranking.scores
        for preference in ranking.preferences + self._tiers.preferences(task):
            scores = scores + preference(candidates)
        return np.where(candidates, scores, -math.inf)

    def all_filters(self, task: TaskView) -> list[NodeFilter]:
        return self._unrefreshed(task.shape).filters + self._tiers.filters(task)

    def feasible(self, task: TaskView) -> Mask:
        return _passing(self.ranking(task.shape).fits, self._tiers.filters(task))

    def reachable(self, task: TaskView) -> NodeSet:
        """The nodes that evictions could make suitable."""
        nodes = self._unrefreshed(task.shape).reachable
        for node_filter in self._tiers.filters(task):
            if not node_filter.eviction_may_help:
                nodes &= from_mask(node_filter.passes)
        return nodes

    def nominee(self, task: TaskView) -> NodeView | None:
        name = task.source.expected_nomination
        node = self._state.nodes.get(name) if name else None
        return node if node and node.spec else None

    def _unrefreshed(self, shape: Shape) -> Ranking:
        """For a caller that does not ask where the shape fits."""
        if ranking := self._rankings.get(shape):
            return ranking
        if len(self._rankings) >= _REMEMBERED_SHAPES:
            del self._rankings[next(iter(self._rankings))]
        return self._rankings.setdefault(shape, Ranking(shape, self.table, self._tiers, self._in_scope))

    def _feasible_nominee(self, task: TaskView, ranking: Ranking, filters: list[NodeFilter]) -> NodeView | None:
        node, behaviour = self.nominee(task), self._state.behaviour
        # Only allocate reads a nomination, and it places no pod that requests nothing.
        if node is None or task.shape.is_best_effort or behaviour.nomination_ignored:
            return None
        fits = ranking.ready[node.row] > -math.inf if behaviour.nominee_must_be_idle else ranking.fits[node.row]
        return node if fits and all(f.passes[node.row] for f in filters) else None

    def _best_class(self, ranking: Ranking, filters: list[NodeFilter]) -> Mask:
        feasible = _passing(ranking.fits, filters)
        idle = feasible & _idle(ranking, filters)
        return idle if idle.any() and not self._state.behaviour.future_idle_first else feasible

    def _explain(self, shape: Shape, filters: Sequence[NodeFilter]) -> NoNode:
        suitable, filtered = self.table.everywhere(), {}
        for node_filter in filters:
            if count := int(np.count_nonzero(suitable & ~node_filter.passes)):
                filtered[node_filter.cause] = count
                suitable &= node_filter.passes
        load, lacking, shortfalls = self.table.load(), {}, []
        for resource, amount in sorted(shape.needs):
            taken = load.promised[resource]
            if resource == PODS and (self._tiers.limits_pod_count or shape.is_best_effort):
                taken = load.requested[PODS]
            free = load.allocatable[resource] - taken
            is_short = (free < amount) & suitable if filtered else free < amount
            if count := int(np.count_nonzero(is_short)):
                lacking[resource], short = count, free[is_short]
                shortfalls.append(Shortfall(resource=resource, needed=amount, available=int(short[short.argmax()])))
        # What every suitable node lacks is the cause. Failing that, each lacks something, and all of it is named.
        everywhere = [s for s in shortfalls if lacking[s.resource] == len(self.table) - sum(filtered.values())]
        return NoNode(
            gate="nodes",
            shortfalls=tuple(everywhere or shortfalls),
            nodes=len(self.table),
            filtered=filtered,
            lacking=lacking,
            blocking_filter=self._blocking_filter(shape, filters) if filtered else None,
        )

    def _blocking_filter(self, shape: Shape, filters: Sequence[NodeFilter]) -> NodeFiltered | None:
        """The one that rules out the last nodes that are large enough, or else the last that have room now."""
        load, large, roomy = self.table.load(), self.table.everywhere(), self.table.everywhere()
        for resource, amount in shape.needs:
            large &= amount <= load.allocatable[resource]
            roomy &= load.promised[resource] + amount <= load.allocatable[resource]
        large |= not large.any()
        about_neighbours = None
        for node_filter in sorted(filters, key=lambda each: each.eviction_may_help):
            had_room, large, roomy = roomy.any(), large & node_filter.passes, roomy & node_filter.passes
            if not large.any():
                return node_filter.reason
            # A pod that its own spec keeps to some nodes waits for room there, however empty the others are.
            if (node_filter.eviction_may_help or node_filter.code in _NOT_OF_ITS_SPEC) and had_room and not roomy.any():
                about_neighbours = node_filter.reason
        return about_neighbours


def _idle(ranking: Ranking, filters: Iterable[NodeFilter]) -> Mask:
    """Where the pod need not wait for terminating ones."""
    idle = ranking.ready > -math.inf
    for node_filter in filters:
        if node_filter.passes_now is not None:
            idle &= node_filter.passes_now
    return idle


def _passing(mask: Mask, filters: Iterable[NodeFilter]) -> Mask:
    for node_filter in filters:
        mask = mask & node_filter.passes
    return mask
