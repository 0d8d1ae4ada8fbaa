"""Volcano's dumps of its cache, as the objects that the scheduler held."""

from collections.abc import Iterator
from typing import Any

from lahar.evidence.intake.found import Found, Irrelevant, Object

_FORMAT = "cache dump"
_METADATA = (
    "name", "namespace", "uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "labels", "annotations",
    "ownerReferences",
)  # fmt: skip
_UNBOUND = (1, 2, 4, 8)
"""A task's status when it is Pending, Allocated, Pipelined or Binding."""
_KEYED_BY_USERS = ("minResources", "minTaskMember")


def is_cache_entry(value: dict[str, Any]) -> bool:
    """A NodeInfo, JobInfo or TaskInfo, under the names of their Go fields."""
    return ("Tasks" in value and ("Node" in value or "PodGroup" in value)) or ("Pod" in value and "Resreq" in value)


def cached_objects(entry: dict[str, Any]) -> Iterator[Found]:
    tasks = entry.get("Tasks")
    pods = [_pod(task) for task in tasks.values() if isinstance(task, dict)] if isinstance(tasks, dict) else []
    held = [
        ("Node", "v1", entry.get("Node")),
        ("PodGroup", "scheduling.volcano.sh/v1beta1", _pod_group(entry.get("PodGroup"))),
        *(("Pod", "v1", pod) for pod in [_pod(entry), *pods]),
    ]
    objects: list[Found] = [
        Object({**value, "kind": kind, "apiVersion": version}, _FORMAT)
        for kind, version, value in held
        if isinstance(value, dict) and isinstance(value.get("metadata"), dict)
    ]
    yield from objects or [Irrelevant()]


def _pod(task: dict[str, Any]) -> Any:
    """The scheduler writes each node that it tries into its own copy of the pod, and leaves it there on a rollback."""
    pod = task.get("Pod")
    if task.get("Status") in _UNBOUND and isinstance(pod, dict) and isinstance(spec := pod.get("spec"), dict):
        return {**pod, "spec": {key: value for key, value in spec.items() if key != "nodeName"}}
    return pod


def _pod_group(value: Any) -> Any:
    """The scheduler's own type has no JSON tags in most releases: its metadata is inline, its keys capitalised."""
    if not isinstance(value, dict):
        return None
    group = _with_api_keys({key: member for key, member in value.items() if key in ("Spec", "Status")})
    metadata = (
        value.get("metadata") or value.get("ObjectMeta") or {key: value[key] for key in _METADATA if key in value}
    )
    return {"metadata": metadata, **{key: value[key] for key in ("spec", "status") if key in value}, **group}


def _with_api_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_api_keys(element) for element in value]
    if not isinstance(value, dict):
        return value
    members = {key[:1].lower() + key[1:]: member for key, member in value.items() if member not in (None, "")}
    return {key: member if key in _KEYED_BY_USERS else _with_api_keys(member) for key, member in members.items()}
