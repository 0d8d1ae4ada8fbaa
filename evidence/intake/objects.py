"""Kubernetes objects, Lists, watch events and scheduler configs among parsed values."""

import re
from collections.abc import Iterator
from typing import Any

from lahar.domain.kinds import KIND_NAMED
from lahar.evidence.intake.audit_schemas import audit_event, is_audit_event
from lahar.evidence.intake.found import Found, Irrelevant, Object, Unclear
from lahar.evidence.intake.kinds import misspelt_kind

_WATCH_TYPES = ("ADDED", "MODIFIED", "DELETED")
_ACTION = re.compile(r"(?:^|,) *(?:enqueue|allocate|backfill|preempt|reclaim|shuffle) *(?:,|$)")
_CONFIG_KEY = ".conf"


def is_list(value: dict[str, Any]) -> bool:
    kind = value.get("kind")
    return "items" in value and (kind.endswith("List") if isinstance(kind, str) else "apiVersion" in value)


def is_object(value: dict[str, Any]) -> bool:
    """Whether `objects_in` can say what this is."""
    if isinstance(value.get("kind"), str):
        return "metadata" in value or "spec" in value or ("apiVersion" in value and "name" not in value)
    return _is_watch_event(value) or _is_config(value) or "involvedObject" in value or _is_config_map_data(value)


def objects_in(value: dict[str, Any]) -> Iterator[Found]:
    if is_list(value):
        items = value["items"] if isinstance(value["items"], list) else []
        if not items:
            yield _empty_list(value)
        for item in items:
            yield from item_of(value, item)
    elif _is_watch_event(value):
        if value["type"] not in _WATCH_TYPES:
            yield Irrelevant()
            return
        for found in objects_in(value["object"]):
            yield Object(found.value, "watch", value["type"]) if isinstance(found, Object) else found
    else:
        yield _single(value)


def item_of(listing: dict[str, Any], item: Any, *, complete: bool = True) -> Iterator[Found]:
    """One item of a List. The API server leaves the kind off the items of a PodList."""
    if not isinstance(item, dict):
        yield Unclear("an item of the List is not an object")
    elif is_audit_event(item):
        yield audit_event(item)
    elif is_list(item):
        yield from objects_in(item)
    else:
        if "kind" not in item and (kind := str(listing.get("kind", "")).removesuffix("List")):
            item = {"kind": kind, **{key: listing[key] for key in ("apiVersion",) if key in listing}, **item}
        found, is_whole = _single(item), complete and not _is_page(listing)
        yield Object(found.value, found.format, None, True) if is_whole and isinstance(found, Object) else found


def messages_in(value: Any) -> Iterator[str]:
    """Those of a status, its state and its conditions."""
    if isinstance(value, list):
        yield from (message for element in value for message in messages_in(element))
    elif isinstance(value, dict):
        if isinstance(message := value.get("message"), str):
            yield message
        yield from messages_in([value[key] for key in ("status", "state", "conditions") if key in value])


def _empty_list(listing: dict[str, Any]) -> Found:
    """One that names its kind shows that the cluster has no such object."""
    names_kind = str(listing.get("kind")).removesuffix("List") in KIND_NAMED
    return Object(listing, listed=True) if names_kind and not _is_page(listing) else Irrelevant()


def _is_page(listing: dict[str, Any]) -> bool:
    metadata = listing.get("metadata")
    return isinstance(metadata, dict) and bool(metadata.get("continue"))


def _single(value: dict[str, Any]) -> Found:
    kind, metadata = value.get("kind"), value.get("metadata", {})
    if kind is None and "involvedObject" in value:
        return _single({**value, "kind": "Event", "apiVersion": "v1"})
    if kind is None and _is_config(value):
        return Object(value, "config")
    if kind is None and _is_config_map_data(value):
        data = value.get("data", value)
        return Object(
            {"kind": "ConfigMap", "metadata": {"name": "volcano-scheduler-configmap"}, "data": data}, "config"
        )
    if kind is None and all(key.endswith(_CONFIG_KEY) and text is None for key, text in value.items()):
        return Irrelevant()
    if not isinstance(kind, str):
        return Unclear("a fragment that does not say what kind of object it is", value)
    if (meant := misspelt_kind(kind)) is not None:
        return Unclear(f"its kind is misspelt: Kubernetes only knows it as {meant}")
    if kind == "Status":
        return Irrelevant()
    if not isinstance(metadata, dict):
        return Unclear(f"the {kind} has nothing under metadata: its indentation may be lost")
    return Object(value if "metadata" in value else {**value, "metadata": {}})


def _is_watch_event(value: dict[str, Any]) -> bool:
    return value.get("type") in (*_WATCH_TYPES, "BOOKMARK", "ERROR") and isinstance(value.get("object"), dict)


def _is_config(value: dict[str, Any]) -> bool:
    actions = value.get("actions")
    if "tiers" in value:
        return "actions" in value or isinstance(value["tiers"], list)
    return isinstance(actions, str) and _ACTION.search(actions) is not None


def _is_config_map_data(value: dict[str, Any]) -> bool:
    data = value.get("data", value)
    return isinstance(data, dict) and any(
        key.endswith(_CONFIG_KEY) and isinstance(text, str) and "actions" in text for key, text in data.items()
    )
