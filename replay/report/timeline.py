"""One pass over a log for everything that is drawn against time."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from lahar.domain.cluster import Cluster
from lahar.domain.instants import SECOND, Instant
from lahar.domain.progress import Progress
from lahar.domain.resources import Resources
from lahar.projections.usage import QueueAllocation, UsageTracker
from lahar.replay.core.recording import Recording
from lahar.replay.evictions.listing import Eviction, EvictionIndex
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
    is_cut: bool = False
    """The log begins before `start`."""


def timeline(recording: Recording, progress: Progress | None = None, after: int = 0) -> Timeline:
    """What was there at the position `after` is drawn as if it began then."""
    cluster = recording.state(after)
    start = cluster.now if after else recording.started_at
    rows: list[Any] = []
    usage, index = UsageTracker(cluster, rows), EvictionIndex(recording)
    tracker = JobTracker(cluster, usage.totals)
    nodes = {name: [_condition(cluster, name)] for name in cluster.nodes}

    def end_instant(*, ends_second: bool) -> None:
        usage.note_changes()
        tracker.end_instant()
        if ends_second:
            usage.end_second()

    for position, _, _, event in recording.entries(after):
        if event.occurred_at > cluster.now:
            end_instant(ends_second=event.occurred_at // SECOND > cluster.now // SECOND)
        cluster.apply(event)
        tracker.hear(event)
        if event.kind == "node":
            condition, earlier = _condition(cluster, event.name), nodes.setdefault(event.name, [])
            if not earlier or earlier[-1][1:] != condition[1:]:
                earlier.append(condition)
        if progress and position % 5000 == 0:
            progress(position, recording.head.position)
    end_instant(ends_second=True)
    return Timeline(
        start=start,
        end=recording.head.logged_at,
        jobs=list(tracker.lines.values()),
        stays=tracker.stays,
        nodes=dict(sorted(nodes.items())),
        allocations=list(map(QueueAllocation._make, rows)),
        evictions=index.resolve_all(row for row in index.rows if row.position > after),
        is_cut=after > 0,
    )


def _condition(cluster: Cluster, name: str) -> NodeCondition:
    node = cluster.nodes.get(name)
    if node is None:
        return NodeCondition(cluster.now, None, "removed")
    trouble = "not ready" if not node.spec.ready else "cordoned" if node.spec.cordoned else ""
    return NodeCondition(cluster.now, node.allocatable, trouble)
