"""What a cycle decided."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from lahar.domain.events.base import Event
from lahar.domain.events.decisions import EvictionDecided
from lahar.domain.instants import Instant
from lahar.domain.reasons import Refusal
from lahar.domain.resources import Resources
from lahar.domain.specs import QueueSpec


class QueueTotals(NamedTuple):
    spec: QueueSpec
    requested: Resources | None
    """None if it has no job."""
    allocated: Resources


@dataclass(frozen=True, slots=True)
class Cycle:
    read: int
    """The position of the cluster that it saw."""
    events: list[Event] = field(default_factory=list)
    """To append right after `read`. Empty when nothing is new."""
    admitted: list[str] = field(default_factory=list)
    ungated: list[str] = field(default_factory=list)
    """The pods whose queue allocation gate it lifts."""
    binds: dict[str, str] = field(default_factory=dict)
    """The node of each pod, in the order decided."""
    evictions: list[EvictionDecided] = field(default_factory=list)
    pipelined: dict[str, str] = field(default_factory=dict)
    """The node where each pod waits for room."""
    schedulable: set[str] = field(default_factory=set)
    """The pods that had room, and wait only for the rest of their gang."""
    phases: dict[str, str] = field(default_factory=dict)
    """Of the PodGroups that were waiting or whose status changes."""
    refusals: Mapping[str, tuple[Refusal, ...]] = field(default_factory=dict)
    """For each PodGroup that still waits, whether or not they have changed, in the order of the actions."""
    pod_refusals: Mapping[str, Refusal] = field(default_factory=dict)
    """The first for each pod that was refused by name. Other pending pods share their group's."""
    warnings: tuple[str, ...] = ()
    """What bears on these decisions and is not modelled or not known."""
    rollbacks: int = 0
    wake_at: Instant | None = None
    """When time alone could next change a decision."""
    queues: dict[str, QueueTotals] = field(default_factory=dict)
    """With its binds counted. Only on a live cluster."""
    total: dict[str, int] = field(default_factory=dict)
    """What those queues share."""
