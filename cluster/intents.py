"""From the cluster's open intents to the writes that they call for, and from a watch's echo back to its decision.

The writes follow from the log alone, so a replica that takes over carries on exactly as its predecessor would have.
"""

from collections.abc import Iterable, Mapping

from lahar.cluster.journal import Journal
from lahar.cluster.pod_writes import Bind, Evict, Explain, Ungate, Unreserve
from lahar.cluster.rehearsals import Rehearsals
from lahar.cluster.status_writes import ReportGroup, ReportQueue, StatusRoutes
from lahar.cluster.unanswered import UnansweredBinds
from lahar.cluster.writes import Write
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.queue import Queue
from lahar.domain.aggregates.task import Task
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import EvictionDecided
from lahar.domain.events.podgroup import PodGroupStatusWritten
from lahar.domain.events.queue import QueueAllocationReported
from lahar.domain.events.task import TaskBound, TaskEvicted
from lahar.domain.statuses import Condition


class Intents:
    def __init__(self, journal: Journal, actor: str) -> None:
        self._cluster, self._actor = journal.cluster, actor
        self._routes, self.rehearsals = StatusRoutes(), Rehearsals(journal.cluster)
        self.unanswered = UnansweredBinds(journal.cluster)
        self.under_way: dict[str, Write] = {}
        """By UID: each object has at most one."""
        self._conditions: dict[str, Condition] = {}
        open_evictions = (task.evicting.position for task in self._cluster.tasks.values() if task.evicting)
        self._evictions: dict[str, EvictionDecided] = {}
        self.remember([entry.event for entry in journal.log.entries(open_evictions)])

    def remember(self, decisions: Iterable[Event]) -> None:
        """A pod's aggregate holds that it is being evicted, and only the decision holds for whom."""
        tasks = self._cluster.tasks
        known = [*self._evictions.values(), *(each for each in decisions if isinstance(each, EvictionDecided))]
        self._evictions = {each.name: each for each in known if each.name in tasks and tasks[each.name].evicting}

    def explain(self, conditions: Mapping[str, Condition]) -> list[str]:
        """Set what each waiting pod should say. Gives the names of those that say something else."""
        tasks = self._cluster.tasks
        self._conditions = {tasks[name].uid: condition for name, condition in conditions.items()}
        return [
            name
            for name, condition in conditions.items()
            if tasks[name].condition != condition or Unreserve.of(self._cluster, tasks[name])
        ]

    def eviction_of(self, task: Task) -> EvictionDecided:
        return self._evictions[task.name]

    def write_for(self, aggregate: object) -> Write | None:
        match aggregate:
            case Task():
                return self._pod_write(aggregate)
            case PodGroup(writing=(status, position)):
                if status.phase == "Running" and self._lacks_binds(aggregate):
                    return None
                becomes_ready = status.phase == "Running" and aggregate.phase != "Running"
                return ReportGroup(aggregate.name, aggregate.uid, position, self._routes, status, becomes_ready)
            case Queue(writing=(allocated, position)):
                return ReportQueue(aggregate.name, aggregate.uid, position, self._routes, allocated)
        return None

    def attribute(self, event: Event) -> Event:
        """An echo that comes before the call's own answer stands as its outcome."""
        cited: dict[str, object] = {}
        match event:
            case TaskBound(decision=int()):
                cited = {"decision": event.decision}
            case TaskEvicted(decision=int()):
                cited = self._evictions[event.name].model_dump(include={"action", "beneficiary"})
            case PodGroupStatusWritten() | QueueAllocationReported():
                # The write that is under way may be older than the open intent.
                writes = (
                    self.under_way.get(event.uid),
                    self.write_for(self._cluster.objects(event.kind).get(event.name)),
                )
                echoed = next((write for write in writes if write and write.is_echoed_by(event)), None)
                cited = {"decision": echoed.position} if echoed else {}
        return event.model_copy(update={**cited, "basis": "decided", "actor": self._actor}) if cited else event

    def _lacks_binds(self, group: PodGroup) -> bool:
        """A gang is not called scheduled on the strength of binds that may yet be refused."""
        members = self._cluster.members(group.name).values()
        return group.spec is not None and sum(task.status != "Pending" for task in members) < group.spec.min_member

    def _pod_write(self, task: Task) -> Write | None:
        if task.binding:
            bind = Bind.of(self._cluster, task, task.binding)
            return self.unanswered.step(bind) or self.rehearsals.step(task, bind)
        if task.ungating:
            return Ungate(task.name, task.uid, task.ungating)
        if task.evicting:
            group = self._cluster.groups.get(task.group or "")
            owner = (group.name, group.uid) if group else None
            return Evict(task.name, task.uid, task.evicting.position, self.eviction_of(task), owner)
        if task.status != "Pending":
            return None
        wanted = self._conditions.get(task.uid)
        # Only our own waiting pods are explained. Another scheduler's may be in mid-bind.
        if wanted and (stale := Unreserve.of(self._cluster, task)):
            return stale
        condition = None if wanted == task.condition else wanted
        if condition is None and task.expected_nomination == task.nominated_node:
            return None
        return Explain(task.name, task.uid, task.position, condition, task.expected_nomination, task.condition is None)
