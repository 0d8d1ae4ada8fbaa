"""Recognising a scheduler's own word that volumes keep a pod from a node."""

import re
from collections.abc import Iterable

from lahar.domain.aggregates.task import Task

_VOLUME_TROUBLE = re.compile(
    r"persistent ?volume|volume node affinity|volume zone|max volume count|ephemeral volume|enough free storage",
    re.IGNORECASE,
)
"""How Kubernetes' volume filters, which Volcano runs, word their refusals."""


def with_volume_trouble(pods: Iterable[Task]) -> Task | None:
    """The first waiting pod on which a scheduler has written that its volumes keep it from a node."""
    troubled = (
        task
        for task in pods
        if task.status == "Pending" and task.condition and _VOLUME_TROUBLE.search(task.condition.message)
    )
    return min(troubled, key=lambda task: task.name, default=None)
