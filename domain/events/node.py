"""What happens to a node."""

from collections.abc import Mapping

from pydantic import Field

from lahar.domain.aggregates.node import Node
from lahar.domain.constraints import Taint
from lahar.domain.events.base import Creation, Event
from lahar.domain.resources import Resources
from lahar.domain.specs import NodeSpec, Oversubscription
from lahar.domain.vgpu import VGpuCard


class NodeEvent(Event):
    kind = "node"


def _change(node: Node, **fields: object) -> None:
    node.spec = node.spec.model_copy(update=fields)


class NodeAdded(Creation, NodeEvent):
    """A node joined the cluster."""

    topic = "node.added.v1"
    spec: NodeSpec

    def apply(self, node: Node) -> None:
        node.created_at, node.spec = self.created_at, self.spec


class NodeResized(NodeEvent):
    """A node's allocatable resources changed."""

    topic = "node.resized.v1"
    allocatable: Resources
    unhealthy: Resources = Field(default_factory=dict)

    def apply(self, node: Node) -> None:
        _change(node, allocatable=self.allocatable, unhealthy=self.unhealthy)


class NodeRelabelled(NodeEvent):
    """A node's labels changed."""

    topic = "node.relabelled.v1"
    labels: Mapping[str, str]

    def apply(self, node: Node) -> None:
        _change(node, labels=self.labels)


class NodeTaintsChanged(NodeEvent):
    """A node's taints changed."""

    topic = "node.taints-changed.v1"
    taints: tuple[Taint, ...]

    def apply(self, node: Node) -> None:
        _change(node, taints=self.taints)


class NodeVGpusRegistered(NodeEvent):
    """The cards that a node offers for sharing changed."""

    topic = "node.vgpus-registered.v1"
    vgpus: tuple[VGpuCard, ...] = ()

    def apply(self, node: Node) -> None:
        _change(node, vgpus=self.vgpus)


class NodeOversubscriptionChanged(NodeEvent):
    """Volcano's agent changed how much a node offers beyond its allocatable resources."""

    topic = "node.oversubscription-changed.v1"
    oversubscription: Oversubscription | None = None

    def apply(self, node: Node) -> None:
        _change(node, oversubscription=self.oversubscription)


class NodeCordoned(NodeEvent):
    """A node was marked unschedulable."""

    topic = "node.cordoned.v1"

    def apply(self, node: Node) -> None:
        _change(node, cordoned=True)


class NodeUncordoned(NodeEvent):
    """A node was marked schedulable again."""

    topic = "node.uncordoned.v1"

    def apply(self, node: Node) -> None:
        _change(node, cordoned=False)


class NodeReadinessChanged(NodeEvent):
    """A node became Ready or stopped being so."""

    topic = "node.readiness-changed.v1"
    ready: bool

    def apply(self, node: Node) -> None:
        _change(node, ready=self.ready)


class NodeRemoved(NodeEvent):
    """A node is gone."""

    topic = "node.removed.v1"
    effect = "delete"
