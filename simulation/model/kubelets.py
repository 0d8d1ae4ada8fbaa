"""What nodes do with their pods: start them, see them finish, stop them, and take them along when they fail."""

from functools import partial
from typing import NamedTuple

from lahar.domain.admission import OUTAGE_TAINTS
from lahar.domain.aggregates.node import Node
from lahar.domain.aggregates.task import Task
from lahar.domain.events.node import NodeAdded, NodeReadinessChanged, NodeRemoved, NodeTaintsChanged
from lahar.domain.events.task import (
    TaskBound,
    TaskDeleted,
    TaskDeletionRequested,
    TaskEvicted,
    TaskFinished,
    TaskStarted,
)
from lahar.domain.gangs import is_below_minimum
from lahar.domain.instants import MINUTE, SECOND, Duration, Instant
from lahar.simulation.model.world import World

KUBELET = "kubelet"
NODE_CONTROLLER = "node-controller"
NOT_READY_TOLERATION = 5 * MINUTE
"""How long Kubernetes leaves pods on a node that is not ready."""


class Delays(NamedTuple):
    """How quick the cluster is. A pod's own `Run` comes first."""

    start_up: Duration = 0
    shut_down: Duration | None = None
    """None: a pod uses its whole grace period."""
    creation: Duration = 0
    """What the job controller takes to create pods, after admission or in place of evicted ones."""
    replacement: Duration = 0
    """What any other controller takes to replace a pod that is gone."""
    period: Duration = SECOND
    """Between Volcano's cycles."""
    first_cycle: Duration = 0


DEFAULT_DELAYS = Delays()


class Kubelets:
    def __init__(self, world: World, delays: Delays) -> None:
        self._world = world
        self._delays = delays
        self._stalled: dict[str, list[Task]] = {}
        """By PodGroup: the survivors of a gang that an eviction broke."""
        self._resumed_at: dict[str, Instant | None] = {}
        """By their UIDs. None until the gang is whole again."""
        world.watch(TaskEvicted, self._stall_gang)
        world.watch(TaskBound, self._resume_gang)
        for event_type in (TaskBound, TaskStarted, TaskFinished, TaskEvicted, TaskDeletionRequested, TaskDeleted):
            world.watch(event_type, lambda _, task: self.tend(task))
        world.watch(NodeAdded, self._time_outage)
        world.watch(NodeReadinessChanged, self._time_outage)
        world.watch(NodeTaintsChanged, self._expel_intolerant)
        world.watch(NodeRemoved, self._collect_orphans)

    def tend(self, task: Task) -> None:
        """Set the timer for the pod's next transition, from its state alone."""
        world, key = self._world, ("pod", task.uid)
        if not (current := world.live_task(task)):
            world.clock.cancel(key)
            return
        task = current
        run = world.run_of(task)
        done_at, resumed_at = None, self._resumed_at.get(task.uid, 0)
        if task.started_at is not None and run.duration is not None and resumed_at is not None:
            done_at = max(task.started_at, resumed_at) + run.duration
        if task.releasing_since is not None:
            gone_at = task.releasing_since + self._shut_down(task, run.shut_down)
            if done_at is not None and run.shut_down is None:
                gone_at = min(gone_at, done_at)
            world.clock.set(key, gone_at, partial(world.write, TaskDeleted, task, KUBELET))
        elif task.status == "Bound" and task.bound_at is not None:
            start_up = self._delays.start_up if run.start_up is None else run.start_up
            world.clock.set(key, task.bound_at + start_up, partial(world.write, TaskStarted, task, KUBELET))
        elif task.status == "Running" and done_at is not None:
            world.clock.set(key, done_at, partial(finish, world, task, run.exit_code))
        else:
            world.clock.cancel(key)

    def _stall_gang(self, _: TaskEvicted, victim: Task) -> None:
        world, group = self._world, victim.group or ""
        if is_below_minimum(world.cluster, group):
            members = (task for _, task in sorted(world.cluster.members(group).items()))
            self._stalled[group] = [task for task in members if task.is_allocated and world.run_of(task).needs_gang]
            self._resume(self._stalled[group], None)

    def _resume_gang(self, _: TaskBound, task: Task) -> None:
        if task.group and task.group in self._stalled and not is_below_minimum(self._world.cluster, task.group):
            self._resume(self._stalled.pop(task.group), self._world.now)

    def _resume(self, survivors: list[Task], at: Instant | None) -> None:
        for task in survivors:
            self._resumed_at[task.uid] = at
            self.tend(task)

    def _shut_down(self, task: Task, own: Duration | None) -> Duration:
        if task.node is None or task.is_finished:
            return 0
        limits = (self._delays.shut_down if own is None else own, task.spec.grace_period if task.spec else None)
        return min((limit for limit in limits if limit is not None), default=0)

    def _time_outage(self, _: object, node: Node) -> None:
        if node.spec.ready:
            self._world.clock.cancel(("node", node.name))
        else:
            self._world.after(("node", node.name), NOT_READY_TOLERATION, partial(self._give_up_on, node.name))

    def _give_up_on(self, node: str) -> None:
        for task in residents(self._world, node):
            stop(self._world, task, NODE_CONTROLLER, reason="DeletionByTaintManager")

    def _expel_intolerant(self, _: object, node: Node) -> None:
        """Every pod tolerates the taints of an outage for a while, which `_time_outage` sees to."""
        taints = [taint for taint in node.spec.taints if taint.effect == "NoExecute" and taint.key not in OUTAGE_TAINTS]
        for task in residents(self._world, node.name):
            if task.spec and not all(map(task.spec.constraints.tolerates, taints)):
                stop(self._world, task, NODE_CONTROLLER, reason="DeletionByTaintManager")

    def _collect_orphans(self, _: object, node: Node) -> None:
        self._world.clock.cancel(("node", node.name))
        for task in residents(self._world, node.name):
            stop(self._world, task, NODE_CONTROLLER, reason="DeletionByPodGC")
            self._world.write(TaskDeleted, task, NODE_CONTROLLER)


def residents(world: World, node: str) -> list[Task]:
    """Without the pods whose bind is only decided."""
    return [task for _, task in sorted(world.cluster.residents(node).items()) if task.node]


def finish(world: World, task: Task, exit_code: int) -> None:
    world.write(TaskFinished, task, KUBELET, phase="Failed" if exit_code else "Succeeded", exit_code=exit_code)


def stop(world: World, task: Task, actor: str, *, via: str = "delete", reason: str = "") -> None:
    """Delete a pod as Kubernetes does: at once unless it is on a node, where it gets its grace period."""
    if task.node is None or task.is_finished:
        world.write(TaskDeleted, task, actor)
    elif task.releasing_since is None:
        world.write(TaskDeletionRequested, task, actor, via=via, reason=reason)
