"""What a patch sets, for an audit log that shows requests and not their results."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from lahar.domain.identity import Kind
from lahar.domain.specs import Oversubscription, QueueAffinity
from lahar.domain.topology import NetworkTopology
from lahar.domain.value import Value
from lahar.domain.vgpu import VGpuAssignment
from lahar.evidence.kubernetes import devices, nodes, storage, vgpu, volcano
from lahar.evidence.kubernetes.fields import NOTHING, Json, entries, mapping
from lahar.evidence.kubernetes.objects import Version, read_object
from lahar.evidence.kubernetes.pod_specs import read_pod_spec, with_claims_named

_Paths: TypeAlias = dict[tuple[str, ...], str]
"""Paths in a manifest, each with its field in the domain."""

_Sources: TypeAlias = dict[str, tuple[str, ...]]
"""The other way round, since one mapping in a manifest may fill two fields."""

_ANNOTATION = ("metadata", "annotations")
_LABELS: _Sources = {"labels": ("metadata", "labels")}

_REPLACED: dict[Kind, _Paths] = {
    "node": {
        ("spec", "unschedulable"): "cordoned",
        ("spec", "taints"): "taints",
        (*_ANNOTATION, vgpu.REGISTER): "vgpus",
    },
    "queue": {
        **{("spec", field): field for field in ("weight", "priority", "reclaimable", "parent")},
        ("spec", "dequeueStrategy"): "is_fifo",
        (*_ANNOTATION, volcano.HIERARCHY): "hierarchy",
        (*_ANNOTATION, volcano.HIERARCHY_WEIGHTS): "hierarchy_weights",
    },
    "podgroup": {
        ("spec", "minMember"): "min_member",
        ("spec", "queue"): "queue",
        ("spec", "priorityClassName"): "priority_class",
        ("spec", "subGroupPolicy"): "subgroups",
        (*_ANNOTATION, volcano.ALLOCATED_HYPERNODE): "allocated_hypernode",
    },
    "pod": {("spec", "schedulingGates"): "gates"},
    "hypernode": {("spec", "tier"): "tier", ("spec", "tierName"): "tier_name", ("spec", "members"): "members"},
    "pvc": {("spec", "resources", "requests", "storage"): "size", ("spec", "storageClassName"): "storage_class"},
    "pv": {("spec", "capacity", "storage"): "size", ("spec", "storageClassName"): "storage_class"},
    "storageclass": {("allowedTopologies",): "allowed_topologies", (*_ANNOTATION, storage.DEFAULT_CLASS): "is_default"},
    "csinode": {("spec", "drivers"): "drivers"},
    "csidriver": {("spec", "storageCapacity"): "reports_capacity"},
    "csistoragecapacity": {("capacity",): "capacity", ("maximumVolumeSize",): "largest_volume"},
    "deviceclass": {("spec", "selectors"): "selectors"},
    "resourceslice": {
        ("spec", "devices"): "devices",
        ("spec", "pool", "generation"): "generation",
        ("spec", "pool", "resourceSliceCount"): "slice_count",
    },
}
_MERGED: dict[Kind, _Sources] = {
    "node": {**_LABELS, "allocatable": ("status", "allocatable")},
    "queue": {
        "capability": ("spec", "capability"),
        "deserved": ("spec", "deserved"),
        "guarantee": ("spec", "guarantee", "resource"),
    },
    "podgroup": {"min_resources": ("spec", "minResources"), "min_quota": ("spec", "minResources")},
    "pod": _LABELS,
    "hypernode": _LABELS,
    "pv": _LABELS,
    "resourcequota": {"hard": ("spec", "hard")},
}
_NESTED: dict[Kind, dict[str, tuple[type[Value], _Paths]]] = {
    "node": {
        "oversubscription": (
            Oversubscription,
            {(*_ANNOTATION, key): field for key, field in nodes.OVERSUBSCRIPTION.items()},
        )
    },
    "queue": {
        "node_groups": (
            QueueAffinity,
            {
                ("spec", "affinity", "nodeGroupAffinity"): "affinity",
                ("spec", "affinity", "nodeGroupAntiAffinity"): "anti_affinity",
            },
        )
    },
    "podgroup": {
        "network_topology": (
            NetworkTopology,
            {
                ("spec", "networkTopology", "mode"): "is_hard",
                ("spec", "networkTopology", "highestTierAllowed"): "highest_tier",
                ("spec", "networkTopology", "highestTierName"): "highest_tier_name",
            },
        )
    },
    "pod": {
        "vgpu_assignment": (
            VGpuAssignment,
            {
                (*_ANNOTATION, vgpu.ASSIGNED_CARDS): "containers",
                (*_ANNOTATION, vgpu.ASSIGNED_NODE): "node",
                (*_ANNOTATION, vgpu.BIND_PHASE): "is_confirmed",
            },
        )
    },
}
_STATUS_REPLACED: dict[Kind, _Paths] = {
    "pvc": {
        ("status", "phase"): "phase",
        ("spec", "volumeName"): "volume",
        (*_ANNOTATION, storage.BIND_COMPLETED): "bind_completed",
        (*_ANNOTATION, storage.SELECTED_NODE): "selected_node",
    },
    "pv": {
        ("status", "phase"): "phase",
        ("spec", "claimRef", "name"): "claim",
        ("spec", "claimRef", "uid"): "claim_uid",
    },
    "resourceclaim": {("status", "allocation"): "allocation", ("status", "reservedFor"): "reserved_for"},
    "resourcequota": {},
}
_STATUS_MERGED: dict[Kind, _Sources] = {"resourcequota": {"hard": ("status", "hard"), "used": ("status", "used")}}

_SHOWN: Json = {"spec": {}, "provisioner": "", "storageClassName": ""}
"""Makes a reader read the spec, whatever the patch leaves out."""
_GATES_LEFT = "$setElementOrder/schedulingGates"
_ABSENT = object()


class Fields(NamedTuple):
    """Changes to a value, by the names of its fields. In a merged mapping, None removes the key."""

    replaced: Mapping[str, Any]
    merged: Mapping[str, Mapping[str, Any]]

    def set_in(self, value: Value) -> Any:
        fields = dict(self.replaced)
        for field, changes in self.merged.items():
            if (before := getattr(value, field)) is not None:
                both = sorted({**before, **changes}.items())
                fields[field] = {key: each for key, each in both if each is not None}
        return value.model_copy(update=fields) if fields else value


class _Nested(NamedTuple):
    """Changes to a field that holds a value of its own, or None."""

    holder: type[Value]
    changes: Fields
    only_removes: bool

    def set_in(self, before: Value | None) -> Value | None:
        after: Value = self.changes.set_in(before or self.holder())
        return None if self.only_removes and after == self.holder() else after


class Patch(NamedTuple):
    fields: Fields
    nested: Mapping[str, _Nested]
    generated_claims: Mapping[str, str]
    status: Any = None

    def applied_to(self, known: Version) -> Version:
        """`known` holds the spec so far, which stays unknown if it was."""
        spec = known.spec
        if spec is not None:
            spec = self.fields.set_in(spec)
            for field, changes in self.nested.items():
                spec = spec.model_copy(update={field: changes.set_in(getattr(spec, field))})
            if self.generated_claims:
                spec = with_claims_named(spec, known.name, self.generated_claims)
        return known._replace(spec=spec, status=self.status, partial=known.kind == "pod", is_patched=True)


def read_patch(kind: Kind, body: object) -> Patch | None:
    """A merge patch, an applied configuration or a JSON patch. None when it sets nothing that we model."""
    patch = _from_operations(body) if isinstance(body, list) else body
    if not isinstance(patch, dict):
        return None
    whole = _without_nulls(patch)
    metadata = {**mapping(whole, "metadata"), "name": "patched"}
    version = read_object({**_SHOWN, **whole, "metadata": metadata}, kind, partial=kind == "pod")
    assert version is not None
    spec = version.spec
    if kind == "pod" and ("metadata" in patch or "spec" in patch):
        spec = read_pod_spec("", metadata, _pod_spec_of(whole), NOTHING)
    replaced, merged = _fields(patch, spec, _REPLACED.get(kind, {}), _MERGED.get(kind, {}))
    if kind == "node" and _sets_readiness(whole):
        replaced = {**replaced, "ready": spec.ready}
    nested = {}
    for field, (holder, paths) in _NESTED.get(kind, {}).items() if spec else ():
        alone = getattr(spec, field)
        if any(changes := _fields(patch, alone or holder(), paths, {})):
            nested[field] = _Nested(holder, changes, only_removes=alone is None)
    generated = devices.read_generated_claims(mapping(whole, "status")) if kind == "pod" else {}
    status = _status(version, patch, whole)
    return (
        Patch(Fields(replaced, merged), nested, generated, status) if replaced or merged or nested or status else None
    )


def _pod_spec_of(patch: Json) -> Json:
    """Gates can only be removed. A patch names those that are left, or else those that it deletes."""
    gates = entries(mapping(patch, "spec"), "schedulingGates")
    left = entries(mapping(patch, "spec"), _GATES_LEFT)
    return {"schedulingGates": left or [gate for gate in gates if gate.get("$patch") != "delete"]}


def _status(version: Version, patch: Json, whole: Json) -> Any:
    kind, status = version.kind, version.status
    if kind in _STATUS_REPLACED:
        fields = _fields(patch, status, _STATUS_REPLACED[kind], _STATUS_MERGED.get(kind, {}))
        return fields if any(fields) else None
    is_set = status and mapping(whole, "status") and (kind != "podgroup" or status.phase)
    return status if is_set else None


def _fields(patch: Json, read: Value | None, replaced: _Paths, merged: _Sources) -> Fields:
    """`read` is what a reader made of the patch alone."""
    if read is None:
        return Fields({}, {})
    return Fields(
        {field: getattr(read, field) for path, field in replaced.items() if _at(patch, path) is not _ABSENT},
        {
            field: {key: (getattr(read, field) or {}).get(key) for key in keys}
            for field, path in merged.items()
            if isinstance(keys := _at(patch, path), dict)
        },
    )


def _sets_readiness(patch: Json) -> bool:
    conditions = mapping(patch, "status").get("conditions") or ()
    return any(entry.get("type") == "Ready" and "status" in entry for entry in conditions)


def _at(value: Any, path: tuple[str, ...]) -> Any:
    """None when the patch removes it, or something that holds it."""
    for key in path:
        if value is None:
            return None
        if not isinstance(value, dict) or key not in value:
            return _ABSENT
        value = value[key]
    return value


def _without_nulls(value: Json) -> dict[str, Any]:
    return {
        key: _without_nulls(inner) if isinstance(inner, dict) else inner
        for key, inner in value.items()
        if inner is not None and (not key.startswith("$") or key == _GATES_LEFT)
    }


def _from_operations(operations: list[Any]) -> dict[str, Any]:
    """The same changes as a merge patch. Those inside a list need the list, and are left out."""
    patch: dict[str, Any] = {}
    for operation in operations:
        if not isinstance(operation, dict) or operation.get("op") not in ("add", "replace", "remove"):
            continue
        keys = [key.replace("~1", "/").replace("~0", "~") for key in str(operation.get("path")).split("/")[1:9]]
        if not keys or any(key == "-" or key.isdigit() for key in keys):
            continue
        target = patch
        for key in keys[:-1]:
            if not isinstance(target.get(key), dict):
                target[key] = {}
            target = target[key]
        target[keys[-1]] = operation.get("value")
    return patch
