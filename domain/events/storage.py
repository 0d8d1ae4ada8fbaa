"""What happens to claims, volumes and what provisions them."""

from lahar.domain import volumes
from lahar.domain.events.base import Event, SpecChange, SpecCreation, StatusChange


class VolumeClaimEvent(Event):
    kind = "pvc"


class VolumeClaimCreated(SpecCreation, VolumeClaimEvent):
    """A PersistentVolumeClaim was created."""

    topic = "volume-claim.created.v1"
    spec: volumes.VolumeClaimSpec | None = None


class VolumeClaimRespecified(SpecChange, VolumeClaimEvent):
    """A volume claim was resized or given a class, or its spec was seen for the first time."""

    topic = "volume-claim.respecified.v1"
    spec: volumes.VolumeClaimSpec


class VolumeClaimBindingReported(StatusChange, VolumeClaimEvent):
    """A volume claim's phase, volume or selected node changed, or was seen for the first time."""

    topic = "volume-claim.binding-reported.v1"
    status: volumes.VolumeClaimStatus


class VolumeClaimDeleted(VolumeClaimEvent):
    """A PersistentVolumeClaim is gone."""

    topic = "volume-claim.deleted.v1"
    effect = "delete"


class VolumeEvent(Event):
    kind = "pv"


class VolumeCreated(SpecCreation, VolumeEvent):
    """A PersistentVolume was created."""

    topic = "volume.created.v1"
    spec: volumes.VolumeSpec | None = None


class VolumeRespecified(SpecChange, VolumeEvent):
    """A volume's size, labels or nodes changed, or its spec was seen for the first time."""

    topic = "volume.respecified.v1"
    spec: volumes.VolumeSpec


class VolumeBindingReported(StatusChange, VolumeEvent):
    """A volume's phase or claim changed, or was seen for the first time."""

    topic = "volume.binding-reported.v1"
    status: volumes.VolumeStatus


class VolumeDeleted(VolumeEvent):
    """A PersistentVolume is gone."""

    topic = "volume.deleted.v1"
    effect = "delete"


class StorageClassEvent(Event):
    kind = "storageclass"


class StorageClassCreated(SpecCreation, StorageClassEvent):
    """A storage class was created."""

    topic = "storage-class.created.v1"
    spec: volumes.StorageClassSpec | None = None


class StorageClassChanged(SpecChange, StorageClassEvent):
    """A storage class's topologies or default flag changed."""

    topic = "storage-class.changed.v1"
    spec: volumes.StorageClassSpec


class StorageClassDeleted(StorageClassEvent):
    """A storage class is gone."""

    topic = "storage-class.deleted.v1"
    effect = "delete"


class CSINodeEvent(Event):
    kind = "csinode"


class CSINodeCreated(SpecCreation, CSINodeEvent):
    """A CSINode was created."""

    topic = "csi-node.created.v1"
    spec: volumes.CSINodeSpec | None = None


class CSINodeChanged(SpecChange, CSINodeEvent):
    """A node's CSI drivers or their attachment limits changed."""

    topic = "csi-node.changed.v1"
    spec: volumes.CSINodeSpec


class CSINodeDeleted(CSINodeEvent):
    """A CSINode is gone."""

    topic = "csi-node.deleted.v1"
    effect = "delete"


class CSIDriverEvent(Event):
    kind = "csidriver"


class CSIDriverCreated(SpecCreation, CSIDriverEvent):
    """A CSIDriver was created."""

    topic = "csi-driver.created.v1"
    spec: volumes.CSIDriverSpec | None = None


class CSIDriverChanged(SpecChange, CSIDriverEvent):
    """A CSI driver began or ceased to report its capacity."""

    topic = "csi-driver.changed.v1"
    spec: volumes.CSIDriverSpec


class CSIDriverDeleted(CSIDriverEvent):
    """A CSIDriver is gone."""

    topic = "csi-driver.deleted.v1"
    effect = "delete"


class StorageCapacityEvent(Event):
    kind = "csistoragecapacity"


class StorageCapacityCreated(SpecCreation, StorageCapacityEvent):
    """A CSIStorageCapacity was created."""

    topic = "storage-capacity.created.v1"
    spec: volumes.StorageCapacitySpec | None = None


class StorageCapacityChanged(SpecChange, StorageCapacityEvent):
    """The room for new volumes of a class changed."""

    topic = "storage-capacity.changed.v1"
    spec: volumes.StorageCapacitySpec


class StorageCapacityDeleted(StorageCapacityEvent):
    """A CSIStorageCapacity is gone."""

    topic = "storage-capacity.deleted.v1"
    effect = "delete"
