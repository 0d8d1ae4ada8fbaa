"""Which jobs an action is sure to refuse. When nobody asks why, they need no turn, and most of a backlog is such."""

from lahar.domain.reasons import GangIncomplete, Reason
from lahar.scheduler.session import Session
from lahar.scheduler.victim_search import VictimSearch
from lahar.scheduler.views import JobView, TaskView


class Prospects:
    """It leaves out filters and devices, so True promises nothing."""

    def __init__(self, session: Session) -> None:
        self._session, self._tiers, self._idle = session, session.tiers, session.placer.idle
        self._can_tell = session.tiers.is_built_in and not session.state.pod_index.terms

    def may_allocate(self, job: JobView) -> bool:
        if not (task := self._typical_pod(job)):
            return True
        tiers = self._tiers
        if not (nodes := self._idle.fitting(task.shape)) or tiers.check_allocatable(task):
            return False
        if (pods := min(_lacking(tiers.check_ready(job)), _lacking(tiers.check_pipelined(job)))) == 1:
            return True
        has_room = self._idle.count_fitting(nodes, task.shape, pods) >= pods
        return has_room and not tiers.check_allocatable(self._session.facts(job).as_one_pod(pods))

    def may_preempt(self, job: JobView, search: VictimSearch) -> bool:
        """From other jobs."""
        bounds = self._session.victim_bounds["preempt"]
        # The bounds count a job's own pods among the candidates, which may change the vote on the others.
        if not (task := self._typical_pod(job)) or (not bounds.judges_pods_singly and job.holding):
            return True
        places, idle = search.places(task, "other-jobs"), self._idle.fitting(task.shape)
        if not (places or idle):
            return False
        if (deficit := search.deficit(task)) and not any(room.freeing(nodes, deficit) for room, nodes in places):
            return False
        counts = bounds.judges_pods_singly and not self._session.behaviour.rollback_leaves_traces
        if not counts or (pods := _lacking(self._tiers.check_pipelined(job))) == 1:
            return True
        for _, nodes in places:
            idle &= ~nodes
        if sum(room.count_fitting(nodes, task.shape, pods) for room, nodes in (*places, (self._idle, idle))) < pods:
            return False
        deficit = search.deficit(self._session.facts(job).as_one_pod(pods))
        return all(amount <= sum(room.freed(nodes, name) for room, nodes in places) for name, amount in deficit)

    def may_preempt_within(self, job: JobView) -> bool:
        """That pass gives no reasons, so this holds in every cycle."""
        if not (self._can_tell and (task := self._session.facts(job).typical_pod)):
            return True
        if job.holding:
            own = [other for other in job.tasks.values() if other.node]
            is_sure = self._session.victim_bounds["preempt"].judges_pods_singly
            if not is_sure or self._tiers.elect_victims("preempt", task, own).victims:
                return True
        self._session.searches += 1
        return bool(self._idle.fitting(task.shape))

    def may_reclaim(self, job: JobView, search: VictimSearch) -> bool:
        if not (task := self._typical_pod(job)):
            return True
        if self._tiers.check_may_reclaim(task):
            return False
        if search.places(task, "other-queues"):
            return True
        candidates = self._session.victim_bounds["reclaim"].candidates(task, "other-queues")
        return bool(self._idle.fitting(task.shape) & candidates.nodes)

    def _typical_pod(self, job: JobView) -> TaskView | None:
        session = self._session
        return session.facts(job).typical_pod if self._can_tell and not session.explains else None


def _lacking(shortage: Reason | None) -> int:
    """How many more pods must find room, at the least, for any of them to keep it."""
    return shortage.needs - shortage.has if isinstance(shortage, GangIncomplete) and not shortage.subgroup else 1
