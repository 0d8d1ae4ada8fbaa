"""What a patch sets, for an audit log that shows requests and not their results."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lahar.domain.identity import Kind
from lahar.evidence.kubernetes.fields import Json, mapping
from lahar.evidence.kubernetes.objects import Version, read_object

_REPLACED: dict[Kind, dict[tuple[str, ...], str]] = {
    "node": {("spec", "unschedulable"): "cordoned", ("spec", "taints"): "taints"},
    "queue": {("spec", field): field for field in ("weight", "priority", "reclaimable", "parent")},
    "podgroup": {
        ("spec", "minMember"): "min_member",
        ("spec", "queue"): "queue",
        ("spec", "priorityClassName"): "priority_class",
    },
}
_MERGED: dict[Kind, dict[tuple[str, ...], str]] = {
    "node": {("metadata", "labels"): "labels", ("status", "allocatable"): "allocatable"},
    "queue": {
        ("spec", "capability"): "capability",
        ("spec", "deserved"): "deserved",
        ("spec", "guarantee", "resource"): "guarantee",
    },
    "podgroup": {("spec", "minResources"): "min_resources"},
}
_ABSENT = object()


class Patch(NamedTuple):
    """By the names of the domain's spec. In a merged mapping, None removes the key."""

    replaced: Mapping[str, Any]
    merged: Mapping[str, Mapping[str, Any]]
    status: Any = None

    def applied_to(self, known: Version) -> Version:
        """`known` holds the spec so far, which stays unknown if it was."""
        spec = known.spec
        if spec is not None:
            fields = dict(self.replaced)
            for field, changes in self.merged.items():
                if (before := getattr(spec, field)) is not None:
                    both = sorted({**before, **changes}.items())
                    fields[field] = {key: value for key, value in both if value is not None}
            spec = spec.model_copy(update=fields)
        return known._replace(spec=spec, status=self.status, partial=known.kind == "pod")


def read_patch(kind: Kind, body: object) -> Patch | None:
    """A merge patch, an applied configuration or a JSON patch. None when it sets nothing that we model."""
    patch = _from_operations(body) if isinstance(body, list) else body
    if not isinstance(patch, dict):
        return None
    whole = _without_nulls(patch)
    manifest = {**whole, "metadata": {**mapping(whole, "metadata"), "name": "patched"}}
    version = read_object(manifest, kind, partial=kind == "pod") if kind != "podgroup" else _group(manifest)
    if version is None:
        return None
    replaced = {
        field: getattr(version.spec, field)
        for path, field in _REPLACED.get(kind, {}).items()
        if _at(patch, path) is not _ABSENT
    }
    if kind == "node" and _sets_readiness(whole):
        replaced["ready"] = version.spec.ready
    merged = {
        field: {key: (getattr(version.spec, field) or {}).get(key) for key in keys}
        for path, field in _MERGED.get(kind, {}).items()
        if isinstance(keys := _at(patch, path), dict)
    }
    status = version.status if mapping(whole, "status") else None
    if kind == "podgroup" and status and not status.phase:
        status = None
    return Patch(replaced, merged, status) if replaced or merged or status else None


def _group(manifest: Json) -> Version | None:
    return read_object({"spec": {}, **manifest}, "podgroup")


def _sets_readiness(patch: Json) -> bool:
    conditions = mapping(patch, "status").get("conditions") or ()
    return any(entry.get("type") == "Ready" and "status" in entry for entry in conditions)


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        if not isinstance(value, dict) or key not in value:
            return _ABSENT
        value = value[key]
    return value


def _without_nulls(value: Json) -> dict[str, Any]:
    return {
        key: _without_nulls(inner) if isinstance(inner, dict) else inner
        for key, inner in value.items()
        if inner is not None and not key.startswith("$")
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
