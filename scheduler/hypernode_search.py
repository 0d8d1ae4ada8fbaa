"""The turns of a job with a network topology or subgroups: each HyperNode is tried, and the best trial is redone."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Literal, NamedTuple, TypeAlias

from lahar.domain.reasons import MayNotEvict, NoHyperNode, Reason, Shortfall, TopologyBroken
from lahar.domain.resources import Resources, total
from lahar.domain.topology import CLUSTER, PLUGIN, NetworkTopology
from lahar.scheduler.network import Room
from lahar.scheduler.nodes import NodeView
from lahar.scheduler.plugin import Key, NodeFilter
from lahar.scheduler.session import Operation, Session, Statement
from lahar.scheduler.tiers import Evicting
from lahar.scheduler.turns import Contender, take_turn
from lahar.scheduler.views import JobView, Status, SubgroupView, TaskView

_Limits: TypeAlias = Literal["all", "job", "none"]
"""Whose topologies a trial heeds. Lifting them shows which is at fault."""


class Remainder(NamedTuple):
    """A subgroup that has pods left to place."""

    subgroup: SubgroupView
    tasks: tuple[TaskView, ...]
    placed_in: str | None
    is_required: bool
    """Whether the job needs it to reach `minSubGroups`."""


class _Trial(NamedTuple):
    hypernode: str
    steps: list[tuple[Operation, Status]]
    left: list[Remainder]
    score: float = 0.0


def remainders(session: Session, job: JobView) -> list[Remainder]:
    tiers, subgroups = session.tiers, job.subgroups or (SubgroupView(job, list(job.tasks.values())),)
    counts = Counter(subgroup.policy for subgroup in subgroups if tiers.is_subgroup_ready(subgroup))
    found = []
    for subgroup in sorted(subgroups, key=tiers.subgroup_order):
        policy, is_required = subgroup.policy, False
        if policy and counts[policy] < policy.min_subgroups and not tiers.is_subgroup_ready(subgroup):
            counts[policy], is_required = counts[policy] + 1, True
        pending = [t for t in subgroup.tasks if t.status == "Pending" and not (t.hold or t.shape.is_best_effort)]
        if pending:
            placed_in = session.state.network.placed_in(subgroup.tasks)
            found.append(Remainder(subgroup, tuple(tiers.in_task_order(pending)), placed_in, is_required))
    return sorted(found, key=lambda each: not each.is_required)


def tier_limit(session: Session, topology: NetworkTopology | None) -> int | None:
    """A soft topology is a hard one that may span the whole cluster. None when it is not heeded at all."""
    network, behaviour, plugin = session.state.network, session.behaviour, session.policy.plugin(PLUGIN)
    if topology is None or not (behaviour.topology_unpacked or (plugin and plugin.enables("enabledHyperNodeGradient"))):
        return None
    if not topology.is_hard and not behaviour.soft_topology_only_scores:
        return network.tiers[CLUSTER]
    return network.highest_tier(topology)


def without_topology(session: Session, action: Evicting, jobs: list[JobView]) -> list[JobView]:
    """preempt and reclaim know nothing of HyperNodes, so they might clear nodes that a job cannot use."""
    behaviour, kept = session.behaviour, []
    for job in jobs:
        if not job.subgroups:
            is_barred = False
        elif action == "preempt":
            is_barred = bool(job.spec.topologies) and not behaviour.preempt_ignores_topology
        else:
            hard = (tier_limit(session, each) for each in job.spec.topologies if each.is_hard)
            is_barred = any(limit is not None for limit in hard) and not behaviour.reclaim_ignores_topology
        if is_barred:
            session.refuse(action, job, MayNotEvict(gate="podgroup", because="topology"))
        else:
            kept.append(job)
    return kept


def request_of(tasks: Iterable[TaskView]) -> Resources:
    return total(task.shape.request for task in tasks)


def _of_first_tier(tiers: Iterable[Iterator[_Trial]]) -> Iterator[_Trial]:
    """The best trial of the first tier that has any, and then those that tie with it."""
    for trials in tiers:
        if best := next(trials, None):
            yield best
            for trial in trials:
                if trial.score < best.score - 1e-9:
                    break
                yield trial
            return


class HyperNodeSearch:
    """Serves one job in one run of allocate. `room` is what was free when that began."""

    def __init__(self, session: Session, job: JobView, room: Room) -> None:
        self._session, self._tiers, self._network = session, session.tiers, session.state.network
        self.job, self._room = job, room
        self.tasks = remainders(session, job)
        self._placed_in = self._network.placed_in(job.tasks.values())
        self._refusals: list[tuple[Reason, TaskView | None]] = []
        self._stuck: list[Remainder] = []

    def take_turn(self, statement: Statement) -> bool:
        """True if it gave up."""
        if fault := self._fault():
            self._refuse(TopologyBroken(gate=PLUGIN, fault=fault))
            self.tasks = []
            return True
        if best := self._best(statement, "all"):
            statement.redo(best.steps)
            self._placed_in = self._network.above_both(best.hypernode, self._placed_in)
        self.tasks = best.left if best else []
        if not self.tasks and (not best or self._tiers.is_ready(self.job)):
            self._explain(statement)
        return best is None

    def _fault(self) -> str | None:
        """With no HyperNodes at all, the whole cluster is tier 1. A live scheduler must know that there are none."""
        state, topologies = self._session.state, self.job.spec.topologies
        is_unknown = state.is_live and state.cluster.coverage.uncollected(["hypernode"])
        if is_unknown and any(each.is_hard for each in topologies) and self._session.policy.plugin(PLUGIN):
            return "the scheduler cannot list them"
        return self._network.fault if topologies else None

    def best_nodes(self, task: TaskView) -> list[NodeView]:
        """As the placer's, were ties between HyperNodes drawn at random too."""
        session, statement = self._session, Statement(self._session)
        if not (remainder := next((each for each in self.tasks if task in each.tasks), None)):
            return session.placer.best_nodes(task)
        subgroup, placed_in = remainder.subgroup, remainder.placed_in
        if placed_in:
            limit = tier_limit(session, subgroup.topology or self.job.spec.network_topology)
            names = [CLUSTER] if limit is None else self._network.allowed(limit, CLUSTER, placed_in)[-1:]
        else:
            outer = (trial.hypernode for trial in self._winners(statement, "all"))
            names = [each.hypernode for name in outer for each in self._winners_for(statement, remainder, name, "all")]
        subgroup.placed_in = placed_in or ""
        feasible, table, best = session.placer.feasible(task), self._network.table, ~self._network.masks[CLUSTER]
        for name in names:
            if (candidates := feasible & self._network.masks[name]).any():
                scores = session.placer.scores(task, candidates)
                best |= scores >= scores.max() - 1e-9
        subgroup.placed_in = None
        return [node for node in table.nodes if best[node.row]]

    def _filter(self, hypernode: str) -> NodeFilter | None:
        mask = self._network.masks[hypernode]
        return None if hypernode == CLUSTER else NodeFilter("outside its HyperNode", mask, code="topology")

    def _best(self, statement: Statement, limits: _Limits) -> _Trial | None:
        return next(self._winners(statement, limits), None)

    def _winners(self, statement: Statement, limits: _Limits) -> Iterator[_Trial]:
        limit = None if limits == "none" else tier_limit(self._session, self.job.spec.network_topology)
        names = [CLUSTER] if limit is None else self._network.allowed(limit, CLUSTER, self._placed_in)
        if limit is not None and self._session.behaviour.topology_unpacked:
            names = [name for name in names if name != CLUSTER]
        elif limit is not None and not self._placed_in:
            names = [name for name in names if self._holds(name, self.job.spec.min_resources or {})]
        attempt = partial(self._try_job, statement, limits=limits)
        return _of_first_tier(self._ranked(tier, attempt) for tier in self._by_tier(names))

    def _ranked(self, names: list[str], attempt: Callable[[str], _Trial | None]) -> Iterator[_Trial]:
        """A job scores what its subgroups do. In the lowest tier, one that has none scores what its HyperNode does."""
        is_lowest = self._network.tiers[names[0]] == next(iter(self._network.by_tier))
        if is_lowest and self.tasks and not (self.job.spec.subgroups or self._placed_in):
            return self._by_score(self.tasks[0], names, attempt)
        return iter(sorted(filter(None, map(attempt, names)), key=lambda trial: -trial.score))

    def _holds(self, name: str, request: Resources) -> bool:
        return self._network.holds(name, self._room, request)

    def _by_tier(self, names: list[str]) -> Iterator[list[str]]:
        return (list(tier) for _, tier in groupby(names, self._network.tiers.__getitem__))

    def _try_job(self, statement: Statement, hypernode: str, limits: _Limits) -> _Trial | None:
        checkpoint, left, score = statement.checkpoint(), sorted(self.tasks, key=self._rank), 0.0
        while left:
            remainder = left.pop(0)
            if not (best := next(self._winners_for(statement, remainder, hypernode, limits), None)):
                self._stuck.append(remainder)
                continue
            statement.redo(best.steps)
            left, score = sorted(left + best.left, key=self._rank) if best.left else left, score + best.score
            if self._tiers.is_ready(self.job):
                break
        shortage = self._tiers.check_ready(self.job)
        is_hopeless = shortage and self._tiers.check_pipelined(self.job)
        if shortage and statement.checkpoint() > checkpoint:
            self._refusals.append((shortage, None))
        steps = statement.withdraw(checkpoint)
        return _Trial(hypernode, steps, left, score) if steps and not is_hopeless else None

    def _rank(self, remainder: Remainder) -> Key:
        return not remainder.is_required, self._tiers.subgroup_order(remainder.subgroup)

    def _winners_for(
        self, statement: Statement, remainder: Remainder, within: str, limits: _Limits
    ) -> Iterator[_Trial]:
        limit = tier_limit(self._session, remainder.subgroup.topology) if limits == "all" else None
        attempt = partial(self._try, statement, remainder, limit=limit)
        return _of_first_tier(
            self._by_score(remainder, tier, attempt) for tier in self._choices(remainder, within, limit)
        )

    def _by_score(
        self, remainder: Remainder, names: list[str], attempt: Callable[[str], _Trial | None]
    ) -> Iterator[_Trial]:
        """Best first. Until a pod is placed, no score depends on which other HyperNodes fit, so few are tried."""
        if any(task.node for task in remainder.subgroup.tasks):
            names = list(filter(attempt, names))
        scores = self._tiers.hypernode_scores(remainder.subgroup, names) if names else {}
        trials = filter(None, map(attempt, sorted(names, key=lambda name: -scores[name])))
        return (trial._replace(score=scores[trial.hypernode]) for trial in trials)

    def _choices(self, remainder: Remainder, within: str, limit: int | None) -> Iterator[list[str]]:
        """Tier by tier, first among those that have room for all its pods."""
        behaviour, subgroup = self._session.behaviour, remainder.subgroup
        if limit is None or behaviour.topology_unpacked:
            yield [within]
            return
        names, request = self._network.allowed(limit, within, remainder.placed_in), request_of(remainder.tasks)
        roomy = [name for name in names if remainder.placed_in or self._holds(name, request)]
        yield from self._by_tier(roomy)
        if subgroup.size < len(subgroup.tasks) and not behaviour.topology_needs_all_pods:
            yield from self._by_tier([name for name in names if name not in roomy])

    def _try(self, statement: Statement, remainder: Remainder, hypernode: str, limit: int | None) -> _Trial | None:
        subgroup, checkpoint, network = remainder.subgroup, statement.checkpoint(), self._network
        contender = Contender(self.job, deque(remainder.tasks), subgroup, self._filter(hypernode))
        subgroup.placed_in = remainder.placed_in or ""
        take_turn(self._session, statement, contender, lambda reason, task: self._refusals.append((reason, task)))
        subgroup.placed_in = None
        is_placed = self._tiers.is_subgroup_ready(subgroup) or self._tiers.is_subgroup_pipelined(subgroup)
        if not subgroup.has_policies and not is_placed and (shortage := self._tiers.check_ready(self.job)):
            self._refusals += [(shortage, None)] * (statement.checkpoint() > checkpoint)
        placed_in = network.placed_in(subgroup.tasks) if limit is None else hypernode
        steps = statement.withdraw(checkpoint)
        if not (steps and is_placed):
            return None
        placed_in = placed_in and network.above_both(placed_in, remainder.placed_in)
        left = remainder._replace(tasks=tuple(contender.tasks), placed_in=placed_in)
        return _Trial(hypernode, steps, [left] if left.tasks else [])

    def _explain(self, statement: Statement) -> None:
        """A topology is at fault only if the pods that are left would be placed without it."""
        self.tasks, self._refusals = remainders(self._session, self.job), []
        stuck = [each for each in self._stuck if tier_limit(self._session, each.subgroup.topology) is not None]
        # A job without subgroups that needs all its pods is held to nothing more than its own topology.
        stuck = [each for each in stuck if each.subgroup.has_policies or each.subgroup.size < len(each.subgroup.tasks)]
        if not (free := self._best(statement, "none")):
            for reason, task in self._refusals:
                self._session.refuse("allocate", self.job, reason, *([task] if task else ()))
        elif stuck and self._best(statement, "job"):
            subgroup, tasks, placed_in, _ = stuck[0]
            is_whole = self._session.behaviour.topology_needs_all_pods and not placed_in
            needed = tasks if is_whole else tasks[: max(subgroup.size - subgroup.counts.ready, 1)]
            self._refuse(self._no_hypernode(subgroup.topology, placed_in, request_of(needed), subgroup))
        elif tier_limit(self._session, self.job.spec.network_topology) is not None:
            request = request_of(step.task for step, _ in free.steps)
            for resource, amount in ({} if self._placed_in else self.job.spec.min_resources or {}).items():
                request = {**request, resource: max(amount, request.get(resource, 0))}
            self._refuse(self._no_hypernode(self.job.spec.network_topology, self._placed_in, request, None))
        self.tasks = []

    def _no_hypernode(
        self, topology: NetworkTopology | None, placed_in: str | None, request: Resources, subgroup: SubgroupView | None
    ) -> Reason:
        network, room, limit = self._network, self._network.room(), tier_limit(self._session, topology) or 0
        names = network.allowed(limit, CLUSTER, placed_in)
        asked = sorted((resource, amount) for resource, amount in request.items() if amount)
        emptiest = max(names, key=lambda name: min(network.amount(name, room, r) / n for r, n in asked), default=None)
        free = {resource: network.amount(emptiest, room, resource) for resource, _ in asked} if emptiest else request
        return NoHyperNode(
            gate=PLUGIN,
            shortfalls=tuple(Shortfall(resource=r, needed=n, available=free[r]) for r, n in asked if n > free[r]),
            highest_tier=network.highest_tier(topology),
            tier_name=next((name for name, tier in network.tier_names.items() if tier == limit), None),
            subgroup=subgroup.policy.name if subgroup and subgroup.policy else None,
            placed_in=None if placed_in == CLUSTER else placed_in,
            hypernodes=len(names),
            emptiest=None if emptiest == CLUSTER else emptiest,
        )

    def _refuse(self, reason: Reason) -> None:
        for remainder in self.tasks:
            for task in remainder.tasks:
                self._session.refuse("allocate", self.job, reason, task)
