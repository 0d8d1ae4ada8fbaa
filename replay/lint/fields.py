"""Fields that the API server would drop or refuse."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from lahar.domain.specs import VOLCANO
from lahar.domain.spelling import spelling_of
from lahar.domain.units import listed
from lahar.replay.core.releases import Release
from lahar.replay.lint.amounts import check_resources, looks_like_a_resource
from lahar.replay.lint.documents import FieldPath, LinedDocument, spell_path
from lahar.replay.lint.problems import Problem
from lahar.replay.lint.schemas import MARKS, OTHER_NAMES, PARTS, POD_TEMPLATE, WORDS_SINCE, Leaf, Since

_TYPES: Mapping[object, tuple[type, str]] = {
    Leaf.TEXT: (str, "text, in quotes"),
    Leaf.SWITCH: (bool, "true or false, without quotes"),
    Leaf.TEXTS: (dict, "a mapping"),
    Leaf.RESOURCES: (dict, "a mapping of resources to quantities"),
    frozenset: (str, "one word"),
    range: (int, "a whole number, without quotes"),
    list: (list, "a list, with a dash before each item"),
    dict: (dict, "a mapping"),
}


class FieldCheck:
    def __init__(self, document: LinedDocument, release: Release, offered: Collection[str] | None) -> None:
        """`offered` are the resources of the nodes, if those are known."""
        self._document, self._release, self._offered = document, release, offered

    def whole(self, schema: Mapping[str, Any]) -> Iterator[Problem]:
        return self._check(self._document.value, schema, (), ())

    def parts(self) -> Iterator[Problem]:
        """Of a kind whose other fields are its operator's affair."""
        for path, value in self._document.fields():
            if isinstance(value, dict) and path[0] == "spec":
                is_template = isinstance(spec := value.get("spec"), dict) and "containers" in spec
                if schema := POD_TEMPLATE if is_template else PARTS.get(str(path[-1])):
                    yield from self._check(value, schema, path, ())
            elif path in (("metadata", "annotations"), ("metadata", "labels")):
                yield from self._check(value, Leaf.TEXTS, path, ())

    def _check(self, value: Any, schema: Any, path: FieldPath, around: tuple[Any, ...]) -> Iterator[Problem]:
        """`around` holds the schemas of the mappings that this is in, each with its path, nearest first."""
        if isinstance(schema, Since):
            yield from self._too_new(spell_path(path), schema.release, path)
            schema = schema.schema
        if value is None or value == "" or schema is Leaf.ANY:
            return
        wanted, form = _TYPES[schema if isinstance(schema, Leaf) else type(schema)]
        is_right = type(value) is wanted or (wanted is int and type(value) is float and value.is_integer())
        if not is_right:
            yield self._invalid(path, f"is {_shown(value)}, which the API server refuses", f"Write it as {form}.")
        elif isinstance(schema, dict):
            around = ((path, schema), *around)
            for key, each in value.items():
                if key in schema:
                    yield from self._check(each, schema[key], (*path, key), around)
                elif not key.startswith("$"):
                    summary = f"{self._document.value['kind']} has no field {spell_path((*path, key))}."
                    yield self._document.problem("unknown-field", (*path, key), summary, _where_to(key, around))
        elif isinstance(schema, list):
            for index, each in enumerate(value):
                yield from self._check(each, schema[0], (*path, index), around)
        else:
            yield from self._leaf(value, schema, path)

    def _leaf(self, value: Any, schema: Any, path: FieldPath) -> Iterator[Problem]:
        if schema is Leaf.RESOURCES:
            yield from check_resources(self._document, path, value, self._offered)
        elif schema is Leaf.TEXTS:
            for key, each in value.items():
                yield from self._check(each, Leaf.TEXT, (*path, key), ())
                if key not in MARKS and (found := spelling_of(key, MARKS)) and found.is_certain:
                    summary = f"Nothing reads {key}."
                    yield self._document.problem("unknown-field", (*path, key), summary, f"Spell it {found.meant}.")
        elif isinstance(schema, range) and int(value) not in schema:
            most = f"from {schema[0]:,} to {schema[-1]:,}" if value > 0 else f"of at least {schema[0]:,}"
            yield self._invalid(path, f"is {value}, which is out of range", f"Give a number {most}.")
        elif isinstance(schema, frozenset) and value not in schema:
            found = spelling_of(value, sorted(schema))
            remedy = f"Spell it {found.meant}." if found else f"Use {listed(sorted(schema), 'or')}."
            yield self._invalid(path, f"cannot be {_shown(value)}", remedy)
        elif isinstance(schema, frozenset) and value in WORDS_SINCE:
            yield from self._too_new(value, WORDS_SINCE[value], path)
        elif path[-1] == "schedulerName" and value != VOLCANO and is_volcano(value):
            yield self._invalid(path, f"is {_shown(value)}, so no scheduler takes its pods", f"Spell it {VOLCANO}.")

    def _invalid(self, path: FieldPath, clause: str, remedy: str) -> Problem:
        return self._document.problem("invalid", path, f"{spell_path(path)} {clause}.", remedy)

    def _too_new(self, what: str, since: str, path: FieldPath) -> Iterator[Problem]:
        if not self._release.may_be(since, None):
            summary = f"{what} came with Volcano {since}, so {self._release} does not know it."
            yield self._document.problem("unknown-field", path, summary, f"Upgrade to {since} or later, or remove it.")


def is_volcano(name: str) -> bool:
    """The scheduler's usual name, or a slip for it."""
    return (found := spelling_of(name, [VOLCANO])) is not None and found.is_certain


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "a mapping"
    return repr(value[:60]) if isinstance(value, str) else str(value).lower()


def _where_to(key: str, around: tuple[tuple[FieldPath, Mapping[str, Any]], ...]) -> str:
    """The fix for a key that its mapping does not have."""
    own = around[0][1]
    spelling = spelling_of(key, own)
    if spelling and spelling.is_certain:
        return f"Spell it {spelling.meant}."
    if OTHER_NAMES.get(key) in own:
        return f"Here it is called {OTHER_NAMES[key]}."
    holders = [name for name, schema in own.items() if _bare(schema) is Leaf.RESOURCES]
    if holders and looks_like_a_resource(key):
        return f"Put it under {listed(holders, 'or')}."
    for path, schema in around:
        if places := sorted(_places_of(key, schema, spell_path(path)), key=lambda place: place.count(".")):
            return f"Move it to {places[0].lstrip('.')}."
    return f"Remove it, unless {spelling.meant} was meant." if spelling else "Remove it."


def _places_of(key: str, schema: Any, place: str) -> Iterator[str]:
    schema = _bare(schema)
    if isinstance(schema, list):
        yield from _places_of(key, schema[0], f"{place}[]")
    elif isinstance(schema, dict):
        for name, each in schema.items():
            yield from [f"{place}.{name}"] if name == key else _places_of(key, each, f"{place}.{name}")


def _bare(schema: Any) -> Any:
    return schema.schema if isinstance(schema, Since) else schema
