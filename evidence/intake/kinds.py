"""kubectl's names for kinds, and partial objects of those kinds."""

import unicodedata
from typing import Any

from lahar.domain.kinds import KINDS, SPELLINGS
from lahar.evidence.intake.found import Object

UNKNOWN_TIME = "unknown"
"""The deletionTimestamp of a pod that is only known to be terminating."""

GROUP_ANNOTATION = "scheduling.k8s.io/group-name"

_API_VERSIONS = {"Event": "v1"} | {row.name: row.api_version for row in KINDS.values()}
_EVENT_NAMES = ("event", "events", "ev")


def kind_called(word: str) -> str | None:
    """The kind that kubectl takes this word for, as a manifest spells it."""
    name, _, group = word.lower().partition(".")
    if name in _EVENT_NAMES:
        return "Event"
    if (kind := SPELLINGS.get(name)) is None:
        return None
    needs_volcano = name in ("job", "jobs") or (group and kind in ("podgroup", "queue"))
    return None if needs_volcano and "volcano" not in group else KINDS[kind].name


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


def volume_claim_fields(status: str, volume: str | None) -> dict[str, Any]:
    """kubectl prints Terminating in place of the phase."""
    return {
        "spec": {"volumeName": volume},
        "status": {"phase": status if status in ("Pending", "Bound", "Lost") else None},
    }


def shown(fields: dict[str, Any]) -> dict[str, Any]:
    members = {
        key: shown(value) if isinstance(value, dict) and key != "labels" else value for key, value in fields.items()
    }
    return {key: value for key, value in members.items() if value not in (None, "", {}, [])}


def number(text: str | None) -> int | None:
    digits = (text or "").removeprefix("-")
    return int(text or "") if digits.isascii() and digits.isdigit() and len(digits) < 19 else None
