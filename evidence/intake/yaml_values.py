"""One YAML document as JSON values, within the limits on nesting and aliases."""

import re
from itertools import accumulate, count
from typing import Any

import ryaml
from pydantic_core import PydanticSerializationError, to_json

from lahar.evidence.intake import limits
from lahar.evidence.intake.json_values import load_json

_ANCHOR = re.compile(r"&(?<![^\s\[{,]&)[\w-]")
_BRACKET = re.compile(r"[\[\]{}]")
_MERGE_KEY = re.compile(r"<<|!!merge")
# Strings that kubectl prints without quotes, and that YAML 1.1 takes for a special key, a number or a date.
_TAKEN_FOR_TYPED = re.compile(
    r"(^ *+(?:- )*+|: )(<<$|(?:=|[-+]?0[xb]_+|\d{4}-\d\d?-\d\d?(?:[Tt ][\d :.+Z-]*[\dZ])?)(?=$|: |:$))", re.MULTILINE
)
_POSITION = re.compile(r"(?:\w+ error: )?(?:line (\d+) column \d+: )?(.*?)(?: \(line (\d+) column \d+\))?$", re.DOTALL)
# Brackets in strings are counted too, hence the margin. The exact depth is checked after parsing.
_MOST_OPEN_BRACKETS = 20 * limits.NESTING


class BrokenYaml(ValueError):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")
        self.line, self.cause = line, cause


def has_anchor(text: str) -> bool:
    return "&" in text and _ANCHOR.search(text) is not None


def load_yaml(text: str) -> Any:
    """Times stay strings and keys become strings, as in Kubernetes. Raises ValueError."""
    try:
        return parse_yaml(text)
    except limits.LimitError as error:
        raise BrokenYaml(1, str(error)) from None


def parse_yaml(text: str) -> Any:
    """As `load_yaml`, but a limit raises LimitError."""
    if text.count("[") + text.count("{") > _MOST_OPEN_BRACKETS:
        depths = accumulate(1 if bracket[0] in "[{" else -1 for bracket in _BRACKET.finditer(text))
        if any(depth > _MOST_OPEN_BRACKETS for depth in depths):
            raise limits.LimitError(limits.TOO_DEEP)
    if "*" in text and has_anchor(text):
        # The parser copies what it merges, so measure the document with its merge keys made ordinary ones.
        numbers = count()
        _measure(_parse(_MERGE_KEY.sub(lambda _: f"merge{next(numbers)}", text)), {}, 0, len(text))
    try:
        return load_json(to_json(_parse(text), bytes_mode="base64"))
    except PydanticSerializationError:
        raise limits.LimitError(limits.TOO_DEEP) from None


def _parse(text: str) -> Any:
    try:
        try:
            return ryaml.loads(text)
        except (ValueError, ryaml.ConstructorError):
            return ryaml.loads(_TAKEN_FOR_TYPED.sub(r'\1"\2"', text))
    except RecursionError:
        raise limits.LimitError(limits.TOO_DEEP) from None
    except (ValueError, TypeError, OverflowError, KeyError, IndexError, AttributeError) as error:
        position = _POSITION.match(str(error))
        assert position is not None
        noticed, cause, began = position.groups()
        unclosed = "could not find expected" in cause or "flow" in cause or "quoted scalar" in cause
        raise BrokenYaml(int((began if unclosed else None) or noticed or 1), cause) from None


def _measure(value: Any, sizes: dict[int, int], depth: int, written: int) -> int:
    """The number of values once aliases are expanded, counted without expanding them."""
    if not isinstance(value, dict | list | tuple):
        return 1 + len(value) // 64 if isinstance(value, str | bytes) else 1
    if depth > limits.NESTING:
        raise limits.LimitError(limits.TOO_DEEP)
    if id(value) not in sizes:
        size = 1
        for member in value.values() if isinstance(value, dict) else value:
            size += _measure(member, sizes, depth + 1, written)
        if size > limits.ALIAS_EXPANSION + written:
            raise limits.LimitError(limits.TOO_MANY_ALIASES)
        sizes[id(value)] = size
    return sizes[id(value)]
