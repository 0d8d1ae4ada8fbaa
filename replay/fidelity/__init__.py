"""How much of what Volcano did our scheduler would have done too, which says how far to trust what it recomputes."""

from lahar.replay.fidelity.figures import DecisionCount, Disagreement, Fidelity
from lahar.replay.fidelity.measuring import fidelity

__all__ = ["DecisionCount", "Disagreement", "Fidelity", "fidelity"]
