"""Names what a config or a cluster asks for that is not modelled, so that nothing is guessed in silence."""

import re
from collections.abc import Iterable, Iterator

from lahar.domain.policy import WITHHELD, Policy
from lahar.domain.units import counted, listed
from lahar.scheduler.actions import ACTIONS
from lahar.scheduler.cache import Mirror
from lahar.scheduler.plugin import Plugins
from lahar.scheduler.plugins import BUILT_IN

_UNMODELLED_PLUGINS = (
    "cdp",
    "deviceshare",
    "extender",
    "network-topology-aware",
    "nodegroup",
    "numa-aware",
    "rescheduling",
    "resource-strategy-fit",
    "resourcequota",
    "task-topology",
    "tdm",
    "usage",
)
VOLCANO_PLUGINS = (*BUILT_IN, *_UNMODELLED_PLUGINS)
_UNMODELLED_ARGUMENTS = (
    ("nodeorder", "imagelocality.weight"),
    ("predicates", "predicate.GPUSharingEnable"),
    ("predicates", "predicate.GPUNumberEnable"),
    ("predicates", "predicate.ProportionalEnable"),
)
_WHOLE_NUMBERS = {
    "binpack": re.compile(r"binpack\.(weight|cpu|memory|resources\..+)"),
    "capacity": re.compile("ancestorReclaimLevel"),
    "nodeorder": re.compile(r".+\.weight"),
}


def config_warnings(policy: Policy, plugins: Plugins | None = None) -> Iterator[str]:
    for action in dict.fromkeys(policy.actions):
        if action not in ACTIONS:
            yield f"the {action} action is not modelled, and is skipped"
    for option in (option for tier in policy.tiers for option in tier):
        if option.name in BUILT_IN or option.name in (plugins or {}):
            if option.name == "drf" and option.enables("enableHierarchy"):
                yield "enableHierarchy of the drf plugin is not modelled; jobs are compared as without it"
        elif option.name in _UNMODELLED_PLUGINS:
            yield f"the {option.name} plugin is not modelled, and is skipped"
        else:
            yield f"no plugin is called {option.name!r}, so it is skipped"
        for key in option.ignored_keys:
            yield f"{key} in the {option.name} plugin is not a key that Volcano reads, so it is ignored"
        for key, value in option.arguments.items():
            if value and (option.name, key) in _UNMODELLED_ARGUMENTS:
                yield f"{key} of the {option.name} plugin is not modelled"
            elif wanted := _wanted_instead(option.name, key, value):
                yield f"{key} of the {option.name} plugin is ignored, as in Volcano, since it is not {wanted}"
            elif value == WITHHELD and option.name in (plugins or BUILT_IN):
                yield f"{key} of the {option.name} plugin could be a secret, so its value was not read"
    for key in policy.ignored_keys:
        yield f"{key} in the config is not a key that Volcano reads, so it is ignored"


def _wanted_instead(plugin: str, key: str, value: object) -> str | None:
    """The type that Volcano reads, if this value is of another."""
    if (plugin, key) == ("overcommit", "overcommit-factor"):
        return None if type(value) in (int, float) else "a number without quotes"
    if plugin in _WHOLE_NUMBERS and _WHOLE_NUMBERS[plugin].fullmatch(key):
        return None if type(value) is int else "a whole number without quotes"
    return None


def cluster_warnings(mirror: Mirror) -> Iterator[str]:
    state = mirror.state
    if mirror.unsized_nodes:
        yield f"left out, since their size is unknown: {_some(mirror.unsized_nodes, 'node')}"
    if mirror.unknown_tasks:
        yield f"taken to use nothing, since their requests are unknown: {_some(mirror.unknown_tasks, 'pod')}"
    if strays := [name for name, task in mirror.no_job.pending.items() if task.is_ours]:
        yield f"left pending until Volcano's controller gives them a PodGroup: {_some(strays, 'pod')}"
    needs: dict[str, list[str]] = {}
    for job in state.waiting.values():
        for name, task in job.pending.items():
            features = task.spec.unmodelled + (job.spec.unmodelled if job.exists else ())
            if features and task.is_ours:
                for feature in mirror.scope.unwaived(features):
                    needs.setdefault(feature, []).append(name)
    for feature, pods in sorted(needs.items()):
        yield f"left pending, since Lahar does not model {feature}: {_some(pods, 'pod')}"
    for name, spec in state.queue_specs.items():
        if spec.unmodelled:
            yield f"ignored in queue {name}, since Lahar does not model it: {listed(list(spec.unmodelled))}"


def _some(names: Iterable[str], noun: str) -> str:
    first, *others = sorted(names)
    return f"{first} and {counted(len(others), f'other {noun}')}" if others else f"{noun} {first}"
