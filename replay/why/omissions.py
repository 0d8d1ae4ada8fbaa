"""What a partial snapshot leaves out, and how far that puts a rerun in doubt."""

from collections.abc import Iterable

from lahar.domain.cluster import Cluster
from lahar.domain.invariants import allocation_gap
from lahar.domain.specs import DEFAULT_QUEUE
from lahar.domain.units import some_of
from lahar.replay.remedies import Sandbox
from lahar.replay.subjects import job_name_of
from lahar.replay.why.statements import Statement, stated


def supply_default_queue(sandbox: Sandbox) -> list[Statement]:
    """Volcano makes it, so people seldom think of showing it."""
    cluster = sandbox.cluster
    is_used = any(group.queue == DEFAULT_QUEUE for group in cluster.groups.values())
    if not is_used or DEFAULT_QUEUE in cluster.queues or cluster.coverage.covers("queue", "complete"):
        return []
    sandbox.supply_queue(DEFAULT_QUEUE)
    text = "The evidence lacks queue default, so it is taken as Volcano makes it: open, of weight 1, with no limits."
    return [stated("assumed", text)]


def unshown_holders(cluster: Cluster, nodes: Iterable[str]) -> str | None:
    """What the evidence lacks that may hold the room which looks free on these nodes."""
    if unsized := [pod for node in dict.fromkeys(nodes) for pod in of_unknown_size(cluster, node)]:
        return f"the requests of {some_of(unsized)}"
    return f"pods of {some_of(owners)}" if (owners := _unshown_pods(cluster)) else None


def of_unknown_size(cluster: Cluster, node: str) -> list[str]:
    """A node's pods that the evidence only names, as a table does."""
    return sorted(name for name, task in cluster.residents(node).items() if task.spec is None)


def _unshown_pods(cluster: Cluster) -> list[str]:
    """Whose status counts pods that a partial snapshot leaves out. In a history, a status merely lags."""
    if cluster.coverage.covers("pod", "complete") or cluster.coverage.covers("pod", "changes"):
        return []
    groups = [
        job_name_of(name)
        for name, group in sorted(cluster.groups.items())
        if group.reported and group.reported.running > len(cluster.members(name))
    ]
    held = cluster.allocated()
    return groups or [
        f"queue {name}"
        for name, queue in sorted(cluster.queues.items())
        if any(gap > 0 for gap in allocation_gap(queue.reported.allocated or {}, held.get(name, {})).values())
    ]
