"""The config in force with its obstacles taken out. What the scheduler does under these shows what was possible."""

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


def hindered_actions(policy: Policy, behaviour: Behaviour) -> set[str]:
    """Those in which `free_to_evict` gives an admitted job more than another place among those of its own priority."""
    free = free_to_evict(policy)
    hindered = set(free.actions[1:])
    order = "enqueue", *free.actions
    actions = [action for action in policy.actions if action in order or action in EVICTING]
    is_in_order = "allocate" in actions and actions == [action for action in order if action in actions]
    queue_plugins = sum(option.name in QUEUE_PLUGINS for tier in policy.tiers for option in tier)
    if not (is_in_order and queue_plugins <= 1 and _leads_with_priority_and_gang(policy)):
        return hindered
    ours, advised = (Tiers(each, BUILT_IN, behaviour) for each in (policy, free))
    deciders: dict[Evicting, str | None] = {"preempt": Priority.name, "reclaim": queue_plugin(policy)}
    for action in (each for each in deciders if each in actions):
        voters, most = ({plugin.name for plugin in tiers.voters(action)} for tiers in (ours, advised))
        if not (ours.voting_tiers(action) == 1 and deciders[action] in voters and voters <= most):
            break  # What it evicts bears on the next one too.
        hindered.remove(action)
    return hindered


def _leads_with_priority_and_gang(policy: Policy) -> bool:
    """With nothing turned off in them but their votes on victims."""
    first = policy.tiers[0][:2] if policy.tiers else ()
    off = {switch for option in first for switch, is_on in option.switches.items() if not is_on}
    off -= {"enablePreemptable", "enableReclaimable"}
    return [each.name for each in first] == [Priority.name, Gang.name] and not off


def _voting_as_advised(option: PluginOption) -> PluginOption:
    remedies = (each for each in BUILT_IN[option.name].remedies if isinstance(each, SetSwitch))
    switches = {each.switch: each.value for each in remedies if each.reason is NoVictims}
    return option.model_copy(update={"switches": {**option.switches, **switches}})


def queue_plugin(policy: Policy) -> str | None:
    return next((option.name for tier in policy.tiers for option in tier if option.name in QUEUE_PLUGINS), None)
