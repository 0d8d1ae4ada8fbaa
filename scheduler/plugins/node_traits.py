"""How nodes' labels and taints meet a pod's constraints. Filters and scores both need it."""

from lahar.domain.constraints import Constraints, NodeTerm
from lahar.scheduler.nodes import Mask, NodeTable, Numbers


def matching_term(table: NodeTable, term: NodeTerm) -> Mask:
    """A term without requirements matches no node."""
    mask = table.matching(term.labels) & bool(term.labels or term.fields)
    for requirement in term.fields:
        mask &= [requirement.matches({"metadata.name": node.name}) for node in table.nodes] or False
    return mask


def selected(table: NodeTable, constraints: Constraints) -> Mask:
    """By its node selector and its required node affinity."""
    mask = table.matching(constraints.node_selector)
    if constraints.required_nodes is None:
        return mask
    any_term = ~table.everywhere()
    for term in constraints.required_nodes:
        any_term |= matching_term(table, term)
    return mask & any_term


def untolerated(table: NodeTable, constraints: Constraints, effects: tuple[str, ...]) -> Numbers:
    """How many taints with these effects each node has that the pod does not tolerate."""
    return table.partition("taints", lambda spec: spec.taints).spread(
        lambda taints: sum(taint.effect in effects and not constraints.tolerates(taint) for taint in taints), float
    )


def tolerated(table: NodeTable, constraints: Constraints) -> Mask:
    return untolerated(table, constraints, ("NoSchedule", "NoExecute")) < 1
