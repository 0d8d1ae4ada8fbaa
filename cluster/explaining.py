"""What kubectl shows of a cycle's refusals."""

from lahar.cluster.clock import monotonic
from lahar.cluster.notices import Notice
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.scope import Scope
from lahar.domain.statuses import Condition
from lahar.domain.wording import condition_message, unschedulable_message
from lahar.scheduler import Cycle

REPEAT_SECONDS = 30 * 60
"""The API server forgets an Event after an hour."""

_LONGEST_MESSAGE = 1024


def pod_conditions(cluster: Cluster, cycle: Cycle, scope: Scope) -> dict[str, Condition]:
    """By pod name. A gated pod keeps the condition that the API server gave it."""
    conditions: dict[str, Condition] = {}
    for name in cycle.refusals:
        # The logged refusals change only when they stop being true, so the pods are rewritten less often.
        logged = group.refusals if (group := cluster.groups.get(name)) else ()
        message = condition_message(logged or cycle.refusals[name])
        conditions |= dict.fromkeys(cluster.members(name), _unschedulable(message))
    for pod in cycle.pod_refusals:
        if pod not in conditions:
            conditions[pod] = _unschedulable(condition_message([cycle.pod_refusals[pod]]))
    return {
        name: _with_reason(condition, task, cycle)
        for name, condition in conditions.items()
        if (task := cluster.tasks.get(name))
        and task.expected_status == "Pending"
        and task.spec
        and task.spec.scheduler_name in scope.scheduler_names
        and not task.spec.gates
    }


def _with_reason(condition: Condition, task: Task, cycle: Cycle) -> Condition:
    """Volcano's three reasons. An autoscaler adds nodes for Unschedulable alone."""
    if task.refused_nodes:
        return condition.model_copy(update={"reason": "SchedulerError"})
    return condition.model_copy(update={"reason": "Schedulable"}) if task.name in cycle.schedulable else condition


def _unschedulable(message: str) -> Condition:
    return Condition(type="PodScheduled", status="False", reason="Unschedulable", message=message[:_LONGEST_MESSAGE])


class GroupNotices:
    """An Unschedulable Event when a group's reasons change. It does not depend on any status having been stored."""

    def __init__(self) -> None:
        self._posted: dict[str, tuple[str, float]] = {}

    def due(self, cluster: Cluster, cycle: Cycle) -> list[Notice]:
        notices, earlier, self._posted = [], self._posted, {}
        for name in cycle.refusals:
            group, members = cluster.groups.get(name), cluster.members(name).values()
            if not (group and group.refusals and group.expected_phase in ("Pending", "Inqueue", "Unknown")):
                continue
            refusals, waiting = group.refusals, sum(task.expected_status == "Pending" for task in members)
            message = unschedulable_message(waiting, len(members), refusals) if members else condition_message(refusals)
            said, at = earlier.get(group.uid, ("", 0.0))
            if said != message or monotonic() - at > REPEAT_SECONDS:
                at = monotonic()
                notices.append(Notice("podgroup", name, group.uid, "Warning", "Unschedulable", message))
            self._posted[group.uid] = message, at
        return notices
