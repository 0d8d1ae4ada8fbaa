"""A row of a table as a partial object, with what its cells say and no more."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

from lahar.domain.identity import UNNAMED
from lahar.domain.kinds import KIND_NAMED, NAMESPACED
from lahar.evidence.intake.found import Found, Irrelevant, Unclear
from lahar.evidence.intake.kinds import UNKNOWN_TIME, kind_called, number, partial_object, volume_claim_fields
from lahar.evidence.intake.pastes import PastedCommand

Row: TypeAlias = dict[str, str]

AGE = r"(?:\d+[ydhms]){1,2}|<unknown>|<invalid>"

_NAME = re.compile(r"[a-z0-9][a-z0-9./:-]*")
_CELL_SHAPES = {
    "NAME": _NAME,
    "NAMESPACE": re.compile(r"[a-z0-9-]*"),
    "AGE": re.compile(rf"(?:{AGE})(?: \(.*\))?|"),
    "TYPE": re.compile(r"[A-Z]\S*"),
    "READY": re.compile(r"[\d/]+|True|False|true|false"),
    "WEIGHT": re.compile(r"\d+"),
    "REPLICAS": re.compile(r"\d+"),
    "LAST_SEEN": re.compile(rf"(?:{AGE})(?: \(.*\))?"),
}
_PHASES = {
    "Pending": "Pending|SchedulingGated|ContainerCreating|PodInitializing|Init:\\d+/\\d+|ErrImagePull|ImagePullBackOff",
    "Running": "Running|CrashLoopBackOff|NotReady",
    "Succeeded": "Completed|Succeeded",
    "Failed": "Failed|Evicted|OutOf\\S+|UnexpectedAdmissionError|DeadlineExceeded|NodeAffinity",
}
_POSTED_ON = {"Unschedulable": "PodGroup", "PodGroupPending": "Job", "FailedCreate": "Job"}
_USAGE = re.compile(r"([\w./-]+): ([\w.]+)/([\w.]+)")
_REPEATS = re.compile(r"\(x(\d{1,12}) over")


def is_row(row: Row) -> bool:
    if "MESSAGE" in row and row.get("TYPE", "Normal") not in ("Normal", "Warning"):
        return False
    is_filled = all(row.get(name, "-") for name in ("NAME", "MESSAGE")) and ("MESSAGE" in row or row.get("AGE", "-"))
    return bool(is_filled) and all(shape.fullmatch(row[name]) for name, shape in _CELL_SHAPES.items() if name in row)


def object_of(cells: Row, kind: str | None, command: PastedCommand) -> Found:
    row = {name: cell for name, cell in cells.items() if cell not in ("", "<none>")}
    namespace = row.get("NAMESPACE") or command.namespace
    if kind == "Event":
        return _event(row, namespace, command)
    if kind is None or "NAME" not in row:
        return Unclear("a row of a table that does not show its kind: include the header and the command")
    if kind not in _FIELDS:
        return Irrelevant()
    metadata: dict[str, Any] = {"name": row["NAME"].rpartition("/")[2]}
    if KIND_NAMED[kind] in NAMESPACED:
        metadata["namespace"] = namespace
    if "LABELS" in row:
        metadata["labels"] = dict(label.partition("=")[::2] for label in row["LABELS"].split(","))
    if kind == "Pod" and row.get("STATUS") == "Terminating":
        metadata["deletionTimestamp"] = UNKNOWN_TIME
    found = partial_object("table", kind, metadata, **_FIELDS[kind](row))
    return found._replace(watch_type=row["EVENT"]) if row.get("EVENT") in ("ADDED", "MODIFIED", "DELETED") else found


def _event(row: Row, namespace: str | None, command: PastedCommand) -> Found:
    kind, name = command.kind, command.name
    if "OBJECT" in row:
        prefix, _, name = row["OBJECT"].partition("/")
        kind = kind_called(prefix) or prefix.capitalize()
    elif "KIND" in row and "NAME" in row:
        kind, name = row["KIND"], re.sub(r"\.[0-9a-f]{16}$", "", row["NAME"])
    if kind in (None, "Event") or not name:
        kind, name = _POSTED_ON.get(row.get("REASON", ""), "Pod"), name if kind is None and name else UNNAMED
        kind = "Workload" if row.get("FROM", "").endswith("-controller") else kind
        if name == UNNAMED and row.get("REASON") in ("Scheduled", "Evict"):
            return Unclear("an event that does not show its object: include the whole description")
    repeats = _REPEATS.search(row.get("AGE", row.get("LAST_SEEN", "")))
    return partial_object(
        "table",
        "Event",
        {"namespace": namespace},
        involvedObject={"kind": kind, "name": name, "namespace": namespace},
        type=row.get("TYPE"),
        reason=row.get("REASON"),
        message=row.get("MESSAGE"),
        source={"component": row.get("FROM", row.get("SOURCE", "")).partition(",")[0]},
        count=number(repeats[1] if repeats else row.get("COUNT")),
    )


def _pod(row: Row) -> dict[str, Any]:
    status = row.get("STATUS", row.get("PHASE", ""))
    phase = next((phase for phase, statuses in _PHASES.items() if re.fullmatch(statuses, status)), None)
    return {
        "spec": {"nodeName": row.get("NODE")},
        "status": {
            "phase": phase,
            "nominatedNodeName": row.get("NOMINATED_NODE"),
            "message": status if status.startswith(("OutOf", "UnexpectedAdmission")) else None,
        },
    }


def _group(row: Row) -> dict[str, Any]:
    return {
        "spec": {"minMember": number(row.get("MINMEMBER", row.get("MINIMUM"))), "queue": row.get("QUEUE")},
        "status": {"phase": row.get("STATUS", row.get("PHASE")), "running": number(row.get("RUNNINGS"))},
    }


def _job(row: Row) -> dict[str, Any]:
    counts = {name.lower(): number(row.get(name)) for name in ("PENDING", "RUNNING", "SUCCEEDED", "FAILED")}
    status = {
        **counts,
        "state": {"phase": row.get("STATUS", row.get("PHASE"))},
        "minAvailable": number(row.get("MINAVAILABLE", row.get("MINIMUM", row.get("MIN")))),
        "running": number(row.get("RUNNINGS", row.get("RUNNING"))),
    }
    return {"spec": {"queue": row.get("QUEUE")}, "status": status}


def _node(row: Row) -> dict[str, Any]:
    states = row.get("STATUS", "").split(",")
    ready = {"Ready": "True", "NotReady": "False"}.get(states[0])
    return {
        "spec": {"unschedulable": "SchedulingDisabled" in states if "STATUS" in row else None},
        "status": {"conditions": ready and [{"type": "Ready", "status": ready}]},
    }


def _queue(row: Row) -> dict[str, Any]:
    return {
        "spec": {"weight": number(row.get("WEIGHT")), "parent": row.get("PARENT")},
        "status": {"state": row.get("STATE")},
    }


def _priority_class(row: Row) -> dict[str, Any]:
    return {
        "value": number(row.get("VALUE")),
        "globalDefault": row.get("GLOBAL-DEFAULT") == "true" or None,
        "preemptionPolicy": row.get("PREEMPTIONPOLICY"),
    }


def _quota(row: Row) -> dict[str, Any]:
    usage = _USAGE.findall(f"{row.get('REQUEST', '')}, {row.get('LIMIT', '')}")
    return {
        "status": {"used": {name: used for name, used, _ in usage}, "hard": {name: hard for name, _, hard in usage}}
    }


_FIELDS: dict[str, Callable[[Row], dict[str, Any]]] = {
    "Pod": _pod,
    "PodGroup": _group,
    "Job": _job,
    "Node": _node,
    "Queue": _queue,
    "PriorityClass": _priority_class,
    "PersistentVolumeClaim": lambda row: volume_claim_fields(row.get("STATUS", ""), row.get("VOLUME")),
    "ResourceQuota": _quota,
}
