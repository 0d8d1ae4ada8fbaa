"""What a partial snapshot leaves out, and how far that puts a rerun in doubt."""

import re
from collections.abc import Iterable

from lahar.domain.aggregates.queue import ROOT
from lahar.domain.cluster import Cluster
from lahar.domain.invariants import allocation_gap, has_queue_tree
from lahar.domain.job_rules import owning_job
from lahar.domain.specs import DEFAULT_QUEUE
from lahar.domain.units import some_of
from lahar.replay.core.subjects import job_name_of
from lahar.replay.core.waivers import counts_unseen_pods, unsized_pods
from lahar.replay.remedies import Sandbox
from lahar.replay.why.statements import Statement, stated

_NODE_COUNT = re.compile(r"0/(\d{1,6}) nodes are (?:un)?available")


def supply_built_in_queues(sandbox: Sandbox) -> list[Statement]:
    """Volcano makes them, so people seldom think of showing them."""
    cluster = sandbox.cluster
    uses_default = any(group.queue == DEFAULT_QUEUE for group in cluster.groups.values())
    is_needed = {
        DEFAULT_QUEUE: uses_default and not cluster.coverage.covers("queue", "complete"),
        ROOT: has_queue_tree(sandbox.policy),
    }
    supplied = [name for name in is_needed if is_needed[name] and name not in cluster.queues]
    for name in supplied:
        sandbox.supply_queue(name)
    text = "The evidence lacks queue {}, so it is taken as Volcano makes it: open, of weight 1, with no limits."
    return [stated("assumed", text.format(name)) for name in supplied]


def unshown_holders(cluster: Cluster, nodes: Iterable[str]) -> str | None:
    """What the evidence lacks that may hold the room which looks free on these nodes."""
    if unsized := unsized_pods(cluster, dict.fromkeys(nodes)):
        return f"the requests of {some_of(unsized)}"
    return f"pods of {some_of(owners)}" if (owners := _unshown_pods(cluster)) else None


def unshown_nodes(cluster: Cluster, group: str) -> str | None:
    """Those that the scheduler counted when it refused the group's pods, beyond what a partial snapshot has."""
    if cluster.coverage.covers("node", "changes"):
        return None
    messages = (task.condition.message for task in cluster.members(group).values() if task.condition)
    counted = max((int(found[1]) for found in map(_NODE_COUNT.match, messages) if found), default=0)
    missing = counted - len(cluster.nodes)
    return f"{missing} of the {counted} nodes that the scheduler tried" if missing > 0 else None


def _unshown_pods(cluster: Cluster) -> list[str]:
    """Whose status counts pods that a partial snapshot leaves out. In a history, a status merely lags."""
    if cluster.coverage.covers("pod", "changes"):
        return []
    if groups := [job_name_of(name) for name in sorted(cluster.groups) if counts_unseen_pods(cluster, name)]:
        return groups
    owners = {owning_job(name, task.spec) for name, task in cluster.tasks.items()}
    if jobs := [name for name, job in sorted(cluster.jobs.items()) if job.phase == "Running" and name not in owners]:
        return jobs
    held = cluster.allocated()
    return [
        f"queue {name}"
        for name, queue in sorted(cluster.queues.items())
        if any(gap > 0 for gap in allocation_gap(queue.reported.allocated or {}, held.get(name, {})).values())
    ]
