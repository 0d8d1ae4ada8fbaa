"""The objects of Dynamic Resource Allocation."""

from dataclasses import dataclass

from lahar.domain import devices
from lahar.domain.aggregates.base import Aggregate


@dataclass(slots=True)
class DeviceClass(Aggregate):
    spec: devices.DeviceClassSpec | None = None


@dataclass(slots=True)
class ResourceSlice(Aggregate):
    spec: devices.ResourceSliceSpec | None = None


@dataclass(slots=True)
class ResourceClaim(Aggregate):
    spec: devices.ResourceClaimSpec | None = None
    status: devices.ResourceClaimStatus | None = None
    """None is unknown. A claim that holds no devices has a status without an allocation."""


@dataclass(slots=True)
class ResourceClaimTemplate(Aggregate):
    spec: devices.ResourceClaimSpec | None = None
