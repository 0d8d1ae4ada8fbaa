"""No card or DRA device is given twice, or over its size."""

from collections import Counter
from collections.abc import Iterator

from lahar.domain.cards import card_loads
from lahar.domain.claims import DeviceId, allocations, claims_of, device_id
from lahar.domain.cluster import Cluster
from lahar.domain.devices import AllocatedDevice
from lahar.domain.reservations import Reservation
from lahar.domain.resources import total
from lahar.domain.units import describe_resources


def devices_overgiven(cluster: Cluster, pod: str, node: str, chosen: Reservation | None) -> str | None:
    """What a bind that is not yet made would take wrongly. Terminating pods count."""
    if not chosen:
        return None
    return next(_cards(cluster, pod, node, chosen), None) or next(_devices(cluster, chosen), None)


def devices_overfull(cluster: Cluster, name: str) -> str | None:
    """What the pods that run on a node were given beyond a card's size, or twice."""
    node = cluster.nodes.get(name)
    if not (node and (node.spec.vgpus or cluster.resource_claims)):
        return None
    pods = [task for _, task in sorted(cluster.residents(name).items()) if task.is_allocated]
    for load in card_loads(node.spec.vgpus, ((task.spec, task.reservation) for task in pods if task.spec)):
        if load.excess and load.card.mode != "mig":
            return f"card {load.card.id} is over its size by {describe_resources(load.excess)}"
    holders: dict[DeviceId, str] = {}
    for claim in (claim for task in pods for claim in claims_of(cluster, task)):
        for use in claim.status.allocation.devices if claim.status.allocation else ():
            is_taken = not use.admin_access and holders.setdefault(device_id(use), claim.name) != claim.name
            if is_taken and _is_exclusive(cluster, use):
                return f"device {use.device} is allocated to both {holders[device_id(use)]} and {claim.name}"
    return None


def _is_exclusive(cluster: Cluster, use: AllocatedDevice) -> bool:
    pool = (
        k.spec
        for k in cluster.resource_slices.values()
        if k.spec and (k.spec.driver, k.spec.pool) == (use.driver, use.pool)
    )
    return any(device.name == use.device and not device.is_shareable for spec in pool for device in spec.devices)


def _cards(cluster: Cluster, pod: str, name: str, chosen: Reservation) -> Iterator[str]:
    node, task = cluster.nodes.get(name), cluster.tasks.get(pod)
    if not (chosen.cards and node and task and task.spec):
        return
    others = [(t.spec, t.reservation) for t in cluster.residents(name).values() if t.spec and t is not task]
    loads = {load.card.id: load for load in card_loads(node.spec.vgpus, [*others, (task.spec, chosen)])}
    for card in (share.card for container in chosen.cards for share in container):
        if card not in loads:
            yield f"card {card}, which {name} does not have"
        elif loads[card].excess:
            yield f"card {card}, which is then over its size by {describe_resources(loads[card].excess)}"


def _devices(cluster: Cluster, chosen: Reservation) -> Iterator[str]:
    if not chosen.claims:
        return
    held = allocations(cluster, cluster.tasks.values())
    for each in chosen.claims:
        if held.setdefault(each.claim, each.allocation) != each.allocation:
            yield f"other devices than its claim {each.claim} has"
    uses: dict[DeviceId, list[AllocatedDevice]] = {}
    for use in (use for allocation in held.values() for use in allocation.devices if not use.admin_access):
        uses.setdefault(device_id(use), []).append(use)
    ours = {device_id(use) for each in chosen.claims for use in each.allocation.devices}
    slices = [known.spec for known in cluster.resource_slices.values() if known.spec]
    sizes = {
        (s.driver, s.pool, name, part): n
        for s in slices
        for name, parts in s.counters.items()
        for part, n in parts.items()
    }
    offered = {(s.driver, s.pool, d.name): d for s in sorted(slices, key=lambda s: s.generation) for d in s.devices}
    counted = Counter[tuple[str, str, str, str]]()
    for key in (key for key in uses if key in offered):
        for name, parts in offered[key].consumes.items():
            counted.update({(key[0], key[1], name, part): amount for part, amount in parts.items()})
    for key in sorted(ours & uses.keys() & offered.keys()):
        device, name = offered[key], "/".join(key)
        if len(uses[key]) > 1 and not device.is_shareable:
            yield f"device {name}, which is taken"
        if any(n > device.capacity.get(part, 0) for part, n in total(use.consumed for use in uses[key]).items()):
            yield f"more of device {name} than it has"
        counters = [(key[0], key[1], group, part) for group, parts in device.consumes.items() for part in parts]
        if any(counted[counter] > sizes.get(counter, 0) for counter in counters):
            yield f"device {name}, which overlaps one that is taken"
