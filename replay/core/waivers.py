"""What a recomputation takes on trust, and the evidence that can contradict it."""

import re
from collections.abc import Iterable

from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.scope import WAIVERS, Scope
from lahar.domain.units import listed

_VOLUME_TROUBLE = re.compile(
    r"persistent ?volume|volume node affinity|volume zone|max volume count|ephemeral volume|enough free storage",
    re.IGNORECASE,
)
"""How Kubernetes' volume filters, which Volcano runs, word their refusals."""


def unmodelled_in(task: Task, cluster: Cluster) -> set[str]:
    group = cluster.groups.get(task.group or "")
    return {feature for spec in (task.spec, group.spec if group else None) if spec for feature in spec.unmodelled}


def waived_for(pods: Iterable[Task], cluster: Cluster, scope: Scope) -> tuple[str, ...]:
    """The waived features that these pods or their PodGroups use."""
    used = {feature for task in pods for feature in unmodelled_in(task, cluster)}
    return tuple(feature for feature in scope.waived if feature in used)


def describe_waived(features: Iterable[str]) -> str:
    assumptions = [WAIVERS.get(feature, f"{feature} are no obstacle") for feature in features]
    return f"Lahar assumes that {listed(assumptions)}."


def with_volume_trouble(pods: Iterable[Task]) -> Task | None:
    """The first waiting pod on which a scheduler has written that its volumes keep it from a node."""
    troubled = (
        task
        for task in pods
        if task.status == "Pending" and task.condition and _VOLUME_TROUBLE.search(task.condition.message)
    )
    return min(troubled, key=lambda task: task.name, default=None)


def unlisted_nodes(cluster: Cluster) -> list[str]:
    """Those that have pods and are not in the evidence. With any, the cluster may be larger than it seems."""
    unlisted = sorted(name for name in cluster.occupied_nodes() if name not in cluster.nodes)
    if not cluster.coverage.covers("node", "complete"):
        return unlisted
    # Daemons and terminating pods linger for a while on a node that has been scaled away.
    return [name for name in unlisted if any(t.group and t.is_allocated for t in cluster.residents(name).values())]


def unsized_pods(cluster: Cluster, nodes: Iterable[str]) -> list[str]:
    """The pods on these nodes that the evidence only names, as a table does."""
    return [name for node in nodes for name, task in sorted(cluster.residents(node).items()) if task.spec is None]


def counts_unseen_pods(cluster: Cluster, name: str) -> bool:
    """Whether a group's status counts more running pods than the evidence has of it."""
    group = cluster.groups.get(name)
    return bool(group and group.reported and group.reported.running > len(cluster.members(name)))
