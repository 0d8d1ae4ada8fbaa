from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.instants import Instant
from lahar.domain.reservations import Reservation
from lahar.domain.resources import Resources
from lahar.domain.specs import PodSpec
from lahar.domain.statuses import Condition, PodPhase, TaskStatus

Links: TypeAlias = tuple[str | None, str | None]

_FINISHED = ("Succeeded", "Failed")


class Intent(NamedTuple):
    """A decision that no outcome has settled yet."""

    node: str
    position: int


class Pipelining(NamedTuple):
    """Our scheduler's last word on where a pod waits."""

    node: str | None
    nominated_node: str | None


@dataclass(slots=True)
class Task(Aggregate):
    """A pod. It may lack, precede or outlive its PodGroup."""

    spec: PodSpec | None = None
    phase: PodPhase = "Pending"
    node: str | None = None
    bound_at: Instant | None = None
    """Set even when the evidence shows the bind and not the node."""
    started_at: Instant | None = None
    releasing_since: Instant | None = None
    evicted_by: str | None = None
    """The action, once a scheduler has evicted it."""
    condition: Condition | None = None
    """The last PodScheduled=False that was written."""
    nominated_node: str | None = None
    binding: Intent | None = None
    evicting: Intent | None = None
    ungating: int | None = None
    """The position of a decision to lift its queue allocation gate, until that is done."""
    pipelined: Pipelining | None = None
    outlived_group: bool = False
    reservation: Reservation | None = None
    """What our bind chose with the node. It lapses if the bind fails, and otherwise lasts as long as the pod."""

    has_failed_bind: bool = False
    """Whether a bind of ours failed or was given up, and none has succeeded since."""
    refused_nodes: tuple[str, ...] = ()
    """Where the API server refused our bind."""

    @property
    def status(self) -> TaskStatus:
        if self.phase not in ("Pending", "Running"):
            return self.phase
        if self.releasing_since is not None:
            return "Releasing"
        return "Bound" if self.phase == "Pending" and self.bound_at is not None else self.phase

    @property
    def is_allocated(self) -> bool:
        """Whether it counts toward its queue's allocation."""
        return self.status in ("Bound", "Running")

    @property
    def is_finished(self) -> bool:
        return self.phase in _FINISHED

    @property
    def occupied_node(self) -> str | None:
        """The node where it takes up room, or where a decision has reserved room for it."""
        return self.links[1]

    @property
    def links(self) -> Links:
        """Its group and its occupied node. Every event about a pod reads this twice, so it calls nothing."""
        node = None if self.phase in _FINISHED else self.node or (self.binding.node if self.binding else None)
        return self.spec.group if self.spec else None, node

    @property
    def expected_status(self) -> TaskStatus:
        """Its status once the decisions about it have taken effect."""
        status = self.status
        if self.evicting and status in ("Bound", "Running"):
            return "Releasing"
        return "Bound" if self.binding and status == "Pending" else status

    @property
    def expected_nomination(self) -> str | None:
        return self.pipelined.nominated_node if self.pipelined else self.nominated_node

    @property
    def group(self) -> str | None:
        return self.spec.group if self.spec else None

    @property
    def request(self) -> Resources:
        """Empty when unknown: check `spec` before taking that for zero."""
        return self.spec.request if self.spec else {}
