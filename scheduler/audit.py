"""What the scheduler's own code says of a choice that another scheduler made."""

from typing import NamedTuple

import numpy as np

from lahar.domain.instants import Instant
from lahar.domain.policy import Policy
from lahar.domain.reasons import EvictionReason
from lahar.scheduler.clearing import Clearing, _Plan, _Search
from lahar.scheduler.deciding import Scheduler
from lahar.scheduler.nodes import NodeView
from lahar.scheduler.tiers import Evicting
from lahar.scheduler.victims import Rivals, candidates_on, exemption, reasons_for
from lahar.scheduler.views import TaskView


class Audit(NamedTuple):
    reason: EvictionReason
    """As it would be logged. Its deciding tier is 0 if no tier allows any victim."""
    allowed: bool
    exempt: str | None
    """Why the victim is not even a candidate, as a cause of `PassedOver`."""
    would_evict: list[str]
    """Whom this scheduler would take on that node. Nobody if it needs nobody, or if it cannot clear the node."""


class Auditor(Scheduler):
    """Each answer is as at the start of a cycle, and changes nothing."""

    def audit(self, policy: Policy, now: Instant, action: Evicting, preemptor: str, victim: str) -> Audit | None:
        """None unless both pods are in a cycle's view, and the victim is on a known node."""
        session = self._open(policy, now, always=True)
        task, loser = session.state.tasks.get(preemptor), session.state.tasks.get(victim)
        if not (task and loser and loser.node and loser.node.spec):
            return None
        if not (task.job.is_schedulable and loser.job.is_schedulable):
            return None
        tiers, node = session.tiers, loser.node
        rivals: Rivals = "other-queues" if action == "reclaim" else "own-job" if loser.job is task.job else "other-jobs"
        election = tiers.elect_victims(action, task, tiers.in_eviction_order(candidates_on(node, task, rivals), task))
        search = _Search(task, rivals, tiers.check_allocatable(task) if action == "preempt" else None)
        (reason,) = reasons_for([loser], tiers, node, task, rivals, election, search.queue_limit)
        victims = _Rehearsal(session, action).victims_on(node, search)
        return Audit(reason, loser in election.victims, exemption(loser, task, rivals), [each.name for each in victims])

    def scores(self, policy: Policy, now: Instant, pod: str) -> dict[str, float]:
        """Of the nodes that pass a pod's filters or could with evictions, whatever room they have."""
        session = self._open(policy, now, always=True)
        if (task := session.state.tasks.get(pod)) is None:
            return {}
        placer = session.placer
        reachable = placer.reachable(task)
        scores = placer.scores(task, reachable) if reachable.any() else np.zeros(0)
        return {placer.table.nodes[row].name: scores.item(row) for row in np.flatnonzero(reachable).tolist()}


class _Rehearsal(Clearing):
    def victims_on(self, node: NodeView, search: _Search) -> list[TaskView]:
        plan = self._try(search, node)
        return plan.victims if isinstance(plan, _Plan) else []
