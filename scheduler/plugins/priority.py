"""Higher priorities go first, and may preempt strictly lower ones."""

from collections.abc import Hashable, Sequence

from lahar.domain.reasons import NoVictims
from lahar.scheduler.declarations import SetSwitch
from lahar.scheduler.plugin import Plugin
from lahar.scheduler.views import JobView, SubgroupView, TaskView


class Priority(Plugin):
    name = "priority"
    reads = ("priorityclass",)
    remedies = (SetSwitch("enablePreemptable", True, NoVictims, "preempt"),)
    victim_vote_reads = "node"

    def job_key(self, job: JobView) -> int:
        return -job.priority

    def task_key(self, task: TaskView) -> int:
        return -task.priority

    def subgroup_key(self, subgroup: SubgroupView) -> int:
        return -max(0, *(task.priority for task in subgroup.tasks))

    def is_starving(self, job: JobView) -> bool:
        return job.counts.ready + job.counts.pipelined < len(job.tasks)

    def preemptable(self, preemptor: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        job = preemptor.job
        return [
            task
            for task in candidates
            if (task.priority < preemptor.priority if task.job is job else task.job.priority < job.priority)
        ]

    def gang_victims(self, action: str, task: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        return list(candidates) if action == "gangreclaim" else self.preemptable(task, candidates)

    def victim_basis(self, preemptor: TaskView) -> Hashable:
        return preemptor.job.priority, preemptor.priority
