"""Ways in which a scheduler config does not do what its author meant."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lahar.domain.invariants import has_queue_tree
from lahar.domain.policy import ACTIONS, KEYS, SWITCHES, WITHHELD, PluginOption, Policy
from lahar.domain.reasons import QueueLimit
from lahar.domain.spelling import spelling_of
from lahar.domain.topology import PLUGIN
from lahar.domain.units import capitalised, listed
from lahar.replay.core.releases import Release
from lahar.replay.diagnosis.config_requirements import ConfigFeature, ConfigRequirements
from lahar.replay.diagnosis.findings import Verdict
from lahar.replay.diagnosis.plugin_roles import giving, voting_tiers
from lahar.replay.remedies.config_changes import victim_switch
from lahar.scheduler.declarations import Role
from lahar.scheduler.plugin import Plugin, Plugins
from lahar.scheduler.plugins import VOLCANO_PLUGINS, declared, having

_EVICTING: tuple[Role, ...] = ("preempt", "reclaim")


class Trap(NamedTuple):
    summary: str
    remedy: str
    verdict: Verdict = "policy"
    """A defect is a setting that Volcano plainly does not read as it was meant, or a config that places nothing."""
    position: int = 0
    """Of an object that asks for what the config cannot do."""
    words: tuple[str, ...] = ()
    """The names and keys that lead to its place in the file."""
    may_be_meant: bool = False
    """Sound clusters have it too."""

    def at(self, *words: str) -> "Trap":
        return self._replace(words=words)


def slips(policy: Policy, installed: Plugins, release: Release) -> Iterator[Trap]:
    """What is wrong with the file alone."""
    for path in policy.ignored_keys:
        summary, key = f"Volcano silently ignores the key {path}.", path.rpartition(".")[2]
        if path.startswith("actions."):
            summary = f"Volcano has no action called {key!r}. 1.12 and 1.13 skip it, and others refuse the whole file."
            yield _unknown_word(summary, key, ACTIONS).at("actions")
        elif key in KEYS or key in SWITCHES:
            yield Trap(summary, "Indent it under its plugin.", "defect").at(path)
        else:
            yield _unknown_word(summary, key, KEYS).at(path)
    for name in sorted(policy.action_arguments.keys() - ACTIONS):
        summary = f"The configurations name {name!r}, which is not an action, so its arguments are ignored."
        yield _unknown_word(summary, name, ACTIONS).at("configurations", name)
    for option, plugin in declared(policy, installed):
        if plugin is None:
            yield _unknown_plugin(option.name, policy).at("tiers", option.name)
        elif plugin.since and not release.may_be(plugin.since, None):
            summary = f"The {option.name} plugin came with Volcano {plugin.since}, so {release} skips it."
            yield Trap(summary, f"Upgrade to {plugin.since} or later, or remove it.", "defect").at("tiers", option.name)
        for key, trap in _ignored_in(option, plugin or Plugin):
            yield trap.at("tiers", option.name, key)
    if "allocate" not in policy.actions:
        summary = "The config has no allocate action, so no pod with a request is ever placed."
        yield Trap(summary, "Add allocate to actions.", "defect")
    if len(dividers := sorted({option.name for option in giving(policy, QueueLimit)})) > 1:
        summary = f"The config has both {listed(dividers)}, whose shares contradict each other."
        yield Trap(summary, "Keep one of them.").at("tiers", dividers[0])
    if policy.tiers and all(plugin for _, plugin in declared(policy, installed)):
        yield from _idle_actions(policy, installed)
        yield from _gang_reclaim(policy, installed) if "gangreclaim" in policy.actions else ()


def _gang_reclaim(policy: Policy, installed: Plugins) -> Iterator[Trap]:
    asked = [option for option, plugin in declared(policy, installed) if plugin and plugin.overrides("gang_victims")]
    voters = next(filter(None, ([option for option in tier if option in asked] for tier in policy.tiers)), [])
    if voters and not any(option in voters for option in having(policy, "queue", installed)):
        yield Trap(
            f"The victims of gangreclaim are picked by {listed([option.name for option in voters])} alone, so it also"
            " takes from queues that are within their share, and queues can evict each other in turn.",
            "Put the capacity plugin in that tier. gangreclaim never asks proportion.",
        )


def _idle_actions(policy: Policy, installed: Plugins) -> Iterator[Trap]:
    has_drf_tree = (drf := policy.plugin("drf")) and drf.enables("enableHierarchy")
    tells_starving = any(option.enables("enableJobStarving") for option in having(policy, "starving", installed))
    for action in (action for action in _EVICTING if action in policy.actions):
        if not any(voting_tiers(policy, action, installed)) and not has_drf_tree:
            voter = "priority" if action == "preempt" else "proportion"
            summary = f"No plugin votes on victims, so the {action} action can never evict."
            yield Trap(summary, f"Add {voter}, with {victim_switch(action)} left on.")
        elif action == "preempt" and not tells_starving:
            summary = "No plugin says which jobs are starving, so the preempt action never tries one."
            yield Trap(summary, "Add the gang or the priority plugin, with enableJobStarving left on.")


def _unknown_plugin(name: str, policy: Policy) -> Trap:
    """A name beside the one that it resembles is no misspelling of it."""
    summary = f"Volcano has no plugin called {name!r}"
    spelling = spelling_of(name, [known for known in VOLCANO_PLUGINS if not policy.plugin(known)])
    if spelling is None:
        remedy = "If your vendor's build has it, nothing is wrong. Otherwise remove it."
        return Trap(f"{summary}. A build that does not add it skips it.", remedy, may_be_meant=True)
    if spelling.is_certain:
        return Trap(f"{summary}, so it runs without {spelling.meant}.", f"Spell it {spelling.meant}.", "defect")
    remedy = f'Search the scheduler\'s log for "Failed to get plugin". If it is there, spell it {spelling.meant}.'
    return Trap(
        f"{summary}. It may be a vendor's plugin, or a misspelling of {spelling.meant}.",
        remedy,
        "suspected",
        may_be_meant=True,
    )


def _ignored_in(option: PluginOption, plugin: type[Plugin]) -> Iterator[tuple[str, Trap]]:
    for key in option.ignored_keys:
        summary = f"Volcano silently ignores the key {key} of plugin {option.name}"
        if plugin.declared_argument(key) or "." in key:
            yield key, Trap(f"{summary}.", "Indent it under arguments.", "defect")
        elif (spelling := spelling_of(key, SWITCHES)) and spelling.is_certain:
            stays = "on" if option.enables(spelling.meant) else "off"
            yield key, Trap(f"{summary}, so {spelling.meant} stays {stays}.", f"Spell it {spelling.meant}.", "defect")
        else:
            yield key, _unknown_word(f"{summary}.", key, (*SWITCHES, "arguments"))
    for key, value in option.arguments.items():
        argument = plugin.declared_argument(key)
        if key in SWITCHES:
            summary = f"The switch {key} of plugin {option.name} is under arguments, where Volcano ignores it."
            yield key, Trap(summary, "Put it beside the plugin's name.", "defect")
        elif plugin.arguments and argument is None:
            known = [each.key for each in plugin.arguments if not each.key.endswith("*")]
            yield key, _unknown_word(f"Plugin {option.name} has no argument {key}, so Volcano ignores it.", key, known)
        elif argument and value != WITHHELD and not argument.accepts(value):
            summary = f"Volcano ignores {key} of plugin {option.name}, since it is not {argument.takes}."
            yield key, Trap(summary, f"Write it as {argument.takes}, without quotes.", "defect")
        elif key == "overcommit-factor" and isinstance(value, int | float) and value < 1:
            summary = f"An overcommit-factor of {value:g} is below 1, so Volcano uses 1.2."
            yield key, Trap(summary, "Set it to 1 or more.", "defect")


def _unknown_word(summary: str, word: str, known: Iterable[str]) -> Trap:
    """One that is not a plain misspelling may belong to another release or to a vendor's build."""
    spelling = spelling_of(word, known)
    if spelling and spelling.is_certain:
        return Trap(summary, f"Spell it {spelling.meant}.", "defect")
    return Trap(summary, f"Remove it, unless {spelling.meant} was meant." if spelling else "Remove it.")


def unmet(policy: Policy, installed: Plugins, requirements: ConfigRequirements) -> Iterator[Trap]:
    """What the objects ask for and this config can never do. One without tiers is taken to be an excerpt."""
    for feature, requirement in requirements.first.items() if policy.tiers else ():
        if obstacle := _obstacle(policy, installed, feature, requirements.has_pods_to_spare):
            # Priorities also order the jobs that wait, so a config may do without preempt on purpose.
            only_orders = feature == "priorities" and policy.plugin("priority") and "preempt" not in policy.actions
            summary = f"{capitalised(obstacle[0])}, yet {requirement.clause}."
            may_be_meant = bool(only_orders) or feature == "sharing"
            yield Trap(summary, obstacle[1], position=requirement.position, may_be_meant=may_be_meant)


def _obstacle(
    policy: Policy, installed: Plugins, feature: ConfigFeature, has_pods_to_spare: bool
) -> tuple[str, str] | None:
    has_queue_plugin = bool(having(policy, "queue", installed))
    match feature:
        case "priorities":
            return _without("plugin", "priority", policy) or _cannot_evict(
                policy, installed, "preempt", has_pods_to_spare
            )
        case "sharing":
            return _cannot_evict(policy, installed, "reclaim", has_pods_to_spare)
        case "gangs" | "sla" | "placement":
            return _without("plugin", {"gangs": "gang", "sla": "sla", "placement": "predicates"}[feature], policy)
        case "topology":
            return _without("plugin", PLUGIN, policy)
        case "best-effort":
            return _without("action", "backfill", policy)
        case "capability" | "guarantee" if not has_queue_plugin:
            return f"nothing enforces a {feature} without the proportion or the capacity plugin", "Add one of the two."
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


def _cannot_evict(policy: Policy, installed: Plugins, action: Role, has_pods_to_spare: bool) -> tuple[str, str] | None:
    if f"gang{action}" in policy.actions:
        return None
    if action not in policy.actions:
        return f"the config has no {action} action", f"Add {action} to actions, if running pods should give way."
    tiers = [tier for tier in voting_tiers(policy, action, installed) if tier]
    if has_pods_to_spare or not tiers or "gang" not in tiers[0]:
        return None
    wanted = ["priority"] if action == "preempt" else [option.name for option in giving(policy, QueueLimit)]
    if any(plugin in tier for tier in tiers[1:] for plugin in wanted):
        return None
    later = [plugin for tier in tiers[1:] for plugin in tier]
    way_out = f" and leaves at most {listed(later)}, in a later tier, to pick any" if later else ""
    return (
        f"no job has more pods than its minimum, so the gang plugin vetoes every victim of {action}{way_out}",
        f"Set {victim_switch(action)}: false on plugin gang, or lower minAvailable of the jobs that should give way.",
    )
