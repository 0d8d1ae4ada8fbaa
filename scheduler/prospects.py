"""Which jobs an action is sure to refuse. When nobody asks why, they need no turn, and most of a backlog is such."""

from collections.abc import Hashable, Iterator

from lahar.domain.reasons import GangIncomplete, Reason
from lahar.scheduler.node_sets import NodeSet
from lahar.scheduler.room import Evictable
from lahar.scheduler.session import Session
from lahar.scheduler.victim_search import VictimSearch
from lahar.scheduler.views import JobView, TaskView


class Prospects:
    """It leaves out filters and devices, so being kept promises nothing."""

    def __init__(self, session: Session) -> None:
        self._session, self._tiers, self._idle = session, session.tiers, session.placer.idle
        self._can_tell = session.tiers.is_built_in and not session.state.pod_index.terms
        self._skips = self._can_tell and not session.explains

    def for_allocate(self, jobs: list[JobView]) -> list[JobView]:
        """Allocations only grow in that action, so all are judged at its start."""
        return [job for job, task in self._with_typical_pods(jobs) if not task or self._may_allocate(job, task)]

    def for_preempt(self, jobs: list[JobView], search: VictimSearch) -> Iterator[JobView]:
        """From other jobs. Each is judged once those before it have had their turns."""
        bounds, known = self._session.victim_bounds["preempt"], dict[Hashable, list[tuple[Evictable, NodeSet]]]()
        for job, task in self._with_typical_pods(jobs):
            # The bounds count a job's own pods among the candidates, which may change the vote on the others.
            if task and job.facts and (bounds.judges_pods_singly or not job.holding):
                basis = job.facts.victim_basis, task.shape if bounds.reads_shape else None
                if (victims := known.get(basis)) is None:
                    victims = known[basis] = search.possible_victims(task, "other-jobs")
                if not self._may_preempt(job, task, victims, search):
                    continue
            yield job
            known.clear()

    def for_preempt_within(self, jobs: list[JobView], search: VictimSearch) -> Iterator[JobView]:
        """That pass gives no reasons, so this holds in every cycle."""
        for job in jobs:
            facts = job.facts or self._session.facts(job)
            task = facts.typical_pod if self._can_tell else None
            # With no pod of its own to give up, it can only take idle room, and only if its queue allows that.
            if not job.holding or (task and self._keeps_its_own(job, task)):
                if task and not self._idle.fitting(task.shape):
                    continue
                if facts.placeable and search.queue_limit(facts.placeable[0]):
                    continue
            yield job

    def for_reclaim(self, jobs: list[JobView], search: VictimSearch) -> Iterator[JobView]:
        for job, task in self._with_typical_pods(jobs):
            if not task or (not self._tiers.check_may_reclaim(task) and self._may_reclaim(task, search)):
                yield job

    def _may_allocate(self, job: JobView, task: TaskView) -> bool:
        tiers = self._tiers
        if not (nodes := self._idle.fitting(task.shape)) or tiers.check_allocatable(task):
            return False
        if (pods := min(_lacking(tiers.check_ready(job)), _lacking(tiers.check_pipelined(job)))) == 1:
            return True
        has_room = self._idle.count_fitting(nodes, task.shape, pods) >= pods
        return has_room and not tiers.check_allocatable(self._session.facts(job).as_one_pod(pods))

    def _may_preempt(
        self, job: JobView, task: TaskView, victims: list[tuple[Evictable, NodeSet]], search: VictimSearch
    ) -> bool:
        shape, session = task.shape, self._session
        places = victims and [(room, nodes) for room, among in victims if (nodes := among & room.fitting(shape))]
        if not ((idle := self._idle.fitting(shape)) or places):
            return False
        if (deficit := search.deficit(task)) and not any(room.freeing(nodes, deficit) for room, nodes in places):
            return False
        counts = session.victim_bounds["preempt"].judges_pods_singly and not session.behaviour.rollback_leaves_traces
        if not counts or (pods := _lacking(self._tiers.check_pipelined(job))) == 1:
            return True
        for _, nodes in places:
            idle &= ~nodes
        if sum(room.count_fitting(nodes, shape, pods) for room, nodes in (*places, (self._idle, idle))) < pods:
            return False
        deficit = search.deficit(session.facts(job).as_one_pod(pods))
        return all(amount <= sum(room.freed(nodes, name) for room, nodes in places) for name, amount in deficit)

    def _keeps_its_own(self, job: JobView, task: TaskView) -> bool:
        own = [other for other in job.tasks.values() if other.node]
        is_sure = self._session.victim_bounds["preempt"].judges_pods_singly
        return is_sure and not self._tiers.elect_victims("preempt", task, own).victims

    def _may_reclaim(self, task: TaskView, search: VictimSearch) -> bool:
        if any(among & room.fitting(task.shape) for room, among in search.possible_victims(task, "other-queues")):
            return True
        candidates = self._session.victim_bounds["reclaim"].candidates(task, "other-queues")
        return bool(self._idle.fitting(task.shape) & candidates.nodes)

    def _with_typical_pods(self, jobs: list[JobView]) -> Iterator[tuple[JobView, TaskView | None]]:
        """None for a job that must have its turn anyway."""
        facts = self._session.facts
        return ((job, (job.facts or facts(job)).typical_pod if self._skips else None) for job in jobs)


def _lacking(shortage: Reason | None) -> int:
    """How many more pods must find room, at the least, for any of them to keep it."""
    return shortage.needs - shortage.has if isinstance(shortage, GangIncomplete) and not shortage.subgroup else 1
