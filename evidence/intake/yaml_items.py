"""The items of a long List, in the layout that kubectl prints. Most of their text is never read, or repeats."""

import re
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Any

from lahar.evidence.intake.cursor import Cursor
from lahar.evidence.intake.limits import LimitError
from lahar.evidence.intake.yaml_repairs import has_cuts, repairs
from lahar.evidence.intake.yaml_values import has_anchor, parse_yaml

_BATCH = 1 << 19
"""Parsing this much before any of it is read suits the processor's caches."""
_LONGEST = 32_000
_FIELD = re.compile(
    r"    [A-Za-z].*+(?:\n++    [ -].*+)*+\n++"
    r"|  (?:metadata|spec|status):(?=\n    [A-Za-z])"
    r"|[- ] [A-Za-z].*+(?:\n++  [ -] .*+)*+\n++"
    r"|.++\n"
)
"""A field of an item's metadata, spec or status; their heading; any other field; or a line that is none of these."""
_PLACE = re.compile(r"(?:(?P<first>- )|(?P<outer>  )|(?P<inner>    ))[A-Za-z]")
_SIBLING = {margin: re.compile(rf"\n(?=  {margin}\w)") for margin in (" " * width for width in range(2, 16, 2))}

_WORD = r"(?:[A-Za-z][\w./@-]{5,250}+|(?!(?i:y|n|yes|no|on|off|true|false|null)\b)[A-Za-z][\w./@-]{0,4}+)"
_TEXT = rf"{_WORD}(?::[\w./@-]++)*+|[\da-f]++(?:[.-][\da-f]++){{3,4}}(?:/\d++)?|\d++[acdf][\da-f]*+"
"""A name, an address, a UID or a hash, which YAML can take for nothing but text."""
_SHAPE = re.compile(rf'( *+)({_WORD}):(?: (?:"([\w:.-]++)"|({_TEXT}))\Z|\n\1([ -]) (?=[A-Za-z]))', re.ASCII)
_UNREAD = {"args", "command", "env", "volumeMounts", "fieldsV1", "configMap", "downwardAPI", "hostPath", "projected"}
_DEEP_BLOCK = re.compile(r"( {6,}+)\w++:(?=\n\1(?:- |  \S+:))(?:\n++\1[ -] .*+)++\n*+")


def read_items(cursor: Cursor) -> list[tuple[int, dict[str, Any]]]:
    """Some of the items at the cursor, by line. They share values, so never change one.

    It stops before the last item, and before one that is laid out in another way, is broken or needs repair.
    """
    cursor.fill(_BATCH)
    if not cursor.text.startswith("- ", cursor.at):
        return []
    at, line = cursor.at, cursor.line
    texts = map(itemgetter(0), _FIELD.finditer(cursor.text, at, cursor.text.rfind("\n", at, at + _BATCH) + 1))
    items: list[tuple[int, dict[str, Any]]] = []
    section: dict[str, Any] = {}
    with suppress(ValueError, LimitError):
        for place, field, lines, length in map(_placed, texts):
            if place == "inner":
                section |= field
            elif place == "first":
                cursor.at, cursor.line = at, line
                items.append((line, item := field.copy()))
            elif place == "outer":
                item |= field
            else:
                item[place] = section = {}
            at += length
            line += lines
    return items[:-1]


@lru_cache(maxsize=1024)
def _placed(text: str) -> tuple[str, dict[str, Any], int, int]:
    """Where in its item a field stands, or the heading that it is; the field; its lines; and its length."""
    if text[-1] == ":":
        return text.strip(" :"), {}, 1, len(text) + 1
    if not (place := _PLACE.match(text)) or len(text) > _LONGEST or has_anchor(text):
        raise ValueError("not a field that stands alone")
    return place.lastgroup or "", _field(" " + text[1:-1]), text.count("\n"), len(text)


def _field(text: str) -> dict[str, Any]:
    """One that holds others is taken apart, since they repeat even where the whole does not."""
    if shape := _SHAPE.match(text):
        margin, key, quoted, plain, dash = shape.groups()
        if not dash:
            return {key: quoted or plain}
        if key in _UNREAD and _DEEP_BLOCK.fullmatch(text):
            return {key: None}
        try:
            if dash == "-":
                return {key: [_mapping(each, margin) for each in text[shape.end() :].split(f"\n{margin}- ")]}
            return {key: _mapping(text[shape.end() :], margin)}
        except (ValueError, KeyError):
            pass
    text += "\n"
    if has_cuts(text) or next(repairs(text)) != text or not isinstance(value := parse_yaml(text), dict):
        raise ValueError("not a field, or in need of repair")
    return value


_inner_field = lru_cache(maxsize=2048)(_field)


def _mapping(body: str, margin: str) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for field in map(_inner_field, _SIBLING[margin].split(f"{margin}  {body}")):
        mapping |= field
    return mapping
