"""What a generated cluster needs for volumes, node groups, quotas and the like to be put to the test."""

from collections.abc import Mapping
from typing import Any

from lahar.domain.constraints import NodeTerm, Requirement
from lahar.domain.instants import SECOND
from lahar.domain.policy import Policy
from lahar.domain.resources import PODS
from lahar.domain.specs import NODE_GROUP, QUEUE_GATE, NodeGroups, NodeSpec, QueueAffinity, QueueSpec, ResourceQuotaSpec
from lahar.domain.volumes import CSINodeSpec, PodVolume, StorageClassSpec, VolumeClaimSpec, VolumeSpec
from lahar.simulation.workload import Apply
from lahar.testing.scenarios import NAMESPACE
from lahar.testing.storage import mounting

_DRIVER = "disk.csi"
_DISK: dict[str, Any] = {"size": 2**30, "access_modes": ("ReadWriteOnce",)}


def storage(nodes: Mapping[str, NodeSpec]) -> list[Apply]:
    """Each node has one local disk and can attach two others. All jobs may mount one claim."""
    found = [
        Apply("local", StorageClassSpec(provisioner="kubernetes.io/no-provisioner", waits_for_consumer=True)),
        Apply("remote", StorageClassSpec(provisioner=_DRIVER, waits_for_consumer=True)),
        Apply(f"{NAMESPACE}/shared", VolumeClaimSpec(**_DISK, storage_class="local")),
    ]
    for name in nodes:
        home = (NodeTerm(fields=(Requirement(key="metadata.name", values=(name,)),)),)
        found.append(Apply(f"disk-{name}", VolumeSpec(**_DISK, storage_class="local", nodes=home)))
        found.append(Apply(name, CSINodeSpec(drivers={_DRIVER: 2})))
    return found


def mounts() -> list[tuple[PodVolume, ...]]:
    own = (VolumeClaimSpec(**_DISK, storage_class=name) for name in ("local", "remote"))
    return [(), mounting("shared"), *((PodVolume(name="scratch", template=spec),) for spec in own)]


def quotas(policy: Policy) -> list[Apply]:
    limit = Apply(f"{NAMESPACE}/compute", ResourceQuotaSpec(hard={PODS: 14}))
    return [limit] if policy.plugin("resourcequota") else []


def in_node_groups(nodes: Mapping[str, NodeSpec]) -> dict[str, NodeSpec]:
    return {
        name: spec.model_copy(update={"labels": {**spec.labels, NODE_GROUP: f"group-{index % 2}"}})
        for index, (name, spec) in enumerate(nodes.items())
    }


def with_plugin_settings(
    queues: Mapping[str, QueueSpec], policy: Policy, nodes: Mapping[str, NodeSpec]
) -> dict[str, QueueSpec]:
    """Every other queue is kept to one node group, and drf's tree has two branches."""
    groups = sorted({spec.labels[NODE_GROUP] for spec in nodes.values() if NODE_GROUP in spec.labels})
    drf, edited = policy.plugin("drf"), {}
    for index, (name, spec) in enumerate(queues.items()):
        fields: dict[str, Any] = {}
        if policy.plugin("nodegroup") and groups:
            wanted = NodeGroups(required=tuple(groups[:1] if index % 2 else groups))
            fields["node_groups"] = QueueAffinity(affinity=wanted)
        if drf and drf.enables("enableHierarchy"):
            fields |= {"hierarchy": ("root", f"branch-{index % 2}", name), "hierarchy_weights": (1.0, 1.0, 1.0)}
        edited[name] = spec.model_copy(update=fields)
    return edited


def pod_quirks(policy: Policy) -> list[dict[str, Any]]:
    gated = {"gates": (QUEUE_GATE,), "uses_queue_gate": True}
    return [gated, *[{"cooldown": 5 * SECOND}] * (4 if policy.plugin("cdp") else 0)]
