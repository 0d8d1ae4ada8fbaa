"""What evictions and waiting cost jobs. A real log and a simulated one are counted alike."""

from collections.abc import Sequence
from math import ceil

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.gangs import READY
from lahar.domain.instants import Instant
from lahar.domain.resources import Resources, scaled, total


def lost_work(cluster: Cluster, victim: Task, now: Instant) -> Resources:
    """In resource-microseconds, from the cluster before the eviction. There are taken to be no checkpoints.

    A gang that falls below its minimum loses the work of all its pods, and does none until it is whole again.
    """
    group = cluster.groups.get(victim.group or "")
    minimum = group.spec.min_member if group and group.spec else 0
    losers, since = [victim], 0
    if group and minimum > 1:
        members = cluster.members(group.name).values()
        ready = [task for task in members if task.status in READY]
        if len(ready) >= minimum:
            since = sorted(task.bound_at or 0 for task in ready)[minimum - 1]
            losers = ready if len(ready) == minimum and victim.is_allocated else losers
        elif len(ready) < len(members):
            return {}
    running = ((task.request, task.started_at) for task in losers if task.status == "Running")
    return total(scaled(request, max(now - max(start, since), 0)) for request, start in running if start is not None)


def percentile(ordered: Sequence[float], part: float) -> float:
    """By nearest rank, so it is always one of the values."""
    return ordered[max(ceil(len(ordered) * part) - 1, 0)]
