"""The closed set of stored topics. A topic keeps its meaning: a new shape gets a new version and an upcaster."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lahar.domain.events import (
    budget,
    decisions,
    devices,
    evidence,
    gaps,
    hypernode,
    job,
    leadership,
    node,
    podgroup,
    policy,
    priority_class,
    queue,
    quota,
    storage,
    task,
    volcano,
    workload,
    writes,
)
from lahar.domain.events.base import Creation, Event, SpecChange, StatusChange
from lahar.domain.identity import Kind
from lahar.domain.kinds import KINDS

_MODULES = (
    job,
    podgroup,
    task,
    queue,
    node,
    priority_class,
    budget,
    quota,
    hypernode,
    storage,
    devices,
    workload,
    policy,
    writes,
    decisions,
    leadership,
    volcano,
    evidence,
    gaps,
)

TOPICS: Mapping[str, type[Event]] = {
    member.topic: member
    for module in _MODULES
    for member in vars(module).values()
    if isinstance(member, type) and issubclass(member, Event) and "topic" in vars(member)
}


class Lifecycle(NamedTuple):
    """The events that any reader of a kind needs. A kind with richer events has None in the middle."""

    created: type[Creation]
    respecified: type[SpecChange] | None
    status_changed: type[StatusChange] | None
    deleted: type[Event]


def _lifecycle(kind: Kind) -> Lifecycle:
    own: list[Any] = [each for each in TOPICS.values() if each.kind == kind]
    created, respecified, status_changed = (
        next((each for each in own if issubclass(each, role)), None) for role in (Creation, SpecChange, StatusChange)
    )
    assert created, f"no event creates a {kind}"
    return Lifecycle(created, respecified, status_changed, next(each for each in own if each.effect == "delete"))


LIFECYCLES: Mapping[Kind, Lifecycle] = {kind: _lifecycle(kind) for kind in KINDS}

UPCASTERS: dict[str, Callable[[dict[str, Any]], tuple[str, dict[str, Any]]]] = {}
"""For each retired topic, the step from its stored fields to the next version's topic and fields."""
