"""What happens to a disruption budget."""

from lahar.domain.events.base import Event, SpecChange, SpecCreation
from lahar.domain.specs import BudgetSpec


class BudgetEvent(Event):
    kind = "pdb"


class BudgetCreated(SpecCreation, BudgetEvent):
    """A disruption budget was created."""

    topic = "budget.created.v1"
    spec: BudgetSpec | None = None


class BudgetChanged(SpecChange, BudgetEvent):
    """A disruption budget's selector or allowance changed."""

    topic = "budget.changed.v1"
    spec: BudgetSpec


class BudgetDeleted(BudgetEvent):
    """A disruption budget is gone."""

    topic = "budget.deleted.v1"
    effect = "delete"
