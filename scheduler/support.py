"""Names what a config or a cluster asks for that is not modelled, so that nothing is guessed in silence."""

from collections.abc import Iterable, Iterator

from lahar.domain.behaviour import OWN_BEHAVIOUR, Behaviour
from lahar.domain.policy import WITHHELD, PluginOption, Policy
from lahar.domain.units import counted, listed
from lahar.scheduler.actions import ACTIONS
from lahar.scheduler.cache import Cache
from lahar.scheduler.plugin import Plugin, Plugins
from lahar.scheduler.plugins import declared


def config_warnings(
    policy: Policy, plugins: Plugins | None = None, behaviour: Behaviour = OWN_BEHAVIOUR
) -> Iterator[str]:
    for action in dict.fromkeys(policy.actions):
        if action not in ACTIONS:
            yield f"the {action} action is not modelled, and is skipped"
        elif action.startswith("gang") and behaviour.no_gang_eviction:
            yield f"Volcano {behaviour.release} has no {action} action, so it is skipped"
    for option, plugin in declared(policy, plugins):
        if plugin is None:
            yield f"no plugin is called {option.name!r}, so it is skipped"
        elif behaviour.predates(plugin.since):
            yield f"Volcano {behaviour.release} has no {option.name} plugin, so it is skipped"
        elif not plugin.is_modelled:
            yield f"the {option.name} plugin is not modelled, and is skipped"
        else:
            yield from _setting_warnings(option, plugin)
        for key in option.ignored_keys:
            yield f"{key} in the {option.name} plugin is not a key that Volcano reads, so it is ignored"
    for key in policy.ignored_keys:
        yield f"{key} in the config is not a key that Volcano reads, so it is ignored"


def unmodelled_settings(option: PluginOption, plugin: type[Plugin]) -> list[str]:
    """The arguments that a modelled plugin's entry turns on, and that Lahar leaves out."""
    arguments = ((key, plugin.declared_argument(key)) for key, value in option.arguments.items() if value)
    return [key for key, argument in arguments if argument and not argument.is_modelled]


def _setting_warnings(option: PluginOption, plugin: type[Plugin]) -> Iterator[str]:
    unmodelled = unmodelled_settings(option, plugin)
    for key in unmodelled:
        yield f"{key} of the {option.name} plugin is not modelled"
    for key, value in option.arguments.items():
        if (argument := plugin.declared_argument(key)) and not argument.accepts(value):
            wanted = f"{argument.takes} without quotes"
            yield f"{key} of the {option.name} plugin is ignored, as in Volcano, since it is not {wanted}"
        elif value == WITHHELD and key not in unmodelled:
            yield f"{key} of the {option.name} plugin could be a secret, so its value was not read"


def cluster_warnings(cache: Cache) -> Iterator[str]:
    state = cache.state
    if cache.unsized_nodes:
        yield f"left out, since their size is unknown: {_some(cache.unsized_nodes, 'node')}"
    if cache.unknown_tasks:
        yield f"taken to use nothing, since their requests are unknown: {_some(cache.unknown_tasks, 'pod')}"
    if strays := [name for name, task in cache.no_job.pending.items() if task.is_ours]:
        yield f"left pending until Volcano's controller gives them a PodGroup: {_some(strays, 'pod')}"
    needs: dict[str, list[str]] = {}
    for job in cache.with_unmodelled:
        for name, task in job.pending.items():
            features = task.spec.unmodelled + (job.spec.unmodelled if job.exists else ())
            if features and task.is_ours:
                for feature in cache.scope.unwaived(features):
                    needs.setdefault(feature, []).append(name)
    for feature, pods in sorted(needs.items()):
        yield f"left pending, since Lahar does not model {feature}: {_some(pods, 'pod')}"
    for name, spec in state.queue_specs.items():
        if spec.unmodelled:
            yield f"ignored in queue {name}, since Lahar does not model it: {listed(list(spec.unmodelled))}"


def _some(names: Iterable[str], noun: str) -> str:
    first, *others = sorted(names)
    return f"{first} and {counted(len(others), f'other {noun}')}" if others else f"{noun} {first}"
