"""The two queues that Volcano's scheduler creates when it starts. People seldom think of supplying them."""

from collections.abc import Iterable

from lahar.domain.aggregates.queue import ROOT
from lahar.domain.cluster import Cluster
from lahar.domain.invariants import has_queue_tree
from lahar.domain.policy import Policy
from lahar.domain.specs import DEFAULT_QUEUE, QueueSpec

BUILT_IN_QUEUES = {ROOT: QueueSpec(reclaimable=False), DEFAULT_QUEUE: QueueSpec()}


def missing_built_in_queues(cluster: Cluster, policy: Policy, named: Iterable[str | None]) -> dict[str, QueueSpec]:
    """Those that the cluster lacks, and that are among the names or, as the root of a queue tree, implied by them."""
    needed = set(named)
    if needed and has_queue_tree(policy):
        needed.add(ROOT)
    return {name: spec for name, spec in BUILT_IN_QUEUES.items() if name in needed and name not in cluster.queues}
