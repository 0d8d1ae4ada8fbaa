"""The config in force with its obstacles taken out. What the scheduler does under these shows what was possible."""

from typing import get_args

from lahar.domain.behaviour import Behaviour
from lahar.domain.policy import EVICTING, PluginOption, Policy
from lahar.domain.reasons import ClusterFull, NoVictims
from lahar.scheduler.declarations import SetSwitch
from lahar.scheduler.plugins import BUILT_IN
from lahar.scheduler.plugins.conformance import Conformance
from lahar.scheduler.plugins.gang import Gang
from lahar.scheduler.plugins.priority import Priority
from lahar.scheduler.tiers import Evicting, Tiers

QUEUE_PLUGINS = tuple(name for name, plugin in BUILT_IN.items() if "queue" in plugin.roles)
_CLUSTER_QUOTAS = tuple(name for name, plugin in BUILT_IN.items() if ClusterFull in plugin.reasons)
QUOTA_PLUGINS = (*QUEUE_PLUGINS, *_CLUSTER_QUOTAS)


def without_overcommit(policy: Policy) -> Policy:
    tiers = tuple(tuple(option for option in tier if option.name not in _CLUSTER_QUOTAS) for tier in policy.tiers)
    return policy.model_copy(update={"tiers": tiers})


def without_quotas(policy: Policy) -> Policy:
    """Only the nodes, and installed plugins, can refuse a gang."""
    kept = [option for tier in policy.tiers for option in tier if option.name not in (*QUOTA_PLUGINS, Gang.name)]
    return Policy(actions=("allocate", "backfill"), tiers=((*kept, PluginOption(name=Gang.name)),))


def free_to_evict(policy: Policy) -> Policy:
    """Lower jobs of the same queue, and queues above their share, give way. Caps and protected pods still stand."""
    queue = policy.plugin(queue_plugin(policy) or "")
    first = [PluginOption(name=Priority.name), PluginOption(name=Gang.name), *filter(None, [queue])]
    voters = [*map(_voting_as_advised, first), PluginOption(name=Conformance.name)]
    kept = [
        option
        for tier in policy.tiers
        for option in tier
        if option.name != Conformance.name
        if option.name not in BUILT_IN or BUILT_IN[option.name].roles.isdisjoint({"order", "admission", "queue"})
    ]
    actions = ("allocate", "preempt", *(("reclaim",) if queue else ()))
    return Policy(actions=actions, tiers=((*voters, *kept),), action_arguments=policy.action_arguments)


def evicts_freely(policy: Policy, behaviour: Behaviour) -> bool:
    """Whether `free_to_evict` gives an admitted, starving job nothing but another place in line."""
    free = free_to_evict(policy)
    actions = tuple(action for action in policy.actions if action == "allocate" or action in EVICTING)
    if actions != free.actions or sum(option.name in QUEUE_PLUGINS for tier in policy.tiers for option in tier) > 1:
        return False
    ours, advised = (Tiers(each, BUILT_IN, behaviour) for each in (policy, free))
    voting = (action for action in get_args(Evicting) if action in actions)
    return all(set() < _voters(ours, action) <= _voters(advised, action) for action in voting)


def _voters(tiers: Tiers, action: Evicting) -> set[str]:
    return {plugin.name for plugin in tiers.voters(action)}


def _voting_as_advised(option: PluginOption) -> PluginOption:
    remedies = (each for each in BUILT_IN[option.name].remedies if isinstance(each, SetSwitch))
    switches = {each.switch: each.value for each in remedies if each.reason is NoVictims}
    return option.model_copy(update={"switches": {**option.switches, **switches}})


def queue_plugin(policy: Policy) -> str | None:
    return next((option.name for tier in policy.tiers for option in tier if option.name in QUEUE_PLUGINS), None)
