"""The controllers that make claims and volumes, bind them, and clear them away."""

from lahar.domain.aggregates.storage import PersistentVolume, PersistentVolumeClaim
from lahar.domain.aggregates.task import Task
from lahar.domain.constraints import NodeTerm, Requirement
from lahar.domain.events import storage
from lahar.domain.events.task import TaskBound, TaskCreated, TaskDeleted
from lahar.domain.storage import ZONE, class_name_of, class_of, free_volumes, is_bound
from lahar.domain.volumes import VolumeClaimStatus, VolumeSpec, VolumeStatus
from lahar.simulation.model.world import World

_ACTOR = "persistent-volume-binder"


class VolumeController:
    """A volume is made at once. One that was there already is wiped when its claim goes, and can be used again."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._unbound: dict[str, None] = {}
        """The new claims. One that a dump or a log shows as Pending is left so, unless it waits for a consumer."""
        world.watch(TaskCreated, self._create_claims)
        world.watch(TaskBound, self._bind_chosen)
        world.watch(TaskDeleted, self._delete_ephemeral_claims)
        world.watch(storage.VolumeClaimCreated, self._on_claim)
        world.watch(storage.VolumeClaimDeleted, self._free_volume)
        world.watch(storage.VolumeCreated, self._on_volume)
        world.watch(storage.StorageClassCreated, lambda *_: world.soon("volumes", self._bind_immediate))

    def _create_claims(self, _: TaskCreated, task: Task) -> None:
        world = self._world
        for volume in task.spec.volumes if task.spec else ():
            if volume.template and volume.claim and volume.claim not in world.cluster.volume_claims:
                world.create(storage.VolumeClaimCreated, "pvc", volume.claim, _ACTOR, spec=volume.template)

    def _delete_ephemeral_claims(self, _: TaskDeleted, task: Task) -> None:
        for volume in task.spec.volumes if task.spec else ():
            claim = self._world.cluster.volume_claims.get(f"{task.name}-{volume.name}")
            if volume.template and claim and task.name not in self._world.cluster.tasks:
                self._world.write(storage.VolumeClaimDeleted, claim, _ACTOR)

    def _on_claim(self, _: storage.VolumeClaimCreated, claim: PersistentVolumeClaim) -> None:
        world = self._world
        if claim.status is None:
            world.write(storage.VolumeClaimBindingReported, claim, _ACTOR, status=VolumeClaimStatus(phase="Pending"))
        if not ((order := world.orders.get(claim.uid)) and order.uid):
            self._unbound[claim.name] = None
            world.soon("volumes", self._bind_immediate)

    def _on_volume(self, _: storage.VolumeCreated, volume: PersistentVolume) -> None:
        if volume.status is None:
            self._world.write(storage.VolumeBindingReported, volume, _ACTOR, status=VolumeStatus(phase="Available"))
        self._world.soon("volumes", self._bind_immediate)

    def _bind_chosen(self, _: TaskBound, task: Task) -> None:
        cluster = self._world.cluster
        for binding in task.reservation.volumes if task.reservation else ():
            if (claim := cluster.volume_claims.get(binding.claim)) and not is_bound(cluster, claim.name):
                self._bind(claim, binding.volume or self._provision(claim, task.node))

    def _bind_immediate(self) -> None:
        """A claim that names its volume, or whose class does not wait for a consumer."""
        cluster = self._world.cluster
        for name in list(self._unbound):
            claim, found = cluster.volume_claims.get(name), class_of(cluster, name)
            if not (claim and claim.spec and claim.status) or claim.status.is_bound:
                del self._unbound[name]
            elif claim.status.volume:
                self._bind(claim, claim.status.volume)
            elif found and found.waits_for_consumer:
                del self._unbound[name]
            else:
                volume = next((each.name for each in free_volumes(cluster, claim.spec)), None)
                self._bind(claim, volume or self._provision(claim, None))

    def _provision(self, claim: PersistentVolumeClaim, node: str | None) -> str | None:
        """A disk that one node mounts is taken to be zonal. Any other is within reach of all that its class allows."""
        cluster, name = self._world.cluster, _made_for(claim)
        if not (claim.spec and (found := class_of(cluster, claim.name)) and found.can_provision):
            return None
        labels, terms = cluster.nodes[node].spec.labels if node in cluster.nodes else {}, found.allowed_topologies
        if not {"ReadWriteMany", "ReadOnlyMany"} & {*claim.spec.access_modes}:
            keys = sorted({ZONE, *(each.key for term in terms for each in term.labels)} & labels.keys())
            own = tuple(Requirement(key=key, values=(labels[key],)) for key in keys)
            terms = (NodeTerm(labels=own),) if own else terms
        spec = VolumeSpec(
            **claim.spec.model_dump(include={"size", "access_modes", "is_block", "attributes_class"}),
            storage_class=class_name_of(cluster, claim.spec),
            nodes=terms or None,
            driver=found.provisioner,
            handle=name,
        )
        self._world.create(storage.VolumeCreated, "pv", name, _ACTOR, spec=spec)
        return name

    def _bind(self, claim: PersistentVolumeClaim, name: str | None) -> None:
        world = self._world
        volume = world.cluster.volumes.get(name or "")
        if volume and (volume.status is None or volume.status.claim in (None, claim.name)):
            taken = VolumeStatus(phase="Bound", claim=claim.name, claim_uid=claim.uid)
            world.write(storage.VolumeBindingReported, volume, _ACTOR, status=taken)
            bound = VolumeClaimStatus(phase="Bound", volume=name, bind_completed=True)
            world.write(storage.VolumeClaimBindingReported, claim, _ACTOR, status=bound)

    def _free_volume(self, _: storage.VolumeClaimDeleted, claim: PersistentVolumeClaim) -> None:
        world = self._world
        volume = world.cluster.volumes.get(claim.status.volume or "") if claim.status else None
        if volume and volume.name == _made_for(claim):
            world.write(storage.VolumeDeleted, volume, _ACTOR)
        elif volume and volume.status and volume.status.claim == claim.name:
            world.write(storage.VolumeBindingReported, volume, _ACTOR, status=VolumeStatus(phase="Available"))
            world.soon("volumes", self._bind_immediate)


def _made_for(claim: PersistentVolumeClaim) -> str:
    return f"pvc-{claim.uid}"
