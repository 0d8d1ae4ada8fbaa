"""Claims, volumes and what provisions them. A status of None is unknown."""

from dataclasses import dataclass

from lahar.domain import volumes
from lahar.domain.aggregates.base import Aggregate


@dataclass(slots=True)
class PersistentVolumeClaim(Aggregate):
    spec: volumes.VolumeClaimSpec | None = None
    status: volumes.VolumeClaimStatus | None = None


@dataclass(slots=True)
class PersistentVolume(Aggregate):
    spec: volumes.VolumeSpec | None = None
    status: volumes.VolumeStatus | None = None


@dataclass(slots=True)
class StorageClass(Aggregate):
    spec: volumes.StorageClassSpec | None = None


@dataclass(slots=True)
class CSINode(Aggregate):
    spec: volumes.CSINodeSpec | None = None


@dataclass(slots=True)
class CSIDriver(Aggregate):
    spec: volumes.CSIDriverSpec | None = None


@dataclass(slots=True)
class CSIStorageCapacity(Aggregate):
    spec: volumes.StorageCapacitySpec | None = None
