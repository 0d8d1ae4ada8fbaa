"""What a pod asks for. Environment, arguments, images and unknown annotations are never read into the result."""

from collections.abc import Mapping

from lahar.domain.instants import SECOND
from lahar.domain.requests import InitContainer, effective_request
from lahar.domain.resources import CPU, MEMORY, Resources, largest, nonzero
from lahar.domain.specs import Owner, PodSpec
from lahar.evidence.kubernetes.constraints import read_constraints
from lahar.evidence.kubernetes.fields import (
    Json,
    Memo,
    entries,
    integer,
    labels,
    lenient_integer,
    mapping,
    optional_integer,
    resources,
    text,
)

KUBE_SCHEDULER = "default-scheduler"
GROUP = "scheduling.k8s.io/group-name"

_QUEUE_KEYS = ("volcano.sh/queue-name", "scheduling.volcano.sh/queue-name")
_ROLE = "volcano.sh/task-spec"
PREEMPTABLE = "volcano.sh/preemptable"
_TASK_PRIORITY = "volcano.sh/task-priority"
_NUMA = "volcano.sh/numa-topology-policy"
_ANNOTATIONS = (GROUP, *_QUEUE_KEYS, _ROLE, PREEMPTABLE, _TASK_PRIORITY, _NUMA)
_GO_TRUE = ("1", "t", "T", "true", "TRUE", "True")
_SCORED_WHEN_UNSET = {CPU: 100, MEMORY: 200 * 2**20}
_SHARED_DEVICES = ("volcano.sh/vgpu-", "volcano.sh/gpu-")


def read_pod_spec(namespace: str, metadata: Json, spec: Json, status: Json, scheduler: str = KUBE_SCHEDULER) -> PodSpec:
    annotations = mapping(metadata, "annotations")
    return _remembered(
        namespace,
        {"labels": metadata.get("labels"), "ownerReferences": metadata.get("ownerReferences")},
        {key: value for key, value in annotations.items() if key in _ANNOTATIONS},
        {**spec, "nodeName": None} if "nodeName" in spec else spec,
        _resizing(status) if "containerStatuses" in status else {},
        scheduler,
    )


def read_owner(metadata: Json, *, must_control: bool = True) -> Owner | None:
    owners = entries(metadata, "ownerReferences")
    controllers = [owner for owner in owners if owner.get("controller") is True]
    if not (owner := next(iter(controllers if must_control else controllers or owners), None)):
        return None
    return Owner(
        kind=text(owner, "kind"),
        name=text(owner, "name"),
        uid=text(owner, "uid"),
        api_group=text(owner, "apiVersion").rpartition("/")[0],
    )


def _pod_spec(namespace: str, metadata: Json, annotations: Json, spec: Json, resizing: Json, scheduler: str) -> PodSpec:
    own_labels = labels(metadata)
    marks = {**own_labels, **{key: text(annotations, key) for key in annotations}}
    request, scoring_request = _requests(spec, resizing)
    group = text(annotations, GROUP)
    return PodSpec(
        request=request,
        scoring_request=scoring_request,
        scheduler_name=text(spec, "schedulerName", scheduler),
        group=f"{namespace}/{group}" if group else None,
        role=marks.get(_ROLE, ""),
        queue=next((marks[key] for key in _QUEUE_KEYS if marks.get(key)), None),
        owner=read_owner(metadata),
        priority=optional_integer(spec, "priority"),
        priority_class=text(spec, "priorityClassName") or None,
        task_priority=lenient_integer(annotations, _TASK_PRIORITY),
        may_preempt=text(spec, "preemptionPolicy") != "Never",
        preemptable=marks.get(PREEMPTABLE, "true") in _GO_TRUE,
        labels=own_labels,
        constraints=read_constraints(spec, own_labels),
        gates=tuple(text(gate, "name") for gate in entries(spec, "schedulingGates")),
        grace_period=min(max(integer(spec, "terminationGracePeriodSeconds", 30), 0), 2**32) * SECOND,
        unmodelled=_unmodelled(spec, annotations, request),
    )


_remembered = Memo(_pod_spec)


def _resizing(status: Json) -> Json:
    """What the kubelet has granted each container, which differs from the spec during an in-place resize."""
    granted = {
        text(container, "name"): {
            "running": mapping(container, "resources").get("requests"),
            "allocated": container.get("allocatedResources"),
        }
        for container in (*entries(status, "containerStatuses"), *entries(status, "initContainerStatuses"))
        if container.get("resources") is not None
    }
    is_infeasible = status.get("resize") == "Infeasible" or any(
        condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in entries(status, "conditions")
    )
    return {"granted": granted, "infeasible": is_infeasible} if granted else {}


def _container_request(container: Json, resizing: Json) -> Resources:
    declared = mapping(container, "resources")
    # The API server lets a limit stand in for a missing request; a manifest has not been through it yet.
    wanted = resources(declared, "limits") | resources(declared, "requests")
    if any(amount < 0 for amount in wanted.values()):
        raise ValueError(f"container {text(container, 'name')!r} requests a negative amount")
    if granted := mapping(mapping(resizing, "granted"), text(container, "name")):
        held = resources(granted, "running"), resources(granted, "allocated")
        return largest(held if resizing["infeasible"] else (wanted, *held))
    return wanted


def _requests(spec: Json, resizing: Json) -> tuple[Resources, Resources | None]:
    containers = [_container_request(container, resizing) for container in entries(spec, "containers")]
    initial = []
    for container in entries(spec, "initContainers"):
        is_sidecar = container.get("restartPolicy") == "Always"
        initial.append(InitContainer(_container_request(container, resizing if is_sidecar else {}), is_sidecar))
    parts = [*containers, *(entry.request for entry in initial)]
    pod_level, overhead = _pod_level(mapping(spec, "resources"), parts), resources(spec, "overhead")
    request = nonzero(effective_request(containers, initial, pod_level, overhead))
    if all(CPU in part and MEMORY in part for part in parts):
        return request, None
    scored = effective_request(
        [{**_SCORED_WHEN_UNSET, **part} for part in containers],
        [InitContainer({**_SCORED_WHEN_UNSET, **entry.request}, entry.is_sidecar) for entry in initial],
        pod_level,
        overhead,
    )
    return request, {name: scored.get(name, 0) for name in (CPU, MEMORY)}


def _pod_level(declared: Json, containers: list[Resources]) -> Resources:
    """A pod-level limit stands in for the request only where no container asks for that resource."""
    limits = resources(declared, "limits")
    unasked = {name: amount for name, amount in limits.items() if not any(name in part for part in containers)}
    return {
        name: amount
        for name, amount in (unasked | resources(declared, "requests")).items()
        if name in (CPU, MEMORY) or name.startswith("hugepages-")
    }


def _unmodelled(spec: Json, annotations: Json, request: Mapping[str, int]) -> tuple[str, ...]:
    claims_volumes = any("persistentVolumeClaim" in entry or "ephemeral" in entry for entry in entries(spec, "volumes"))
    features = {
        "volume claims": claims_volumes,
        "DRA claims": bool(spec.get("resourceClaims")),
        "shared GPUs": any(name.startswith(_SHARED_DEVICES) for name in request),
        "NUMA policy": text(annotations, _NUMA, "none") != "none",
    }
    return tuple(feature for feature, is_used in features.items() if is_used)
