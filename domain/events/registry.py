"""The closed set of stored topics. A topic keeps its meaning: a new shape gets a new version and an upcaster."""

from collections.abc import Callable, Mapping
from typing import Any

from lahar.domain.events import (
    budget,
    decisions,
    evidence,
    gaps,
    job,
    leadership,
    node,
    podgroup,
    policy,
    priority_class,
    queue,
    task,
    volcano,
    writes,
)
from lahar.domain.events.base import Event

_MODULES = (
    job,
    podgroup,
    task,
    queue,
    node,
    priority_class,
    budget,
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

UPCASTERS: dict[str, Callable[[dict[str, Any]], tuple[str, dict[str, Any]]]] = {}
"""For each retired topic, the step from its stored fields to the next version's topic and fields."""
