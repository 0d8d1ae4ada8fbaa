"""The rules that are installed."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import iter_modules
from typing import TypeAlias

from lahar.domain.errors import LaharError
from lahar.replay.diagnosis import rules as built_in
from lahar.replay.diagnosis.rule import Rule

ENTRY_POINT_GROUP = "lahar.rules"

RuleChoice: TypeAlias = Iterable[str | type[Rule]] | None


@cache
def available_rules() -> dict[str, type[Rule]]:
    """By name: the built-in rules by rank, then those that installed packages add."""
    rules = {rule.name: rule for rule in sorted(_built_in_rules(), key=lambda rule: (rule.rank, rule.name))}
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        origin = f"The entry point {point.name} = {point.value} in {ENTRY_POINT_GROUP}"
        try:
            rule = point.load()
        except Exception as error:
            raise LaharError(f"{origin} cannot be loaded: {error}") from error
        if not (isinstance(rule, type) and issubclass(rule, Rule) and hasattr(rule, "name")):
            raise LaharError(f"{origin} must be a subclass of lahar.replay.diagnosis.Rule that has a name.")
        if rules.setdefault(rule.name, rule) is not rule:
            raise LaharError(f"{origin} is named {rule.name}, as another rule is.")
    return rules


def _built_in_rules() -> Iterator[type[Rule]]:
    for found in iter_modules(built_in.__path__, f"{built_in.__name__}."):
        for member in vars(import_module(found.name)).values():
            if isinstance(member, type) and issubclass(member, Rule) and member.__module__ == found.name:
                yield member


def chosen_rules(choice: RuleChoice) -> list[type[Rule]]:
    if choice is None:
        return list(available_rules().values())
    return list(dict.fromkeys(_named(rule) if isinstance(rule, str) else rule for rule in choice))


def _named(name: str) -> type[Rule]:
    if name not in available_rules():
        raise LaharError(f"There is no rule {name}. The rules are {', '.join(sorted(available_rules()))}.")
    return available_rules()[name]
