"""What happens to a HyperNode."""

from lahar.domain.events.base import Event, SpecChange, SpecCreation
from lahar.domain.topology import HyperNodeSpec


class HyperNodeEvent(Event):
    kind = "hypernode"


class HyperNodeCreated(SpecCreation, HyperNodeEvent):
    """A HyperNode was created."""

    topic = "hypernode.created.v1"
    spec: HyperNodeSpec | None = None


class HyperNodeChanged(SpecChange, HyperNodeEvent):
    """A HyperNode's tier, members or labels changed."""

    topic = "hypernode.changed.v1"
    spec: HyperNodeSpec


class HyperNodeDeleted(HyperNodeEvent):
    """A HyperNode is gone."""

    topic = "hypernode.deleted.v1"
    effect = "delete"
