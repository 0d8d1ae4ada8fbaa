"""What a log of format 1 does not hold. Evidence that overlaps such a log would seem to change its past."""

from typing import Any

from lahar.domain.events.base import Event
from lahar.domain.events.node import NodeOversubscriptionChanged, NodeVGpusRegistered
from lahar.domain.identity import Kind
from lahar.domain.specs import JobSpec, PodGroupSpec, PodSpec, QueueSpec, RoleSpec
from lahar.domain.value import Value

FORMAT_ONE_KINDS: tuple[Kind, ...] = ("vcjob", "podgroup", "pod", "queue", "node", "priorityclass", "pdb")

_FIRST_LATER_FIELD: dict[type[Value], str] = {
    PodSpec: "unmodelled",
    PodGroupSpec: "unmodelled",
    QueueSpec: "unmodelled",
    RoleSpec: "partitions",
    JobSpec: "network_topology",
}
"""Format 1 stored the facts of the fields before this one. `unmodelled` is Lahar's own note, which changes with it."""


def is_beyond_format_one(event: Event, known: Any) -> bool:
    """Whether format 1 would have seen no change in this event."""
    if isinstance(event, NodeVGpusRegistered | NodeOversubscriptionChanged):
        return True
    spec = getattr(event, "spec", None)
    return type(spec) in _FIRST_LATER_FIELD and known is not None and _stored(spec) == _stored(known.spec)


def _stored(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_stored(each) for each in value]
    if type(value) not in _FIRST_LATER_FIELD:
        return value
    fields = list(type(value).model_fields)
    return [_stored(getattr(value, name)) for name in fields[: fields.index(_FIRST_LATER_FIELD[type(value)])]]
