"""The part of a cluster that one scheduler is responsible for."""

from lahar.domain.constraints import Requirement
from lahar.domain.specs import VOLCANO
from lahar.domain.value import Value


class Scope(Value):
    """It limits which pods are placed or evicted, and where. Totals, shares and caps are those of the whole cluster."""

    scheduler_names: tuple[str, ...] = (VOLCANO,)
    node_selector: tuple[Requirement, ...] = ()
    """A node must meet all of them."""


DEFAULT_SCOPE = Scope()
