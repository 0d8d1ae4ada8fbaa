"""Dominant resource fairness between jobs: the one that holds the smallest part of the cluster goes first."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cache, cmp_to_key
from typing import ClassVar

from lahar.domain.entitlements import Amounts
from lahar.domain.policy import PluginOption
from lahar.domain.reasons import NoVictims
from lahar.domain.resources import minus, nonzero, total
from lahar.scheduler.declarations import SetSwitch
from lahar.scheduler.plugin import Key, Plugin, Reach
from lahar.scheduler.plugins.drf_tree import DrfTree, compare_ranks
from lahar.scheduler.views import JobView, QueueView, TaskView, add_to

_EQUAL_WITHIN = 1e-6


class Drf(Plugin):
    name = "drf"
    remedies = (SetSwitch("enablePreemptable", False, NoVictims, "preempt"),)
    victim_vote_reads: ClassVar[Reach] = "jobs"

    @classmethod
    def variant(cls, option: PluginOption) -> type[Plugin]:
        return HierarchicalDrf if option.enables("enableHierarchy") else cls

    def job_key(self, job: JobView) -> float:
        return self._share(job.allocated) if job.allocated else 0.0

    def preemptable(self, preemptor: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        gained = self._share(total((preemptor.job.allocated, preemptor.shape.request)))
        left = {job: job.allocated.copy() for job in dict.fromkeys(task.job for task in candidates)}
        victims = []
        for task in candidates:
            # As in Volcano, a candidate that is refused is subtracted all the same.
            add_to(left[task.job], task.shape.request, -1)
            if gained <= self._share(left[task.job]) + _EQUAL_WITHIN:
                victims.append(task)
        return victims

    def victim_basis(self, preemptor: TaskView) -> Hashable:
        return preemptor.shape, tuple(nonzero(preemptor.job.allocated).items())

    def standing(self, task: TaskView) -> Mapping[str, float]:
        return {"job_share": self._share(task.job.allocated)}

    def _share(self, held: Amounts) -> float:
        share, offered = 0.0, self.state.total
        for resource, amount in held.items():
            if amount and resource in offered:
                share = max(share, amount / offered[resource])
        return share


class HierarchicalDrf(Drf):
    """With `enableHierarchy` it also orders queues, and votes in reclaim."""

    victim_vote_reads = "cluster"
    reads_idle_jobs = True

    def open(self) -> None:
        self._version = -1
        self._asked = cache(lambda job: total(task.shape.request for task in job.tasks.values()))

    def queue_key(self, queue: QueueView) -> Key:
        """Worked out at each comparison, since a queue's rank moves when its relatives are served."""
        return cmp_to_key(self._compare)(queue)

    def _compare(self, left: QueueView, right: QueueView) -> int:
        if self._version != self.state.table.version:
            self._version, self._tree = self.state.table.version, DrfTree(self.state, self._share, self._asked, {})
        return compare_ranks(self._tree.ranks(left), self._tree.ranks(right))

    def reclaimable(self, reclaimer: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        """Those whose queue would still rank after the reclaimer's. Each is judged alone."""
        gained = {reclaimer.job: total((reclaimer.job.allocated, reclaimer.shape.request))}

        def allows(task: TaskView) -> bool:
            lost = {task.job: minus(task.job.allocated, task.shape.request)}
            tree = DrfTree(self.state, self._share, self._asked, gained | lost)
            return compare_ranks(tree.ranks(reclaimer.queue), tree.ranks(task.queue)) < 0

        return list(filter(allows, candidates))

    def victim_basis(self, preemptor: TaskView) -> Hashable:
        return preemptor.name
