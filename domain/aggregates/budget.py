from dataclasses import dataclass

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.specs import BudgetSpec


@dataclass(slots=True)
class Budget(Aggregate):
    """A PodDisruptionBudget."""

    spec: BudgetSpec | None = None
