"""One pass over a log for everything that is drawn against time."""

from dataclasses import dataclass
from typing import NamedTuple

from lahar.domain.cluster import Cluster
from lahar.domain.instants import Instant
from lahar.domain.progress import Progress
from lahar.domain.resources import Resources
from lahar.projections.usage import QUEUE_ALLOCATIONS, QueueAllocation, UsageFold
from lahar.replay.core.recording import Recording
from lahar.replay.evictions.listing import Eviction, evictions
from lahar.replay.report.spans import JobLine, JobTracker, Stay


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


def timeline(recording: Recording, progress: Progress | None = None) -> Timeline:
    cluster = Cluster()
    tracker = JobTracker(cluster)
    nodes: dict[str, list[NodeCondition]] = {}
    for position, _, _, event in recording.entries():
        cluster.apply(event)
        tracker.hear(event)
        if event.kind == "node":
            condition, earlier = _condition(cluster, event.name), nodes.setdefault(event.name, [])
            if not earlier or earlier[-1][1:] != condition[1:]:
                earlier.append(condition)
        if progress and position % 5000 == 0:
            progress(position, recording.head.position)
    return Timeline(
        start=recording.started_at,
        end=recording.head.logged_at,
        jobs=list(tracker.lines.values()),
        stays=tracker.stays,
        nodes=dict(sorted(nodes.items())),
        allocations=recording.rows(UsageFold, QUEUE_ALLOCATIONS),
        evictions=evictions(recording),
    )


def _condition(cluster: Cluster, name: str) -> NodeCondition:
    node = cluster.nodes.get(name)
    if node is None:
        return NodeCondition(cluster.now, None, "removed")
    trouble = "not ready" if not node.spec.ready else "cordoned" if node.spec.cordoned else ""
    return NodeCondition(cluster.now, node.allocatable, trouble)
