"""What happens to the objects of Dynamic Resource Allocation."""

from lahar.domain import devices
from lahar.domain.events.base import Event, SpecChange, SpecCreation, StatusChange


class DeviceClassEvent(Event):
    kind = "deviceclass"


class DeviceClassCreated(SpecCreation, DeviceClassEvent):
    """A device class was created."""

    topic = "device-class.created.v1"
    spec: devices.DeviceClassSpec | None = None


class DeviceClassChanged(SpecChange, DeviceClassEvent):
    """A device class's selectors changed."""

    topic = "device-class.changed.v1"
    spec: devices.DeviceClassSpec


class DeviceClassDeleted(DeviceClassEvent):
    """A device class is gone."""

    topic = "device-class.deleted.v1"
    effect = "delete"


class ResourceSliceEvent(Event):
    kind = "resourceslice"


class ResourceSliceCreated(SpecCreation, ResourceSliceEvent):
    """A ResourceSlice was created."""

    topic = "resource-slice.created.v1"
    spec: devices.ResourceSliceSpec | None = None


class ResourceSliceChanged(SpecChange, ResourceSliceEvent):
    """A driver published other devices in a slice."""

    topic = "resource-slice.changed.v1"
    spec: devices.ResourceSliceSpec


class ResourceSliceDeleted(ResourceSliceEvent):
    """A ResourceSlice is gone."""

    topic = "resource-slice.deleted.v1"
    effect = "delete"


class ResourceClaimEvent(Event):
    kind = "resourceclaim"


class ResourceClaimCreated(SpecCreation, ResourceClaimEvent):
    """A ResourceClaim was created."""

    topic = "resource-claim.created.v1"
    spec: devices.ResourceClaimSpec | None = None


class ResourceClaimRespecified(SpecChange, ResourceClaimEvent):
    """A resource claim's owner changed, or its spec was seen for the first time."""

    topic = "resource-claim.respecified.v1"
    spec: devices.ResourceClaimSpec


class ResourceClaimAllocationReported(StatusChange, ResourceClaimEvent):
    """A resource claim's devices or the pods that may use them changed, or were seen for the first time."""

    topic = "resource-claim.allocation-reported.v1"
    status: devices.ResourceClaimStatus


class ResourceClaimDeleted(ResourceClaimEvent):
    """A ResourceClaim is gone."""

    topic = "resource-claim.deleted.v1"
    effect = "delete"


class ClaimTemplateEvent(Event):
    kind = "resourceclaimtemplate"


class ClaimTemplateCreated(SpecCreation, ClaimTemplateEvent):
    """A ResourceClaimTemplate was created."""

    topic = "claim-template.created.v1"
    spec: devices.ResourceClaimSpec | None = None


class ClaimTemplateRespecified(SpecChange, ClaimTemplateEvent):
    """A claim template's spec was seen for the first time."""

    topic = "claim-template.respecified.v1"
    spec: devices.ResourceClaimSpec


class ClaimTemplateDeleted(ClaimTemplateEvent):
    """A ResourceClaimTemplate is gone."""

    topic = "claim-template.deleted.v1"
    effect = "delete"
