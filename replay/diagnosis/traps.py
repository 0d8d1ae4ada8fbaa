"""Ways in which a scheduler config does not do what its author meant."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from lahar.domain.invariants import has_queue_tree
from lahar.domain.policy import ACTIONS, SWITCHES, PluginOption, Policy
from lahar.domain.units import capitalised, listed
from lahar.replay.core.relaxed_policy import QUEUE_PLUGINS
from lahar.replay.diagnosis.config_requirements import Ask, Wish
from lahar.replay.remedies.config_changes import victim_switch
from lahar.scheduler.support import VOLCANO_PLUGINS

_VOTERS = {
    "preempt": ("priority", "gang", "conformance", "drf", "pdb", "cdp", "tdm", "extender"),
    "reclaim": ("gang", "conformance", "pdb", "cdp", "extender", *QUEUE_PLUGINS),
}
_ARGUMENTS: Mapping[str, tuple[str, ...]] = {
    "overcommit": ("overcommit-factor",),
    "sla": ("sla-waiting-time",),
    "binpack": ("binpack.weight", "binpack.cpu", "binpack.memory", "binpack.resources"),
    "nodeorder": tuple(
        f"{score}.weight"
        for score in (
            *("leastrequested", "mostrequested", "balancedresource", "nodeaffinity", "podaffinity"),
            *("tainttoleration", "imagelocality", "podtopologyspread"),
        )
    ),
}
"""Of the plugins whose arguments are all known."""


class Trap(NamedTuple):
    summary: str
    remedy: str
    position: int = 0
    """Of an object that asks for what the config cannot do."""


def slips(policy: Policy, extensions: Iterable[str] = ()) -> Iterator[Trap]:
    """What is wrong with the file alone."""
    for path in policy.ignored_keys:
        key = path.rpartition(".")[2]
        meant = _nearest(key, ("actions", "tiers", "configurations", "metrics", "plugins", "name", "arguments"))
        cure = f"Spell it {meant}." if meant and meant != key else "Indent it under its plugin, or remove it."
        yield Trap(f"Volcano ignores the key {path} without a word.", cure)
    for name in sorted(policy.action_arguments.keys() - ACTIONS):
        yield Trap(
            f"The configurations name {name!r}, which is no action, so its arguments are ignored.",
            _respell(name, ACTIONS),
        )
    for option in _options(policy):
        if option.name not in (*VOLCANO_PLUGINS, *extensions):
            summary = f"Volcano has no plugin called {option.name!r}, and skips it unless you built it in."
            yield Trap(summary, _respell(option.name, VOLCANO_PLUGINS))
        yield from _ignored_in(option)
    if "allocate" not in policy.actions:
        yield Trap(
            "The config has no allocate action, so no pod with a request is ever placed.", "Add allocate to actions."
        )
    if all(map(policy.plugin, QUEUE_PLUGINS)):
        yield Trap(
            "The config has both proportion and capacity, whose shares contradict each other.", "Keep one of them."
        )
    for action in _VOTERS:
        switch = victim_switch(action)
        if action in policy.actions and not any(_voting_tiers(policy, action)) and not _has_hierarchical_drf(policy):
            summary = f"No plugin votes on victims, so the {action} action can never evict."
            yield Trap(summary, f"Add {'priority' if action == 'preempt' else 'proportion'}, with {switch} left on.")
        elif action in policy.actions and action == "preempt" and not _tells_starving(policy):
            summary = "No plugin says which jobs are starving, so the preempt action never tries one."
            yield Trap(summary, "Add the gang or the priority plugin, with enableJobStarving left on.")


def _ignored_in(option: PluginOption) -> Iterator[Trap]:
    known = _ARGUMENTS.get(option.name)
    for key in option.ignored_keys:
        summary = f"Volcano ignores the key {key} of plugin {option.name} without a word"
        if key not in (known or ()) and (meant := _nearest(key, (*SWITCHES, "arguments"))) in SWITCHES:
            stays = "on" if option.enables(str(meant)) else "off"
            yield Trap(f"{summary}, so {meant} stays {stays}.", f"Spell it {meant}.")
        else:
            is_argument = key in (known or ()) or "." in key
            yield Trap(f"{summary}.", "Indent it under arguments." if is_argument else _respell(key, ["arguments"]))
    for key, value in option.arguments.items():
        if key in SWITCHES:
            summary = f"The switch {key} of plugin {option.name} is under arguments, where Volcano ignores it."
            yield Trap(summary, "Put it beside the plugin's name.")
        elif known and key not in known and not key.startswith("binpack.resources."):
            yield Trap(f"Plugin {option.name} has no argument {key}, so Volcano ignores it.", _respell(key, known))
        elif key == "overcommit-factor" and isinstance(value, int | float) and value < 1:
            yield Trap(f"An overcommit-factor of {value:g} is below 1, so Volcano uses 1.2.", "Set it to 1 or more.")


def unmet(policy: Policy, asks: Mapping[Wish, Ask], has_pods_to_spare: bool) -> Iterator[Trap]:
    """What the objects ask for and this config can never do."""
    for wish, ask in asks.items():
        if obstacle := _obstacle(policy, wish, has_pods_to_spare):
            yield Trap(f"{capitalised(obstacle[0])}, yet {ask.clause}.", obstacle[1], ask.position)


def _obstacle(policy: Policy, wish: Wish, has_pods_to_spare: bool) -> tuple[str, str] | None:
    has_queue_plugin = any(map(policy.plugin, QUEUE_PLUGINS))
    match wish:
        case "priorities":
            return _without("plugin", "priority", policy) or _cannot_evict(policy, "preempt", has_pods_to_spare)
        case "sharing":
            return _cannot_evict(policy, "reclaim", has_pods_to_spare)
        case "gangs" | "sla" | "placement":
            return _without("plugin", {"gangs": "gang", "sla": "sla", "placement": "predicates"}[wish], policy)
        case "best-effort":
            return _without("action", "backfill", policy)
        case "capability" | "guarantee" if not has_queue_plugin:
            return f"nothing enforces a {wish} without the proportion or the capacity plugin", "Add one of the two."
        case "deserved" if not policy.plugin("capacity"):
            return "only the capacity plugin reads spec.deserved", "Use capacity instead of proportion, or set weights."
        case "weight" if policy.plugin("capacity") and not policy.plugin("proportion"):
            return "the capacity plugin ignores weights", "Set spec.deserved on each queue, or use proportion instead."
        case "tree" if not has_queue_tree(policy):
            return "the config treats queues as flat", "Use the capacity plugin with enableHierarchy: true."
    return None


def _without(sort: str, name: str, policy: Policy) -> tuple[str, str] | None:
    is_there = name in policy.actions if sort == "action" else policy.plugin(name) is not None
    return None if is_there else (f"the config has no {name} {sort}", f"Add the {name} {sort}, if that is wanted.")


def _cannot_evict(policy: Policy, action: str, has_pods_to_spare: bool) -> tuple[str, str] | None:
    if f"gang{action}" in policy.actions:
        return None
    if action not in policy.actions:
        return f"the config has no {action} action", f"Add {action} to actions, if running pods should give way."
    tiers = [tier for tier in _voting_tiers(policy, action) if tier]
    if has_pods_to_spare or not tiers or "gang" not in tiers[0]:
        return None
    wanted = ("priority",) if action == "preempt" else QUEUE_PLUGINS
    if any(plugin in tier for tier in tiers[1:] for plugin in wanted):
        return None
    later = [plugin for tier in tiers[1:] for plugin in tier]
    way_out = f" and leaves at most {listed(later)}, in a later tier, to pick any" if later else ""
    return (
        f"no job has more pods than its minimum, so the gang plugin vetoes every victim of {action}{way_out}",
        f"Set {victim_switch(action)}: false on plugin gang, or lower minAvailable of the jobs that should give way.",
    )


def _options(policy: Policy) -> Iterator[PluginOption]:
    return (option for tier in policy.tiers for option in tier)


def _voting_tiers(policy: Policy, action: str) -> list[list[str]]:
    switch, voters = victim_switch(action), _VOTERS[action]
    return [
        [option.name for option in tier if option.name in voters and option.enables(switch)] for tier in policy.tiers
    ]


def _has_hierarchical_drf(policy: Policy) -> bool:
    return any(option.name == "drf" and option.enables("enableHierarchy") for option in _options(policy))


def _tells_starving(policy: Policy) -> bool:
    return any(o.name in ("gang", "priority", "tdm") and o.enables("enableJobStarving") for o in _options(policy))


def _nearest(word: str, known: Iterable[str]) -> str | None:
    spellings = {name.lower(): name for name in known}
    return next((spellings[match] for match in get_close_matches(word.lower(), spellings, 1, 0.7)), None)


def _respell(word: str, known: Iterable[str]) -> str:
    return f"Spell it {meant}." if (meant := _nearest(word, known)) else "Remove it."
