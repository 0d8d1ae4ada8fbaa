"""Changes to the scheduler's config."""

from collections.abc import Callable, Iterator
from functools import partial

from lahar.domain import reasons as r
from lahar.domain.policy import PluginOption, Policy, number
from lahar.domain.units import listed
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.remedies.candidate_changes import Impasse, Lever
from lahar.replay.remedies.changes import Change

_ORDER = ("enqueue", "allocate", "preempt", "reclaim", "backfill")
_VOTES = {"preempt": "enablePreemptable", "reclaim": "enableReclaimable"}
_SOUND_VOTES = {
    "preempt": {"priority": True, "gang": False, "drf": False},
    "reclaim": {"gang": False, "proportion": True, "capacity": True},
}
"""Which way a vote may be switched. Silencing priority, a queue plugin, conformance or pdb would let anyone evict."""

_ADMITS = "enableJobEnqueued"
_FACTOR = "overcommit-factor"
_FACTOR_STEPS = 200


def victim_switch(action: str | None) -> str:
    """The switch that gives a plugin its vote on an action's victims."""
    return _VOTES["reclaim" if action == "reclaim" else "preempt"]


def config_levers(impasse: Impasse) -> Iterator[Lever]:
    policy = impasse.sandbox.policy
    wanted = [reason.action for reason in impasse.reasons(r.ActionMissing)]
    if any(refusal.action == "allocate" and _is_about_room(refusal.reason) for refusal in impasse.refusals):
        wanted += _VOTES
    for action in dict.fromkeys(wanted):
        if action not in policy.actions:
            yield Lever("action", action, partial(_add_action, action))
    if impasse.has(r.ActionTooEarly):
        yield Lever("action", "order", _allocate_first)
    for action, switch in _VOTES.items():
        if any(impasse.reasons(r.NoVictims, action)):
            for plugin, value in _SOUND_VOTES[action].items():
                if (option := policy.plugin(plugin)) and option.enables(switch) != value:
                    yield Lever("switch", f"{plugin} {switch}", partial(_set_switch, plugin, switch, value))
    if any(impasse.reasons(r.NoVictims, "preempt")) and not policy.plugin("priority"):
        yield Lever("switch", "priority", _add_priority)
    # A job that enqueue refuses never gets as far as preempt.
    for reason in (*impasse.reasons(r.QueueLimit, "enqueue"), *impasse.reasons(r.ClusterFull)):
        yield Lever("admission", reason.gate, partial(_set_switch, reason.gate, _ADMITS, False))
    if impasse.has(r.ClusterFull) and (overcommit := policy.plugin("overcommit")):
        factor = number(overcommit.arguments, _FACTOR, 1.2)
        yield Lever("overcommit", "", partial(_raise_factor, factor if factor >= 1 else 1.2), _FACTOR_STEPS)


def _is_about_room(reason: r.Reason) -> bool:
    return isinstance(reason, r.NoNode | r.QueueLimit | r.QueueOverused | r.GangIncomplete)


def _add_action(action: str, sandbox: Sandbox, _: int) -> Change:
    actions = list(sandbox.policy.actions)
    earlier = _ORDER[: _ORDER.index(action)] if action in _ORDER else _ORDER
    place = max((index + 1 for index, other in enumerate(actions) if other in earlier), default=0)
    actions.insert(place, action)
    sandbox.policy = sandbox.policy.model_copy(update={"actions": tuple(actions)})
    return Change(kind="action", text=f"add {action} to the config's actions")


def _allocate_first(sandbox: Sandbox, _: int) -> Change:
    actions = sandbox.policy.actions
    place = actions.index("allocate") + 1
    early = [action for action in actions[:place] if action in _VOTES]
    ordered = (*(action for action in actions[:place] if action not in early), *early, *actions[place:])
    sandbox.policy = sandbox.policy.model_copy(update={"actions": ordered})
    return Change(kind="action", text=f"move {listed(early)} after allocate in the config's actions")


def _set_switch(plugin: str, switch: str, value: bool, sandbox: Sandbox, _: int) -> Change:
    sandbox.policy = _edited(sandbox.policy, plugin, lambda option: {"switches": {**option.switches, switch: value}})
    return Change(kind="switch", text=f"set {switch}: {str(value).lower()} on the {plugin} plugin")


def _add_priority(sandbox: Sandbox, _: int) -> Change:
    first, *rest = sandbox.policy.tiers or ((),)
    sandbox.policy = sandbox.policy.model_copy(update={"tiers": ((PluginOption(name="priority"), *first), *rest)})
    return Change(kind="switch", text="add the priority plugin to the config's first tier")


def _raise_factor(factor: float, sandbox: Sandbox, setting: int) -> Change:
    raised = round(factor + (setting + 1) / 10, 3)
    sandbox.policy = _edited(
        sandbox.policy, "overcommit", lambda option: {"arguments": {**option.arguments, _FACTOR: raised}}
    )
    return Change(kind="overcommit", text=f"raise the overcommit plugin's {_FACTOR} from {factor:g} to {raised}")


def _edited(policy: Policy, plugin: str, edit: Callable[[PluginOption], dict[str, object]]) -> Policy:
    tiers = tuple(
        tuple(option.model_copy(update=edit(option)) if option.name == plugin else option for option in tier)
        for tier in policy.tiers
    )
    return policy.model_copy(update={"tiers": tiers})
