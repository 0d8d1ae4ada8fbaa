"""The dump that SIGUSR2 makes Volcano write into its log, as partial objects."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from lahar.domain.specs import VOLCANO
from lahar.evidence.intake.found import Object
from lahar.evidence.intake.kinds import GROUP_ANNOTATION, UNKNOWN_TIME, number, partial_object, shown

ENTRY = re.compile(
    r"(?:^|(?<=\]))\s*(?:Node \((?P<node>[\w.-]+)\): allocatable<(?P<allocatable>[^>]*)>"
    r"|Job \(\S*\): namespace (?P<namespace>\S+) \((?P<queue>\S*)\), name (?P<group>\S+), "
    r"minAvailable (?P<minimum>\d+))",
    re.MULTILINE,
)

_FORMAT = "cache dump"
_TASK = re.compile(
    r"Task \((?P<uid>[\w-]*):(?P<namespace>[\w-]+)/(?P<name>[\w.-]+)\): (?:taskSpec (?P<role>[^,]*), )?"
    r"job (?P<job>[^,]*), (?:nodeName (?P<node>[^,]*), )?status (?P<status>\w+), pri (?P<priority>-?\d+)(?:, )?"
    r"resreq (?P<request>.{0,2000}?), preemptable"
)
_AMOUNT = re.compile(r"([\w./-]+) (\d{1,30}\.\d\d)")
_TAINTS = re.compile(r"taints <\[(.*?)\]>")
_TAINT = re.compile(r"\{(?P<key>\S+) +(?:(?P<value>\S+) +)?(?P<effect>NoSchedule|PreferNoSchedule|NoExecute) ")
_GROUP_UID = re.compile(r"SelfLink:[^,\s]*[, ]UID:([\w-]+)")
_GROUP_PHASE = re.compile(r"Status:\{Phase:(\w+)")
_PHASES = {"Running": "Running", "Succeeded": "Succeeded", "Failed": "Failed", "Releasing": None, "Unknown": None}
# A place that the scheduler has only promised itself is not one that the pod has.
_PLACED = ("Bound", "Running", "Releasing", "Succeeded", "Failed")


def dumped_objects(entry: re.Match[str]) -> Iterator[Object]:
    text = entry.string
    if entry["node"]:
        listed = _TAINTS.search(text)
        taints = [shown(taint.groupdict()) for taint in _TAINT.finditer(listed[1] if listed else "")]
        status = {"allocatable": _amounts(entry["allocatable"])}
        yield partial_object(_FORMAT, "Node", {"name": entry["node"]}, spec={"taints": taints}, status=status)
    else:
        uid, phase = _GROUP_UID.search(text), _GROUP_PHASE.search(text)
        metadata = {"name": entry["group"], "namespace": entry["namespace"], "uid": uid and uid[1]}
        spec = {"queue": entry["queue"], "minMember": number(entry["minimum"])}
        yield partial_object(_FORMAT, "PodGroup", metadata, spec=spec, status={"phase": phase and phase[1]})
    for task in _TASK.finditer(text):
        yield _pod(task, entry["node"])


def _pod(task: re.Match[str], node: str | None) -> Object:
    state, group = task["status"], task["job"].partition("/")[2]
    metadata = {
        "name": task["name"],
        "namespace": task["namespace"],
        "uid": task["uid"],
        "annotations": {GROUP_ANNOTATION: group, "volcano.sh/task-spec": task["role"]},
        "deletionTimestamp": UNKNOWN_TIME if state == "Releasing" else None,
    }
    requests = {name: amount for name, amount in _amounts(task["request"]).items() if name != "pods"}
    spec = {
        "nodeName": (node or task["node"]) if state in _PLACED else None,
        "schedulerName": VOLCANO if group else None,
        "priority": number(task["priority"]),
        "containers": [{"resources": {"requests": requests}}],
    }
    return partial_object(_FORMAT, "Pod", metadata, spec=spec, status={"phase": _PHASES.get(state, "Pending")})


def _amounts(text: str) -> dict[str, Any]:
    """Volcano prints memory and pods as they are, and all else in thousandths."""
    amounts = {name: int(Decimal(amount)) for name, amount in _AMOUNT.findall(text)}
    return {name: str(amount) if name in ("memory", "pods") else f"{amount}m" for name, amount in amounts.items()}
