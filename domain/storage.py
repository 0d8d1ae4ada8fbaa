"""How claims, volumes and storage classes find each other."""

from lahar.domain.aggregates.storage import PersistentVolume
from lahar.domain.cluster import Cluster
from lahar.domain.identity import Kind
from lahar.domain.specs import PodSpec
from lahar.domain.volumes import StorageClassSpec, VolumeClaimSpec, VolumeSpec

STORAGE_KINDS: tuple[Kind, ...] = ("pvc", "pv", "storageclass", "csinode", "csistoragecapacity")
ZONE = "topology.kubernetes.io/zone"


def volume_of(cluster: Cluster, claim: str) -> VolumeSpec | None:
    known = cluster.volume_claims.get(claim)
    volume = cluster.volumes.get(known.status.volume or "") if known and known.status else None
    return volume.spec if volume else None


def is_bound(cluster: Cluster, claim: str) -> bool:
    known = cluster.volume_claims.get(claim)
    return bool(known and known.status and known.status.is_bound)


def class_name_of(cluster: Cluster, claim: VolumeClaimSpec) -> str:
    """Kubernetes gives the newest default class to a claim that names none."""
    if claim.storage_class is not None:
        return claim.storage_class
    defaults = (each for each in cluster.storage_classes.values() if each.spec and each.spec.is_default)
    return min(((-(each.created_at or 0), each.name) for each in defaults), default=(0, ""))[1]


def class_of(cluster: Cluster, claim: str) -> StorageClassSpec | None:
    known = cluster.volume_claims.get(claim)
    found = cluster.storage_classes.get(class_name_of(cluster, known.spec)) if known and known.spec else None
    return found.spec if found else None


def free_volumes(cluster: Cluster, claim: VolumeClaimSpec) -> list[PersistentVolume]:
    """Those that the claim could take, smallest first."""
    storage_class = class_name_of(cluster, claim)
    found = [
        (spec.size, name)
        for name, volume in cluster.volumes.items()
        if (status := volume.status) and status.phase == "Available" and not (status.claim or status.is_deleting)
        if (spec := volume.spec) and spec.storage_class == storage_class and spec.holds(claim)
        if {*claim.access_modes} <= {*spec.access_modes}
        if claim.selector is None or claim.selector.matches(spec.labels)
    ]
    return [cluster.volumes[name] for _, name in sorted(found)]


def with_volumes_named(spec: PodSpec, pod: str) -> PodSpec:
    """A template's ephemeral volumes get the names of this pod's claims."""
    return spec.model_copy(update={"volumes": tuple(v.in_pod(pod) for v in spec.volumes)}) if spec.volumes else spec
