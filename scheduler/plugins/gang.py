"""A job starts with at least its minimum of pods, overall and in each role, and is not evicted below it."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache

from lahar.domain.gangs import GangCount
from lahar.domain.reasons import GangIncomplete, NoVictims, Reason, TooFewPods
from lahar.scheduler.declarations import SetSwitch
from lahar.scheduler.plugin import Plugin, Verdict
from lahar.scheduler.views import JobView, SubgroupView, TaskView


class Gang(Plugin):
    name = "gang"
    reasons = (TooFewPods, GangIncomplete)
    remedies = (
        SetSwitch("enablePreemptable", False, NoVictims, "preempt"),
        SetSwitch("enableReclaimable", False, NoVictims, "reclaim"),
    )
    victim_vote_reads = "jobs"

    def job_key(self, job: JobView) -> bool:
        return job.has_minimum

    def subgroup_key(self, subgroup: SubgroupView) -> bool:
        return subgroup.is_ready

    def is_subgroup_ready(self, subgroup: SubgroupView) -> bool:
        return subgroup.is_ready

    def is_subgroup_pipelined(self, subgroup: SubgroupView) -> bool:
        return subgroup.counts.placed_or_pipelined() >= subgroup.size

    def check_valid(self, job: JobView) -> Reason | None:
        return _shortage(job, GangCount.live, TooFewPods)

    def check_ready(self, job: JobView) -> Reason | None:
        return _shortage(job, GangCount.placed, GangIncomplete)

    def vote_pipelined(self, job: JobView) -> Verdict:
        return _shortage(job, GangCount.placed_or_pipelined, GangIncomplete) or True

    def is_starving(self, job: JobView) -> bool:
        return job.counts.ready + job.counts.pipelined < job.spec.min_member

    def preemptable(self, preemptor: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        spare = {task.job: task.job.counts.ready - task.job.spec.min_member for task in candidates}
        victims = []
        for task in candidates:
            if spare[task.job] > 0:
                spare[task.job] -= 1
                victims.append(task)
        return victims

    def reclaimable(self, reclaimer: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        return self.preemptable(reclaimer, candidates)

    def gang_victims(self, action: str, task: TaskView, candidates: Sequence[TaskView]) -> list[TaskView]:
        """These actions keep a gang's minimum themselves, or evict all of it."""
        return list(candidates)

    def victim_basis(self, preemptor: TaskView) -> Hashable:
        return None


def _shortage(
    job: JobView, count: Callable[[GangCount], int], kind: type[TooFewPods | GangIncomplete]
) -> Reason | None:
    if (has := count(job.counts)) < job.spec.min_member:
        return _reason(kind, has, job.spec.min_member, None)
    for role, needs in job.role_minimums:
        if (has := count(job.roles[role])) < needs:
            return _reason(kind, has, needs, role)
    for policy in job.spec.subgroups:
        # As in Volcano, a subgroup is valid as soon as it has one pod.
        size = 0 if kind is TooFewPods else policy.size
        own = (each for each in job.subgroups if each.policy and each.policy.name == policy.name)
        if (has := sum(count(each.counts) >= size for each in own)) < policy.min_subgroups:
            return kind(gate="gang", has=has, needs=policy.min_subgroups, subgroup=policy.name)
    return None


@lru_cache(maxsize=4096)
def _reason(kind: type[TooFewPods | GangIncomplete], has: int, needs: int, role: str | None) -> Reason:
    """Readiness is asked after every placement, and the same few answers recur."""
    return kind(gate="gang", has=has, needs=needs, role=role)
