"""Redaction of a scheduler config. It keeps Volcano's own words, misspellings of them, and the values of settings."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

from pydantic import JsonValue

from lahar.domain.policy import ACTIONS, KEYS, SWITCHES, WITHHELD, PluginOption, Policy
from lahar.domain.spelling import spelling_of
from lahar.scheduler.declarations import Argument
from lahar.scheduler.plugins import VOLCANO_PLUGINS
from lahar.store.redaction import public

_PLACE = re.compile(r"(?:(?:tiers|configurations)\[\d+\]\.)?")
_UNMISTAKABLE = 7
"""A shorter word is one slip away from many others, as name is from acme."""
_LIST = re.compile(r"(\s*,\s*)")
_ACTION_ARGUMENTS = tuple(map(Argument, public.ACTION_ARGUMENTS))


class ConfigRedactor:
    def __init__(self, pseudonym: Callable[[str], str]) -> None:
        self._pseudonym = pseudonym

    def policy(self, policy: Policy) -> Policy:
        """Built afresh, so that a field which is added later is left out until it is named here."""
        return Policy(
            actions=tuple(map(self.action, policy.actions)),
            tiers=tuple(tuple(map(self._option, tier)) for tier in policy.tiers),
            action_arguments={
                self.action(action): self._arguments(arguments, _ACTION_ARGUMENTS)
                for action, arguments in policy.action_arguments.items()
            },
            ignored_keys=tuple(map(self._path, policy.ignored_keys)),
        )

    def action(self, name: str) -> str:
        return self._word(name, ACTIONS)

    def plugin(self, name: str) -> str:
        return name if name in public.GATES else self._word(name, VOLCANO_PLUGINS)

    def _option(self, option: PluginOption) -> PluginOption:
        declared = VOLCANO_PLUGINS[option.name].arguments if option.name in VOLCANO_PLUGINS else ()
        return PluginOption(
            name=self.plugin(option.name),
            switches={self._word(switch, SWITCHES): is_on for switch, is_on in option.switches.items()},
            arguments=self._arguments(option.arguments, declared),
            ignored_keys=tuple(self._key(key, declared) for key in option.ignored_keys),
        )

    def _path(self, path: str) -> str:
        if path.startswith("actions."):
            return f"actions.{self.action(path.removeprefix('actions.'))}"
        key = _PLACE.sub("", path, count=1)
        return path.removesuffix(key) + self._key(key, ())

    def _arguments(self, arguments: Mapping[str, JsonValue], declared: Sequence[Argument]) -> dict[str, JsonValue]:
        return {
            self._key(key, declared): self._value(value, is_setting=any(each.matches(key) for each in declared))
            for key, value in arguments.items()
        }

    def _key(self, key: str, declared: Sequence[Argument]) -> str:
        for argument in declared:
            if argument.key.endswith("*") and argument.matches(key):
                return argument.key[:-1] + self._pseudonym(key[len(argument.key) - 1 :])
        return self._word(key, [*(argument.key for argument in declared), *SWITCHES, *KEYS])

    def _section_key(self, key: str) -> str:
        """A resource's name keeps what is added to it, as in nvidia.com/gpu.cpu and nvidia.com/*."""
        ending = next(filter(key.endswith, (".cpu", ".memory", "*")), "")
        resource = key.removesuffix(ending)
        if key in public.SECTION_KEYS or (ending == "*" and resource in public.VENDORS):
            return key
        return self._pseudonym(resource) + ending

    def _value(self, value: JsonValue, *, is_setting: bool) -> JsonValue:
        """A value keeps its type, since Volcano ignores one of the wrong type."""
        if isinstance(value, dict):
            return {self._section_key(key): self._value(each, is_setting=is_setting) for key, each in value.items()}
        if isinstance(value, list):
            return [self._value(each, is_setting=is_setting) for each in value]
        if not isinstance(value, str):
            return value if is_setting or value is None or isinstance(value, bool) else type(value)()
        if value == WITHHELD or (is_setting and public.SETTING.fullmatch(value)):
            return value
        if not is_setting:
            return "redacted"
        return "".join(part if index % 2 else self._pseudonym(part) for index, part in enumerate(_LIST.split(value)))

    def _word(self, word: str, known: Iterable[str]) -> str:
        """A misspelling is a finding. One that could be a word of the user's own is replaced by another like it."""
        if word in known:
            return word
        if (spelling := spelling_of(word, known)) is None:
            return self._pseudonym(word)
        if spelling.is_certain and len(spelling.meant) >= _UNMISTAKABLE:
            return word
        stand_ins = (spelling.meant[::-1], *(spelling.meant + "x" * extra for extra in (1, 2, 3)))
        return next((each for each in stand_ins if spelling_of(each, known) == spelling), self._pseudonym(word))
