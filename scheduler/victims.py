"""Who on a node may be evicted for a pod, and the record of why."""

from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Literal, NamedTuple, TypeAlias

from lahar.domain.behaviour import Behaviour
from lahar.domain.reasons import EvictionReason, PassedOver, PassedOverCause, Reason, Shortfall, Standing, Vote
from lahar.domain.resources import nonzero
from lahar.scheduler.nodes import NodeView
from lahar.scheduler.tiers import Ballot, Election, Evicting, Tiers
from lahar.scheduler.views import TaskView

VictimPool: TypeAlias = Literal["other-jobs", "own-job", "other-queues"]
"""Whose pods are candidates: the two passes of preempt, and reclaim."""


class Audit(NamedTuple):
    """One eviction as the scheduler would see it, whether or not it would make it."""

    reason: EvictionReason
    """Its `deciding_tier` is 0 when no tier allows any victim, and it has no votes if the pod is not a candidate."""
    allowed: bool
    would_evict: list[str]
    """On that node, in order. Empty when no victim is needed, or none would do."""
    exemption: PassedOverCause | None
    """Why the pod is not even a candidate."""


def pool_for(action: Evicting, *, within_job: bool) -> VictimPool:
    return "other-queues" if action == "reclaim" else "own-job" if within_job else "other-jobs"


def exemption(task: TaskView, preemptor: TaskView, pool: VictimPool, behaviour: Behaviour) -> PassedOverCause | None:
    """Why a pod is not even a candidate."""
    return protection(task, pool, behaviour) or _out_of_reach(task, preemptor, pool)


def protection(task: TaskView, pool: VictimPool, behaviour: Behaviour) -> PassedOverCause | None:
    """Why it is no candidate for any preemptor."""
    status = task.status
    if status != "Running" and (status != "Bound" or pool == "other-queues" or behaviour.running_victims_only):
        return "not-running"
    if not task.job.is_schedulable:
        return "no-podgroup"
    if not task.is_ours:
        return "other-scheduler"
    if not task.spec.preemptable and not (pool == "own-job" and behaviour.own_pods_unprotected):
        return "not-preemptable"
    return None


def _out_of_reach(task: TaskView, preemptor: TaskView, pool: VictimPool) -> PassedOverCause | None:
    if pool == "other-queues":
        if task.queue is preemptor.queue:
            return "same-queue"
        return None if task.queue.spec.reclaimable else "queue-not-reclaimable"
    if task.queue is not preemptor.queue:
        return "other-queue"
    if preemptor.shape.is_best_effort and not task.shape.is_best_effort:
        return "not-best-effort"
    if task.job is preemptor.job:
        return None if pool == "own-job" else "same-job"
    return "other-job" if pool == "own-job" else None


def candidates_on(node: NodeView, preemptor: TaskView, pool: VictimPool, behaviour: Behaviour) -> list[TaskView]:
    return [task for task in node.tasks.values() if not exemption(task, preemptor, pool, behaviour)]


def candidates_of_any_job(unprotected: list[TaskView], preemptor: TaskView, pool: VictimPool) -> list[TaskView]:
    """What the preemptors of one queue have in common: its own job's pods are among them."""
    queue = preemptor.queue
    if pool == "other-queues":
        return [task for task in unprotected if task.queue is not queue and task.queue.spec.reclaimable]
    takes_any = not preemptor.shape.is_best_effort
    return [task for task in unprotected if task.queue is queue and (takes_any or task.shape.is_best_effort)]


def freed(victims: Iterable[TaskView], resource: str) -> int:
    amount = 0
    for victim in victims:
        amount += victim.shape.request.get(resource, 0)
    return amount


def _lack_on(node: NodeView, task: TaskView) -> tuple[Shortfall, ...]:
    """What the node would still lack for the pod once its terminating pods are gone."""
    return tuple(
        Shortfall(
            resource=resource,
            needed=amount,
            available=node.allocatable[resource] - node.promised[resource],
            terms={"allocatable": node.allocatable[resource], "used": -node.promised[resource]},
        )
        for resource, amount in sorted(task.shape.needs)
        if node.spec and node.promised[resource] + amount > node.allocatable[resource]
    )


def reasons_for(
    victims: list[TaskView],
    tiers: Tiers,
    node: NodeView,
    preemptor: TaskView,
    pool: VictimPool,
    election: Election,
    obstacle: Reason | None,
) -> list[EvictionReason]:
    """One for each victim. Call it before any is evicted, while the figures are those that the plugins saw."""
    if not victims:
        return []
    beneficiary, lacked = _standing(tiers, preemptor), _lack_on(node, preemptor)
    passed_over = _passed_over(node, preemptor, pool, election, victims, tiers.behaviour)
    alike = {(victim.job, victim.priority): victim for victim in victims}
    standings = {key: _standing(tiers, victim) for key, victim in alike.items()}
    return [
        EvictionReason(
            victim=standings[victim.job, victim.priority],
            beneficiary=beneficiary,
            lacked=lacked,
            obstacle=obstacle,
            votes=tuple(_vote(b.tier, b.plugin, victim in b.allowed) for b in election.ballots),
            deciding_tier=election.deciding_tier or 0,
            passed_over=passed_over,
        )
        for victim in victims
    ]


@cache
def _vote(tier: int, plugin: str, allows: bool) -> Vote:
    return Vote(tier=tier, plugin=plugin, allows=allows)


def _standing(tiers: Tiers, task: TaskView) -> Standing:
    return Standing(
        group=task.job.name,
        queue=task.queue.name,
        job_priority=task.job.priority,
        priority_class=task.job.spec.priority_class,
        task_priority=task.priority,
        ready=task.job.counts.ready,
        min_member=task.job.spec.min_member,
        queue_allocated=nonzero(task.queue.allocated),
        **tiers.standing(task),
    )


def _passed_over(
    node: NodeView,
    preemptor: TaskView,
    pool: VictimPool,
    election: Election,
    evicted: list[TaskView],
    behaviour: Behaviour,
) -> tuple[PassedOver, ...]:
    others = []
    for name, task in sorted(node.tasks.items()):
        if task in evicted or task.status == "Pipelined":
            continue
        if cause := exemption(task, preemptor, pool, behaviour) or (election.spared or {}).get(task):
            others.append(_spared(name, cause))
        elif task in election.victims:
            others.append(_spared(name, "not-needed"))
        else:
            others.append(_spared(name, "vetoed", _against(task, election)))
    return tuple(others)


@lru_cache(maxsize=4096)
def _spared(pod: str, cause: PassedOverCause, vetoed_by: tuple[str, ...] = ()) -> PassedOver:
    return PassedOver(pod=pod, cause=cause, vetoed_by=vetoed_by)


def _against(task: TaskView, election: Election) -> tuple[str, ...]:
    counted: list[Ballot] = [ballot for ballot in election.ballots if election.deciding_tier in (None, ballot.tier)]
    return tuple(ballot.plugin for ballot in counted if task not in ballot.allowed)
