"""Shared GPUs and DRA objects in Kubernetes' own shapes, as far as `fuzz` makes them."""

from typing import Any

from lahar.domain import devices
from lahar.domain.identity import bare_name
from lahar.domain.specs import NodeSpec, PodSpec
from lahar.evidence.kubernetes.vgpu import REGISTER


def card_registration(node: NodeSpec) -> dict[str, str]:
    cards = (f"{c.id},{c.slots},{c.memory},{c.type},{str(c.healthy).lower()},{c.mode}:" for c in node.vgpus)
    return {REGISTER: "".join(cards)} if node.vgpus else {}


def pod_claims(spec: PodSpec) -> list[dict[str, str]]:
    return [
        {"name": each.name, "resourceClaimTemplateName" if each.template else "resourceClaimName": bare_name(source)}
        for each in spec.resource_claims
        if (source := each.template or each.claim)
    ]


def class_body(spec: devices.DeviceClassSpec) -> dict[str, Any]:
    return {"spec": _selectors(spec.selectors)}


def slice_body(spec: devices.ResourceSliceSpec) -> dict[str, Any]:
    node = spec.access and spec.access.node
    pool = {"name": spec.pool, "generation": spec.generation, "resourceSliceCount": spec.slice_count}
    listed = [{"name": device.name} for device in spec.devices]
    access = {"nodeName": node} if node else {"allNodes": True}
    return {"spec": {"driver": spec.driver, "pool": pool, **access, "devices": listed}}


def claim_body(spec: devices.ResourceClaimSpec) -> dict[str, Any]:
    requests = [
        {
            "name": each.name,
            "exactly": {"deviceClassName": each.device_class, **_count(each), **_selectors(each.selectors)},
        }
        for each in spec.requests
    ]
    return {"spec": {"devices": {"requests": requests}}}


def _count(request: devices.DeviceRequest) -> dict[str, Any]:
    return {"allocationMode": "All"} if request.count is None else {"count": request.count}


def _selectors(selectors: tuple[devices.DeviceSelector, ...]) -> dict[str, Any]:
    return {"selectors": [{"cel": {"expression": each.expression}} for each in selectors]} if selectors else {}
