"""The scheduler's calls to the API server, and how each one ends."""

from collections import Counter

from lahar.domain.aggregates.task import Task
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import BindDecided, CycleDecided, EvictionDecided, RefusalChanged
from lahar.domain.events.task import BindFailed, EvictionFailed, TaskBound, TaskConditionWritten, TaskEvicted
from lahar.domain.outcomes import success
from lahar.domain.statuses import Condition
from lahar.domain.wording import condition_message
from lahar.simulation.model.world import World

SCHEDULER = "lahar"


class Writes:
    def __init__(self, world: World) -> None:
        self._world = world
        self._failed_binds: Counter[str] = Counter()
        self._binds_to_fail: Counter[str] = Counter()

    def fail_next_bind(self, name: str) -> None:
        if task := self._world.cluster.tasks.get(name):
            self._binds_to_fail[task.uid] += 1

    def settle_intents(self, task: Task) -> None:
        """Calls that were under way when the simulation took over succeed."""
        if task.binding:
            self._world.write(TaskBound, task, SCHEDULER, node=task.binding.node, decision=task.binding.position)
        if task.evicting:
            self._world.write(TaskEvicted, task, SCHEDULER, node=task.node, decision=task.evicting.position)

    def carry_out(self, decision: Event, position: int) -> None:
        world = self._world
        if isinstance(decision, CycleDecided) or self.is_outdated(decision):
            return
        task = world.cluster.tasks.get(decision.name)
        if task and isinstance(decision, BindDecided) and (fault := self._bind_fault(task, decision.node)):
            world.write(BindFailed, task, SCHEDULER, node=decision.node, message=fault, decision=position)
        elif task and isinstance(decision, EvictionDecided) and not task.is_allocated:
            world.write(EvictionFailed, task, SCHEDULER, message="the pod had already stopped", decision=position)
        elif isinstance(decision, RefusalChanged):
            self._tell_pods(decision)
        elif outcome := success(decision, position, world.now, actor=SCHEDULER):
            world.emit(outcome)

    def is_outdated(self, decision: Event) -> bool:
        """Whether its object has gone since it was decided, even if another has taken the name."""
        current = self._world.cluster.objects(decision.kind).get(decision.name)
        return current is None or current.uid != decision.uid

    def _bind_fault(self, task: Task, node: str) -> str | None:
        if node not in self._world.cluster.nodes:
            return "the node is gone"
        if self._binds_to_fail[task.uid]:
            self._binds_to_fail[task.uid] -= 1
        elif self._failed_binds[task.uid] < self._world.run_of(task).failed_binds:
            self._failed_binds[task.uid] += 1
        else:
            return None
        return "the workload asked for this bind to fail"

    def _tell_pods(self, decision: RefusalChanged) -> None:
        if not decision.refusals:
            return
        message = condition_message(decision.refusals)
        condition = Condition(type="PodScheduled", status="False", reason="Unschedulable", message=message)
        for _, task in sorted(self._world.cluster.members(decision.name).items()):
            if task.status == "Pending" and not task.binding and task.condition != condition:
                self._world.write(TaskConditionWritten, task, SCHEDULER, condition=condition)
