"""The status that a PodGroup or a queue should report at the end of a cycle."""

from collections.abc import Sequence

from lahar.domain.behaviour import Behaviour
from lahar.domain.reasons import Refusal
from lahar.domain.resources import nonzero, total
from lahar.domain.statuses import Condition, PodGroupStatus
from lahar.domain.wording import unschedulable_message
from lahar.scheduler.views import JobView, QueueView

_SCHEDULED = Condition(type="Scheduled", reason="tasks in gang are ready to be scheduled")


def group_status(
    job: JobView, before: PodGroupStatus | None, refusals: Sequence[Refusal], has_gang: bool, behaviour: Behaviour
) -> PodGroupStatus:
    """As in Volcano, conditions come from the gang plugin, and stay once set, but for a gang whose binds failed."""
    conditions = {condition.type: condition for condition in before.conditions} if before else {}
    stranding = job.source.stranding if job.source else None
    has_lost_node = _has_lost_node(job)
    if _is_unschedulable(job, has_gang):
        if stranding or any(task.source.has_failed_bind for task in job.pending.values()):
            conditions.pop("Scheduled", None)
        message = unschedulable_message(
            max(job.spec.min_member - job.counts.ready, has_lost_node), len(job.tasks), refusals
        )
        conditions["Unschedulable"] = Condition(type="Unschedulable", reason="NotEnoughResources", message=message)
    elif has_gang and job.tasks:
        conditions["Scheduled"] = _SCHEDULED
    return PodGroupStatus(
        phase=group_phase(job, has_gang, behaviour),
        conditions=tuple(conditions.values()),
        running=job.statuses["Running"],
        succeeded=job.statuses["Succeeded"],
        failed=job.statuses["Failed"],
    )


def group_phase(job: JobView, has_gang: bool, behaviour: Behaviour) -> str:
    statuses = job.statuses
    if _has_lost_node(job) or (statuses["Running"] and _is_unschedulable(job, has_gang)):
        return "Unknown"
    live = job.holding if behaviour.running_once_placed else statuses["Bound"] + statuses["Running"]
    finished = statuses["Succeeded"] + (0 if behaviour.failed_pods_uncounted else statuses["Failed"])
    if live + finished >= job.spec.min_member:
        return "Running" if live else "Completed"
    return "Inqueue" if job.phase == "Inqueue" else "Pending"


def _is_unschedulable(job: JobView, has_gang: bool) -> bool:
    return has_gang and bool(job.tasks) and (_has_lost_node(job) or not job.has_minimum)


def _has_lost_node(job: JobView) -> bool:
    return bool(job.source and job.source.stranding and job.source.stranding.cause == "node-lost")


def queue_allocation(queue: QueueView) -> dict[str, int]:
    """Of the whole cluster, so that every scheduler reports the same."""
    return nonzero(total((queue.allocated, queue.allocated_below)) if queue.allocated_below else queue.allocated)
