"""Dynamic Resource Allocation (DRA), as its allocator reads it. Drivers' opaque parameters are left out.

Capacities and counters are whole units, or thousandths where the name is `cpu`.
"""

from collections.abc import Mapping

from pydantic import Field

from lahar.domain.constraints import NodeTerm, Taint, Toleration
from lahar.domain.resources import Resources
from lahar.domain.value import Value


class DeviceSelector(Value):
    expression: str
    """In CEL. It is empty when redaction could not keep its meaning, so what it selects is unknown."""


class DeviceClassSpec(Value):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource: str | None = None


class NodeAccess(Value):
    """The nodes that can use some devices. At most one field is set."""

    node: str | None = None
    terms: tuple[NodeTerm, ...] | None = None
    all_nodes: bool = False


class CapacityPolicy(Value):
    """How much of a shared device's capacity one claim takes."""

    default: int | None = None
    valid_values: tuple[int, ...] = ()
    minimum: int | None = None
    maximum: int | None = None
    step: int | None = None


class Device(Value):
    """A name in `attributes`, `versions` or `capacity` that has no domain is in the domain of its driver."""

    name: str
    attributes: Mapping[str, bool | int | str] = Field(default_factory=dict)
    versions: Mapping[str, str] = Field(default_factory=dict)
    """The attributes that are semantic versions."""
    capacity: Resources = Field(default_factory=dict)
    capacity_policies: Mapping[str, CapacityPolicy] = Field(default_factory=dict)
    is_shareable: bool = False
    consumes: Mapping[str, Resources] = Field(default_factory=dict)
    """What it takes from each of the pool's sets of counters, as a partition of a card does."""
    taints: tuple[Taint, ...] = ()
    access: NodeAccess | None = None
    """None: that of its slice."""
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()


class ResourceSliceSpec(Value):
    driver: str
    pool: str
    generation: int = 0
    """Only the slices of a pool's highest generation count."""
    slice_count: int = 1
    """How many slices the pool has in this generation."""
    access: NodeAccess | None = None
    """None: each device has its own."""
    devices: tuple[Device, ...] = ()
    counters: Mapping[str, Resources] = Field(default_factory=dict)


class DeviceRequest(Value):
    """It asks for devices of one class, or else for the first of its alternatives that can be met."""

    name: str
    device_class: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    count: int | None = 1
    """None: every device that matches."""
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: Resources = Field(default_factory=dict)
    first_available: tuple["DeviceRequest", ...] = ()


class DeviceConstraint(Value):
    attribute: str
    must_differ: bool = False
    """`distinctAttribute`. Otherwise the devices must all have the same value."""
    requests: tuple[str, ...] = ()
    """Each `request` or `request/alternative`. Empty: all of them."""


class ResourceClaimSpec(Value):
    """Of a claim, or of the claims that a template makes."""

    requests: tuple[DeviceRequest, ...] = ()
    constraints: tuple[DeviceConstraint, ...] = ()
    owner_uid: str | None = None
    pod_claim: str | None = None
    """If it was made from a template: its name among its owner's `resource_claims`."""


class AllocatedDevice(Value):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    consumed: Resources = Field(default_factory=dict)
    """Of a shareable device."""


class DeviceAllocation(Value):
    devices: tuple[AllocatedDevice, ...] = ()
    nodes: tuple[NodeTerm, ...] | None = None
    """None: every node can use them."""


class ResourceClaimStatus(Value):
    allocation: DeviceAllocation | None = None
    reserved_for: tuple[str, ...] = ()
    """The UIDs of the pods that may use it."""
    is_deleting: bool = False


class PodResourceClaim(Value):
    """An entry of a pod's `resourceClaims`, joined with its entry in `resourceClaimStatuses`."""

    name: str
    claim: str | None = None
    """namespace/name. With a template, None until the pod's status names the claim that was made."""
    template: str | None = None
    """namespace/name."""
    is_needed: bool = True
    """False when the pod's status says that no claim had to be made."""
