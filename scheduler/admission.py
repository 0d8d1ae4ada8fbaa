"""Whether one node would still take a pod, for a decision that has had to wait."""

from lahar.domain.aggregates.node import Node
from lahar.domain.constraints import Constraints
from lahar.scheduler.nodes import NodeTable, NodeView
from lahar.scheduler.plugins.node_traits import selected, tolerated


def admits(node: Node, constraints: Constraints) -> bool:
    """By its readiness, cordon, labels and taints. Room and neighbours are not looked at."""
    if node.spec.cordoned or not node.spec.ready:
        return False
    view = NodeView(node.name)
    view.respecify(node.spec)
    table = NodeTable([view])
    return bool((selected(table, constraints) & tolerated(table, constraints)).all())
