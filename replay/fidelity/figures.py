"""What the comparison finds."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from pydantic import computed_field

from lahar.replay.core.answer import Answer, Time

Decision: TypeAlias = Literal["bind", "preempt", "reclaim"]

DisagreementCause: TypeAlias = Literal["release", "unmodelled", "timing", "unexplained"]
"""release: a rerun as another release that the evidence allows agrees. `difference` is the flag that does it.
unmodelled: the pod uses something, such as a NUMA policy, that may have ruled out the nodes that we preferred.
timing: the two agree on the cluster as it was a moment apart. unexplained: Volcano's fault, or our model's.
"""


class DecisionCount(Answer):
    checked: int = 0
    agreed: int = 0


class Disagreement(Answer):
    position: int
    at: Time
    pod: str
    decision: Decision
    text: str
    """What Volcano did, and what our scheduler would have."""
    cause: DisagreementCause
    difference: str | None = None
    explanation: str = ""


class Fidelity(Answer):
    binds: DecisionCount
    evictions: DecisionCount
    release: str
    rerun_as: str | None = None
    """The release that fits the log best, of those that the evidence allows."""
    disagreements: tuple[Disagreement, ...]
    unchecked: Mapping[str, int]
    """How many recorded binds and evictions could not be compared, by cause. They count neither way."""
    recorded_evictions: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def share(self) -> float | None:
        """If none of the evictions could be compared, they count against it: binds alone prove nothing of them."""
        if not (self.binds.checked or self.evictions.checked):
            return None
        whole = self.binds.checked + (self.evictions.checked or self.recorded_evictions)
        return (self.binds.agreed + self.evictions.agreed) / whole
