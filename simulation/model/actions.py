"""Carrying out a workload's actions, as the API server would."""

from dataclasses import replace

from lahar.domain.admission import admitted, with_outage_taint
from lahar.domain.aggregates.task import Task
from lahar.domain.claims import claim_releases
from lahar.domain.events.node import NodeCordoned
from lahar.domain.events.task import TaskBound, TaskDeleted, TaskFinished
from lahar.domain.identity import Kind
from lahar.domain.resources import minus, shortfall
from lahar.domain.specs import NodeSpec, PodSpec
from lahar.domain.storage import with_volumes_named
from lahar.evidence.kubernetes import transitions
from lahar.evidence.kubernetes.objects import Version
from lahar.evidence.kubernetes.transitions import Stamp
from lahar.simulation.model.kubelets import KUBELET, Kubelets, finish, residents, stop
from lahar.simulation.model.world import World
from lahar.simulation.workload import Apply, Spec

WORKLOAD = "workload"


class Actions:
    def __init__(self, world: World, kubelets: Kubelets) -> None:
        self._world = world
        self._kubelets = kubelets
        self._successors: dict[str, Apply] = {}
        """Pods whose name is still held by one that is terminating."""
        world.watch(TaskDeleted, self._release_claims)
        world.watch(TaskFinished, self._release_claims)
        world.watch(TaskDeleted, self._create_successor)

    def apply(self, order: Apply) -> None:
        world, kind = self._world, order.kind
        objects = world.cluster.objects(kind)
        if not order.if_present and order.name in objects and order.uid not in (None, objects[order.name].uid):
            self.delete(kind, order.name)
            world.settle()
        known = objects.get(order.name)
        is_leaving = isinstance(known, Task) and known.releasing_since is not None
        if order.if_present and (is_leaving or not known):
            return
        if is_leaving:
            self._successors[order.name] = order
            return
        uid = known.uid if known else order.uid or world.new_uid(kind, order.name)
        if kind in ("pod", "vcjob", "pvc"):
            world.orders[uid] = order
        version = Version(kind, order.name, uid, spec=self._stored(order.name, order.spec, known), status=order.status)
        stamp = Stamp(world.now, actor=WORKLOAD, sources=(order.source,) if order.source else ())
        for event in transitions.advance(known, version, stamp):
            is_new = event.effect == "create"
            world.emit(event.model_copy(update={"created_at": order.created_at or world.now}) if is_new else event)
        if kind == "pod" and known:
            self._kubelets.tend(objects[order.name])
        elif kind == "pod" and order.node:
            self._pin(objects[order.name], order.node)

    def delete(self, kind: Kind, name: str) -> None:
        world = self._world
        known = world.cluster.objects(kind).get(name)
        world.clock.cancel(("replace", kind, name))
        if isinstance(known, Task):
            self._successors.pop(name, None)
            if order := world.orders.get(known.uid):
                world.orders[known.uid] = replace(order, run=order.run._replace(recreated=False))
            stop(world, known, WORKLOAD)
        elif known:
            world.emit(transitions.deletion(kind, known.uid, name, Stamp(world.now, actor=WORKLOAD)))

    def finish(self, name: str, exit_code: int) -> None:
        task = self._world.cluster.tasks.get(name)
        if task and task.is_allocated:
            finish(self._world, task, exit_code)

    def drain(self, name: str) -> None:
        world = self._world
        if (node := world.cluster.nodes.get(name)) and not node.spec.cordoned:
            world.write(NodeCordoned, node, WORKLOAD)
        for task in residents(world, name):
            if not (task.spec and task.spec.owner and task.spec.owner.kind == "DaemonSet"):
                stop(world, task, WORKLOAD, via="eviction-api", reason=transitions.DRAINED)

    def _stored(self, name: str, spec: Spec, known: object) -> Spec:
        if isinstance(spec, NodeSpec) and not spec.ready:
            return with_outage_taint(spec)
        if not isinstance(spec, PodSpec):
            return spec
        if isinstance(known, Task) and known.spec:
            spec = spec.model_copy(update={"group": spec.group or known.spec.group, "priority": known.spec.priority})
        return admitted(self._world.cluster, with_volumes_named(spec, name))

    def _pin(self, task: Task, node: str) -> None:
        """The first instant describes a cluster as it stands. Later, a kubelet refuses what does not fit."""
        world = self._world
        known = world.cluster.nodes.get(node)
        free = minus(known.allocatable, world.cluster.used(node)) if known and known.allocatable else task.request
        lacking = [name for name in shortfall(task.request, free) if name in free]
        world.write(TaskBound, task, WORKLOAD, node=node)
        if lacking and world.now > world.start:
            world.write(TaskFinished, task, KUBELET, phase="Failed", reason=f"OutOf{lacking[0]}")

    def _release_claims(self, end: TaskDeleted | TaskFinished, _: Task) -> None:
        for release in claim_releases(self._world.cluster, end):
            self._world.emit(release)

    def _create_successor(self, _: TaskDeleted, task: Task) -> None:
        if order := self._successors.pop(task.name, None):
            self.apply(order)
