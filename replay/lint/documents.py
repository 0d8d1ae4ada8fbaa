"""YAML and JSON documents that know the line of each of their fields."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import yaml

from lahar.evidence.intake import limits
from lahar.evidence.intake.yaml_values import BrokenYaml, load_yaml
from lahar.replay.lint.problems import Problem

FieldPath: TypeAlias = tuple[str | int, ...]

PLACEHOLDER = re.compile(r"\{\{|\{%|\$\{|\$\(\w+\)|^\$[A-Z]")
"""Of Helm, Jinja, envsubst or kustomize."""

_MERGE = "<<"


@dataclass(slots=True)
class _Position:
    line: int
    inside: dict[str | int, "_Position"] = field(default_factory=dict)
    is_literal: bool = False
    """It is a block of text whose lines are the file's own."""


@dataclass(slots=True)
class _OpenCollection:
    """A mapping or a list that has begun and not ended."""

    position: _Position
    is_mapping: bool
    key: tuple[str, int] | None = None


@dataclass(eq=False)
class LinedDocument:
    file: str
    value: Any
    position: _Position
    repeats: list[tuple[str, int, int]] = field(default_factory=list)
    """Each key that one mapping has twice, with both lines."""

    def line(self, path: FieldPath) -> int:
        """Of the field, or of the nearest one around it that is written."""
        return self._position(path).line

    def problem(self, rule: str, path: FieldPath, summary: str, remedy: str) -> Problem:
        return Problem(rule=rule, file=self.file, line=self.line(path), summary=summary, remedy=remedy)

    def fields(self) -> Iterator[tuple[FieldPath, Any]]:
        """Every field, the outermost first."""
        level: list[tuple[FieldPath, Any]] = [((), self.value)]
        while level := [((*path, key), each) for path, value in level for key, each in _members(value)]:
            yield from level

    def find(self, *keys: str) -> FieldPath:
        """The outermost field that has one of these names, or else the object's name."""
        return next((path for path, _ in self.fields() if path[-1] in keys), ("metadata", "name"))

    def items(self) -> list["LinedDocument"]:
        """The objects of a List, or else itself."""
        value = self.value
        if not (isinstance(value, dict) and str(value.get("kind")).endswith("List")):
            return [self]
        items = enumerate(value["items"] if isinstance(value.get("items"), list) else ())
        return [LinedDocument(self.file, each, self._position(("items", index))) for index, each in items]

    def embedded(self, path: FieldPath, text: str) -> "LinedDocument":
        """The one that a field holds as text. Raises BrokenYaml, with a line of this file."""
        around = self._position(path)
        try:
            found = next(read_documents(self.file, text, around.line, is_one_line=not around.is_literal), None)
        except BrokenYaml as error:
            raise BrokenYaml(error.line if around.is_literal else around.line, error.cause) from None
        return found or LinedDocument(self.file, None, around)

    def _position(self, path: FieldPath) -> _Position:
        position = self.position
        for step in path:
            if step not in position.inside:
                break
            position = position.inside[step]
        return position


def spell_path(path: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")


def read_documents(
    file: str, text: str, lines_before: int = 0, *, is_one_line: bool = False
) -> Iterator[LinedDocument]:
    """PyYAML's events give the lines. The values are read as all evidence is. Raises BrokenYaml."""
    tree, start = _Tree(), 0
    try:
        for event in yaml.parse(text, yaml.CSafeLoader):
            assert event.start_mark
            line = lines_before + (0 if is_one_line else event.start_mark.line + 1)
            if isinstance(event, yaml.DocumentStartEvent):
                tree, start, above = _Tree(), event.start_mark.index, lines_before + event.start_mark.line
            elif isinstance(event, yaml.DocumentEndEvent):
                yield LinedDocument(file, _load(text[start : event.start_mark.index], above), tree.root, tree.repeats)
            else:
                tree.hear(event, line)
    except yaml.MarkedYAMLError as error:
        is_unclosed = "could not find expected" in str(error.problem) or re.search("flow|quoted", str(error.context))
        mark = error.context_mark if is_unclosed else error.problem_mark
        raise BrokenYaml(lines_before + (mark.line if mark else 0) + 1, str(error.problem)) from None
    except yaml.reader.ReaderError as error:
        raise BrokenYaml(lines_before + text.encode()[: error.position].count(b"\n") + 1, error.reason) from None


def _load(text: str, above: int) -> Any:
    try:
        return load_yaml(text)
    except BrokenYaml as error:
        raise BrokenYaml(above + error.line, error.cause) from None


def _members(value: Any) -> Iterator[tuple[str | int, Any]]:
    if isinstance(value, Mapping):
        yield from value.items()
    elif isinstance(value, list):
        yield from enumerate(value)


class _Tree:
    """The positions of one document. What an alias or a merge key brings in keeps the lines of its anchor."""

    def __init__(self) -> None:
        self.root = _Position(1)
        self.repeats: list[tuple[str, int, int]] = []
        self._open: list[_OpenCollection] = []
        self._anchors: dict[str | None, _Position] = {}

    def hear(self, event: yaml.Event, line: int) -> None:
        if isinstance(event, yaml.CollectionEndEvent):
            inside = self._open.pop().position.inside
            if merged := inside.pop(_MERGE, None):
                for source in merged.inside.values() if 0 in merged.inside else [merged]:
                    inside.update(source.inside | inside)
        elif isinstance(event, yaml.NodeEvent):
            position = _Position(line, is_literal=getattr(event, "style", None) == "|")
            if isinstance(event, yaml.AliasEvent):
                position.inside = self._anchors.get(event.anchor, position).inside
            else:
                self._anchors[event.anchor] = position
            self._place(position, getattr(event, "value", ""))
            if isinstance(event, yaml.CollectionStartEvent):
                self._open.append(_OpenCollection(position, isinstance(event, yaml.MappingStartEvent)))
            if len(self._open) > limits.NESTING:
                raise BrokenYaml(line, limits.TOO_DEEP)

    def _place(self, position: _Position, text: str) -> None:
        if not self._open:
            self.root = position
            return
        around = self._open[-1]
        inside = around.position.inside
        if not around.is_mapping:
            inside[len(inside)] = position
        elif around.key is None:
            around.key = text, position.line
        else:
            (key, position.line), around.key = around.key, None
            if key in inside and key != _MERGE:
                self.repeats.append((key, inside[key].line, position.line))
            inside[key] = position
