"""Claims, volumes, storage classes, CSI objects and quotas in Kubernetes' own shapes."""

from collections.abc import Iterable
from typing import assert_never

from lahar.domain import volumes
from lahar.domain.identity import bare_name
from lahar.domain.quantities import format_quantities, format_quantity
from lahar.domain.specs import ResourceQuotaSpec
from lahar.evidence.kubernetes.storage import DEFAULT_CLASS
from lahar.simulation.formats.selector_writing import Manifest, node_term, pruned, selector
from lahar.simulation.workload import StorageSpec


def storage_body(spec: StorageSpec | ResourceQuotaSpec) -> Manifest:
    match spec:
        case volumes.VolumeClaimSpec():
            return {"spec": _claim(spec)}
        case volumes.VolumeSpec():
            return _volume(spec)
        case volumes.StorageClassSpec():
            return _storage_class(spec)
        case volumes.CSINodeSpec():
            limits = spec.drivers.items()
            drivers = [pruned(name=name, nodeID=name, allocatable=pruned(count=limit)) for name, limit in limits]
            return {"spec": {"drivers": drivers}}
        case volumes.CSIDriverSpec():
            return {"spec": {"storageCapacity": spec.reports_capacity}}
        case volumes.StorageCapacitySpec():
            sizes = pruned(capacity=_size(spec.capacity), maximumVolumeSize=_size(spec.largest_volume))
            return {"storageClassName": spec.storage_class, **sizes, **selector("nodeTopology", spec.nodes)}
        case ResourceQuotaSpec():
            scopes = [
                pruned(scopeName=each.key, operator=each.operator, values=list(each.values))
                for each in (spec.scopes.requirements if spec.scopes else ())
            ]
            return {"spec": pruned(hard=format_quantities(spec.hard), scopeSelector=pruned(matchExpressions=scopes))}
    assert_never(spec)


def pod_volumes(mounted: Iterable[volumes.PodVolume]) -> list[Manifest]:
    return [
        {"name": each.name, "ephemeral": {"volumeClaimTemplate": {"spec": _claim(each.template)}}}
        if each.template
        else {"name": each.name, "persistentVolumeClaim": {"claimName": bare_name(each.claim or "")}}
        for each in mounted
    ]


def job_volumes(mounted: Iterable[volumes.PodVolume]) -> list[Manifest]:
    return [
        pruned(
            mountPath=f"/data/{index}",
            volumeClaimName=each.claim and bare_name(each.claim),
            volumeClaim=each.template and _claim(each.template),
        )
        for index, each in enumerate(mounted)
    ]


def _claim(spec: volumes.VolumeClaimSpec) -> Manifest:
    named = {} if spec.storage_class is None else {"storageClassName": spec.storage_class}
    asked = {"requests": {"storage": _size(spec.size)}}
    return {**_shared(spec), **named, "resources": asked, **selector("selector", spec.selector)}


def _volume(spec: volumes.VolumeSpec) -> Manifest:
    fields = pruned(
        storageClassName=spec.storage_class,
        capacity={"storage": _size(spec.size)},
        csi=pruned(driver=spec.driver, volumeHandle=spec.handle),
    )
    if spec.nodes is not None:
        fields["nodeAffinity"] = {"required": {"nodeSelectorTerms": list(map(node_term, spec.nodes))}}
    if spec.in_tree_plugin:
        fields[spec.in_tree_plugin] = {"readOnly": False}
    return pruned(metadata=pruned(labels=dict(spec.labels)), spec={**_shared(spec), **fields})


def _shared(spec: volumes.VolumeClaimSpec | volumes.VolumeSpec) -> Manifest:
    return pruned(
        accessModes=list(spec.access_modes),
        volumeMode="Block" if spec.is_block else None,
        volumeAttributesClassName=spec.attributes_class,
    )


def _storage_class(spec: volumes.StorageClassSpec) -> Manifest:
    topologies = [
        {"matchLabelExpressions": [{"key": each.key, "values": list(each.values)} for each in term.labels]}
        for term in spec.allowed_topologies
    ]
    return pruned(
        metadata={"annotations": {DEFAULT_CLASS: "true"}} if spec.is_default else None,
        provisioner=spec.provisioner,
        volumeBindingMode="WaitForFirstConsumer" if spec.waits_for_consumer else None,
        allowedTopologies=topologies,
        parameters=pruned(**{"csi.storage.k8s.io/csi-driver-name": spec.csi_driver}),
    )


def _size(amount: int | None) -> str | None:
    return None if amount is None else format_quantity("storage", amount)
