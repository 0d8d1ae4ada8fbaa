"""Writes that leave their object as it was. They can be about any kind, and about an object that is gone."""

from typing import Any, Literal, TypeAlias

from lahar.domain.events.base import Event
from lahar.domain.identity import Kind

RejectionCause: TypeAlias = Literal["deleted", "recreated", "conflict", "invalid", "forbidden", "other"]
"""deleted: no object has that name. recreated: another UID has it. conflict: the writer's copy was stale."""


class AnyKindEvent(Event):
    about: Kind

    @property
    def kind(self) -> Kind:  # type: ignore[override]
        return self.about


class StatusWriteRejected(AnyKindEvent):
    """The API server refused a status write."""

    topic = "status.write-rejected.v1"
    cause: RejectionCause
    code: int | None = None
    message: str = ""
    by_scheduler: bool = False
    decision: int | None = None

    def apply(self, aggregate: Any) -> None:
        if self.decision is not None and self.about in ("podgroup", "queue"):
            aggregate.settle(self.decision)


class StatusWriteAccepted(AnyKindEvent):
    """A status write succeeded and showed no change: it settles earlier rejections."""

    topic = "status.write-accepted.v1"


class NoticePosted(AnyKindEvent):
    """A Kubernetes Event about scheduling was posted. Repeats of the same text are not stored."""

    topic = "notice.posted.v1"
    type: str = "Normal"
    reason: str
    message: str = ""

    @property
    def is_refused_admission(self) -> bool:
        """Enqueue posts a Normal Event. The Warning beside it says only that the gang is not ready."""
        return (self.about, self.type, self.reason) == ("podgroup", "Normal", "Unschedulable")
