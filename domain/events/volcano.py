"""What Volcano's own scheduler was seen to do."""

from typing import Literal, TypeAlias

from lahar.domain.events.podgroup import PodGroupEvent
from lahar.domain.events.scheduler import SchedulerEvent
from lahar.domain.events.writes import AnyKindEvent
from lahar.domain.identity import Kind

ErrorCode: TypeAlias = Literal[
    "config-rejected", "plugin-unknown", "queue-tree", "queue-not-leaf",
    "webhook-down", "webhook-unreachable", "webhook-certificate", "webhook-denied",
    "quota-exceeded", "quota-unmet", "create-refused", "status-invalid", "api-missing", "api-forbidden",
    "kubelet-no-room", "kubelet-device", "gang-veto", "priority-veto", "share-veto",
    "component-crashed", "other",
]  # fmt: skip


class SessionOpened(SchedulerEvent):
    """Volcano began a cycle."""

    topic = "volcano.session-opened.v1"


class ReleaseIdentified(SchedulerEvent):
    """The evidence narrows down Volcano's release."""

    topic = "volcano.release-identified.v1"
    earliest: str | None = None
    latest: str | None = None
    """Inclusive, as 1.8 or 1.8.2. None: no bound on that side."""
    clue: str = ""


class SchedulerPanicked(SchedulerEvent):
    """Volcano's scheduler crashed."""

    topic = "volcano.panicked.v1"
    message: str
    frames: tuple[str, ...] = ()
    """Volcano's own functions on the stack, innermost first, as package.function."""


class ErrorReported(SchedulerEvent):
    """A component of Volcano, the API server or a kubelet reported an error. Of repeats, the last is kept too."""

    topic = "volcano.error-reported.v1"
    code: ErrorCode
    message: str
    about: Kind | None = None
    object_name: str = ""
    """Controllers often leave out the namespace."""


class RefusalLogged(AnyKindEvent):
    """The reason that Volcano's log gives for passing over a PodGroup, a pod or a queue changed."""

    topic = "volcano.refusal-logged.v1"
    message: str = ""
    """Empty once a cycle has passed without one."""
    is_whole: bool = False
    """The log shows all that the scheduler tried for it in that cycle."""


class PreemptorsLost(PodGroupEvent):
    """Preempt ran out of this group's pods to try, after its pass within jobs had used some up in another queue's turn.

    This is the trace of the fault that Volcano's PR 5270 fixed, provided that the group had Pending pods.
    """

    topic = "volcano.preemptors-lost.v1"
    tried: str | None = None
    """A pod named after the group that was used up. The log does not say whose a pod is."""
