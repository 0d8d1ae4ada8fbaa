"""What one record says about one object, before it is weighed against the others."""

from typing import Any, Literal, NamedTuple, TypeAlias

from lahar.domain.events.base import Event, Precision
from lahar.domain.events.task import TaskBound, TaskDeletionRequested, TaskEvicted
from lahar.domain.events.writes import RejectionCause
from lahar.domain.identity import Kind
from lahar.domain.instants import Instant
from lahar.evidence.kubernetes.objects import Version

Act: TypeAlias = Literal[
    "show", "create", "write", "bind", "delete", "gone", "evict", "plan", "spare", "fail", "reject", "drop", "notice",
    "lose", "refuse", "event",
]  # fmt: skip
"""What happened, with the `detail` that goes with it.

show: the object was seen.                    create, write: it was written; a write may have a Patch.
bind: the node, if known.                     delete: a pod's deletion was asked for, by which API.
gone: it left the API server.                 evict: a scheduler says that it is evicting, with a Plan.
plan: a Plan that nothing has confirmed yet.  spare: a scheduler says that its eviction failed.
fail: a bind was refused, with a Failure.     reject: a status write was refused, with a Failure.
drop: the status sent, which was not stored.  notice: a Notice.
lose: the trace of lost preemptors.           event: a finished Event, such as one that the log already holds.
refuse: a LoggedRefusal.
"""

Origin: TypeAlias = Literal["audit", "watch", "object-file", "read", "klog", "notice", "log"]
"""object-file: a list, manifest or paste. read: an object in an audited response that did not change it."""

UNKNOWN_NAMESPACE = ""


class Observation(NamedTuple):
    kind: Kind
    name: str
    """As in events, but the namespace may be UNKNOWN_NAMESPACE."""
    act: Act
    origin: Origin
    source: str
    at: Instant | None = None
    precision: Precision = "exact"
    uid: str | None = None
    actor: str | None = None
    version: Version | None = None
    detail: Any = None
    began: Instant | None = None
    """When the request arrived. A slow one is logged after requests that took effect later."""
    object_file: int | None = None
    """Its file's number in the survey, for an object that has no time of its own."""
    request: tuple[str, str, str, str] | None = None
    """An audited request's ID, verb, subresource and time of arrival, as logged."""
    may_remove: bool = False
    """An audited delete, or a write to the finalizers, whose response would have shown whether the object went."""


class Plan(NamedTuple):
    action: str | None = None
    beneficiary: str | None = None
    node: str | None = None


class Failure(NamedTuple):
    cause: RejectionCause
    code: int | None = None
    message: str = ""
    form: str = "audit"
    """Which report of it this is. The scheduler logs one failure twice, in two forms."""
    node: str | None = None


class KubernetesEvent(NamedTuple):
    type: str
    reason: str
    message: str


def act_of(event: Event) -> Act | None:
    """The act behind an event, for those that happen to an object only once."""
    if isinstance(event, TaskBound):
        return "bind"
    if isinstance(event, TaskEvicted | TaskDeletionRequested):
        return "delete"
    return "create" if event.effect == "create" else "gone" if event.effect == "delete" else None


def subject_key(observation: Observation) -> tuple[str, str]:
    """Without the namespace, which some evidence leaves out."""
    return observation.kind, observation.name.rpartition("/")[2]
