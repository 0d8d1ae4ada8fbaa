"""Volcano's decisions as a pure function of a cluster, a policy and a time."""

from lahar.domain.behaviour import Behaviour, behaviour_of
from lahar.domain.scope import Scope
from lahar.scheduler.cycle import Cycle
from lahar.scheduler.deciding import VERSION, Scheduler, decide
from lahar.scheduler.declarations import Argument, RaiseArgument, SetSwitch
from lahar.scheduler.plugin import NodeFilter, Plugin, Plugins
from lahar.scheduler.victims import Audit

__all__ = [
    "VERSION",
    "Argument",
    "Audit",
    "Behaviour",
    "Cycle",
    "NodeFilter",
    "Plugin",
    "Plugins",
    "RaiseArgument",
    "Scheduler",
    "Scope",
    "SetSwitch",
    "behaviour_of",
    "decide",
]
