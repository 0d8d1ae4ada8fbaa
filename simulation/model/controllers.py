"""The small controllers: PodGroups for plain pods, replacements for evicted ones, and queue states."""

from functools import partial

from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.queue import ROOT, Queue
from lahar.domain.aggregates.task import Task
from lahar.domain.built_in_queues import missing_built_in_queues
from lahar.domain.controllers import automatic_group, automatic_group_spec, pod_owner
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupDeleted
from lahar.domain.events.queue import QueueCreated, QueueStateChanged
from lahar.domain.events.task import TaskCreated, TaskDeleted, TaskRespecified
from lahar.domain.instants import Duration
from lahar.domain.job_rules import owning_job
from lahar.domain.specs import VOLCANO
from lahar.simulation.model.job_controller import GARBAGE_COLLECTOR
from lahar.simulation.model.world import World

GROUP_CONTROLLER = "podgroup-controller"
QUEUE_CONTROLLER = "queue-controller"
WORKLOAD_CONTROLLER = "workload-controller"


class PlainPods:
    def __init__(self, world: World, replacement: Duration = 0) -> None:
        self._world, self._replacement = world, replacement
        world.watch(TaskCreated, lambda _, task: self._give_group(task))
        world.watch(TaskDeleted, self._replace_or_collect)

    def adopt(self) -> None:
        for _, task in sorted(self._world.cluster.tasks.items()):
            if not task.is_finished:
                self._give_group(task)

    def _give_group(self, task: Task) -> None:
        world, spec = self._world, task.spec
        if not spec or spec.group or spec.scheduler_name != VOLCANO or not world.live_task(task):
            return
        name = automatic_group(task)
        if name not in world.cluster.groups:
            group = automatic_group_spec(spec, pod_owner(task))
            world.create(PodGroupCreated, "podgroup", name, GROUP_CONTROLLER, spec=group)
        world.write(TaskRespecified, task, GROUP_CONTROLLER, spec=spec.model_copy(update={"group": name}))

    def _replace_or_collect(self, _: TaskDeleted, task: Task) -> None:
        world = self._world
        order = world.orders.get(task.uid)
        if task.name in world.cluster.tasks or owning_job(task.name, task.spec) in world.cluster.jobs:
            return
        if order and order.run.recreated and not task.is_finished:
            if self._replacement:
                world.after(("replace", "pod", task.name), self._replacement, partial(self._replace, task))
            else:
                self._replace(task)
            return
        group = world.cluster.groups.get(task.group or "")
        owner = group.spec.owner if group and group.spec else None
        if group and owner and owner.kind == "Pod" and not world.cluster.members(group.name):
            world.write(PodGroupDeleted, group, GARBAGE_COLLECTOR)

    def _replace(self, task: Task) -> None:
        world = self._world
        if task.name not in world.cluster.tasks:
            uid = world.new_uid("pod", task.name)
            world.orders[uid] = world.orders[task.uid]
            world.create(TaskCreated, "pod", task.name, WORKLOAD_CONTROLLER, uid=uid, spec=task.spec)


class QueueController:
    def __init__(self, world: World) -> None:
        self._world = world
        self._closed_by_parent: set[str] = set()
        world.watch(PodGroupCreated, lambda _, group: self.create_built_in(group.queue))
        world.watch(QueueCreated, self._create_parent)
        world.watch(PodGroupDeleted, self._finish_closing)

    def command(self, name: str, verb: str) -> None:
        queue = self._world.cluster.queues.get(name)
        if queue and verb == "close":
            self._close(queue)
        elif queue and verb == "open":
            self._open(queue)

    def _close(self, queue: Queue) -> None:
        if queue.name == ROOT or not queue.is_open:
            return
        self._set(queue, "Closing" if self._has_groups(queue.name) else "Closed")
        for child in self._children(queue):
            if child.is_open:
                self._closed_by_parent.add(child.uid)
                self._close(child)

    def _open(self, queue: Queue) -> None:
        if queue.is_open:
            return
        self._closed_by_parent.discard(queue.uid)
        self._set(queue, "Open")
        for child in self._children(queue):
            if child.uid in self._closed_by_parent:
                self._open(child)

    def create_built_in(self, *named: str | None) -> None:
        """Volcano creates them when it starts. Here they appear once something needs them."""
        world = self._world
        for name, spec in missing_built_in_queues(world.cluster, world.cluster.policy, named).items():
            world.create(QueueCreated, "queue", name, QUEUE_CONTROLLER, spec=spec, created_at=world.start)

    def _create_parent(self, event: QueueCreated, _: Queue) -> None:
        if event.spec and event.spec.parent:
            self.create_built_in(event.spec.parent)

    def _finish_closing(self, _: PodGroupDeleted, group: PodGroup) -> None:
        queue = self._world.cluster.queues.get(group.queue or "")
        if queue and queue.reported.state == "Closing" and not self._has_groups(queue.name):
            self._set(queue, "Closed")

    def _has_groups(self, queue: str) -> bool:
        return any(group.queue == queue for group in self._world.cluster.groups.values())

    def _children(self, parent: Queue) -> list[Queue]:
        queues = sorted(self._world.cluster.queues.items())
        return [queue for _, queue in queues if queue.spec and queue.spec.parent == parent.name]

    def _set(self, queue: Queue, state: str) -> None:
        self._world.write(QueueStateChanged, queue, QUEUE_CONTROLLER, state=state)
