"""What a bind takes besides room on its node."""

from lahar.domain.devices import DeviceAllocation
from lahar.domain.value import Value
from lahar.domain.vgpu import VGpuShare
from lahar.domain.volumes import VolumeBinding


class ClaimAllocation(Value):
    claim: str
    allocation: DeviceAllocation


class Reservation(Value):
    """It must be written before the pod is bound. Each field is filled in by one plugin."""

    cards: tuple[tuple[VGpuShare, ...], ...] = ()
    """For each container that asks for shared GPUs."""
    claims: tuple[ClaimAllocation, ...] = ()
    """Every ResourceClaim of the pod, also those that were allocated already."""
    volumes: tuple[VolumeBinding, ...] = ()
    """For each of its volume claims that waited for a first consumer."""
