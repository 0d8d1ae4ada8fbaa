"""Dominant resource fairness between jobs: the one that holds the smallest part of the cluster goes first."""

from collections.abc import Hashable, Mapping, Sequence

from lahar.domain.reasons import NoVictims
from lahar.domain.resources import Resources, nonzero, total
from lahar.scheduler.declarations import SetSwitch
from lahar.scheduler.plugin import Plugin
from lahar.scheduler.views import JobView, TaskView, add_to

_EQUAL_WITHIN = 1e-6


class Drf(Plugin):
    name = "drf"
    unmodelled_switches = ("enableHierarchy",)
    remedies = (SetSwitch("enablePreemptable", False, NoVictims, "preempt"),)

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
        return tuple(nonzero(preemptor.job.allocated).items())

    def standing(self, task: TaskView) -> Mapping[str, float]:
        return {"job_share": self._share(task.job.allocated)}

    def _share(self, held: Resources) -> float:
        share, offered = 0.0, self.state.total
        for resource, amount in held.items():
            if amount and resource in offered:
                share = max(share, amount / offered[resource])
        return share
