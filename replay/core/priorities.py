"""What pods show of their jobs' priorities.

A class is made once and seldom touched, so audit logs and most snapshots miss it. Its value is copied into each pod.
"""

from collections.abc import Iterable
from typing import Any

from lahar.domain.admission import admitted
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.priority_class import PriorityClassCreated, PriorityClassDeleted
from lahar.domain.events.task import TaskCreated, TaskRespecified
from lahar.domain.invariants import job_priority
from lahar.domain.specs import PodGroupSpec, PriorityClassSpec

_IMPLIED = "implied-by-pods"
_TELLING = frozenset((TaskCreated, TaskRespecified, CoverageEstablished))


def implied_classes(cluster: Cluster) -> list[str]:
    return sorted(name for name, known in cluster.priority_classes.items() if known.uid == _IMPLIED)


def unknown_class(cluster: Cluster, group: str | None) -> str | None:
    """The class that a group names, if the evidence shows neither its value nor that it does not exist."""
    known = cluster.groups.get(group or "")
    return known.spec.priority_class if known and known.spec and not has_known_priority(cluster, known.spec) else None


def has_known_priority(cluster: Cluster, spec: PodGroupSpec) -> bool:
    name = spec.priority_class
    return not name or name in cluster.priority_classes or cluster.coverage.covers("priorityclass", "complete")


def classes_shown_by(cluster: Cluster, pods: Iterable[Task]) -> dict[str, PriorityClassSpec]:
    """Those that the evidence lacks. One that a full list lacks is gone, whatever old pods say."""
    if cluster.coverage.covers("priorityclass", "complete"):
        return {}
    return {
        spec.priority_class: PriorityClassSpec(value=spec.priority)
        for spec in (task.spec for task in pods)
        if spec and spec.priority_class and spec.priority is not None
        if not ((known := cluster.priority_classes.get(spec.priority_class)) and known.spec)
    }


def imply_classes(cluster: Cluster, pods: Iterable[Task]) -> list[Event]:
    """Returns the events that it applied. They are in no log, so the cluster's position stays as it is."""
    about: dict[str, Any] = {"uid": _IMPLIED, "occurred_at": cluster.now, "basis": "assumed"}
    if cluster.coverage.covers("priorityclass", "complete"):
        events: list[Event] = [PriorityClassDeleted(name=name, **about) for name in implied_classes(cluster)]
    else:
        specs = classes_shown_by(cluster, pods)
        events = [PriorityClassCreated(name=name, spec=spec, **about) for name, spec in specs.items()]
    position = cluster.position
    for event in events:
        cluster.apply(event)
    cluster.position = position
    return events


def imply_classes_after(cluster: Cluster, event: Event) -> list[Event]:
    """For a cluster that follows a log, and has just applied this event."""
    if type(event) not in _TELLING:
        return []
    if event.kind != "pod":
        return imply_classes(cluster, ())
    task = cluster.tasks.get(event.name)
    return imply_classes(cluster, [task]) if task and classes_shown_by(cluster, [task]) else []


def class_on_pods_only(cluster: Cluster, group: str) -> str | None:
    """A class that all of a group's pods name and that would raise it, had the group named it too."""
    spec = cluster.groups[group].spec
    if spec is None or spec.priority_class:
        return None
    pods = [task.spec for task in cluster.members(group).values() if task.spec]
    if len({pod.priority_class for pod in pods}) != 1:
        return None
    return pods[0].priority_class if (admitted(cluster, pods[0]).priority or 0) > job_priority(cluster, spec) else None
