"""How preempt compares nodes under `enableTopologyAwarePreemption`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lahar.domain.policy import Policy, flag, whole_number
from lahar.scheduler.views import TaskView


class DryRun(NamedTuple):
    """How many suitable nodes are compared."""

    percentage: int
    at_least: int
    at_most: int

    @classmethod
    def of(cls, policy: Policy) -> "DryRun | None":
        arguments = policy.action_arguments.get("preempt", {})
        if not flag(arguments, "enableTopologyAwarePreemption", False):
            return None
        return cls(
            percentage=whole_number(arguments, "minCandidateNodesPercentage", 10),
            at_least=whole_number(arguments, "minCandidateNodesAbsolute", 1),
            at_most=whole_number(arguments, "maxCandidateNodesAbsolute", 100),
        )

    def sample(self, nodes: int) -> int:
        return max(min(max(nodes * self.percentage // 100, self.at_least), self.at_most), 1)


def disruption(victims: Sequence[TaskView]) -> tuple[int, int, int, float]:
    """Lowest priority of the last victim, lowest sum of priorities, fewest victims, latest start."""
    priorities = [victim.spec.priority or 0 for victim in victims]
    starts = [victim.source.started_at for victim in victims if (victim.spec.priority or 0) == max(priorities)]
    # The offset makes every priority positive, so that one more victim never lowers the sum.
    weight = sum(priority + 2**31 for priority in priorities)
    return priorities[-1], weight, len(priorities), -min(math.inf if start is None else start for start in starts)
