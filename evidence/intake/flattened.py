"""An audit event or a log entry that an export spread over dotted keys, put together again."""

from typing import Any

from lahar.evidence.intake import limits
from lahar.evidence.intake.json_values import load_json

_KEYED_BY_USERS = frozenset(
    ("labels", "annotations", "requests", "limits", "allocatable", "capacity", "capability", "deserved", "allocated",
     "minResources", "nodeSelector", "matchLabels", "data", "fieldsV1")
)  # fmt: skip
_ALWAYS_TEXT = frozenset(
    ("name", "namespace", "resourceVersion", "uid", "queue", "status", "id", "insertId", "nodeName")
)
_DOTTED_KEYS = (".auditID", "protoPayload.methodName", "objectRef.resource", "sourceLocation.file")


def is_flattened(cells: dict[str, Any]) -> bool:
    return any(key.endswith(_DOTTED_KEYS) for key in cells)


def unflattened(cells: dict[str, Any]) -> dict[str, Any]:
    root: dict[str, Any] = {}
    for key, cell in cells.items():
        branch, parent = root, ""
        for _ in range(limits.NESTING // 2):
            if "." not in key or parent in _KEYED_BY_USERS:
                break
            parent, _dot, key = key.partition(".")
            if not isinstance(branch.get(parent), dict):
                branch[parent] = {}
            branch = branch[parent]
        branch[key] = cell if parent in _KEYED_BY_USERS or key in _ALWAYS_TEXT else _typed(cell)
    return root


def _typed(cell: Any) -> Any:
    try:
        return load_json(cell) if isinstance(cell, str) else cell
    except ValueError:
        return cell
