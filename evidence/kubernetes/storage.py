"""Claims, volumes, storage classes and CSI objects. Paths, servers, options and references to secrets are not read."""

from typing import Any, get_args

from lahar.domain import volumes
from lahar.domain.constraints import NodeTerm, Requirement
from lahar.evidence.kubernetes.constraints import read_node_terms, read_selector
from lahar.evidence.kubernetes.fields import (
    Json,
    amount,
    boolean,
    choice,
    entries,
    labels,
    mapping,
    optional_integer,
    text,
    words,
)
from lahar.evidence.kubernetes.metadata import annotations_of, is_deleting, owner_uid

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"

_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
_DEFAULT_CLASS = (DEFAULT_CLASS, "storageclass.beta.kubernetes.io/is-default-class")


def read_claim(manifest: Json) -> volumes.VolumeClaimSpec:
    """Of a claim, or of a template for one."""
    spec = mapping(manifest, "spec")
    return volumes.VolumeClaimSpec(
        size=amount(mapping(mapping(spec, "resources"), "requests"), "storage") or 0,
        access_modes=_access_modes(spec),
        storage_class=_class_of(manifest),
        is_block=text(spec, "volumeMode") == "Block",
        selector=read_selector(spec, "selector"),
        attributes_class=text(spec, "volumeAttributesClassName") or None,
        owner_uid=owner_uid(manifest),
    )


def read_claim_status(manifest: Json) -> volumes.VolumeClaimStatus:
    annotations = annotations_of(manifest)
    phase = choice(mapping(manifest, "status"), "phase", "Pending", "Bound", "Lost")
    return volumes.VolumeClaimStatus(
        phase=phase,
        volume=text(mapping(manifest, "spec"), "volumeName") or None,
        # The annotation is set before the phase, and people trim annotations from what they paste.
        bind_completed=BIND_COMPLETED in annotations or phase == "Bound",
        selected_node=text(annotations, SELECTED_NODE) or None,
        is_deleting=is_deleting(manifest),
    )


def read_volume(manifest: Json) -> volumes.VolumeSpec:
    spec = mapping(manifest, "spec")
    csi = mapping(spec, "csi")
    return volumes.VolumeSpec(
        size=amount(mapping(spec, "capacity"), "storage") or 0,
        access_modes=_access_modes(spec),
        storage_class=_class_of(manifest) or "",
        is_block=text(spec, "volumeMode") == "Block",
        attributes_class=text(spec, "volumeAttributesClassName") or None,
        labels=labels(mapping(manifest, "metadata")),
        nodes=read_node_terms(mapping(spec, "nodeAffinity"), "required"),
        driver=text(csi, "driver") or None,
        in_tree_plugin=next((plugin for plugin in get_args(volumes.InTreePlugin) if spec.get(plugin)), None),
        handle=text(csi, "volumeHandle") or None,
    )


def read_volume_status(manifest: Json) -> volumes.VolumeStatus:
    claim = mapping(mapping(manifest, "spec"), "claimRef")
    return volumes.VolumeStatus(
        phase=choice(mapping(manifest, "status"), "phase", "Available", "Pending", "Bound", "Released", "Failed"),
        claim=f"{text(claim, 'namespace', 'default')}/{text(claim, 'name')}" if claim else None,
        claim_uid=text(claim, "uid") or None,
        is_deleting=is_deleting(manifest),
    )


def read_storage_class(manifest: Json) -> volumes.StorageClassSpec:
    annotations = annotations_of(manifest)
    return volumes.StorageClassSpec(
        provisioner=text(manifest, "provisioner"),
        waits_for_consumer=choice(manifest, "volumeBindingMode", "Immediate", "WaitForFirstConsumer") != "Immediate",
        allowed_topologies=tuple(map(_topology_term, entries(manifest, "allowedTopologies"))),
        csi_driver=text(mapping(manifest, "parameters"), "csi.storage.k8s.io/csi-driver-name") or None,
        is_default=any(text(annotations, key) == "true" for key in _DEFAULT_CLASS),
    )


def read_csi_node(manifest: Json) -> volumes.CSINodeSpec:
    limits = {
        text(driver, "name"): optional_integer(mapping(driver, "allocatable"), "count")
        for driver in entries(mapping(manifest, "spec"), "drivers")
    }
    migrated = text(annotations_of(manifest), "storage.alpha.kubernetes.io/migrated-plugins")
    return volumes.CSINodeSpec(
        drivers=dict(sorted(limits.items())), migrated_plugins=tuple(filter(None, migrated.split(",")))
    )


def read_csi_driver(manifest: Json) -> volumes.CSIDriverSpec:
    return volumes.CSIDriverSpec(reports_capacity=boolean(mapping(manifest, "spec"), "storageCapacity"))


def read_storage_capacity(manifest: Json) -> volumes.StorageCapacitySpec:
    return volumes.StorageCapacitySpec(
        storage_class=text(manifest, "storageClassName"),
        nodes=read_selector(manifest, "nodeTopology"),
        capacity=amount(manifest, "capacity"),
        largest_volume=amount(manifest, "maximumVolumeSize"),
    )


def read_pod_volumes(namespace: str, spec: Json) -> tuple[volumes.PodVolume, ...]:
    found = []
    for entry in entries(spec, "volumes"):
        if entry.get("persistentVolumeClaim") is not None:
            claim = text(mapping(entry, "persistentVolumeClaim"), "claimName")
            found.append(volumes.PodVolume(name=text(entry, "name"), claim=f"{namespace}/{claim}"))
        elif entry.get("ephemeral") is not None:
            template = read_claim(mapping(mapping(entry, "ephemeral"), "volumeClaimTemplate"))
            found.append(volumes.PodVolume(name=text(entry, "name"), template=template))
    return tuple(found)


def read_job_volumes(namespace: str, spec: Json) -> tuple[volumes.PodVolume, ...]:
    return tuple(
        volumes.PodVolume(
            claim=f"{namespace}/{name}" if (name := text(entry, "volumeClaimName")) else None,
            template=read_claim({"spec": entry["volumeClaim"]}) if entry.get("volumeClaim") else None,
        )
        for entry in entries(spec, "volumes")
    )


def _access_modes(spec: Json) -> tuple[Any, ...]:
    modes = words(spec, "accessModes")
    if not set(modes) <= set(known := get_args(volumes.AccessMode)):
        raise ValueError(f"each of accessModes must be one of {', '.join(known)}")
    return modes


def _class_of(manifest: Json) -> str | None:
    """The older annotation wins, as in Kubernetes."""
    for parent, key in (annotations_of(manifest), _CLASS_ANNOTATION), (mapping(manifest, "spec"), "storageClassName"):
        if parent.get(key) is not None:
            return text(parent, key)
    return None


def _topology_term(term: Json) -> NodeTerm:
    expressions = entries(term, "matchLabelExpressions")
    return NodeTerm(
        labels=tuple(Requirement(key=text(each, "key"), values=words(each, "values")) for each in expressions)
    )
