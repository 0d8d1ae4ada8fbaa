"""One item of a long List, in the layout that kubectl prints. Most of its text is never read, or repeats another's."""

import re
from functools import lru_cache
from typing import Any

from lahar.evidence.intake.yaml_repairs import has_cuts, repairs
from lahar.evidence.intake.yaml_values import BrokenYaml, parse_yaml

_MANAGED = re.compile(r"\n      fieldsV1:(?:\n        .*+)++(?=\n      manager: )")
"""Who owns which field: nearly half of a pod's text, where kubectl shows it."""
_UNREAD = {
    "    containers": re.compile(r"(\n    [ -] (?:args|command|env|volumeMounts):)(?:\n      [ -] .*+|\n(?=\n))++"),
    "    containerStatuses": re.compile(r"(\n    [ -] containerID:) [a-z-]++://[\da-f-]++(?=\n|\Z)"),
}
"""Within these fields, the values that Lahar has no use for."""
_BY_MEMBER = {"  metadata", "  spec", "  status", "    labels", "    annotations"}
"""These mappings seldom repeat, though most of their members do."""
_MEMBER = {indent: re.compile(rf"\n(?={' ' * indent}[A-Za-z])") for indent in (2, 4, 6)}
_WORDS = re.compile(
    r' *+([a-z][\w./-]{5,250}|app|name|uid): (?:"(\d++)"|([a-z][a-z\d.]*+-[a-z\d.-]++|[\da-f]{8}(?:-[\da-f]++){4}))',
    re.ASCII,
)
"""A name, a UID or a version, which YAML can take for nothing but text."""
_LONGEST = 32_000


class _OtherLayout(Exception):
    pass


def read_item(text: str) -> dict[str, Any] | None:
    """None if it is laid out in another way, is broken or needs repair. Items share values, so never change one."""
    if not (text.startswith("- ") and text[2:3].isalpha() and len(text) < _LONGEST):
        return None
    try:
        return _mapping(_MEMBER[2].split(" " + _MANAGED.sub("", text)[1:].removesuffix("\n")))
    except (BrokenYaml, _OtherLayout):
        return None


def _mapping(members: list[str]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for member in members:
        mapping |= _member(member)
    return mapping


@lru_cache(maxsize=1024)
def _member(text: str) -> dict[str, Any]:
    if words := _WORDS.fullmatch(text):
        return {words[1]: words[2] or words[3]}
    heading = text[: max(text.find(":\n", 0, 30), 0)]
    if heading in _BY_MEMBER:
        key = heading.lstrip()
        first, *members = _MEMBER[len(heading) - len(key) + 2].split(text)
        if first == f"{heading}:" and members:
            return {key: _mapping(members)}
    return _parsed("".join(_UNREAD[heading].split(text)) if heading in _UNREAD else text)


@lru_cache(maxsize=1024)
def _parsed(text: str) -> dict[str, Any]:
    text += "\n"
    if has_cuts(text) or next(repairs(text)) != text or not isinstance(value := parse_yaml(text), dict):
        raise _OtherLayout
    return value
