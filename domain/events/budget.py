"""What happens to a disruption budget."""

from lahar.domain.aggregates.budget import Budget
from lahar.domain.events.base import Creation, Event
from lahar.domain.identity import Kind
from lahar.domain.specs import BudgetSpec


class BudgetEvent(Event):
    @property
    def kind(self) -> Kind:
        return "pdb"


class BudgetCreated(Creation, BudgetEvent):
    """A disruption budget was created."""

    topic = "budget.created.v1"
    spec: BudgetSpec | None = None

    def apply(self, budget: Budget) -> None:
        budget.created_at, budget.spec = self.created_at, self.spec


class BudgetChanged(BudgetEvent):
    """A disruption budget's selector or allowance changed."""

    topic = "budget.changed.v1"
    spec: BudgetSpec

    def apply(self, budget: Budget) -> None:
        budget.spec = self.spec


class BudgetDeleted(BudgetEvent):
    """A disruption budget is gone."""

    topic = "budget.deleted.v1"
    effect = "delete"
