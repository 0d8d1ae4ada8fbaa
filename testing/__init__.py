"""Property-test a scheduler config, a plugin or an invariant, and keep an incident as a test.

Names are imported on first use, so that the builders and the assertions do not load Hypothesis.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lahar.domain.invariants import Violation

if TYPE_CHECKING:
    from lahar.testing.assertions import assert_finding, assert_no_defects
    from lahar.testing.fuzzing import fuzz
    from lahar.testing.machine import ClusterMachine
    from lahar.testing.moves import Race, Submit, Wait, Withdraw
    from lahar.testing.scenarios import amounts, config, gang, given, group, node, pod, queue, running
    from lahar.testing.setups import Setup
    from lahar.testing.strategies import jobs, layouts
    from lahar.testing.trial import Trial

__all__ = [
    "ClusterMachine",
    "Race",
    "Setup",
    "Submit",
    "Trial",
    "Violation",
    "Wait",
    "Withdraw",
    "amounts",
    "assert_finding",
    "assert_no_defects",
    "config",
    "fuzz",
    "gang",
    "given",
    "group",
    "jobs",
    "layouts",
    "node",
    "pod",
    "queue",
    "running",
]

_LIGHTEST_FIRST = ("scenarios", "moves", "setups", "trial", "assertions", "strategies", "machine", "fuzzing")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{module}") for module in _LIGHTEST_FIRST)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
