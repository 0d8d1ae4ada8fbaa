"""What a pod asks for. Environment, arguments, images and unknown annotations are never read into the result."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from lahar.domain.controllers import KUBE_SCHEDULER
from lahar.domain.identity import namespace_of
from lahar.domain.instants import SECOND, Duration, parse_duration
from lahar.domain.requests import Container, PodResources
from lahar.domain.resources import CPU, MEMORY, Resources, largest
from lahar.domain.specs import QUEUE_GATE, PodSpec, ScoringStrategy
from lahar.domain.vgpu import is_shared_gpu
from lahar.evidence.kubernetes import devices, storage, vgpu
from lahar.evidence.kubernetes.constraints import read_constraints
from lahar.evidence.kubernetes.fields import (
    GO_TRUE,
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
from lahar.evidence.kubernetes.metadata import read_owner

GROUP = "scheduling.k8s.io/group-name"

_QUEUE_KEYS = ("volcano.sh/queue-name", "scheduling.volcano.sh/queue-name")
_ROLE = "volcano.sh/task-spec"
PREEMPTABLE = "volcano.sh/preemptable"
_TASK_PRIORITY = "volcano.sh/task-priority"
_NUMA = "volcano.sh/numa-topology-policy"
_COOLDOWN = "volcano.sh/cooldown-time"
_STRATEGY = "volcano.sh/resource-strategy-scoring-type"
_STRATEGY_WEIGHTS = "volcano.sh/resource-strategy-weight"
_ANNOTATIONS = vgpu.POD_ANNOTATIONS.union(
    (
        GROUP,
        *_QUEUE_KEYS,
        _ROLE,
        PREEMPTABLE,
        _TASK_PRIORITY,
        _NUMA,
        _COOLDOWN,
        QUEUE_GATE,
        _STRATEGY,
        _STRATEGY_WEIGHTS,
    )
)
_OF_TEMPLATE = (
    "activeDeadlineSeconds", "hostNetwork", "overhead", "preemptionPolicy", "priority", "priorityClassName",
    "resources", "schedulerName", "schedulingGates", "terminationGracePeriodSeconds", "tolerations",
    "topologySpreadConstraints",
)  # fmt: skip
_OF_CONTAINER = ("name", "ports", "resources", "restartPolicy")
_OF_POD = ("affinity", "nodeSelector", "resourceClaims")


def read_pod_spec(namespace: str, metadata: Json, spec: Json, status: Json, scheduler: str = KUBE_SCHEDULER) -> PodSpec:
    """Only the fields that are read are passed on, so pods that differ in others share the result."""
    annotations = {key: value for key, value in mapping(metadata, "annotations").items() if key in _ANNOTATIONS}
    own, shared = _only(spec, _OF_POD), _only(spec, _OF_TEMPLATE)
    own["labels"], own["ownerReferences"] = metadata.get("labels"), metadata.get("ownerReferences")
    own["volumes"] = [
        each for each in entries(spec, "volumes") if "persistentVolumeClaim" in each or "ephemeral" in each
    ]
    for key in ("containers", "initContainers"):
        if key in spec:
            shared[key] = [_only(container, _OF_CONTAINER) for container in entries(spec, key)]
    resizing = _resizing(status) if "containerStatuses" in status else {}
    return _remembered(namespace, own, annotations, shared, resizing, scheduler)


def _only(fields: Json, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: fields[key] for key in keys if key in fields}


def with_claims_named(spec: PodSpec, pod: str, generated: Json) -> PodSpec:
    """What differs between the pods of one template: the claims that are made for each."""
    if not (spec.volumes or spec.resource_claims):
        return spec
    claims = devices.with_generated(spec.resource_claims, namespace_of(pod), generated)
    return spec.model_copy(
        update={"volumes": tuple(each.in_pod(pod) for each in spec.volumes), "resource_claims": claims}
    )


def _pod_spec(namespace: str, own: Json, annotations: Json, shared: Json, resizing: Json, scheduler: str) -> PodSpec:
    """Pods of one template differ in little, and so do the templates of one team. They share what is the same."""
    own_labels, group = labels(own), text(annotations, GROUP)
    marks = {key: value for key, value in own_labels.items() if key in _ANNOTATIONS}
    template = _remembered_template(marks, {**annotations, GROUP: None}, shared, resizing, scheduler)
    fields: dict[str, object] = {"labels": own_labels, "owner": read_owner(own)}
    if group:
        fields["group"] = f"{namespace}/{group}"
    if "affinity" in own or "nodeSelector" in own:
        fields["constraints"] = read_constraints({**shared, **own}, own_labels)
    if own["volumes"]:
        fields["volumes"] = storage.read_pod_volumes(namespace, own)
    if "resourceClaims" in own:
        fields["resource_claims"] = devices.read_pod_claims(namespace, own)
    return template.model_copy(update=fields)


def _template(own_labels: Json, annotations: Json, spec: Json, resizing: Json, scheduler: str) -> PodSpec:
    marks = {**own_labels, **{key: text(annotations, key) for key in annotations}}
    given = _resources(spec, resizing)
    request = given.request()
    return PodSpec(
        request=request,
        scoring_request=given.scoring_request(),
        scheduler_name=text(spec, "schedulerName", scheduler),
        role=marks.get(_ROLE, ""),
        queue=next((marks[key] for key in _QUEUE_KEYS if marks.get(key)), None),
        priority=optional_integer(spec, "priority"),
        priority_class=text(spec, "priorityClassName") or None,
        task_priority=lenient_integer(annotations, _TASK_PRIORITY),
        may_preempt=text(spec, "preemptionPolicy") != "Never",
        preemptable=marks.get(PREEMPTABLE, "true") in GO_TRUE,
        constraints=read_constraints(spec, {}),
        group=None,
        owner=None,
        labels={},
        gates=tuple(text(gate, "name") for gate in entries(spec, "schedulingGates")),
        grace_period=min(max(integer(spec, "terminationGracePeriodSeconds", 30), 0), 2**32) * SECOND,
        unmodelled=_unmodelled(spec, annotations, request),
        resources=None if _is_one_plain_container(given) else given,
        vgpu_options=vgpu.read_options(annotations),
        vgpu_assignment=vgpu.read_assignment(annotations),
        cooldown=_cooldown(own_labels if _COOLDOWN in own_labels else annotations),
        uses_queue_gate=text(annotations, QUEUE_GATE) == "true",
        scoring_strategy=_scoring_strategy(annotations),
        deadline=read_deadline(spec),
    )


def read_deadline(spec: Json) -> Duration | None:
    seconds = optional_integer(spec, "activeDeadlineSeconds")
    return min(seconds, 2**32) * SECOND if seconds and seconds > 0 else None


_remembered, _remembered_template = Memo(_pod_spec), Memo(_template)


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
    if not granted:
        return {}
    is_infeasible = status.get("resize") == "Infeasible" or any(
        condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in entries(status, "conditions")
    )
    return {"granted": granted, "infeasible": is_infeasible}


def _container(container: Json, resizing: Json, *, is_sidecar: bool = False) -> Container:
    declared = mapping(container, "resources")
    limits = resources(declared, "limits")
    # The API server lets a limit stand in for a missing request; a manifest has not been through it yet.
    wanted = counted = dict(sorted((limits | resources(declared, "requests")).items()))
    if any(amount < 0 for amount in wanted.values()):
        raise ValueError(f"container {text(container, 'name')!r} requests a negative amount")
    if granted := mapping(mapping(resizing, "granted"), text(container, "name")):
        held = resources(granted, "running"), resources(granted, "allocated")
        counted = largest(held if resizing["infeasible"] else (wanted, *held))
    return Container(
        requests=wanted,
        shared_gpu_limits={name: amount for name, amount in wanted.items() if is_shared_gpu(name)},
        resized=None if counted == wanted else counted,
        is_sidecar=is_sidecar,
    )


def _resources(spec: Json, resizing: Json) -> PodResources:
    containers = tuple(_container(container, resizing) for container in entries(spec, "containers"))
    initial = tuple(
        _container(each, resizing, is_sidecar=True) if each.get("restartPolicy") == "Always" else _container(each, {})
        for each in entries(spec, "initContainers")
    )
    return PodResources(
        containers=containers,
        init_containers=initial,
        pod_level=_pod_level(mapping(spec, "resources"), [each.requests for each in (*containers, *initial)]),
        overhead=resources(spec, "overhead"),
    )


def _is_one_plain_container(given: PodResources) -> bool:
    """Then the pod's request says all that there is to say, and the log is spared the repetition."""
    if len(given.containers) != 1 or given.init_containers or given.pod_level or given.overhead:
        return False
    return not given.containers[0].shared_gpu_limits and given.containers[0].resized is None


def _pod_level(declared: Json, containers: list[Resources]) -> Resources:
    """A pod-level limit stands in for the request only where no container asks for that resource."""
    limits = resources(declared, "limits")
    unasked = {name: amount for name, amount in limits.items() if not any(name in part for part in containers)}
    return {
        name: amount
        for name, amount in sorted((unasked | resources(declared, "requests")).items())
        if name in (CPU, MEMORY) or name.startswith("hugepages-")
    }


def _cooldown(marks: Json) -> Duration | None:
    """As in Volcano, a value that is not a duration is ignored."""
    try:
        return parse_duration(text(marks, _COOLDOWN)) if _COOLDOWN in marks else None
    except ValueError:
        return None


def _scoring_strategy(annotations: Json) -> ScoringStrategy | None:
    if not (strategy := text(annotations, _STRATEGY)):
        return None
    try:
        weights = TypeAdapter(dict[str, int]).validate_json(text(annotations, _STRATEGY_WEIGHTS), strict=True)
    except ValidationError:
        return ScoringStrategy(type=strategy)
    return ScoringStrategy(type=strategy, weights=dict(sorted(weights.items())))


def _unmodelled(spec: Json, annotations: Json, request: Resources) -> tuple[str, ...]:
    features = {
        "shared GPUs": any(name.startswith("volcano.sh/gpu-") for name in request),
        "MIG": text(annotations, vgpu.MODE) == "mig",
        "NUMA policy": text(annotations, _NUMA, "none") != "none",
    }
    return tuple(feature for feature, is_used in features.items() if is_used)
