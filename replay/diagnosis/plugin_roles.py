"""What the plugins in a config do, from their own declarations."""

from lahar.domain.policy import PluginOption, Policy
from lahar.domain.reasons import Reason
from lahar.replay.remedies.config_changes import victim_switch
from lahar.scheduler.declarations import Role
from lahar.scheduler.plugin import Plugins
from lahar.scheduler.plugins import declared, having


def giving(policy: Policy, *reasons: type[Reason]) -> list[PluginOption]:
    """The entries whose plugins may refuse a job for one of these reasons."""
    return [option for option, plugin in declared(policy) if plugin and not set(reasons).isdisjoint(plugin.reasons)]


def voting_tiers(policy: Policy, action: Role, installed: Plugins) -> list[list[str]]:
    """For each tier, the plugins that vote on the action's victims."""
    voters = [option for option in having(policy, action, installed) if option.enables(victim_switch(action))]
    return [[option.name for option in tier if option in voters] for tier in policy.tiers]
