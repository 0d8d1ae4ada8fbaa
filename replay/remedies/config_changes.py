"""Changes to the scheduler's config."""

from collections.abc import Callable, Iterator
from functools import partial

from lahar.domain import reasons as r
from lahar.domain.policy import PluginOption, Policy
from lahar.domain.units import listed
from lahar.replay.core.sandbox import Sandbox
from lahar.replay.remedies.candidate_changes import BlockedJob, Candidate
from lahar.replay.remedies.changes import Change, ChangeKind
from lahar.scheduler import Plugin
from lahar.scheduler.declarations import RaiseArgument, SetSwitch
from lahar.scheduler.plugins import declared
from lahar.scheduler.plugins.priority import Priority

_ORDER = ("enqueue", "allocate", "preempt", "reclaim", "gangpreempt", "gangreclaim", "backfill")
_VOTES = {"preempt": "enablePreemptable", "reclaim": "enableReclaimable"}


def victim_switch(action: str | None) -> str:
    """The switch that gives a plugin its vote on an action's victims."""
    return _VOTES["reclaim" if action == "reclaim" else "preempt"]


def config_changes(blocked: BlockedJob) -> Iterator[Candidate]:
    return (candidate._replace(is_common=True) for candidate in _config_changes(blocked))


def _config_changes(blocked: BlockedJob) -> Iterator[Candidate]:
    policy = blocked.sandbox.policy
    wanted = [reason.action for reason in blocked.reasons(r.ActionMissing)]
    if any(refusal.action == "allocate" and _is_about_room(refusal.reason) for refusal in blocked.refusals):
        wanted += [f"gang{action}" for action in _VOTES] if blocked.spec.topologies else _VOTES
    for action in dict.fromkeys(wanted):
        if action not in policy.actions:
            yield Candidate("action", action, partial(_add_action, action))
    if blocked.has(r.ActionTooEarly):
        yield Candidate("action", "order", _allocate_first)
    if any(blocked.reasons(r.NoVictims, "preempt")) and not policy.plugin(Priority.name):
        yield Candidate("switch", Priority.name, _add_priority)
    for option, plugin in declared(policy, blocked.sandbox.plugins):
        if plugin:
            yield from _declared_changes(blocked, option, plugin)


def _declared_changes(blocked: BlockedJob, option: PluginOption, plugin: type[Plugin]) -> Iterator[Candidate]:
    for remedy in plugin.remedies:
        if isinstance(remedy, RaiseArgument):
            if blocked.has(remedy.reason):
                apply = partial(_raise_argument, option.name, remedy, plugin(option).argument(remedy.key))
                yield Candidate("overcommit", f"{option.name} {remedy.key}", apply, remedy.steps)
        elif any(blocked.reasons(remedy.reason, remedy.action)) and option.enables(remedy.switch) != remedy.value:
            kind: ChangeKind = "admission" if remedy.action == "enqueue" else "switch"
            yield Candidate(kind, f"{option.name} {remedy.switch}", partial(_set_switch, option.name, remedy))


def _is_about_room(reason: r.Reason) -> bool:
    return isinstance(reason, r.NoNode | r.NoHyperNode | r.QueueLimit | r.QueueOverused | r.GangIncomplete)


def _add_action(action: str, sandbox: Sandbox, _: int) -> Change:
    actions = list(sandbox.policy.actions)
    earlier = _ORDER[: _ORDER.index(action)] if action in _ORDER else _ORDER
    place = max((index + 1 for index, other in enumerate(actions) if other in earlier), default=0)
    actions.insert(place, action)
    sandbox.policy = sandbox.policy.model_copy(update={"actions": tuple(actions)})
    return Change(kind="action", text=f"add {action} to the config's actions")


def _allocate_first(sandbox: Sandbox, _: int) -> Change:
    actions = sandbox.policy.actions
    # The search also tries it without the change that adds allocate.
    place = actions.index("allocate") + 1 if "allocate" in actions else len(actions)
    early = [action for action in actions[:place] if action in _VOTES]
    ordered = (*(action for action in actions[:place] if action not in early), *early, *actions[place:])
    sandbox.policy = sandbox.policy.model_copy(update={"actions": ordered})
    return Change(kind="action", text=f"move {listed(early)} after allocate in the config's actions")


def _set_switch(plugin: str, remedy: SetSwitch, sandbox: Sandbox, _: int) -> Change:
    switch, value = remedy.switch, remedy.value
    sandbox.policy = _edited(sandbox.policy, plugin, lambda option: {"switches": {**option.switches, switch: value}})
    return Change(kind="switch", text=f"set {switch}: {str(value).lower()} on the {plugin} plugin")


def _add_priority(sandbox: Sandbox, _: int) -> Change:
    first, *rest = sandbox.policy.tiers or ((),)
    sandbox.policy = sandbox.policy.model_copy(update={"tiers": ((PluginOption(name=Priority.name), *first), *rest)})
    return Change(kind="switch", text=f"add the {Priority.name} plugin to the config's first tier")


def _raise_argument(plugin: str, remedy: RaiseArgument, value: float, sandbox: Sandbox, step: int) -> Change:
    key, raised = remedy.key, round(value + (step + 1) * remedy.step, 3)
    sandbox.policy = _edited(sandbox.policy, plugin, lambda option: {"arguments": {**option.arguments, key: raised}})
    return Change(kind="overcommit", text=f"raise the {plugin} plugin's {key} from {value:g} to {raised}")


def _edited(policy: Policy, plugin: str, edit: Callable[[PluginOption], dict[str, object]]) -> Policy:
    tiers = tuple(
        tuple(option.model_copy(update=edit(option)) if option.name == plugin else option for option in tier)
        for tier in policy.tiers
    )
    return policy.model_copy(update={"tiers": tiers})
