"""Why a job waits, as data. `wording` turns it into sentences."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from pydantic import Field

from lahar.domain.causes import CauseCode
from lahar.domain.reasons import AnyReason
from lahar.replay.core.answer import Answer
from lahar.replay.core.assumptions import Assumption
from lahar.replay.faults import FaultMatch

Confidence: TypeAlias = Literal["confirmed", "likely", "possible"]
"""confirmed: the scheduler that ran said so, and nothing recomputed contradicts it. likely: recomputed or read from
the objects, and nothing missing could change it. possible: one of the assumptions could change it.
"""

ReportSource: TypeAlias = Literal["condition", "event", "bind", "decision", "controller"]

Limit: TypeAlias = Literal["capability", "share", "guarantees", "cluster", "no-such-resource", "node-size", "reported"]
"""What sets the limit that a job meets. reported: a capability, by the allocation in the queue's own status."""


class Waiter(NamedTuple):
    """What a cause is asked of."""

    kind: Literal["podgroup", "pod", "vcjob", "workload"]
    name: str


class SchedulerReport(Answer):
    """What the scheduler that ran said of a job or one of its pods."""

    codes: tuple[CauseCode, ...]
    """The causes that it allows, likeliest first."""
    words: str
    subject: str
    source: ReportSource
    position: int
    is_current: bool = False
    """Whether it would have been replaced by now, had it stopped being true."""


OutOfReach: TypeAlias = Literal["not-reclaimable", "other-queue", "no-preempt", "no-reclaim"]


class Rivals(Answer):
    """The other jobs of a play that bear on an obstacle."""

    holders: tuple[str, ...] = ()
    overtakers: tuple[str, ...] = ()
    """They came later, have no higher priority, and started."""
    unserved_by: str | None = None
    """The action that might evict for the job, were it admitted."""
    out_of_reach: OutOfReach | None = None
    """Why the actions in the config would take from none of the holders."""
    vetoes: tuple[AnyReason, ...] = ()
    """Why nothing is evicted for it."""


class Obstacle(Answer):
    """What refuses a job in a rerun, or by the objects alone."""

    code: CauseCode
    action: str
    reason: AnyReason
    """With the figures."""
    limit: Limit | None = None
    names: tuple[str, ...] = ()
    """The taints or labels at fault, the pod that is too large, or the pods that are terminating."""
    needs: Literal["pods", "podgroup"] | None = None
    """The job would meet it only once it has these."""
    is_certain: bool = False
    """The objects show it, whatever else the evidence lacks."""
    rivals: Rivals | None = None
    """Only for an obstacle that was met by playing manifests."""
    is_oversized: bool = False
    """The job's minResources, by which it is refused, is more than its pods ask for."""
    idle_groups: tuple[str, ...] = ()
    """Admitted PodGroups that have no pods, and hold part of what the job is refused."""

    @property
    def is_too_large(self) -> bool:
        """The job's minimum exceeds its queue's cap, or the cluster, however little the others hold."""
        is_capped = self.action == "enqueue" and self.limit in ("capability", "cluster")
        return is_capped and any(
            each.needed > each.terms.get("capability", each.needed) for each in self.reason.shortfalls
        )


class Forecast(Answer):
    """What Lahar's scheduler would do for a job in the next cycle."""

    move: Literal["admit", "bind", "preempt", "reclaim"]
    pods: Mapping[str, str] = Field(default_factory=dict)
    """The pods that it would bind or evict, each with its node."""

    @property
    def evicts(self) -> bool:
        return self.move in ("preempt", "reclaim")


class Cause(Answer):
    code: CauseCode
    confidence: Confidence | None = None
    """None when the code is `unknown` or `none`."""
    report: SchedulerReport | None = None
    obstacles: tuple[Obstacle, ...] = ()
    """All that Lahar finds, whether or not one of them is the cause."""
    forecast: Forecast | None = None
    release_flag: str | None = None
    """The fault or old behaviour of Volcano without which the job would be served, as `behaviour.FLAGS` names it."""
    fault: FaultMatch | None = None
    """The known fault of Volcano that lies behind it."""
    assumptions: tuple[Assumption, ...] = ()
    evidence: tuple[int, ...] = ()
    """Log positions."""

    @property
    def obstacle(self) -> Obstacle | None:
        return next((each for each in self.obstacles if each.code == self.code), None)
