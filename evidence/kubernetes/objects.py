"""One version of a Kubernetes object, reduced to what Lahar models."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from lahar.domain.controllers import KUBE_SCHEDULER
from lahar.domain.identity import Kind, namespace_of
from lahar.domain.instants import Instant
from lahar.domain.kinds import KIND_NAMED, KINDS, NAMESPACED
from lahar.domain.specs import VOLCANO
from lahar.domain.value import Value
from lahar.evidence.kubernetes import devices, limits, nodes, storage, topology, volcano
from lahar.evidence.kubernetes.fields import Json, entries, instant, latest, lenient_integer, mapping, text
from lahar.evidence.kubernetes.pod_specs import GROUP, read_pod_spec, with_claims_named
from lahar.evidence.kubernetes.pod_states import read_pod_state

_GROUPS = {kind: row.groups for kind, row in KINDS.items()}


class Version(NamedTuple):
    kind: Kind
    name: str
    uid: str | None = None
    resource_version: int | None = None
    created_at: Instant | None = None
    spec: Any = None
    """The kind's spec from the domain, or None when the record does not show it."""
    status: Any = None
    """A PodState or the kind's status from the domain, or None."""
    shown_at: Instant | None = None
    """The latest time in the object: this version was not written before it."""
    partial: bool = False
    is_patched: bool = False
    """Its spec is the known one with a patch applied, so it is whole even where the status is partial."""


def kind_of(manifest: Json) -> Kind | None:
    """None for what Lahar does not model, such as a Service or Kubernetes' own Job."""
    name, api_version = manifest.get("kind"), manifest.get("apiVersion")
    if not isinstance(name, str) or (kind := KIND_NAMED.get(name)) is None:
        return None
    if isinstance(api_version, str) and api_version:
        return kind if api_version.rpartition("/")[0] in _GROUPS[kind] else None
    spec = manifest.get("spec")
    return None if kind == "vcjob" and isinstance(spec, dict) and "template" in spec else kind


def kind_listed(listing: Json) -> Kind | None:
    """Of the API server's own list, such as a PodList. The List that kubectl prints names no kind."""
    name = listing.get("kind")
    if not (isinstance(name, str) and name.endswith("List") and listing.get("apiVersion")):
        return None
    return kind_of({"kind": name.removesuffix("List"), "apiVersion": listing["apiVersion"]})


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
        name = qualified(kind, text(metadata, "namespace"), bare)
        spec, status, shown_at = _READERS[kind](manifest, metadata, name, partial)
        created_at = instant(metadata, "creationTimestamp")
        uid, resource_version = text(metadata, "uid") or None, lenient_integer(metadata, "resourceVersion")
    except ValueError as error:
        raise ValueError(f"{kind} {name}".strip() + f": {error}") from None
    shown_at = latest(created_at, shown_at)
    return Version(kind, name, uid, resource_version, created_at, spec, status, shown_at, partial)


def last_written(manifest: Json) -> Instant | None:
    """By `managedFields`, which kubectl leaves out unless asked."""
    return latest(*[instant(entry, "time") for entry in entries(mapping(manifest, "metadata"), "managedFields")])


_Reading: TypeAlias = tuple[Any, Any, Instant | None]
"""The spec, the status, and the latest time in them."""

_Reader: TypeAlias = Callable[[Json, Json, str, bool], _Reading]


def _pod(manifest: Json, metadata: Json, name: str, partial: bool) -> _Reading:
    spec, status = mapping(manifest, "spec"), mapping(manifest, "status")
    state = read_pod_state(metadata, spec, status, partial=partial)
    if not spec.get("containers"):
        # Every pod has a container, so this is an excerpt, and its request is unknown.
        return None, state, state.shown_at
    scheduler = VOLCANO if partial and GROUP in mapping(metadata, "annotations") else KUBE_SCHEDULER
    pod = read_pod_spec(namespace_of(name), metadata, spec, status, scheduler)
    generated = devices.read_generated_claims(status) if pod.resource_claims else {}
    return with_claims_named(pod, name, generated), state, state.shown_at


def _group(manifest: Json, metadata: Json, name: str, partial: bool) -> _Reading:
    spec, status = mapping(manifest, "spec"), mapping(manifest, "status")
    is_shown = ("queue" in spec and "minMember" in spec) if partial else ("spec" in manifest or not status)
    shown_at = latest(*(instant(entry, "lastTransitionTime") for entry in entries(status, "conditions")))
    return volcano.read_group_spec(metadata, spec) if is_shown else None, volcano.read_group_status(status), shown_at


def _queue(manifest: Json, metadata: Json, name: str, partial: bool) -> _Reading:
    spec, status = mapping(manifest, "spec"), mapping(manifest, "status")
    return (
        volcano.read_queue_spec(metadata, spec) if "weight" in spec or not partial else None,
        volcano.read_queue_status(status) if status else None,
        None,
    )


def _job(manifest: Json, metadata: Json, name: str, partial: bool) -> _Reading:
    spec, status = mapping(manifest, "spec"), mapping(manifest, "status")
    return (
        volcano.read_job_spec(namespace_of(name), metadata, spec) if spec.get("tasks") else None,
        volcano.read_job_status(status),
        instant(mapping(status, "state"), "lastTransitionTime"),
    )


def _node(manifest: Json, metadata: Json, name: str, partial: bool) -> _Reading:
    ready = nodes.ready_condition(manifest)
    shown_at = latest(instant(ready, "lastHeartbeatTime"), instant(ready, "lastTransitionTime"))
    return nodes.read_node(manifest), None, shown_at


def _plain(
    spec: Callable[[Json], Value],
    status: Callable[[Json], Value | None] | None = None,
    *,
    shown_by: str = "spec",
    is_status_printed: bool = False,
) -> _Reader:
    """For a kind that holds no times of its own. A record without the field `shown_by` only names the object.

    So does a table or a description, except where it prints the whole status.
    """

    def read(manifest: Json, metadata: Json, name: str, partial: bool) -> _Reading:
        is_whole = not partial and manifest.get(shown_by) is not None
        shows_status = is_whole or (is_status_printed and "status" in manifest)
        return spec(manifest) if is_whole else None, status(manifest) if status and shows_status else None, None

    return read


def _priority_class(manifest: Json, metadata: Json, name: str, partial: bool) -> _Reading:
    return None if partial and "value" not in manifest else limits.read_priority_class(manifest), None, None


def _budget(manifest: Json, metadata: Json, name: str, partial: bool) -> _Reading:
    return None if partial else limits.read_budget(manifest), None, None


_READERS: dict[Kind, _Reader] = {
    "pod": _pod,
    "podgroup": _group,
    "queue": _queue,
    "vcjob": _job,
    "node": _node,
    "priorityclass": _priority_class,
    "pdb": _budget,
    "resourcequota": _plain(limits.read_quota, limits.read_quota_status, is_status_printed=True),
    "hypernode": _plain(topology.read_hypernode),
    "pvc": _plain(storage.read_claim, storage.read_claim_status, is_status_printed=True),
    "pv": _plain(storage.read_volume, storage.read_volume_status),
    "storageclass": _plain(storage.read_storage_class, shown_by="provisioner"),
    "csinode": _plain(storage.read_csi_node),
    "csidriver": _plain(storage.read_csi_driver),
    "csistoragecapacity": _plain(storage.read_storage_capacity, shown_by="storageClassName"),
    "deviceclass": _plain(devices.read_device_class),
    "resourceslice": _plain(devices.read_slice),
    "resourceclaim": _plain(devices.read_claim, devices.read_claim_status),
    "resourceclaimtemplate": _plain(devices.read_claim_template),
}
