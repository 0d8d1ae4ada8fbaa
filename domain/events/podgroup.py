"""What happens to a PodGroup."""

from typing import Literal

from lahar.domain.aggregates.podgroup import PodGroup, Stranding
from lahar.domain.events.base import Creation, Event
from lahar.domain.specs import PodGroupSpec
from lahar.domain.statuses import PodGroupStatus


class PodGroupEvent(Event):
    kind = "podgroup"


class PodGroupCreated(Creation, PodGroupEvent):
    """A PodGroup was created."""

    topic = "podgroup.created.v1"
    spec: PodGroupSpec | None = None
    early_status_unknown: bool = False
    """It was first seen later in its life, so nothing is known of its phase until then."""

    def apply(self, group: PodGroup) -> None:
        group.created_at, group.spec = self.created_at, self.spec
        if self.early_status_unknown:
            group.reported = PodGroupStatus(is_known=False)


class PodGroupRespecified(PodGroupEvent):
    """A PodGroup's minimum, queue or priority changed, or its spec was seen for the first time."""

    topic = "podgroup.respecified.v1"
    spec: PodGroupSpec

    def apply(self, group: PodGroup) -> None:
        group.spec = self.spec


class PodGroupStatusWritten(PodGroupEvent):
    """A PodGroup's status was stored."""

    topic = "podgroup.status-written.v1"
    status: PodGroupStatus
    decision: int | None = None

    def apply(self, group: PodGroup) -> None:
        group.reported = self.status
        if self.decision is not None:
            group.settle(self.decision)


class PodGroupStatusDropped(PodGroupEvent):
    """The API server accepted a status write and stored something else."""

    topic = "podgroup.status-dropped.v1"
    sent: PodGroupStatus
    stored: PodGroupStatus


class GangStranded(PodGroupEvent):
    """A gang holds nodes and cannot run, since a pod's bind failed or its node has gone."""

    topic = "podgroup.stranded.v1"
    cause: Literal["bind-failed", "node-lost"]
    pod: str
    node: str | None = None
    had_started: bool = False

    def apply(self, group: PodGroup) -> None:
        group.stranding = Stranding(self.occurred_at, self.cause, self.pod, self.had_started)


class GangRolledBack(PodGroupEvent):
    """A stranded gang was given up. The evictions of the pods that will be made again follow."""

    topic = "podgroup.rolled-back.v1"

    def apply(self, group: PodGroup) -> None:
        group.was_rolled_back = True


class GangUnstranded(PodGroupEvent):
    """A stranded gang is whole, or holds nothing."""

    topic = "podgroup.unstranded.v1"
    is_whole: bool

    def apply(self, group: PodGroup) -> None:
        group.stranding = None
        group.was_rolled_back &= not self.is_whole


class PodGroupDeleted(PodGroupEvent):
    """A PodGroup is gone."""

    topic = "podgroup.deleted.v1"
    effect = "delete"
