"""Selectors in Kubernetes' own shapes, which the writers of several kinds share."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from lahar.domain.constraints import NodeTerm, Requirement, Selector

Manifest: TypeAlias = dict[str, Any]


def pruned(**fields: Any) -> Manifest:
    return {key: value for key, value in fields.items() if value not in (None, "", {}, [])}


def node_term(term: NodeTerm) -> Manifest:
    return pruned(matchExpressions=requirements(term.labels), matchFields=requirements(term.fields))


def selector(key: str, chosen: Selector | None) -> Manifest:
    """An empty selector matches everything and an absent one nothing, so it is never pruned."""
    return {} if chosen is None else {key: pruned(matchExpressions=requirements(chosen.requirements))}


def requirements(listed: Iterable[Requirement]) -> list[Manifest]:
    return [pruned(key=each.key, operator=each.operator, values=list(each.values)) for each in listed]
