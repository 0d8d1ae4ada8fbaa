"""Volcano's scheduler configuration."""

import math
import re
from collections.abc import Mapping
from typing import Any

from pydantic import Field, JsonValue

from lahar.domain.value import Value

ACTIONS = ("enqueue", "allocate", "backfill", "preempt", "reclaim", "shuffle", "gangpreempt", "gangreclaim")
"""Every action that Volcano knows. Any other name makes it refuse the whole file, except in 1.12 and 1.13."""
EVICTING = ("preempt", "reclaim", "gangpreempt", "gangreclaim")
"""The actions that evict for a beneficiary."""

KEYS = ("actions", "tiers", "configurations", "metrics", "plugins", "name", "arguments")
"""The keys of a config, other than switches and arguments."""

SWITCHES: Mapping[str, bool] = {
    "enableJobOrder": True,
    "enableJobReady": True,
    "enableJobPipelined": True,
    "enableJobEnqueued": True,
    "enableJobStarving": True,
    "enableTaskOrder": True,
    "enableQueueOrder": True,
    "enablePreemptable": True,
    "enableReclaimable": True,
    "enablePreemptive": True,
    "enablePredicate": True,
    "enableNodeOrder": True,
    "enableBestNode": True,
    "enableTargetJob": True,
    "enableReservedNodes": True,
    "enabledVictim": True,
    "enabledOverused": True,
    "enabledAllocatable": True,
    "enabledHyperNodeOrder": True,
    "enabledHyperNodeGradient": True,
    "enabledSubJobReady": True,
    "enabledSubJobPipelined": True,
    "enabledSubJobOrder": True,
    "enableHierarchy": False,
    "EnabledClusterOrder": False,
}
"""Each switch with its default. The prefixes are irregular, and Volcano ignores a key with the wrong one."""

WITHHELD = "(withheld)"
"""Stands for an argument's value that could be a secret."""

_SECRET_KEY = re.compile(
    r"passw|secret|token|credential|auth|(api|access|private).?key|url|address|endpoint", re.IGNORECASE
)
_NUMBER_OR_DURATION = r"[-+]?[0-9.]{1,20}|(?:[0-9.]{1,12}(?:ns|us|µs|ms|s|m|h)){1,6}"
_WORD_OR_LABEL = r"True|TRUE|False|FALSE|[a-z-]{0,24}|[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63}){1,5}/[a-z.-]{1,63}"
_HARMLESS_TEXT = re.compile(f"{_NUMBER_OR_DURATION}|{_WORD_OR_LABEL}|(?:Least|Most)Allocated")
_RESOURCE_LISTS = ("binpack.resources", "predicate.resources")
_SECTIONS = ("resources", "sra", "proportional")
"""The arguments that are mappings. Any other mapping is withheld."""
_RESOURCE_LIST = re.compile(r"(?:\s*[a-z0-9.-]{1,63}/[\w.-]{1,63}\s*(?:,|$)){1,50}")
# Volcano reads YAML 1.1, where these are booleans too.
_WORDS = {**dict.fromkeys(("true", "yes", "y", "on"), True), **dict.fromkeys(("false", "no", "n", "off"), False)}


def is_reclaim(action: str | None) -> bool:
    """Whether the action takes from other queues."""
    return action in ("reclaim", "gangreclaim")


def is_by_gang(action: str | None) -> bool:
    """Whether the action takes a gang whole. No switch turns off a plugin's vote on its victims."""
    return action in ("gangpreempt", "gangreclaim")


def is_preempt(action: str | None) -> bool:
    return action in ("preempt", "gangpreempt")


class PluginOption(Value):
    name: str
    switches: Mapping[str, bool] = Field(default_factory=dict)
    """The switches that the file sets, spelt as Volcano reads them."""
    arguments: Mapping[str, JsonValue] = Field(default_factory=dict)
    ignored_keys: tuple[str, ...] = ()
    """Keys that Volcano skips without a word, such as a misspelt switch."""

    def enables(self, switch: str) -> bool:
        return self.switches.get(switch, SWITCHES[switch])


class Policy(Value):
    actions: tuple[str, ...]
    tiers: tuple[tuple[PluginOption, ...], ...]
    action_arguments: Mapping[str, Mapping[str, JsonValue]] = Field(default_factory=dict)
    ignored_keys: tuple[str, ...] = ()
    """Outside any plugin's entry, as paths such as `tiers[0].plugin`. An unknown action is `actions.NAME`."""

    def plugin(self, name: str) -> PluginOption | None:
        return next((option for tier in self.tiers for option in tier if option.name == name), None)


class UnknownActionError(ValueError):
    def __init__(self, action: str, rest: Policy) -> None:
        super().__init__(f"{action!r} is not an action; Volcano knows {', '.join(ACTIONS)}")
        self.rest = rest
        """What Volcano 1.12 and 1.13 run, since they skip the action."""


def flag(arguments: Mapping[str, JsonValue], key: str, default: bool) -> bool:
    """A boolean argument, quoted or not. As in Volcano, any other value is ignored."""
    value = arguments.get(key)
    words = {**_WORDS, "t": True, "1": True, "f": False, "0": False}
    return words.get(str(value).lower(), default) if isinstance(value, bool | str) else default


def whole_number(arguments: Mapping[str, JsonValue], key: str, default: int) -> int:
    value = arguments.get(key)
    return value if isinstance(value, int) and not isinstance(value, bool) else default


def number(arguments: Mapping[str, JsonValue], key: str, default: float) -> float:
    value = arguments.get(key)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else default


def read_policy(config: Mapping[str, Any]) -> Policy:
    """Read a parsed volcano-scheduler.conf. Raises ValueError where Volcano would refuse the file.

    `metrics` is dropped, and so is every text argument that is not plainly a number, duration, word or label.
    """
    ignored = _unknown_keys(_mapping(config, "the config"), ("actions", "tiers", "configurations", "metrics"))
    actions = _read_actions(config.get("actions"))
    tiers = []
    for index, tier in enumerate(_list(config.get("tiers"), "tiers")):
        place = f"tiers[{index}]"
        ignored += _unknown_keys(_mapping(tier, place), ("plugins",), f"{place}.")
        entries = _list(_mapping(tier, place).get("plugins"), f"{place}.plugins")
        tiers.append(tuple(_read_plugin(entry, f"{place}.plugins[{n}]") for n, entry in enumerate(entries)))
        _refuse_conflicts(tiers[-1], place)
    arguments: dict[str, Mapping[str, JsonValue]] = {}
    for index, item in enumerate(_list(config.get("configurations"), "configurations")):
        entry = _mapping(item, place := f"configurations[{index}]")
        ignored += _unknown_keys(entry, ("name", "arguments"), f"{place}.")
        arguments.setdefault(_name(entry, place), _read_arguments(entry.get("arguments"), place))
    unknown = [action[:60] for action in actions if action not in ACTIONS]
    policy = Policy(
        actions=tuple(action for action in actions if action in ACTIONS),
        tiers=tuple(tiers),
        action_arguments=dict(sorted(arguments.items())),
        ignored_keys=(*ignored, *(f"actions.{action}" for action in unknown)),
    )
    if unknown:
        raise UnknownActionError(unknown[0], policy)
    return policy


def _read_actions(text: object) -> tuple[str, ...]:
    if not isinstance(text, str) or not text.strip():
        raise ValueError('actions must be one comma-separated string, such as "enqueue, allocate, backfill"')
    return tuple(action.strip() for action in text.split(","))


def _read_plugin(item: object, place: str) -> PluginOption:
    entry = _mapping(item, place)
    name = _name(entry, place)
    switches = {}
    for switch in sorted(SWITCHES.keys() & entry.keys()):
        if (value := entry[switch]) is None:
            continue
        if str(value).lower() not in _WORDS:
            raise ValueError(f"{switch} of plugin {name} must be true or false")
        switches[switch] = _WORDS[str(value).lower()]
    return PluginOption(
        name=name,
        switches=switches,
        arguments=_read_arguments(entry.get("arguments"), place),
        ignored_keys=_unknown_keys(entry, ("name", "arguments", *SWITCHES)),
    )


def _refuse_conflicts(tier: tuple[PluginOption, ...], place: str) -> None:
    has_tree_drf = any(option.name == "drf" and option.enables("enableHierarchy") for option in tier)
    if has_tree_drf and any(option.name == "proportion" for option in tier):
        raise ValueError(f"{place} holds both proportion and drf with enableHierarchy, which Volcano refuses")


def _read_arguments(arguments: object, place: str) -> dict[str, JsonValue]:
    pairs = {str(key): value for key, value in _mapping(arguments, f"{place}.arguments").items()}
    return {key: _storable(key, pairs[key]) for key in sorted(pairs)}


def _storable(key: str, value: object, depth: int = 0) -> JsonValue:
    if value is None or isinstance(value, bool):
        return value
    if _SECRET_KEY.search(key):
        return WITHHELD
    if (isinstance(value, int) and abs(value) < 2**63) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, Mapping) and (depth == 1 or (not depth and key in _SECTIONS)):
        pairs = {str(name): each for name, each in value.items()}
        return {name: _storable(name, pairs[name], depth + 1) for name in sorted(pairs)}
    if isinstance(value, str) and depth and key == "resources" and _RESOURCE_LIST.fullmatch(value):
        return value
    if isinstance(value, str) and (key in _RESOURCE_LISTS or _HARMLESS_TEXT.fullmatch(value)):
        return value
    return WITHHELD


def _name(entry: Mapping[Any, Any], place: str) -> str:
    name = entry.get("name")
    if isinstance(name, list | dict):
        raise ValueError(f"{place}.name must be a word")
    return "" if name is None else str(name)


def _mapping(value: object, place: str) -> Mapping[Any, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise ValueError(f"{place} must be a mapping")
    return value or {}


def _list(value: object, place: str) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise ValueError(f"{place} must be a list")
    return value or []


def _unknown_keys(entry: Mapping[Any, Any], known: tuple[str, ...], prefix: str = "") -> tuple[str, ...]:
    return tuple(sorted(f"{prefix}{key}" for key in entry if key not in known))


_NEVER_VOTES_ON_VICTIMS = {"enablePreemptable": False}

INSTALLED_POLICY = Policy(
    actions=("enqueue", "allocate", "backfill"),
    tiers=(
        (
            PluginOption(name="priority"),
            PluginOption(name="gang", switches=_NEVER_VOTES_ON_VICTIMS),
            PluginOption(name="conformance"),
        ),
        (
            PluginOption(name="overcommit"),
            PluginOption(name="drf", switches=_NEVER_VOTES_ON_VICTIMS),
            *(PluginOption(name=name) for name in ("predicates", "proportion", "nodeorder", "binpack")),
        ),
    ),
)
"""What Volcano's installer ships. It is assumed when the evidence holds no config."""
