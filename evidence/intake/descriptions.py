"""The output of `kubectl describe` as partial objects."""

import re
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import Any

from lahar.domain.identity import UNNAMED
from lahar.domain.specs import VOLCANO
from lahar.evidence.intake.found import Found, Irrelevant, Object
from lahar.evidence.intake.kinds import (
    GROUP_ANNOTATION,
    UNKNOWN_TIME,
    number,
    partial_object,
    shown,
    volume_claim_fields,
)
from lahar.evidence.intake.outlines import Section

_FORMAT = "describe"
_TAINT = re.compile(r"(?P<key>[^\s=:]*)(?:=(?P<value>[^\s:]*))?(?::(?P<effect>\w+))?(?:(?:^| )op=(?P<operator>\w+))?")
_PAIR = re.compile(r"([\w./-]+)[=:] *(.*)")
_TOTAL = re.compile(r"([a-z][\w./-]*)\s+(\d[\w.]*)\s")
_LISTS = ("conditions", "ownerReferences", "tasks", "containers", "initContainers", "tolerations")
_RESOURCES = (
    "minResources", "capability", "deserved", "allocated", "resource", "minTaskMember", "requests", "limits",
    "nodeSelector", "labels", "annotations",
)  # fmt: skip
_TEXTS = ("name", "queue", "parent", "priorityClassName", "resourceVersion", "message", "status", "uid", "value", "key")
# Where one element of these lists ends and the next begins cannot be told.
_UNREADABLE = ("policies", "managedFields", "affinity", "subGroupPolicy", "volumes", "env", "ports", "dependsOn")


def described(root: Section) -> Iterator[Found]:
    """The described object comes first."""
    metadata = {
        "name": root["Name"].value or UNNAMED,
        "namespace": root["Namespace"].value,
        "labels": _pairs(root["Labels"]),
        "annotations": _pairs(root["Annotations"]),
    }
    if root["Kind"].value:
        fields = {key: _fields(root[key.capitalize()]) for key in ("metadata", "spec", "status")}
        metadata.update(fields.pop("metadata"))
        fields |= shown({"apiVersion": root["API Version"].value})
        yield partial_object(_FORMAT, root["Kind"].value, metadata, **fields)
    elif root["Containers"].children or (root["Node"].key and root["Status"].key):
        yield _pod(root, metadata)
    elif root["Roles"].key or root["Allocatable"].children or root["Capacity"].children:
        yield from _node(root, metadata)
    elif any(row.text.split() == ["Resource", "Used", "Hard"] for row in root.children):
        rows = [row.text.split() for row in root.children if not row.key and row.text[0].islower()]
        status = {"used": {row[0]: row[1] for row in rows}, "hard": {row[0]: row[2] for row in rows}}
        yield partial_object(_FORMAT, "ResourceQuota", metadata, status=status)
    elif root["Volume"].key and root["StorageClass"].key:
        fields = volume_claim_fields(root["Status"].value, root["Volume"].value)
        yield partial_object(_FORMAT, "PersistentVolumeClaim", metadata, **fields)
    elif root["GlobalDefault"].key:
        is_default, policy = root["GlobalDefault"].value == "true", root["PreemptionPolicy"].value
        value = number(root["Value"].value)
        yield partial_object(
            _FORMAT, "PriorityClass", metadata, value=value, globalDefault=is_default, preemptionPolicy=policy
        )
    else:
        yield Irrelevant()


def _pod(root: Section, metadata: dict[str, Any]) -> Object:
    phase = root["Status"].value.partition(" ")[0]
    if phase == "Terminating":
        metadata["deletionTimestamp"] = UNKNOWN_TIME
    spec = {
        "nodeName": root["Node"].value.partition("/")[0].replace("<none>", ""),
        "schedulerName": VOLCANO if GROUP_ANNOTATION in metadata["annotations"] else None,
        "priority": number(root["Priority"].value),
        "priorityClassName": root["Priority Class Name"].value,
        "containers": [_container(section) for section in root["Containers"].children],
        "initContainers": [_container(section) for section in root["Init Containers"].children],
        "nodeSelector": _pairs(root["Node-Selectors"]),
        "tolerations": _taints(root["Tolerations"]),
        "volumes": [
            {"name": volume.key, "persistentVolumeClaim": {"claimName": claim}}
            for volume in root["Volumes"].children
            if (claim := volume["ClaimName"].value)
        ],
    }
    status = {
        "phase": phase if phase in ("Pending", "Running", "Succeeded", "Failed") else None,
        "reason": root["Reason"].value,
        "message": root["Message"].value,
        "startTime": _time(root["Start Time"].value),
        "nominatedNodeName": root["NominatedNodeName"].value,
    }
    return partial_object(_FORMAT, "Pod", metadata, spec=spec, status=status)


def _container(section: Section) -> dict[str, Any]:
    amounts = {key.lower(): _amounts(section[key]) for key in ("Requests", "Limits")}
    return shown({"name": section.key, "image": section["Image"].value, "resources": amounts})


def _node(root: Section, metadata: dict[str, Any]) -> Iterator[Object]:
    metadata["creationTimestamp"] = _time(root["CreationTimestamp"].value)
    conditions = [row.text.split() for row in root["Conditions"].children]
    status = {
        "capacity": _amounts(root["Capacity"]),
        "allocatable": _amounts(root["Allocatable"]),
        "requested": {row[1]: row[2] for row in map(_TOTAL.match, root["Allocated resources"].values()) if row},
        "conditions": [{"type": "Ready", "status": row[1]} for row in conditions if row[0] == "Ready" and row[1:]],
    }
    spec = {"taints": _taints(root["Taints"]), "unschedulable": root["Unschedulable"].value == "true"}
    yield partial_object(_FORMAT, "Node", metadata, spec=spec, status=status)
    # The rows show CPU and memory but no GPUs, so only the totals are kept.
    for row in root["Non-terminated Pods"].children:
        if pod := re.match(r"([a-z0-9-]+)\s+([a-z0-9.-]+)\s+\d", row.text):
            yield partial_object(
                _FORMAT, "Pod", {"namespace": pod[1], "name": pod[2]}, spec={"nodeName": metadata["name"]}
            )


def _fields(section: Section) -> dict[str, Any]:
    """Of a custom resource, whose keys are shown in spaced title case."""
    fields: dict[str, Any] = {}
    for child in section.children:
        key = _camel_case(child.key)
        if not key or key in _UNREADABLE:
            continue
        if key in _LISTS:
            fields[key] = [_fields(element) for element in _elements(child)]
        elif key in _RESOURCES:
            fields[key] = {_resource_name(name): amount for name, amount in _amounts(child).items()}
        else:
            fields[key] = _scalar(key, child.value) if child.value else _fields(child)
    return shown(fields)


def _elements(section: Section) -> list[Section]:
    """The elements of a list run together. Each has its keys in order, so the next begins where the order breaks."""
    elements: list[Section] = []
    for child in section.children:
        if not elements or _camel_case(child.key) <= _camel_case(elements[-1].children[-1].key):
            elements.append(Section(""))
        elements[-1].children.append(child)
    return elements


def _scalar(key: str, text: str) -> Any:
    if text == "<nil>":
        return None
    if key in _TEXTS:
        return text
    return {"true": True, "false": False}.get(text, text if number(text) is None else number(text))


def _camel_case(key: str) -> str:
    first, *rest = key.split(" ")
    return first.lower() + "".join(rest)


def _resource_name(key: str) -> str:
    """Names of only letters and hyphens are retitled too: Cpu, Ephemeral - Storage."""
    return key.lower().replace(" ", "") if key[0].isupper() else key


def _amounts(section: Section) -> dict[str, str]:
    return {child.key: child.value for child in section.children if child.key and child.value}


def _pairs(section: Section) -> dict[str, str]:
    return {pair[1]: pair[2] for pair in map(_PAIR.match, section.values()) if pair}


def _taints(section: Section) -> list[dict[str, Any]]:
    taints = (_TAINT.match(f" {text}" if text.startswith("op=") else text) for text in section.values())
    return [shown(taint.groupdict()) for taint in taints if taint]


def _time(text: str) -> str | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.isoformat() if moment.tzinfo and moment.year >= 1970 else None
