"""The part of a cluster that one scheduler is responsible for."""

from collections.abc import Iterable

from pydantic import Field

from lahar.domain.constraints import Requirement
from lahar.domain.specs import VOLCANO
from lahar.domain.value import Value

WAIVERS = {
    "volume claims": "volume claims are bound and do not restrict nodes",
    "NUMA policy": "NUMA policies can be met on any node",
    "network topology": "network topology does not restrict nodes",
    "subgroups": "subgroups ask no more than their gang does",
}
"""Unmodelled features that can only rule nodes out, each with what must be assumed in order to go on without it.
"""


class Scope(Value):
    """It limits which pods are placed or evicted, and where. Totals, shares and caps are those of the whole cluster."""

    scheduler_names: tuple[str, ...] = (VOLCANO,)
    node_selector: tuple[Requirement, ...] = ()
    """A node must meet all of them."""
    waived: tuple[str, ...] = ()
    """Unmodelled features that are taken to be no obstacle. A pod that needs any other is held."""
    is_live: bool = Field(default=False, exclude_if=lambda is_live: not is_live)
    """Its binds are real. So a pod waits for a claim that is not seen, which a rerun would pass over."""

    def unwaived(self, features: Iterable[str]) -> tuple[str, ...]:
        return tuple(feature for feature in features if feature not in self.waived)


DEFAULT_SCOPE = Scope()

EXPLAINING_SCOPE = Scope(waived=tuple(WAIVERS))
"""For recomputing another scheduler's decisions. It saw what we cannot, and nothing is bound on our word."""
