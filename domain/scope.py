"""The part of a cluster that one scheduler is responsible for."""

from collections.abc import Callable, Iterable, Mapping

from pydantic import Field

from lahar.domain.constraints import Requirement
from lahar.domain.specs import VOLCANO, PodSpec
from lahar.domain.value import Value
from lahar.domain.vgpu import is_shared_gpu

WAIVERS = {
    "volume claims": "volume claims are bound and do not restrict nodes",
    "NUMA policy": "NUMA policies can be met on any node",
    "network topology": "network topology does not restrict nodes",
    "subgroups": "subgroups ask no more than their gang does",
}
"""Unmodelled features that can only rule nodes out, each with what must be assumed in order to go on without it.

DRA claims and shared GPUs are not among them: those stand for the very devices that a pod waits for.
"""

RESERVING: Mapping[str, Callable[[PodSpec], bool]] = {
    "DRA claims": lambda spec: bool(spec.resource_claims),
    "shared GPUs": lambda spec: any(map(is_shared_gpu, spec.request)),
}
"""The features for which a bind carries a reservation, each with whether a pod needs it."""


class Scope(Value):
    """It limits which pods are placed or evicted, and where. Totals, shares and caps are those of the whole cluster."""

    scheduler_names: tuple[str, ...] = (VOLCANO,)
    node_selector: tuple[Requirement, ...] = ()
    """A node must meet all of them."""
    waived: tuple[str, ...] = ()
    """Unmodelled features that are taken to be no obstacle. A pod that needs any other is held."""
    unwritable: tuple[str, ...] = ()
    """Modelled features whose reservations this scheduler cannot write. A pod that needs one is held."""
    is_live: bool = Field(default=False, exclude_if=lambda is_live: not is_live)
    """Its binds are real. So a pod waits for a claim that is not seen, which a rerun would pass over."""

    def unwaived(self, features: Iterable[str]) -> tuple[str, ...]:
        return tuple(feature for feature in features if feature not in self.waived)

    def unmet(self, spec: PodSpec) -> tuple[str, ...]:
        """The features for which the pod is held."""
        unwritable = (feature for feature in self.unwritable if feature in RESERVING and RESERVING[feature](spec))
        return tuple(dict.fromkeys((*self.unwaived(spec.unmodelled), *unwritable)))


DEFAULT_SCOPE = Scope()

EXPLAINING_SCOPE = Scope(waived=tuple(WAIVERS))
"""For recomputing another scheduler's decisions. It saw what we cannot, and nothing is bound on our word."""
