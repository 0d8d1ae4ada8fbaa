"""A pod's ResourceClaims: what they ask for, what they hold, and when they give it up."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.devices import AllocatedDevice, DeviceAllocation, ResourceClaimSpec, ResourceClaimStatus
from lahar.domain.events.base import Event
from lahar.domain.events.devices import ResourceClaimAllocationReported
from lahar.domain.events.task import TaskDeleted, TaskFinished
from lahar.domain.identity import Kind
from lahar.domain.resources import Resources, total

DeviceId: TypeAlias = tuple[str, str, str]
"""Its driver, pool and name."""

DRA_KINDS: tuple[Kind, ...] = ("deviceclass", "resourceslice", "resourceclaim", "resourceclaimtemplate")

_UNALLOCATED = ResourceClaimStatus()


class PodClaim(NamedTuple):
    name: str
    """namespace/name. One that is yet to be made from its template is called after the pod and its entry."""
    spec: ResourceClaimSpec | None
    status: ResourceClaimStatus = _UNALLOCATED
    template: str | None = None
    """Only while it is yet to be made."""


def claims_of(cluster: Cluster, task: Task) -> list[PodClaim]:
    """Each once, though the pod may name it twice."""
    claims = {}
    for entry in task.spec.resource_claims if task.spec else ():
        if not entry.is_needed:
            continue
        if known := cluster.resource_claims.get(entry.claim or ""):
            claim = PodClaim(known.name, known.spec, known.status or _UNALLOCATED)
        elif template := cluster.claim_templates.get(entry.template or ""):
            claim = PodClaim(entry.claim or f"{task.name}-{entry.name}", template.spec, template=template.name)
        else:
            claim = PodClaim(
                entry.claim or f"{task.name}-{entry.name}", None, template=None if entry.claim else entry.template
            )
        claims[claim.name] = claim
    return list(claims.values())


def device_id(device: AllocatedDevice) -> DeviceId:
    return device.driver, device.pool, device.device


def allocations(cluster: Cluster, pods: Iterable[Task]) -> dict[str, DeviceAllocation]:
    """By claim: what its status says, or else what our bind of one of these pods chose."""
    held = {
        chosen.claim: chosen.allocation
        for task in pods
        if task.reservation and task.occupied_node
        for chosen in task.reservation.claims
    }
    for name, claim in cluster.resource_claims.items():
        if claim.status and claim.status.allocation:
            held[name] = claim.status.allocation
    return held


def queue_charge(spec: ResourceClaimSpec | None, with_capacity: bool) -> Resources:
    """Under the names of a queue's limits. Requests for all devices, or with alternatives, are free, as in Volcano."""
    charges: list[Resources] = []
    for request in spec.requests if spec else ():
        if request.count and request.device_class:
            name, capacity = f"deviceclass/{request.device_class}", request.capacity if with_capacity else {}
            charges.append(
                {name: request.count} | {f"{part}.{name}": n * request.count for part, n in capacity.items()}
            )
    return total(charges)


def queue_charges(cluster: Cluster, pods: Iterable[Task]) -> Resources:
    """How many devices of each class these pods claim. A claim that they share counts once."""
    specs = {claim.name: claim.spec for task in pods for claim in claims_of(cluster, task)}
    return total(queue_charge(spec, with_capacity=False) for spec in specs.values())


def claim_releases(cluster: Cluster, event: Event) -> Iterator[ResourceClaimAllocationReported]:
    """What Kubernetes' controller writes if this event is the end of a pod."""
    for claim in list(cluster.resource_claims.values()) if isinstance(event, TaskDeleted | TaskFinished) else ():
        if claim.status and event.uid in claim.status.reserved_for:
            left = tuple(uid for uid in claim.status.reserved_for if uid != event.uid)
            status = claim.status.model_copy(update={"reserved_for": left} | ({} if left else {"allocation": None}))
            yield ResourceClaimAllocationReported(
                uid=claim.uid, name=claim.name, occurred_at=event.occurred_at, basis=event.basis, status=status
            )
