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
    has_lost_node = stranding is not None and stranding.cause == "node-lost"
    is_unschedulable = has_gang and bool(job.tasks) and (has_lost_node or not job.has_minimum)
    if is_unschedulable:
        if stranding or any(task.source.has_failed_bind for task in job.pending.values()):
            conditions.pop("Scheduled", None)
        message = unschedulable_message(
            max(job.spec.min_member - job.counts.ready, has_lost_node), len(job.tasks), refusals
        )
        conditions["Unschedulable"] = Condition(type="Unschedulable", reason="NotEnoughResources", message=message)
    elif has_gang and job.tasks:
        conditions["Scheduled"] = _SCHEDULED
    return PodGroupStatus(
        phase="Unknown" if has_lost_node else _phase(job, is_unschedulable, behaviour),
        conditions=tuple(conditions.values()),
        running=job.statuses["Running"],
        succeeded=job.statuses["Succeeded"],
        failed=job.statuses["Failed"],
    )


def _phase(job: JobView, is_unschedulable: bool, behaviour: Behaviour) -> str:
    statuses = job.statuses
    if statuses["Running"] and is_unschedulable:
        return "Unknown"
    live = job.holding if behaviour.running_once_placed else statuses["Bound"] + statuses["Running"]
    finished = statuses["Succeeded"] + (0 if behaviour.failed_pods_uncounted else statuses["Failed"])
    if live + finished >= job.spec.min_member:
        return "Running" if live else "Completed"
    return "Inqueue" if job.phase == "Inqueue" else "Pending"


def queue_allocation(queue: QueueView) -> dict[str, int]:
    """Of the whole cluster, so that every scheduler reports the same."""
    return nonzero(total((queue.allocated, queue.allocated_below)))
