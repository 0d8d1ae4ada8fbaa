"""How long `activeDeadlineSeconds` lets each pod run."""

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.identity import namespace_of
from lahar.domain.instants import Duration, Instant


def deadlines_in(cluster: Cluster, now: Instant) -> dict[str, Duration]:
    """By UID, counted from the pod's start, by its own deadline or its owner's. One that has passed is left out.

    An owner's is counted from the creation of its oldest pod, which is no earlier than its real beginning.
    """
    owners_end: dict[str, Instant] = {}
    for task in cluster.tasks.values():
        if task.created_at and (owner := cluster.workloads.shown.get(key := _owner(task))) and owner.spec.deadline:
            end = task.created_at + owner.spec.deadline
            owners_end[key] = min(end, owners_end.get(key, end))
    found = {}
    for task in cluster.tasks.values():
        own = task.spec and task.spec.deadline and (task.bound_at or now) + task.spec.deadline
        if ends := [end for end in (own, owners_end.get(_owner(task))) if end and end >= now]:
            found[task.uid] = min(ends) - (task.started_at or now)
    return found


def _owner(task: Task) -> str:
    owner = task.spec.owner if task.spec else None
    return f"{owner.kind}/{namespace_of(task.name)}/{owner.name}" if owner else ""
