"""gangpreempt and gangreclaim evict pods in bundles: those that a job can spare, and then the rest of it."""

from collections import Counter
from typing import NamedTuple

from lahar.domain.resources import Resources, total
from lahar.scheduler.tiers import Tiers
from lahar.scheduler.views import JobView, QueueView, SubgroupView, TaskView


class Bundle(NamedTuple):
    job: JobView
    tasks: list[TaskView]
    breaks_gang: bool


def bundles_of(candidates: list[TaskView]) -> list[Bundle]:
    by_job: dict[JobView, list[TaskView]] = {}
    for task in sorted(candidates, key=lambda task: (task.job.name, task.priority, task.seniority[1:])):
        by_job.setdefault(task.job, []).append(task)
    bundles = []
    for job, tasks in by_job.items():
        spare = _spare(job, tasks)
        bundles += [Bundle(job, list(spare), False), Bundle(job, [task for task in tasks if task not in spare], True)]
    return [bundle for bundle in bundles if bundle.tasks]


def _spare(job: JobView, tasks: list[TaskView]) -> dict[TaskView, None]:
    """Those that leave the job its minimum of pods, of each role and of subgroups. A broken gang can spare all."""
    if (surplus := job.counts.ready - job.spec.min_member) < 0:
        return dict.fromkeys(tasks)
    roles = {role: job.roles[role].placed() - minimum for role, minimum in job.role_minimums}
    whole: set[SubgroupView] = {each for each in job.subgroups if each.has_policies and each.is_ready}
    counts, spare = Counter(subgroup.policy for subgroup in whole), dict[TaskView, None]()
    for task in tasks:
        subgroup = task.subgroup if task.subgroup in whole else None
        is_needed = subgroup and subgroup.policy and counts[subgroup.policy] <= subgroup.policy.min_subgroups
        if len(spare) < surplus and roles.get(task.spec.role, 1) > 0 and not is_needed:
            spare[task] = None
            if task.spec.role in roles:
                roles[task.spec.role] -= 1
            if subgroup:
                whole.remove(subgroup)
                counts[subgroup.policy] -= 1
    return spare


def in_preempt_order(bundles: list[Bundle], tiers: Tiers) -> list[Bundle]:
    """Spare pods first. Then the job that would be served last."""
    by_job = sorted(bundles, key=lambda bundle: tiers.job_order(bundle.job), reverse=True)
    return sorted(by_job, key=lambda bundle: bundle.breaks_gang)


def in_reclaim_order(bundles: list[Bundle], tiers: Tiers, reclaimer: QueueView, need: Resources) -> list[Bundle]:
    """Spare pods first. Then the queue that loses first, and the gang that gives most for what is lost with it."""
    by_yield = sorted(bundles, key=lambda bundle: -_yield(bundle, need) if bundle.breaks_gang else 0)
    by_queue = sorted(by_yield, key=lambda bundle: tiers.victim_queue_order(bundle.job.queue, reclaimer), reverse=True)
    return sorted(by_queue, key=lambda bundle: bundle.breaks_gang)


def _yield(bundle: Bundle, need: Resources) -> float:
    freed, lost = (total(task.shape.request for task in tasks) for tasks in (bundle.tasks, bundle.job.tasks.values()))
    needed = [(resource, amount) for resource, amount in sorted(need.items()) if amount > 0]
    gain = sum(min(freed.get(resource, 0), amount) / amount for resource, amount in needed)
    return gain / (sum(lost.get(resource, 0) / amount for resource, amount in needed) or 1)
