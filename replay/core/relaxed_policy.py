"""The config in force with its obstacles taken out. What the scheduler does under these shows what was possible."""

from lahar.domain.policy import PluginOption, Policy

EVICTING = ("preempt", "reclaim")
QUEUE_PLUGINS = ("proportion", "capacity")
QUOTA_PLUGINS = (*QUEUE_PLUGINS, "overcommit")
_SILENT = {"enablePreemptable": False, "enableReclaimable": False}


def without_overcommit(policy: Policy) -> Policy:
    tiers = tuple(tuple(option for option in tier if option.name != "overcommit") for tier in policy.tiers)
    return policy.model_copy(update={"tiers": tiers})


def without_quotas(policy: Policy) -> Policy:
    """Only the nodes can refuse a gang."""
    kept = [option for tier in policy.tiers for option in tier if option.name not in (*QUOTA_PLUGINS, "gang")]
    return Policy(actions=("allocate", "backfill"), tiers=((*kept, PluginOption(name="gang")),))


def free_to_evict(policy: Policy) -> Policy:
    """Lower jobs of the same queue, and queues above their share, give way. Caps and protected pods still stand."""
    options = [option for tier in policy.tiers for option in tier]
    queues = [_switched(option, {"enableReclaimable": True}) for option in options if option.name in QUEUE_PLUGINS]
    kept = [option for option in options if option.name in ("pdb", "predicates", "nodeorder", "binpack")]
    voters = (PluginOption(name="priority"), PluginOption(name="conformance"))
    tier = (voters[0], PluginOption(name="gang", switches=_SILENT), *queues[:1], voters[1], *kept)
    actions = ("allocate", "preempt", *(("reclaim",) if queues else ()))
    return Policy(actions=actions, tiers=(tier,), action_arguments=policy.action_arguments)


def _switched(option: PluginOption, switches: dict[str, bool]) -> PluginOption:
    return option.model_copy(update={"switches": {**option.switches, **switches}})


def queue_plugin(policy: Policy) -> str | None:
    return next(filter(policy.plugin, QUEUE_PLUGINS), None)
