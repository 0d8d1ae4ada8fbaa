from dataclasses import dataclass, field

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.resources import Resources
from lahar.domain.specs import NodeSpec


@dataclass(slots=True)
class Node(Aggregate):
    """A node. Its pods are folded across streams: see `Cluster.residents`."""

    spec: NodeSpec = field(default_factory=NodeSpec)

    @property
    def allocatable(self) -> Resources | None:
        """As the scheduler counts it, with any oversubscription."""
        return self.spec.schedulable
