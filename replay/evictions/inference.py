"""Whom an eviction was for, when the evidence names only the victim. A wrong answer is worse than none."""

from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from lahar.domain.aggregates.task import Task
from lahar.domain.entitlements import is_within
from lahar.domain.events.podgroup import PodGroupStatusWritten
from lahar.domain.events.task import TaskConditionWritten, TaskNominated
from lahar.domain.gangs import ROLLBACK
from lahar.domain.identity import namespace_of
from lahar.domain.instants import SECOND
from lahar.domain.invariants import job_priority
from lahar.domain.policy import EVICTING, is_reclaim
from lahar.domain.resources import PODS, minus, shortfall, total
from lahar.domain.shares import Shares, shares
from lahar.projections.history import EvictionRow
from lahar.replay.core.assumptions import blocking
from lahar.replay.core.cycles import EvictingCycle, pipelined_to
from lahar.replay.core.replayer import Replayer
from lahar.replay.core.sufficiency import Sufficiency

if TYPE_CHECKING:
    from lahar.scheduler import Audit

Grounds: TypeAlias = Literal["only-claimant", "only-allowed-claimant", "first-in-line", "only-entitled", "rerun"]

WITHOUT_BENEFICIARY = ("shuffle", "evict", ROLLBACK)

_MOST_JOBS_POLLED = 20
"""With more candidates than this, asking our scheduler about them costs much and seldom settles it."""


class Inference(NamedTuple):
    candidates: list[Task]
    """With `grounds`, they are all of one job."""
    grounds: Grounds | None = None
    evidence: tuple[int, ...] = ()
    """Positions of the messages and nominations that put the candidates on the victim's node."""


class _AwaitedNode(NamedTuple):
    node: str | None
    position: int | None = None


class BeneficiaryFinder:
    """For one cycle's evictions."""

    def __init__(self, replayer: Replayer, cycle: EvictingCycle) -> None:
        self._replayer, self._cycle = replayer, cycle
        self._cluster = replayer.seek(cycle.before)
        # A victim that the evidence only names looks Pending too.
        placed = {*(bind.uid for bind in cycle.binds), *cycle.victims}
        waiting = (task for task in self._cluster.tasks.values() if task.status == "Pending" and task.uid not in placed)
        self._waiting = sorted((task for task in waiting if task.group or not task.spec), key=lambda task: task.name)

    def infer(self, row: EvictionRow) -> Inference:
        if row.action in WITHOUT_BENEFICIARY:
            return Inference([])
        suspects = [task for task in self._waiting if self._is_in_reach(task, row)]
        claimants = [task for task in suspects if row.node and self._claims[task.uid].node == row.node]
        found = self._among_claimants(row, claimants) if claimants else self._by_elimination(row, suspects)
        positions = (self._claims[task.uid].position for task in found.candidates if claimants)
        evidence = tuple(sorted(filter(None, positions)))
        # Once a recording has ended, the pods that waited then say nothing of who waits now.
        is_current = evidence or self._cluster.coverage.follows("pod")
        return found._replace(evidence=evidence) if is_current else Inference(found.candidates)

    def _among_claimants(self, row: EvictionRow, claimants: list[Task]) -> Inference:
        """A scheduler says on each pod that it pipelines, for whatever cause, which node it waits for."""
        if _is_one_job(claimants):
            return Inference(claimants, "only-claimant")
        allowed = self._allowed(row, claimants) or claimants
        if _is_one_job(allowed):
            return Inference(allowed, "only-allowed-claimant")
        if first := self._first_in_line(row, allowed):
            return Inference(first, "first-in-line")
        return self._by_rerun(row, allowed)

    def _by_elimination(self, row: EvictionRow, suspects: list[Task]) -> Inference:
        """Older releases keep the victims on a node that did not suffice, and then no pod waits for that node."""
        coverage = self._cluster.coverage
        if not (row.action and row.queue and coverage.covers("pod", "changes")):
            return Inference(sorted(suspects, key=lambda task: namespace_of(task.name) != namespace_of(row.pod)))
        seen = [task for task in suspects if self._was_seen(task) and self._is_admitted(task)]
        entitled = [task for task in seen if self._queue_has_room(task, row)]
        if not _is_one_job(entitled):
            entitled = self._allowed(row, entitled) or entitled
        return Inference(entitled, "only-entitled") if _is_one_job(entitled) else self._by_rerun(row, entitled)

    def _by_rerun(self, row: EvictionRow, candidates: list[Task]) -> Inference:
        """It counts only if our scheduler picks this very victim by the same action, and spares whom Volcano did."""
        # A whole cycle costs far more than asking whether this victim would be taken for any of them.
        if any(audit and row.pod in audit.would_evict for audit in self._audits(row, candidates).values()):
            beneficiary = self._cluster.tasks.get(self._rerun.get((row.pod, row.action), ""))
            if chosen := [task for task in candidates if beneficiary and task.group == beneficiary.group]:
                return Inference(chosen, "rerun")
        return Inference(candidates)

    def _is_in_reach(self, task: Task, row: EvictionRow) -> bool:
        """Preempt stays within a queue, and reclaim never does."""
        queue = self._cluster.queue_of(task)
        if row.action is None or row.queue is None or queue is None:
            return True
        return (queue == row.queue) == row.action.endswith("preempt")

    def _was_seen(self, task: Task) -> bool:
        """A cycle writes a condition on each Pending pod that has none. A new pod that got none came too late."""
        is_new = task.created_at is not None and self._cluster.now - task.created_at < 2 * SECOND
        has_clock = self._cycle.entries[0].event.precision == "exact"
        if not (is_new and has_clock) or task.condition or self._claims[task.uid].position:
            return True
        return not any(claim.position for claim in self._claims.values())

    def _is_admitted(self, task: Task) -> bool:
        group = self._cluster.groups.get(task.group or "")
        is_known_pending = bool(group and group.reported and group.reported.phase == "Pending")
        return not is_known_pending or task.group in self._rewritten

    def _queue_has_room(self, task: Task, row: EvictionRow) -> bool:
        """Under proportion, every release lets a pod reclaim only within its queue's deserved share."""
        if not is_reclaim(row.action) or not self._can_recompute:
            return True
        queue, division = self._cluster.queue_of(task), self._shares.division
        share = self._shares.queues.get(queue or "")
        if not (division and division.is_by_weight and share and share.deserved):
            return True
        lost = (self._cluster.tasks.get(other.pod) for other in self._cycle.rows if other.queue == queue)
        held = minus(total([share.allocated, task.request]), total(victim.request for victim in lost if victim))
        return is_within({name: held[name] for name in task.request if name != PODS}, share.deserved)

    def _allowed(self, row: EvictionRow, suspects: list[Task]) -> list[Task]:
        """Those whose job the plugins would let evict this victim."""
        audits = self._audits(row, suspects)
        refused = {job for job, audit in audits.items() if audit and not (audit.allowed or audit.exemption)}
        return [task for task in suspects if task.group not in refused]

    def _audits(self, row: EvictionRow, suspects: list[Task]) -> dict[str | None, "Audit | None"]:
        """How our scheduler judges this eviction, for the first pod of each job. Empty when it cannot be asked."""
        jobs = {task.group: task for task in reversed(suspects)}
        if not self._can_recompute or row.action not in EVICTING or len(jobs) > _MOST_JOBS_POLLED:
            return {}
        scheduler, policy, now = self._replayer.scheduler, self._replayer.policy, self._cluster.now
        return {job: scheduler.audit(policy, now, str(row.action), task.name, row.pod) for job, task in jobs.items()}

    def _first_in_line(self, row: EvictionRow, claimants: list[Task]) -> list[Task]:
        """Preempt serves the highest job first. If that one fits only without this victim, it was the cause."""
        cluster = self._cluster
        node, victim = cluster.nodes.get(row.node or ""), cluster.tasks.get(row.pod)
        specs = {task.group: group.spec for task in claimants if (group := cluster.groups.get(task.group or ""))}
        priorities = {job: job_priority(cluster, spec) for job, spec in specs.items() if spec}
        if not (row.action == "preempt" and self._can_recompute and node and node.allocatable and victim):
            return []
        top = [task for task in claimants if priorities.get(task.group) in (None, max(priorities.values(), default=0))]
        staying = [
            task.request
            for task in cluster.residents(node.name).values()
            if task is victim or (task.status != "Releasing" and task.uid not in self._cycle.victims)
        ]
        staying += [t.request for b in self._cycle.binds if b.node == node.name and (t := cluster.tasks.get(b.name))]
        needs_it = shortfall(total(task.request for task in top), minus(node.allocatable, total(staying)))
        return top if _is_one_job(top) and needs_it else []

    @cached_property
    def _claims(self) -> dict[str, _AwaitedNode]:
        """Where each waiting pod stood at the cycle's end. A message that has not changed is not written again."""
        claims = {
            task.uid: _AwaitedNode(pipelined_to(task.condition.message) if task.condition else task.nominated_node)
            for task in self._waiting
        }
        written: dict[str, _AwaitedNode] = {}
        for position, _, _, event in self._cycle.entries:
            if isinstance(event, TaskConditionWritten):
                claim = _AwaitedNode(pipelined_to(event.condition.message), position)
            elif isinstance(event, TaskNominated):
                claim = _AwaitedNode(event.node, position)
            else:
                continue
            if event.uid not in written or written[event.uid].node is None:
                written[event.uid] = claim
        return claims | written

    @cached_property
    def _rewritten(self) -> set[str]:
        return {event.name for *_, event in self._cycle.entries if isinstance(event, PodGroupStatusWritten)}

    @cached_property
    def _can_recompute(self) -> bool:
        """With a guessed config, an unknown priority or a skipped plugin, our scheduler's opinion is no evidence."""
        if not self._cluster.coverage.covers("pod", "changes"):
            return False
        known = Sufficiency(self._replayer)
        gaps = blocking((*known.of_config, *known.of_objects, *known.of_priorities), evicting=True)
        return all(gap.code == "list-partial" for gap in gaps)

    @cached_property
    def _shares(self) -> Shares:
        return shares(self._cluster, self._replayer.policy, self._replayer.behaviour)

    @cached_property
    def _rerun(self) -> dict[tuple[str, str | None], str]:
        cycle = self._replayer.preview()
        differing = {eviction.node for eviction in cycle.evictions if eviction.uid not in self._cycle.victims}
        return {(e.name, e.action): e.beneficiary for e in cycle.evictions if e.node not in differing}


def _is_one_job(tasks: list[Task]) -> bool:
    jobs = {task.group for task in tasks}
    return len(jobs) == 1 and None not in jobs
