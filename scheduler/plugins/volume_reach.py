"""From which nodes a volume can be used, and where a storage class can make one."""

from collections.abc import Mapping
from functools import cache

from lahar.domain.cluster import Cluster
from lahar.domain.constraints import Constraints, NodeTerm
from lahar.domain.volumes import VolumeSpec
from lahar.scheduler.nodes import Mask, NodeTable
from lahar.scheduler.plugins.node_traits import selected

_ZONE_LABELS = {
    f"{prefix}.kubernetes.io/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("failure-domain.beta", "topology")
    for level in ("zone", "region")
}
"""Each with the label that stands in for it on a node that lacks it."""


class VolumeReach:
    """Good for as long as the table is."""

    def __init__(self, table: NodeTable) -> None:
        self.table = table
        self.by_terms = cache(self._by_terms)

    def _by_terms(self, terms: tuple[NodeTerm, ...] | None) -> Mask:
        return selected(self.table, Constraints(required_nodes=terms))

    def by_zone(self, volume: VolumeSpec) -> Mask:
        """A node with no zone or region label at all is taken to be in every zone."""
        wanted = {key: value.split("__") for key, value in volume.labels.items() if key in _ZONE_LABELS and value}

        def passes(pairs: tuple[tuple[str, str], ...]) -> bool:
            own = dict(pairs)
            return not own or all(own.get(key, own.get(_ZONE_LABELS[key])) in zones for key, zones in wanted.items())

        return self.table.partition("zones", lambda node: _zone_labels(node.labels)).spread(passes)

    def with_capacity(self, cluster: Cluster, storage_class: str, size: int) -> Mask:
        mask = ~self.table.everywhere()
        for known in cluster.storage_capacities.values():
            if (spec := known.spec) and spec.storage_class == storage_class and spec.nodes:
                room = spec.capacity if spec.largest_volume is None else spec.largest_volume
                mask |= self.table.matching(spec.nodes.requirements) & ((room or 0) >= size)
        return mask


def _zone_labels(labels: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((key, labels[key]) for key in _ZONE_LABELS if key in labels)
