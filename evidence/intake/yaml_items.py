"""One item of a long List, in the layout that kubectl prints. Most of its text is never read, or repeats another's."""

import re
from functools import lru_cache
from typing import Any

from lahar.evidence.intake.yaml_repairs import has_cuts, repairs
from lahar.evidence.intake.yaml_values import BrokenYaml, parse_yaml

_NAME = r"name: [a-z\d-]++"
_NO_CLAIM = r"(?:configMap|downwardAPI|emptyDir|hostPath|projected|secret):(?: \{\}|(?:\n        .*+)++)"
_OF_CONTAINERS = re.compile(r"(\n    [ -] (?:args|command|env|volumeMounts):)(?:\n      [ -] .*+|\n(?=\n))++")
_UNREAD = {
    "    containers": _OF_CONTAINERS,
    "    initContainers": _OF_CONTAINERS,
    "    containerStatuses": re.compile(r"(\n    [ -] containerID:) [a-z-]++://[\da-f-]++(?=\n|\Z)"),
    "    managedFields": re.compile(r"\n      fieldsV1:(?:\n        .*+)++(?=\n      manager: )"),
    "    volumes": re.compile(rf"\n    - (?:{_NAME}\n      {_NO_CLAIM}|{_NO_CLAIM}\n      {_NAME})(?=\n    - |\Z)"),
}
"""Within these fields, what Lahar has no use for."""
_BY_ENTRY = ("    labels", "    annotations")
"""These mappings seldom repeat, though most of their entries do."""
_FIELD = re.compile(r"\n(?= {2,4}+[A-Za-z])")
"""Before each field of the object, and each of its metadata, spec and status."""
_ENTRY = re.compile(r"\n(?=      [A-Za-z])")
_WORDS = re.compile(
    r" *+([a-z][\w./-]{5,250}|app|name|uid): "
    r'(?:"([\w:-]++)"|([a-z][a-z\d.]*+-[a-z\d.-]++|[\da-f]{8}(?:-[\da-f]++){4}))',
    re.ASCII,
)
"""A name, a UID, a version or a time, which YAML can take for nothing but text."""
_HEADING = re.compile(r"  ([a-z][A-Za-z]{5,250}|spec):")
_LONGEST = 32_000


class _OtherLayout(Exception):
    pass


def read_item(text: str) -> dict[str, Any] | None:
    """None if it is laid out in another way, is broken or needs repair. Items share values, so never change one."""
    if not (text.startswith("- ") and text[2:3].isalpha() and len(text) < _LONGEST):
        return None
    item: dict[str, Any] = {}
    heading, section = "", None
    try:
        for is_inner, field, opens in map(_field, _FIELD.split(" " + text[1:].removesuffix("\n"))):
            if not is_inner:
                item |= field
                heading, section = opens, None
            elif section is not None:
                section |= field
            elif heading:
                item[heading] = section = field.copy()
            else:
                return None
    except (BrokenYaml, _OtherLayout):
        return None
    return item


@lru_cache(maxsize=1024)
def _field(text: str) -> tuple[bool, dict[str, Any], str]:
    """Whether it is indented under another, the field itself, and its key if fields may follow under it."""
    is_inner = text[2] == " "
    if is_inner and text[3] != " ":
        raise _OtherLayout
    if words := _WORDS.fullmatch(text):
        return is_inner, {words[1]: words[2] or words[3]}, ""
    key = text[: max(text.find(":\n", 0, 30), 0)]
    if key in _UNREAD:
        return is_inner, _parsed("".join(_UNREAD[key].split(text))), ""
    if key in _BY_ENTRY:
        first, *entries = _ENTRY.split(text)
        if first == f"{key}:" and entries:
            mapping: dict[str, Any] = {}
            for entry in entries:
                mapping |= _field(entry)[1]
            return is_inner, {key.lstrip(): mapping}, ""
    heading = _HEADING.fullmatch(text)
    return is_inner, _parsed(text), heading[1] if heading else ""


@lru_cache(maxsize=1024)
def _parsed(text: str) -> dict[str, Any]:
    text += "\n"
    if has_cuts(text) or next(repairs(text)) != text or not isinstance(value := parse_yaml(text), dict):
        raise _OtherLayout
    return value
