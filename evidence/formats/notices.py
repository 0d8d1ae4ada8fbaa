"""Kubernetes Events about scheduling."""

import re

from lahar.domain.identity import UNNAMED, Kind
from lahar.domain.instants import Instant
from lahar.evidence.kubernetes.fields import Json, instant, latest, mapping, text
from lahar.evidence.kubernetes.objects import kind_of
from lahar.evidence.kubernetes.pod_states import EVICTION_MESSAGE
from lahar.evidence.observations import KubernetesEvent, Observation, Plan
from lahar.evidence.scrubbing import without_credentials

_REASONS: dict[Kind | None, tuple[str, ...]] = {
    "pod": ("Scheduled", "FailedScheduling", "Evict", "Preempted", "Evicted", "UnexpectedAdmissionError"),
    "podgroup": ("Scheduled", "Unschedulable", "Evict", "NotEnoughResources", "NotEnoughTasks"),
    "vcjob": ("PodGroupPending", "FailedCreate"),
}
_ASSIGNED = re.compile(r"Successfully assigned (\S+)/\S+ to ([\w.-]+)")
_LONGEST = 2000


def read_notice(event: Json, source: str, posted_at: Instant | None = None) -> Observation | None:
    """Of either API. None when it is not about scheduling. Raises ValueError."""
    subject = mapping(event, "involvedObject") or mapping(event, "regarding")
    kind = kind_of(subject)
    reason, name = text(event, "reason"), text(subject, "name")
    if kind is None or reason not in _REASONS.get(kind, ()) or not name:
        return None
    message = without_credentials((text(event, "message") or text(event, "note"))[:_LONGEST])
    if reason == "FailedCreate":
        message = re.split(r"(?<=Invalid value)|(?<=denied the request)", message)[0]
    metadata = mapping(event, "metadata")
    at = posted_at or _first_seen(event, metadata)
    namespace = text(subject, "namespace") or text(metadata, "namespace")
    notice = Observation(
        kind,
        f"{namespace}/{name}",
        "notice",
        "notice",
        source,
        at,
        "exact" if posted_at else "second",
        text(subject, "uid") or None,
        detail=KubernetesEvent(text(event, "type", "Normal"), reason, message),
    )
    if kind == "pod" and reason == "Scheduled" and (match := _ASSIGNED.match(message)):
        return notice._replace(name=f"{match[1]}/{name}", act="bind", detail=match[2])
    if kind == "pod" and reason == "Evict":
        match = EVICTION_MESSAGE.match(message)
        return notice._replace(act="evict", detail=Plan(match[1] if match else None))
    return notice


def quoted_notice(message: str, source: str) -> Observation:
    """For a message that a ticket quotes without its object."""
    kind: Kind = "pod" if "nodes are unavailable" in message else "podgroup"
    reason = "FailedScheduling" if kind == "pod" else "Unschedulable"
    is_of_enqueue = kind == "podgroup" and "pod group" not in message and "in gang" not in message
    event = KubernetesEvent("Normal" if is_of_enqueue else "Warning", reason, without_credentials(message[:_LONGEST]))
    return Observation(kind, f"/{UNNAMED}", "notice", "notice", source, detail=event)


def last_seen(event: Json) -> Instant | None:
    return latest(
        instant(event, "lastTimestamp"),
        instant(event, "deprecatedLastTimestamp"),
        instant(mapping(event, "series"), "lastObservedTime"),
        _first_seen(event, mapping(event, "metadata")),
    )


def _first_seen(event: Json, metadata: Json) -> Instant | None:
    return (
        instant(event, "firstTimestamp")
        or instant(event, "eventTime")
        or instant(metadata, "creationTimestamp")
        or instant(event, "lastTimestamp")
    )
