"""Label selectors as they are typed on a command line."""

import re
from collections.abc import Iterable

from lahar.domain.constraints import Requirement
from lahar.domain.errors import LaharError
from lahar.domain.scope import Scope
from lahar.domain.specs import VOLCANO

_TERM = re.compile(r"(?P<absent>!)?(?P<key>[\w./-]+)(?:(?P<sign>==?|:|!=)(?P<value>[\w.-]*))?", re.ASCII)


def read_scope(scheduler_names: Iterable[str], node_selector: Iterable[str]) -> Scope:
    """The same whatever the order of the options, so that replicas agree on their Lease."""
    names = {name.strip() for several in scheduler_names for name in several.split(",")}
    if "" in names:
        raise LaharError("A scheduler's name cannot be empty.")
    return Scope(scheduler_names=tuple(sorted(names or [VOLCANO])), node_selector=read_selector(node_selector))


def read_selector(terms: Iterable[str]) -> tuple[Requirement, ...]:
    """Values given for one key are alternatives, and every key must match. `key:value` is Volcano's spelling."""
    values: dict[tuple[str, str], set[str]] = {}
    for term in (term.strip() for several in terms for term in several.split(",")):
        match = _TERM.fullmatch(term)
        if not match or (match["absent"] and match["sign"]):
            raise LaharError(f"{term!r} is not a label selector such as pool=gpu, pool!=spot, pool or !pool.")
        if match["sign"]:
            values.setdefault((match["key"], "NotIn" if match["sign"] == "!=" else "In"), set()).add(match["value"])
        else:
            values[match["key"], "DoesNotExist" if match["absent"] else "Exists"] = set()
    return tuple(
        Requirement.model_validate({"key": key, "operator": operator, "values": sorted(choices)})
        for (key, operator), choices in sorted(values.items())
    )
