"""One module per plugin of Volcano's, named as in the config. Each declares all there is to know about it."""

from lahar.domain.policy import PluginOption, Policy
from lahar.scheduler.declarations import Role
from lahar.scheduler.plugin import Plugin, Plugins
from lahar.scheduler.plugins.binpack import Binpack
from lahar.scheduler.plugins.capacity import Capacity
from lahar.scheduler.plugins.cdp import Cdp
from lahar.scheduler.plugins.conformance import Conformance
from lahar.scheduler.plugins.deviceshare import DeviceShare
from lahar.scheduler.plugins.drf import Drf
from lahar.scheduler.plugins.extender import Extender
from lahar.scheduler.plugins.gang import Gang
from lahar.scheduler.plugins.network_topology_aware import NetworkTopologyAware
from lahar.scheduler.plugins.nodegroup import NodeGroup
from lahar.scheduler.plugins.nodeorder import NodeOrder
from lahar.scheduler.plugins.numa_aware import NumaAware
from lahar.scheduler.plugins.overcommit import Overcommit
from lahar.scheduler.plugins.pdb import Pdb
from lahar.scheduler.plugins.predicates import Predicates
from lahar.scheduler.plugins.priority import Priority
from lahar.scheduler.plugins.proportion import Proportion
from lahar.scheduler.plugins.rescheduling import Rescheduling
from lahar.scheduler.plugins.resource_strategy_fit import ResourceStrategyFit
from lahar.scheduler.plugins.resourcequota import ResourceQuotaPlugin
from lahar.scheduler.plugins.sla import Sla
from lahar.scheduler.plugins.task_topology import TaskTopology
from lahar.scheduler.plugins.tdm import Tdm
from lahar.scheduler.plugins.usage import UsagePlugin

_ALL = (
    Binpack,
    Capacity,
    Cdp,
    Conformance,
    DeviceShare,
    Drf,
    Extender,
    Gang,
    NetworkTopologyAware,
    NodeGroup,
    NodeOrder,
    NumaAware,
    Overcommit,
    Pdb,
    Predicates,
    Priority,
    Proportion,
    Rescheduling,
    ResourceQuotaPlugin,
    ResourceStrategyFit,
    Sla,
    TaskTopology,
    Tdm,
    UsagePlugin,
)
VOLCANO_PLUGINS: Plugins = {plugin.name: plugin for plugin in _ALL}
BUILT_IN: Plugins = {name: plugin for name, plugin in VOLCANO_PLUGINS.items() if plugin.is_modelled}


def declared(policy: Policy, installed: Plugins | None = None) -> list[tuple[PluginOption, type[Plugin] | None]]:
    """Each entry of a config with its plugin, or None if there is none of that name."""
    known = {**VOLCANO_PLUGINS, **(installed or {}), **BUILT_IN}
    entries = ((option, known.get(option.name)) for tier in policy.tiers for option in tier)
    return [(option, plugin.variant(option) if plugin else None) for option, plugin in entries]


def having(policy: Policy, role: Role, installed: Plugins | None = None) -> list[PluginOption]:
    """The entries whose plugins have the role, modelled or not. Their switches are not looked at."""
    return [option for option, plugin in declared(policy, installed) if plugin and role in plugin.roles]
