"""The kinds of Dynamic Resource Allocation, in `resource.k8s.io` v1, v1beta2 and v1beta1.

A driver's opaque config and its status data are not read, since they may hold secrets.
"""

from lahar.domain import devices
from lahar.domain.quantities import parse_amount
from lahar.domain.resources import Resources
from lahar.evidence.kubernetes.constraints import read_node_terms, read_taints, read_tolerations
from lahar.evidence.kubernetes.fields import (
    Json,
    amounts,
    boolean,
    choice,
    entries,
    integer,
    mapping,
    mappings,
    text,
    words,
)
from lahar.evidence.kubernetes.metadata import annotations_of, is_deleting, owner_uid


def read_device_class(manifest: Json) -> devices.DeviceClassSpec:
    spec = mapping(manifest, "spec")
    return devices.DeviceClassSpec(
        selectors=_selectors(spec), extended_resource=text(spec, "extendedResourceName") or None
    )


def read_slice(manifest: Json) -> devices.ResourceSliceSpec:
    spec = mapping(manifest, "spec")
    pool = mapping(spec, "pool")
    return devices.ResourceSliceSpec(
        driver=text(spec, "driver"),
        pool=text(pool, "name"),
        generation=integer(pool, "generation"),
        slice_count=integer(pool, "resourceSliceCount", 1),
        access=_access(spec),
        devices=tuple(map(_device, entries(spec, "devices"))),
        counters=_counter_sets(spec, "sharedCounters", "name"),
    )


def read_claim(manifest: Json) -> devices.ResourceClaimSpec:
    wanted = mapping(mapping(manifest, "spec"), "devices")
    return devices.ResourceClaimSpec(
        requests=tuple(map(_request, entries(wanted, "requests"))),
        constraints=tuple(
            devices.DeviceConstraint(
                attribute=text(entry, "matchAttribute") or text(entry, "distinctAttribute"),
                must_differ=bool(text(entry, "distinctAttribute")),
                requests=words(entry, "requests"),
            )
            for entry in entries(wanted, "constraints")
        ),
        owner_uid=owner_uid(manifest),
        pod_claim=text(annotations_of(manifest), "resource.kubernetes.io/pod-claim-name") or None,
    )


def read_claim_template(manifest: Json) -> devices.ResourceClaimSpec:
    return read_claim(mapping(manifest, "spec"))


def read_claim_status(manifest: Json) -> devices.ResourceClaimStatus:
    status = mapping(manifest, "status")
    return devices.ResourceClaimStatus(
        allocation=None if status.get("allocation") is None else _allocation(mapping(status, "allocation")),
        reserved_for=tuple(text(consumer, "uid") for consumer in entries(status, "reservedFor")),
        is_deleting=is_deleting(manifest),
    )


def read_pod_claims(namespace: str, spec: Json) -> tuple[devices.PodResourceClaim, ...]:
    def named(entry: Json, key: str) -> str | None:
        name = text(entry, key) or text(mapping(entry, "source"), key)  # `source` until Kubernetes 1.30
        return f"{namespace}/{name}" if name else None

    return tuple(
        devices.PodResourceClaim(
            name=text(entry, "name"),
            claim=named(entry, "resourceClaimName"),
            template=named(entry, "resourceClaimTemplateName"),
        )
        for entry in entries(spec, "resourceClaims")
    )


def read_generated_claims(status: Json) -> dict[str, str]:
    """The claim that was made for each of a pod's templates. It is empty where none was needed."""
    return {text(entry, "name"): text(entry, "resourceClaimName") for entry in entries(status, "resourceClaimStatuses")}


def with_generated(
    claims: tuple[devices.PodResourceClaim, ...], namespace: str, generated: Json
) -> tuple[devices.PodResourceClaim, ...]:
    return tuple(
        each.model_copy(update={"claim": f"{namespace}/{name}" if name else None, "is_needed": bool(name)})
        if each.template and (name := generated.get(each.name)) is not None
        else each
        for each in claims
    )


def _selectors(parent: Json) -> tuple[devices.DeviceSelector, ...]:
    expressions = (text(mapping(entry, "cel"), "expression") for entry in entries(parent, "selectors"))
    return tuple(devices.DeviceSelector(expression=expression) for expression in expressions)


def _access(parent: Json) -> devices.NodeAccess | None:
    access = devices.NodeAccess(
        node=text(parent, "nodeName") or None,
        terms=read_node_terms(parent, "nodeSelector"),
        all_nodes=boolean(parent, "allNodes"),
    )
    return access if access.node or access.terms is not None or access.all_nodes else None


def _device(entry: Json) -> devices.Device:
    device = mapping(entry, "basic") or entry  # `basic` in v1beta1
    attributes, capacity = mappings(device, "attributes"), mappings(device, "capacity")
    return devices.Device(
        name=text(entry, "name"),
        attributes={name: _attribute(value) for name, value in attributes.items() if "version" not in value},
        versions={name: text(value, "version") for name, value in attributes.items() if "version" in value},
        capacity=_values(device, "capacity"),
        capacity_policies={
            name: _capacity_policy(name, policy)
            for name, value in capacity.items()
            if (policy := mapping(value, "requestPolicy"))
        },
        is_shareable=boolean(device, "allowMultipleAllocations"),
        consumes=_counter_sets(device, "consumesCounters", "counterSet"),
        taints=read_taints(device),
        access=_access(device),
        binds_to_node=boolean(device, "bindsToNode"),
        binding_conditions=words(device, "bindingConditions"),
    )


def _attribute(value: Json) -> bool | int | str:
    if "bool" in value:
        return boolean(value, "bool")
    return integer(value, "int") if "int" in value else text(value, "string")


def _capacity_policy(name: str, policy: Json) -> devices.CapacityPolicy:
    def bound(parent: Json, key: str) -> int | None:
        return None if parent.get(key) is None else parse_amount(name, parent[key])

    limits = mapping(policy, "validRange")
    return devices.CapacityPolicy(
        default=bound(policy, "default"),
        valid_values=tuple(parse_amount(name, value) for value in words(policy, "validValues")),
        minimum=bound(limits, "min"),
        maximum=bound(limits, "max"),
        step=bound(limits, "step"),
    )


def _values(parent: Json, key: str) -> Resources:
    return {name: parse_amount(name, text(each, "value", "0")) for name, each in mappings(parent, key).items()}


def _counter_sets(parent: Json, key: str, name_key: str) -> dict[str, Resources]:
    sets = {text(entry, name_key): _values(entry, "counters") for entry in entries(parent, key)}
    return dict(sorted(sets.items()))


def _request(entry: Json) -> devices.DeviceRequest:
    alternatives = tuple(map(_exact_request, entries(entry, "firstAvailable")))
    if alternatives:
        return devices.DeviceRequest(name=text(entry, "name"), first_available=alternatives)
    return _exact_request({**entry, **mapping(entry, "exactly")})  # v1beta1 has no `exactly`


def _exact_request(request: Json) -> devices.DeviceRequest:
    takes_all = choice(request, "allocationMode", "ExactCount", "All") == "All"
    return devices.DeviceRequest(
        name=text(request, "name"),
        device_class=text(request, "deviceClassName"),
        selectors=_selectors(request),
        count=None if takes_all else integer(request, "count") or 1,
        admin_access=boolean(request, "adminAccess"),
        tolerations=read_tolerations(request),
        capacity=amounts(mapping(request, "capacity"), "requests"),
    )


def _allocation(allocation: Json) -> devices.DeviceAllocation:
    allocated = tuple(
        devices.AllocatedDevice(
            request=text(result, "request"),
            driver=text(result, "driver"),
            pool=text(result, "pool"),
            device=text(result, "device"),
            admin_access=boolean(result, "adminAccess"),
            consumed=amounts(result, "consumedCapacity"),
        )
        for result in entries(mapping(allocation, "devices"), "results")
    )
    return devices.DeviceAllocation(devices=allocated, nodes=read_node_terms(allocation, "nodeSelector"))
