"""kubectl's names for kinds, and partial objects of those kinds."""

import unicodedata
from typing import Any

from lahar.evidence.intake.found import Object

UNKNOWN_TIME = "unknown"
"""The deletionTimestamp of a pod that is only known to be terminating."""

GROUP_ANNOTATION = "scheduling.k8s.io/group-name"

_API_VERSIONS = {
    "Pod": "v1",
    "Node": "v1",
    "Event": "v1",
    "PodGroup": "scheduling.volcano.sh/v1beta1",
    "Queue": "scheduling.volcano.sh/v1beta1",
    "Job": "batch.volcano.sh/v1alpha1",
    "PriorityClass": "scheduling.k8s.io/v1",
}
_NAMES = {
    "Pod": ("pod", "pods", "po"),
    "Node": ("node", "nodes", "no"),
    "Event": ("event", "events", "ev"),
    "PodGroup": ("podgroup", "podgroups", "pg", "podgroup-v1beta1"),
    "Queue": ("queue", "queues", "q", "queue-v1beta1"),
    "Job": ("vcjob", "vcjobs", "vj"),
    "PriorityClass": ("priorityclass", "priorityclasses", "pc"),
}


def kind_called(word: str) -> str | None:
    name, _, group = word.lower().partition(".")
    if name in ("job", "jobs"):
        return "Job" if "volcano" in group else None
    kind = next((kind for kind, names in _NAMES.items() if name in names), None)
    return None if kind in ("PodGroup", "Queue") and group and "volcano" not in group else kind


def misspelt_kind(kind: str) -> str | None:
    """The kind that was meant, if this differs from one only in case, width or punctuation."""
    if kind in _API_VERSIONS:
        return None
    letters = "".join(filter(str.isalpha, unicodedata.normalize("NFKC", kind[:40]))).lower()
    return next((known for known in _API_VERSIONS if known.lower() == letters), None)


def partial_object(format_name: str, kind: str, metadata: dict[str, Any], **fields: Any) -> Object:
    """Whatever is None or empty was not shown, and is left out."""
    value = {"apiVersion": _API_VERSIONS.get(kind), "kind": kind, **fields}
    return Object({**shown(value), "metadata": shown(metadata)}, format_name, partial=True)


def shown(fields: dict[str, Any]) -> dict[str, Any]:
    members = {
        key: shown(value) if isinstance(value, dict) and key != "labels" else value for key, value in fields.items()
    }
    return {key: value for key, value in members.items() if value not in (None, "", {}, [])}


def number(text: str | None) -> int | None:
    digits = (text or "").removeprefix("-")
    return int(text or "") if digits.isascii() and digits.isdigit() and len(digits) < 19 else None
