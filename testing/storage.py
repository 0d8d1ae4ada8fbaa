"""Builders for claims, volumes and storage classes."""

from collections.abc import Iterator
from typing import Any

from lahar.domain import volumes
from lahar.domain.constraints import NodeTerm, Requirement
from lahar.domain.events import storage
from lahar.domain.events.base import Event
from lahar.domain.quantities import parse_amount
from lahar.domain.storage import ZONE
from lahar.testing.scenarios import Part, Quantity, Scenario, built, full_name

_DEFAULTS = {"access_modes": ("ReadWriteOnce",)}


def mounting(*claims: str) -> tuple[volumes.PodVolume, ...]:
    """For a pod's `volumes`."""
    return tuple(volumes.PodVolume(name=f"v{index}", claim=full_name(name)) for index, name in enumerate(claims))


def in_zone(zone: str) -> tuple[NodeTerm, ...]:
    return (NodeTerm(labels=(Requirement(key=ZONE, values=(zone,)),)),)


def storage_class(name: str, **spec: Any) -> Part:
    """It provisions volumes, and waits for the first consumer. Keywords are fields of StorageClassSpec."""
    fields = built(volumes.StorageClassSpec, **{"provisioner": "disk.csi", "waits_for_consumer": True, **spec})
    return lambda scenario: [storage.StorageClassCreated(**scenario.new(name), spec=fields)]


def volume(name: str, *, size: Quantity = "10Gi", zone: str | None = None, **spec: Any) -> Part:
    """It is free until a claim names it. Further keywords are fields of VolumeSpec."""
    own = {"size": parse_amount("storage", size), "nodes": in_zone(zone) if zone else None}
    fields = built(volumes.VolumeSpec, **{**_DEFAULTS, **own, **spec})

    def events(scenario: Scenario) -> Iterator[Event]:
        yield storage.VolumeCreated(**scenario.new(name), spec=fields)
        free = volumes.VolumeStatus(phase="Available")
        yield storage.VolumeBindingReported(**scenario.about(scenario.cluster.volumes[name]), status=free)

    return events


def claim(name: str, *, size: Quantity = "10Gi", volume: str | None = None, **spec: Any) -> Part:
    """Pending, or bound to a `volume`. Further keywords are fields of VolumeClaimSpec."""
    fields = built(volumes.VolumeClaimSpec, **{**_DEFAULTS, "size": parse_amount("storage", size), **spec})
    status = volumes.VolumeClaimStatus(
        phase="Bound" if volume else "Pending",
        volume=volume,
        bind_completed=bool(volume),
    )

    def events(scenario: Scenario) -> Iterator[Event]:
        yield storage.VolumeClaimCreated(**scenario.new(full_name(name)), spec=fields)
        created = scenario.cluster.volume_claims[full_name(name)]
        yield storage.VolumeClaimBindingReported(**scenario.about(created), status=status)
        if known := scenario.cluster.volumes.get(volume or ""):
            taken = volumes.VolumeStatus(phase="Bound", claim=created.name, claim_uid=created.uid)
            yield storage.VolumeBindingReported(**scenario.about(known), status=taken)

    return events


def attachment_limit(node: str, driver: str, limit: int | None) -> Part:
    """The node's CSINode."""
    spec = volumes.CSINodeSpec(drivers={driver: limit})
    return lambda scenario: [storage.CSINodeCreated(**scenario.new(node), spec=spec)]
