"""Nodes. Of their annotations, only those that Volcano's scheduler reads are kept."""

from lahar.domain.quantities import LARGEST
from lahar.domain.specs import NodeSpec, Oversubscription
from lahar.evidence.kubernetes import vgpu
from lahar.evidence.kubernetes.constraints import read_taints
from lahar.evidence.kubernetes.fields import (
    GO_TRUE,
    Json,
    Memo,
    boolean,
    entries,
    labels,
    mapping,
    number,
    resources,
    text,
)
from lahar.evidence.kubernetes.metadata import annotations_of

OVERSUBSCRIPTION = {
    "volcano.sh/oversubscription-cpu": "cpu",
    "volcano.sh/oversubscription-memory": "memory",
    "volcano.sh/offline-job-evicting": "is_evicting_offline_jobs",
}
"""Each annotation, with its field."""

_sizes = Memo(resources)


def read_node(manifest: Json) -> NodeSpec:
    spec, status, annotations = mapping(manifest, "spec"), mapping(manifest, "status"), annotations_of(manifest)
    capacity, allocatable = (_sizes({size: status.get(size) or None}, size) for size in ("capacity", "allocatable"))
    devices = (name for name in capacity if "/" in name and name in allocatable)
    return NodeSpec(
        allocatable=allocatable or capacity or None,
        unhealthy={name: gap for name in devices if (gap := capacity[name] - allocatable[name]) > 0},
        labels=labels(mapping(manifest, "metadata")),
        taints=read_taints(spec),
        cordoned=boolean(spec, "unschedulable"),
        ready=text(ready_condition(manifest), "status", "True").lower() == "true",
        vgpus=vgpu.read_cards(annotations),
        oversubscription=_oversubscription(annotations),
        requested=resources(status, "requested") if "requested" in status else {},
    )


def ready_condition(manifest: Json) -> Json:
    conditions = entries(mapping(manifest, "status"), "conditions")
    return next((entry for entry in conditions if entry.get("type") == "Ready"), {})


def _oversubscription(annotations: Json) -> Oversubscription | None:
    if OVERSUBSCRIPTION.keys().isdisjoint(annotations):
        return None
    cpu, memory, evicting = (text(annotations, key) for key in OVERSUBSCRIPTION)
    return Oversubscription(cpu=_amount(cpu), memory=_amount(memory), is_evicting_offline_jobs=evicting in GO_TRUE)


def _amount(digits: str) -> int:
    return max(-LARGEST, min(int(number(digits)), LARGEST))
