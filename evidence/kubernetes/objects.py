"""One version of a Kubernetes object, reduced to what Lahar models."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from lahar.domain.constraints import Taint
from lahar.domain.identity import NAMESPACED, Kind
from lahar.domain.instants import Instant
from lahar.domain.specs import VOLCANO, BudgetSpec, NodeSpec, PriorityClassSpec
from lahar.evidence.kubernetes import volcano
from lahar.evidence.kubernetes.constraints import read_selector
from lahar.evidence.kubernetes.fields import (
    Json,
    Memo,
    boolean,
    entries,
    instant,
    integer,
    labels,
    latest,
    lenient_integer,
    mapping,
    resources,
    text,
)
from lahar.evidence.kubernetes.pod_specs import GROUP, KUBE_SCHEDULER, read_pod_spec
from lahar.evidence.kubernetes.pod_states import read_pod_state

_BATCH_GROUPS = ("scheduling.volcano.sh", "scheduling.incubator.k8s.io", "scheduling.sigs.dev")

KINDS: dict[str, tuple[Kind, str, tuple[str, ...]]] = {
    "Pod": ("pod", "pods", ("",)),
    "Node": ("node", "nodes", ("",)),
    "PodGroup": ("podgroup", "podgroups", _BATCH_GROUPS),
    "Queue": ("queue", "queues", _BATCH_GROUPS),
    "Job": ("vcjob", "jobs", ("batch.volcano.sh",)),
    "PriorityClass": ("priorityclass", "priorityclasses", ("scheduling.k8s.io",)),
    "PodDisruptionBudget": ("pdb", "poddisruptionbudgets", ("policy",)),
}
"""For each Kubernetes kind: ours, its resource, and its API groups. Other projects use the same kind names."""


class Version(NamedTuple):
    kind: Kind
    name: str
    uid: str | None = None
    resource_version: int | None = None
    created_at: Instant | None = None
    spec: Any = None
    """The kind's spec from `domain.specs`, or None when the record does not show it."""
    status: Any = None
    """A PodState, PodGroupStatus, QueueStatus or JobStatus, or None."""
    shown_at: Instant | None = None
    """The latest time in the object: this version was not written before it."""
    partial: bool = False


def kind_of(manifest: Json) -> Kind | None:
    """None for what Lahar does not model, such as a Service or Kubernetes' own Job."""
    name, api_version = manifest.get("kind"), manifest.get("apiVersion")
    if not isinstance(name, str) or name not in KINDS:
        return None
    kind, _, groups = KINDS[name]
    if isinstance(api_version, str) and api_version:
        return kind if api_version.rpartition("/")[0] in groups else None
    spec = manifest.get("spec")
    return None if kind == "vcjob" and isinstance(spec, dict) and "template" in spec else kind


def qualified(kind: Kind, namespace: str, name: str) -> str:
    return f"{namespace or 'default'}/{name}" if kind in NAMESPACED else name


def read_object(manifest: Json, kind: Kind | None = None, *, partial: bool = False) -> Version | None:
    """None for a kind that Lahar does not model. Raises ValueError, naming the object and the field.

    Pass `kind` for the items of an API server's list, which carry none.
    """
    if (kind := kind or kind_of(manifest)) is None:
        return None
    name = ""
    try:
        metadata = mapping(manifest, "metadata")
        if not (bare := text(metadata, "name") or text(metadata, "generateName")):
            raise ValueError("metadata.name is missing")
        namespace = text(metadata, "namespace", "default")
        name = qualified(kind, namespace, bare)
        spec, status, shown_at = _READERS[kind](manifest, metadata, namespace, partial)
        created_at = instant(metadata, "creationTimestamp")
        uid, resource_version = text(metadata, "uid") or None, lenient_integer(metadata, "resourceVersion")
    except ValueError as error:
        raise ValueError(f"{kind} {name}".strip() + f": {error}") from None
    shown_at = max(created_at or 0, shown_at or 0) or None
    return Version(kind, name, uid, resource_version, created_at, spec, status, shown_at, partial)


def last_written(manifest: Json) -> Instant | None:
    """By `managedFields`, which kubectl leaves out unless asked."""
    return latest(*(instant(entry, "time") for entry in entries(mapping(manifest, "metadata"), "managedFields")))


_Reading: TypeAlias = tuple[Any, Any, Instant | None]


def _pod(manifest: Json, metadata: Json, namespace: str, partial: bool) -> _Reading:
    spec, status = mapping(manifest, "spec"), mapping(manifest, "status")
    state = read_pod_state(metadata, spec, status, partial=partial)
    if not spec.get("containers"):
        # Every pod has a container, so this is an excerpt, and its request is unknown.
        return None, state, state.shown_at
    scheduler = VOLCANO if partial and GROUP in mapping(metadata, "annotations") else KUBE_SCHEDULER
    return read_pod_spec(namespace, metadata, spec, status, scheduler), state, state.shown_at


def _group(manifest: Json, metadata: Json, namespace: str, partial: bool) -> _Reading:
    spec, status = mapping(manifest, "spec"), mapping(manifest, "status")
    is_shown = ("queue" in spec and "minMember" in spec) if partial else ("spec" in manifest or not status)
    shown_at = latest(*(instant(entry, "lastTransitionTime") for entry in entries(status, "conditions")))
    return volcano.read_group_spec(metadata, spec) if is_shown else None, volcano.read_group_status(status), shown_at


def _queue(manifest: Json, metadata: Json, namespace: str, partial: bool) -> _Reading:
    spec, status = mapping(manifest, "spec"), mapping(manifest, "status")
    return (
        volcano.read_queue_spec(spec) if "weight" in spec or not partial else None,
        volcano.read_queue_status(status) if status else None,
        None,
    )


def _job(manifest: Json, metadata: Json, namespace: str, partial: bool) -> _Reading:
    spec, status = mapping(manifest, "spec"), mapping(manifest, "status")
    return (
        volcano.read_job_spec(namespace, metadata, spec) if spec.get("tasks") else None,
        volcano.read_job_status(status),
        instant(mapping(status, "state"), "lastTransitionTime"),
    )


def _node(manifest: Json, metadata: Json, namespace: str, partial: bool) -> _Reading:
    spec, status = mapping(manifest, "spec"), mapping(manifest, "status")
    ready = next((entry for entry in entries(status, "conditions") if entry.get("type") == "Ready"), {})
    capacity, allocatable = (_sizes({size: status.get(size) or None}, size) for size in ("capacity", "allocatable"))
    devices = (name for name in capacity if "/" in name and name in allocatable)
    node = NodeSpec(
        allocatable=allocatable or capacity or None,
        unhealthy={name: gap for name in devices if (gap := capacity[name] - allocatable[name]) > 0},
        labels=labels(metadata),
        taints=tuple(
            Taint(key=text(taint, "key"), value=text(taint, "value"), effect=text(taint, "effect", "NoSchedule"))
            for taint in entries(spec, "taints")
        ),
        cordoned=boolean(spec, "unschedulable"),
        ready=text(ready, "status", "True").lower() == "true",
    )
    return node, None, latest(instant(ready, "lastHeartbeatTime"), instant(ready, "lastTransitionTime"))


def _priority_class(manifest: Json, metadata: Json, namespace: str, partial: bool) -> _Reading:
    spec = PriorityClassSpec(
        value=integer(manifest, "value"),
        global_default=boolean(manifest, "globalDefault"),
        may_preempt=text(manifest, "preemptionPolicy") != "Never",
    )
    return None if partial and "value" not in manifest else spec, None, None


def _budget(manifest: Json, metadata: Json, namespace: str, partial: bool) -> _Reading:
    status = mapping(manifest, "status")
    spec = BudgetSpec(
        selector=read_selector(mapping(manifest, "spec"), "selector"),
        disruptions_allowed=integer(status, "disruptionsAllowed"),
        disrupted_pods=tuple(labels(status, "disruptedPods")),
    )
    return None if partial else spec, None, None


_sizes = Memo(resources)

_READERS: dict[Kind, Callable[[Json, Json, str, bool], _Reading]] = {
    "pod": _pod,
    "podgroup": _group,
    "queue": _queue,
    "vcjob": _job,
    "node": _node,
    "priorityclass": _priority_class,
    "pdb": _budget,
}
