"""The one table of the kinds of Kubernetes object that Lahar models."""

from collections.abc import Mapping
from typing import NamedTuple

from lahar.domain.aggregates import devices, storage
from lahar.domain.aggregates.base import Aggregate
from lahar.domain.aggregates.budget import Budget
from lahar.domain.aggregates.hypernode import HyperNode
from lahar.domain.aggregates.job import Job
from lahar.domain.aggregates.node import Node
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.priority_class import PriorityClass
from lahar.domain.aggregates.queue import Queue
from lahar.domain.aggregates.quota import ResourceQuota
from lahar.domain.aggregates.task import Task
from lahar.domain.identity import Kind

_SCHEDULING = "scheduling.volcano.sh/v1beta1"
_STORAGE = "storage.k8s.io/v1"
_DRA = "resource.k8s.io/v1"
_EARLIER_GROUPS = ("scheduling.incubator.k8s.io", "scheduling.sigs.dev")


class ObjectKind(NamedTuple):
    name: str
    """As a manifest spells it."""
    api_version: str
    resource: str
    """As the API's paths, roles and audit logs spell it."""
    words: str
    """For a sentence, in the plural."""
    aggregate: type[Aggregate]
    attribute: str
    """Where a Cluster keeps them."""
    short_names: tuple[str, ...] = ()
    is_namespaced: bool = False
    is_seldom_written: bool = False
    """A list of them is taken to hold throughout a recording that it adjoins, even one that leaves them out."""
    is_optional: bool = False
    """A cluster that runs Volcano may not serve it."""
    earlier_groups: tuple[str, ...] = ()

    @property
    def groups(self) -> tuple[str, ...]:
        """Its API groups. Other projects use the same names for their kinds."""
        return self.api_version.rpartition("/")[0], *self.earlier_groups

    @property
    def api_path(self) -> str:
        return f"/{'apis' if '/' in self.api_version else 'api'}/{self.api_version}"


# fmt: off
KINDS: Mapping[Kind, ObjectKind] = {
    "priorityclass": ObjectKind(
        "PriorityClass", "scheduling.k8s.io/v1", "priorityclasses", "priority classes",
        PriorityClass, "priority_classes", ("pc",), is_seldom_written=True,
    ),
    "node": ObjectKind(
        "Node", "v1", "nodes", "nodes",
        Node, "nodes", ("no",), is_seldom_written=True,
    ),
    "hypernode": ObjectKind(
        "HyperNode", "topology.volcano.sh/v1alpha1", "hypernodes", "HyperNodes",
        HyperNode, "hypernodes", ("hn",), is_seldom_written=True, is_optional=True,
    ),
    "csidriver": ObjectKind(
        "CSIDriver", _STORAGE, "csidrivers", "CSI drivers",
        storage.CSIDriver, "csi_drivers", is_seldom_written=True,
    ),
    "csinode": ObjectKind(
        "CSINode", _STORAGE, "csinodes", "CSINodes",
        storage.CSINode, "csi_nodes", is_seldom_written=True,
    ),
    "storageclass": ObjectKind(
        "StorageClass", _STORAGE, "storageclasses", "storage classes",
        storage.StorageClass, "storage_classes", ("sc",), is_seldom_written=True,
    ),
    "csistoragecapacity": ObjectKind(
        "CSIStorageCapacity", _STORAGE, "csistoragecapacities", "CSI storage capacities",
        storage.CSIStorageCapacity, "storage_capacities", is_namespaced=True, is_optional=True,
    ),
    "pv": ObjectKind(
        "PersistentVolume", "v1", "persistentvolumes", "persistent volumes",
        storage.PersistentVolume, "volumes",
    ),
    "pvc": ObjectKind(
        "PersistentVolumeClaim", "v1", "persistentvolumeclaims", "volume claims",
        storage.PersistentVolumeClaim, "volume_claims", is_namespaced=True,
    ),
    "deviceclass": ObjectKind(
        "DeviceClass", _DRA, "deviceclasses", "device classes",
        devices.DeviceClass, "device_classes", is_seldom_written=True, is_optional=True,
    ),
    "resourceslice": ObjectKind(
        "ResourceSlice", _DRA, "resourceslices", "ResourceSlices",
        devices.ResourceSlice, "resource_slices", is_seldom_written=True, is_optional=True,
    ),
    "resourceclaimtemplate": ObjectKind(
        "ResourceClaimTemplate", _DRA, "resourceclaimtemplates", "ResourceClaimTemplates",
        devices.ResourceClaimTemplate, "claim_templates", is_namespaced=True, is_seldom_written=True, is_optional=True,
    ),
    "resourceclaim": ObjectKind(
        "ResourceClaim", _DRA, "resourceclaims", "ResourceClaims",
        devices.ResourceClaim, "resource_claims", is_namespaced=True, is_optional=True,
    ),
    "resourcequota": ObjectKind(
        "ResourceQuota", "v1", "resourcequotas", "ResourceQuotas",
        ResourceQuota, "quotas", ("quota",), is_namespaced=True,
    ),
    "queue": ObjectKind(
        "Queue", _SCHEDULING, "queues", "queues",
        Queue, "queues", ("q", "queue-v1beta1"), earlier_groups=_EARLIER_GROUPS,
    ),
    "pdb": ObjectKind(
        "PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", "disruption budgets",
        Budget, "budgets", ("pdbs",), is_namespaced=True, is_seldom_written=True,
    ),
    "vcjob": ObjectKind(
        "Job", "batch.volcano.sh/v1alpha1", "jobs", "Volcano Jobs",
        Job, "jobs", ("vcjobs", "vj"), is_namespaced=True,
    ),
    "podgroup": ObjectKind(
        "PodGroup", _SCHEDULING, "podgroups", "PodGroups",
        PodGroup, "groups", ("pg", "podgroup-v1beta1"), is_namespaced=True, earlier_groups=_EARLIER_GROUPS,
    ),
    "pod": ObjectKind(
        "Pod", "v1", "pods", "pods",
        Task, "tasks", ("po",), is_namespaced=True,
    ),
}
"""Each comes before the kinds that refer to it."""
# fmt: on

NAMESPACED: frozenset[Kind] = frozenset(kind for kind, row in KINDS.items() if row.is_namespaced)

KIND_NAMED: Mapping[str, Kind] = {row.name: kind for kind, row in KINDS.items()}
"""By a manifest's `kind`."""

SPELLINGS: Mapping[str, Kind] = {
    spelling: kind
    for kind, row in KINDS.items()
    for spelling in (kind, row.name.lower(), row.resource, *row.short_names)
}
"""What people type for each kind, in lower case."""
