"""Why jobs wait. Every command takes its answer from here, so they all name the same cause."""

from lahar.domain.cluster import Cluster
from lahar.domain.policy import Policy
from lahar.domain.reasons import Reason, Refusal
from lahar.replay.causes.cause import Cause, Confidence
from lahar.replay.causes.finder import CauseFinder
from lahar.replay.causes.obstacles import Obstacles
from lahar.replay.causes.waits import WaitingJob, waits
from lahar.replay.causes.wording import describe_with_figures

__all__ = ["Cause", "CauseFinder", "Confidence", "WaitingJob", "waits"]


class Causes:
    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self._obstacles = Obstacles(cluster, policy)

    def describe(self, reason: Reason) -> str:
        return describe_with_figures(self._obstacles.of(Refusal(action="allocate", reason=reason)))
