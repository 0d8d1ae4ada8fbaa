"""Storage, as the scheduler's volume filters read it. Sizes are in bytes. Paths, servers and secrets are left out."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from pydantic import Field

from lahar.domain.constraints import NodeTerm, Selector
from lahar.domain.value import Value

AccessMode: TypeAlias = Literal["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"]

InTreePlugin: TypeAlias = Literal[
    "awsElasticBlockStore", "azureDisk", "azureFile", "cinder", "gcePersistentDisk", "portworxVolume", "vsphereVolume"
]
"""The volume types that Kubernetes hands to a CSI driver, so that they count against that driver's limit."""


class VolumeClaimSpec(Value):
    size: int = 0
    access_modes: tuple[AccessMode, ...] = ()
    storage_class: str | None = None
    """None when it names none. A claim with an empty name takes only volumes that have no class."""
    is_block: bool = False
    selector: Selector | None = None
    attributes_class: str | None = None
    owner_uid: str | None = None
    """Of its controller. A pod may use the claim of an ephemeral volume only if it owns the claim."""


class VolumeClaimStatus(Value):
    """How far its binding has come."""

    phase: Literal["Pending", "Bound", "Lost"]
    volume: str | None = None
    """`spec.volumeName`. A user may set it in advance, so it does not mean that the claim is bound."""
    bind_completed: bool = False
    selected_node: str | None = None
    """Where a scheduler has asked for a new volume to be provisioned."""
    is_deleting: bool = False

    @property
    def is_bound(self) -> bool:
        """As a scheduler tests it, which is not by the phase."""
        return self.volume is not None and self.bind_completed


class VolumeSpec(Value):
    size: int = 0
    access_modes: tuple[AccessMode, ...] = ()
    storage_class: str = ""
    is_block: bool = False
    attributes_class: str | None = None
    labels: Mapping[str, str] = Field(default_factory=dict)
    nodes: tuple[NodeTerm, ...] | None = None
    """Its node affinity: any one term must hold. None: every node can reach it."""
    driver: str | None = None
    """Of a CSI volume."""
    in_tree_plugin: InTreePlugin | None = None
    handle: str | None = None
    """Two CSI volumes with one driver and handle are one attachment."""

    def holds(self, claim: VolumeClaimSpec) -> bool:
        """All that is asked of a volume that was kept for the claim."""
        is_alike = (self.is_block, self.attributes_class) == (claim.is_block, claim.attributes_class)
        return is_alike and self.size >= claim.size


class VolumeStatus(Value):
    phase: Literal["Pending", "Available", "Bound", "Released", "Failed"]
    claim: str | None = None
    """namespace/name of the claim that it is bound to, or kept for."""
    claim_uid: str | None = None
    is_deleting: bool = False


class StorageClassSpec(Value):
    provisioner: str
    waits_for_consumer: bool = False
    allowed_topologies: tuple[NodeTerm, ...] = ()
    """Any one term must hold. Empty: it can provision anywhere."""
    csi_driver: str | None = None
    """The parameter `csi.storage.k8s.io/csi-driver-name`, which Volcano prefers to the provisioner."""
    is_default: bool = False

    @property
    def can_provision(self) -> bool:
        return self.provisioner not in ("", "kubernetes.io/no-provisioner")


class CSINodeSpec(Value):
    """It has the name of its node."""

    drivers: Mapping[str, int | None] = Field(default_factory=dict)
    """The drivers on the node, each with the most volumes that it can attach. None: no limit."""
    migrated_plugins: tuple[str, ...] = ()


class CSIDriverSpec(Value):
    reports_capacity: bool = False
    """If so, a volume is provisioned only where a CSIStorageCapacity has room for it."""


class StorageCapacitySpec(Value):
    storage_class: str
    nodes: Selector | None = None
    """None: no node can reach it."""
    capacity: int | None = None
    largest_volume: int | None = None


class PodVolume(Value):
    """One of a pod's volumes that needs a claim."""

    name: str = ""
    claim: str | None = None
    """namespace/name. None only in a template, where a controller has yet to name the claim."""
    template: VolumeClaimSpec | None = None
    """Of an ephemeral volume, whose claim is made for the pod and named `POD-VOLUME`."""

    def in_pod(self, pod: str) -> "PodVolume":
        """With its claim named. `pod` is namespace/name."""
        return self if self.claim else self.model_copy(update={"claim": f"{pod}-{self.name}"})


class VolumeBinding(Value):
    """What a scheduler chose for a claim that waited for its first consumer."""

    claim: str
    volume: str | None = None
    """None when a new one is to be provisioned for the pod's node."""
