"""One pass over a log for everything that is drawn against time."""

from dataclasses import dataclass
from typing import NamedTuple

from lahar.domain.cluster import Cluster
from lahar.domain.instants import Instant
from lahar.domain.progress import Progress
from lahar.domain.resources import Resources
from lahar.projections.usage import QUEUE_ALLOCATIONS, QueueAllocation, UsageFold
from lahar.replay.core.recording import Recording
from lahar.replay.evictions.listing import Eviction, EvictionIndex
from lahar.replay.report.spans import JobLine, JobTracker, Stay

_IN_FORCE_AFTER = """position > ? OR (position, queue, resource) IN
    (SELECT max(position), queue, resource FROM queue_allocations WHERE position <= ? GROUP BY queue, resource)"""


class NodeCondition(NamedTuple):
    since: Instant
    allocatable: Resources | None
    trouble: str
    """Empty for a node that takes pods."""


@dataclass
class Timeline:
    start: Instant
    end: Instant
    jobs: list[JobLine]
    stays: list[Stay]
    nodes: dict[str, list[NodeCondition]]
    allocations: list[QueueAllocation]
    evictions: list[Eviction]
    is_cut: bool = False
    """The log begins before `start`."""


def timeline(recording: Recording, progress: Progress | None = None, after: int = 0) -> Timeline:
    """What was there at the position `after` is drawn as if it began then."""
    cluster = recording.state(after)
    start = cluster.now if after else recording.started_at
    tracker, index = JobTracker(cluster), EvictionIndex(recording)
    nodes = {name: [_condition(cluster, name)] for name in cluster.nodes}
    for position, _, _, event in recording.entries(after):
        cluster.apply(event)
        tracker.hear(event)
        if event.kind == "node":
            condition, earlier = _condition(cluster, event.name), nodes.setdefault(event.name, [])
            if not earlier or earlier[-1][1:] != condition[1:]:
                earlier.append(condition)
        if progress and position % 5000 == 0:
            progress(position, recording.head.position)
    return Timeline(
        start=start,
        end=recording.head.logged_at,
        jobs=list(tracker.lines.values()),
        stays=tracker.stays,
        nodes=dict(sorted(nodes.items())),
        allocations=recording.rows(UsageFold, QUEUE_ALLOCATIONS, _IN_FORCE_AFTER, [after, after]),
        evictions=index.resolve_all(row for row in index.rows if row.position > after),
        is_cut=after > 0,
    )


def _condition(cluster: Cluster, name: str) -> NodeCondition:
    node = cluster.nodes.get(name)
    if node is None:
        return NodeCondition(cluster.now, None, "removed")
    trouble = "not ready" if not node.spec.ready else "cordoned" if node.spec.cordoned else ""
    return NodeCondition(cluster.now, node.allocatable, trouble)
