"""gangpreempt and gangreclaim: evict within one HyperNode, bundle by bundle, until a whole gang can be placed there."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lahar.domain.policy import flag, whole_number
from lahar.domain.reasons import EvictionReason, MayNotEvict, NoVictims, PassedOverCause, Reason
from lahar.domain.resources import Resources, minus
from lahar.domain.topology import CLUSTER, PLUGIN, NetworkTopology
from lahar.scheduler.bundles import Bundle, bundles_of, in_preempt_order, in_reclaim_order
from lahar.scheduler.hypernode_search import Remainder, remainders, request_of, tier_limit
from lahar.scheduler.node_sets import to_mask
from lahar.scheduler.nodes import NodeView
from lahar.scheduler.plugins.network_topology_aware import MOST_EVICTION_DOMAINS
from lahar.scheduler.session import Operation, Session, Statement
from lahar.scheduler.tiers import Election, GangEvicting
from lahar.scheduler.victims import Audit, VictimPool, exemption, reasons_for
from lahar.scheduler.views import JobView, Shape, TaskView

_MOST_DOMAINS = 8


def run(action: GangEvicting, session: Session) -> None:
    starving = {} if session.behaviour.no_gang_eviction else session.by_queue(session.starving(action))
    while starving:
        queue = min(starving, key=session.tiers.queue_order)
        overuse = session.tiers.check_overused(queue) if action == "gangreclaim" else None
        for job in starving.pop(queue):
            if reason := overuse or GangSearch(session, action, job).make_room():
                session.refuse(action, job, reason)


class _VictimOffer(NamedTuple):
    """What may be evicted in one HyperNode."""

    hypernode: str
    candidates: list[TaskView]
    election: Election
    bundles: list[Bundle]


class _GangPlan(NamedTuple):
    offer: _VictimOffer
    victims: list[TaskView]
    placed: list[Operation]


class GangSearch:
    def __init__(self, session: Session, action: GangEvicting, job: JobView) -> None:
        self._session, self._tiers, self._network = session, session.tiers, session.state.network
        self._action, self._job, self._arguments = action, job, session.policy.action_arguments.get(action, {})
        self._pool: VictimPool = "other-queues" if action == "gangreclaim" else "other-jobs"
        # A job that is running grows by one subgroup at a time.
        self._remainders = remainders(session, job)[: 1 if self._tiers.is_ready(job) else None]
        self._tasks = [task for remainder in self._remainders for task in remainder.tasks]
        self._need = request_of(self._tasks)
        self._offers: list[_VictimOffer] = []
        self._was_enough = False

    def make_room(self) -> Reason | None:
        if not self._tasks:
            return None
        if reason := self._check_may_evict():
            return reason
        if not (plan := self._find()):
            return self._no_victims()
        statement, reasons = Statement(self._session), self._reasons(plan, plan.victims)
        for victim, (node, heir, why) in reasons.items():
            statement.take(Operation(self._action, victim, node, beneficiary=heir, reason=why), "Evicted")
        statement.redo((step, "Pipelined") for step in plan.placed)
        statement.commit()
        return None

    def audit(self, task: TaskView, victim: TaskView) -> Audit:
        """`would_evict` has the victims on all nodes."""
        self._tasks = self._tasks or [task]
        plan = self._find() if self._remainders else None
        taken, nodes = plan.victims if plan else [], self._network.nodes
        offers = [plan.offer] if plan else self._offers
        offer = next((each for each in offers if victim.node and victim.node.name in nodes[each.hypernode]), None)
        plan = _GangPlan(offer or self._offer(CLUSTER), taken, plan.placed if plan else [])
        _, _, reason = self._reasons(plan, [victim])[victim]
        if exempt := self._exemption(victim):
            reason = reason.model_copy(update={"votes": ()})
        return Audit(reason, victim in plan.offer.election.victims, [each.name for each in taken], exempt)

    def _check_may_evict(self) -> Reason | None:
        first, state = self._tasks[0], self._session.state
        if not (state.behaviour.gang_eviction_ignores_never or all(map(state.may_preempt, self._tasks))):
            return MayNotEvict(gate="pod", because="policy-never")
        if self._action == "gangpreempt":
            return None
        return self._tiers.check_may_reclaim(replace(first, shape=Shape(first.spec, self._need)))

    def _find(self) -> _GangPlan | None:
        """The state is left as it was."""
        job, most = self._job, whole_number(self._arguments, "maxDomains", 0)
        placed_in = self._network.placed_in(job.tasks.values())
        domains = self._domains(job.spec.network_topology, CLUSTER, placed_in, job.spec.min_resources or {})
        for hypernode in domains[: most if most > 0 else _MOST_DOMAINS]:
            self._offers.append(offer := self._offer(hypernode))
            trial, victims, room = Statement(self._session), list[TaskView](), self._network.room()
            missing, placed = self._need, None
            for bundle in offer.bundles:
                victims += bundle.tasks
                missing = minus(missing, request_of(bundle.tasks))
                if not self._network.holds(hypernode, room, {name: n for name, n in missing.items() if n > 0}):
                    continue
                self._was_enough = True
                fresh = victims[trial.checkpoint() :]
                trial.redo((Operation(self._action, each, each.node), "Evicted") for each in fresh if each.node)
                if placed := self._place(trial, hypernode):
                    break
            trial.rollback()
            if placed:
                return _GangPlan(offer, victims, placed)
        return None

    def _domains(
        self, topology: NetworkTopology | None, within: str, placed_in: str | None, request: Resources
    ) -> list[str]:
        """Those that are large enough, from the highest tier."""
        network, plugin = self._network, self._session.policy.plugin(PLUGIN)
        if (limit := tier_limit(self._session, topology)) is None or plugin is None:
            return [within]
        size, most = network.size(), whole_number(plugin.arguments, MOST_EVICTION_DOMAINS, 0)
        names = [n for n in network.allowed(limit, within, placed_in) if placed_in or network.holds(n, size, request)]
        return sorted(names, key=lambda name: -network.tiers[name])[: most if most > 0 else _MOST_DOMAINS]

    def _exemption(self, task: TaskView) -> PassedOverCause | None:
        if cause := exemption(task, self._tasks[0], self._pool, self._session.behaviour):
            return cause
        if not task.job.spec.preemptable:
            return "not-preemptable"
        return "not-lower" if self._action == "gangpreempt" and task.job.priority >= self._job.priority else None

    def _offer(self, hypernode: str) -> _VictimOffer:
        nodes, tiers = self._session.state.nodes, self._tiers
        pods = (task for name in sorted(self._network.nodes[hypernode]) for task in nodes[name].tasks.values())
        bundles = bundles_of([task for task in pods if not self._exemption(task)])
        if self._action == "gangpreempt":
            bundles = in_preempt_order(bundles, tiers)
        else:
            bundles = in_reclaim_order(bundles, tiers, self._job.queue, self._need)
        candidates = [task for bundle in bundles for task in bundle.tasks]
        election = tiers.elect_victims(self._action, self._tasks[0], candidates)
        return _VictimOffer(hypernode, candidates, election, list(self._allowed(bundles, set(election.victims))))

    def _allowed(self, bundles: list[Bundle], elected: set[TaskView]) -> Iterator[Bundle]:
        """A gang goes whole or not at all."""
        may_break = flag(self._arguments, "allowWholeBundle", True)
        for bundle in bundles:
            tasks = [task for task in bundle.tasks if task in elected]
            if (may_break and tasks == bundle.tasks) if bundle.breaks_gang else tasks:
                yield bundle._replace(tasks=tasks)

    def _place(self, trial: Statement, hypernode: str) -> list[Operation] | None:
        """Where the gang's pods would go. They are taken back again."""
        checkpoint, is_placed = trial.checkpoint(), False
        for each in self._remainders:
            domains = self._domains(each.subgroup.topology, hypernode, each.placed_in, request_of(each.tasks))
            if not any(self._pipeline(trial, each, name) for name in domains):
                break
            if is_placed := not self._tiers.check_pipelined(self._job):
                break
        steps = trial.withdraw(checkpoint)
        return [step for step, _ in steps] if is_placed else None

    def _pipeline(self, trial: Statement, remainder: Remainder, hypernode: str) -> bool:
        """All of a subgroup's pods, or none."""
        checkpoint = trial.checkpoint()
        for task in remainder.tasks:
            if self._tiers.check_allocatable(task) or not (node := self._node_for(task, hypernode)):
                break
            trial.take(Operation(self._action, task, node), "Pipelined")
        else:
            if self._tiers.is_subgroup_pipelined(remainder.subgroup):
                return True
        trial.rollback(checkpoint)
        return False

    def _node_for(self, task: TaskView, hypernode: str) -> NodeView | None:
        placer, is_lenient = self._session.placer, self._session.behaviour.gang_eviction_skips_filters
        fits = self._network.masks[hypernode] & to_mask(placer.reachable(task), len(placer.table))
        for node_filter in () if is_lenient else placer.all_filters(task):
            fits = fits & node_filter.passes
        load, idle = placer.table.load(), fits
        for resource, amount in task.shape.needs:
            fits = fits & (load.promised[resource] + amount <= load.allocatable[resource])
            idle = idle & fits & (load.used[resource] + amount <= load.allocatable[resource])
        return placer.table.nodes[placer.scores(task, idle if idle.any() else fits).argmax()] if fits.any() else None

    def _reasons(
        self, plan: _GangPlan, victims: list[TaskView]
    ) -> dict[TaskView, tuple[NodeView, TaskView, EvictionReason]]:
        """The beneficiary is a pod that goes to the victim's node, if there is one."""
        offer, heirs = plan.offer, {step.node: step.task for step in reversed(plan.placed)}
        first = next((heirs[task.node] for task in plan.victims if task.node in heirs), self._tasks[0])
        breaking = {task for bundle in bundles_of(offer.candidates) if bundle.breaks_gang for task in bundle.tasks}
        offered, found = {task for bundle in offer.bundles for task in bundle.tasks}, {}
        for node in dict.fromkeys(victim.node for victim in victims if victim.node):
            spared: dict[TaskView, PassedOverCause | None] = {t: self._exemption(t) for t in node.tasks.values()}
            spared |= {task: "breaks-gang" for task in offer.election.victims if task not in offered}
            here = [task for task in dict.fromkeys((*victims, *plan.victims)) if task.node is node]
            heir = heirs.get(node, first)
            election, limit = offer.election._replace(spared=spared), self._tiers.check_allocatable(heir)
            for task, why in zip(
                here, reasons_for(here, self._tiers, node, heir, self._pool, election, limit), strict=True
            ):
                facts = {
                    "lacked": why.lacked if node in heirs else (),
                    "hypernode": None if offer.hypernode == CLUSTER else offer.hypernode,
                    "bundle": "whole" if task in breaking else "spare",
                }
                found[task] = node, heir, why.model_copy(update=facts)
        return {victim: found[victim] for victim in victims}

    def _no_victims(self) -> NoVictims:
        offers, nodes = self._offers, len(self._network.table)
        searched = len({name for offer in offers for name in self._network.nodes[offer.hypernode]})
        occupied = {task.node for offer in offers for task in offer.candidates}
        offered = {task.node for offer in offers for bundle in offer.bundles for task in bundle.tasks}
        ballots = [(ballot, offer) for offer in offers if offer.candidates for ballot in offer.election.ballots]
        against = (ballot.plugin for ballot, offer in ballots if len(ballot.allowed) < len(offer.candidates))
        voter = next(against, "allowWholeBundle: false" if ballots else "")
        return NoVictims(
            gate="victims",
            nodes=nodes,
            filtered=nodes - searched,
            without_candidates=searched - len(occupied),
            vetoed={voter: len(occupied - offered)} if occupied - offered else {},
            too_small=0 if self._was_enough else len(offered),
            still_refused=len(offered) if self._was_enough else 0,
        )
