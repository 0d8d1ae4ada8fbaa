"""How far a pod has come, with the times that its own fields give."""

import re
from typing import NamedTuple, cast, get_args

from lahar.domain.controllers import KUBE_SCHEDULER
from lahar.domain.instants import SECOND, Instant
from lahar.domain.statuses import Condition, PodPhase
from lahar.evidence.kubernetes.fields import Json, Memo, entries, instant, latest, mapping, optional_integer, text
from lahar.evidence.scrubbing import without_credentials

EVICTION_MESSAGE = re.compile(r"Pod is evicted, because of (\w+)")

_PHASES = get_args(PodPhase)
_LONGEST_MESSAGE = 2000


class EvictionMark(NamedTuple):
    """A scheduler's hand in a pod's deletion."""

    action: str | None = None
    beneficiary: str | None = None


class ObservedPodState(NamedTuple):
    phase: PodPhase | None = "Pending"
    """None when a partial record does not show it."""
    node: str | None = None
    bound_at: Instant | None = None
    started_at: Instant | None = None
    finished_at: Instant | None = None
    reason: str = ""
    exit_code: int | None = None
    is_deleting: bool = False
    deleting_since: Instant | None = None
    eviction: EvictionMark | None = None
    """A scheduler marks its victim first and deletes it next, so this can be set before `is_deleting`."""
    disruption: str = ""
    """The reason of its DisruptionTarget condition."""
    condition: Condition | None = None
    """PodScheduled, while it is False."""
    nominated_node: str | None = None
    shown_at: Instant | None = None
    """The latest time in its status."""


JUST_CREATED = ObservedPodState()


def _condition(kind: str, status: str, reason: str, message: str) -> Condition:
    return Condition(type=kind, status=status, reason=reason, message=without_credentials(message[:_LONGEST_MESSAGE]))


_remembered = Memo(_condition)


def read_condition(entry: Json) -> Condition:
    status = text(entry, "status", "True").capitalize()
    return _remembered(text(entry, "type"), status, text(entry, "reason"), text(entry, "message"))


def read_pod_state(metadata: Json, spec: Json, status: Json, *, partial: bool = False) -> ObservedPodState:
    node, is_deleting = text(spec, "nodeName") or None, bool(metadata.get("deletionTimestamp"))
    if not (status or node or is_deleting or partial):
        return JUST_CREATED
    phase = text(status, "phase", "" if partial else "Pending")
    if phase and phase not in _PHASES:
        raise ValueError(f"a pod's phase must be one of {', '.join(_PHASES)}")
    conditions = {text(entry, "type"): entry for entry in entries(status, "conditions")}
    times = {kind: instant(entry, "lastTransitionTime") for kind, entry in conditions.items()}
    scheduled, disruption = conditions.get("PodScheduled", {}), conditions.get("DisruptionTarget", {})
    is_refused = text(scheduled, "status").lower() == "false"
    is_disrupted = bool(disruption) and text(disruption, "status").lower() == "true"
    started_at, finished_at, exit_code, reason = _run(status)
    accepted_at = instant(status, "startTime")
    deleting_since = _deleting_since(metadata, partial) if is_deleting else None
    has_ended = phase in ("Succeeded", "Failed")
    return ObservedPodState(
        cast(PodPhase, phase) or None,
        node,
        (not is_refused and times.get("PodScheduled")) or accepted_at,
        started_at or (accepted_at if phase in ("Running", "Succeeded") else None),
        finished_at if has_ended else None,
        text(status, "reason", reason) if phase == "Failed" else "",
        exit_code if has_ended else None,
        is_deleting,
        deleting_since,
        _eviction(conditions.get("Ready", {}), disruption),
        text(disruption, "reason") if is_disrupted else "",
        read_condition(scheduled) if is_refused else None,
        text(status, "nominatedNodeName") or None,
        latest(accepted_at, started_at, finished_at, deleting_since, *times.values()),
    )


def _run(status: Json) -> tuple[Instant | None, Instant | None, int | None, str]:
    """When the first container started and the last one ended, and how the first failed one did."""
    starts, ends, exit_code, reason = [], [], None, ""
    for container in entries(status, "containerStatuses"):
        state = mapping(container, "state")
        ended = mapping(state, "terminated")
        # After a restart, the container's own time says nothing of when the pod began to run.
        if not container.get("restartCount"):
            starts.append(instant(ended or mapping(state, "running"), "startedAt"))
        if ended:
            ends.append(instant(ended, "finishedAt"))
            if not exit_code:
                exit_code, reason = optional_integer(ended, "exitCode"), text(ended, "reason")
    if not starts and not ends:
        return None, None, None, ""
    return min(filter(None, starts), default=None), latest(*ends), exit_code, reason


def _deleting_since(metadata: Json, partial: bool) -> Instant | None:
    """deletionTimestamp is the end of the grace period, so it lies in the future."""
    grace = optional_integer(metadata, "deletionGracePeriodSeconds")
    if partial or grace is None or (deadline := instant(metadata, "deletionTimestamp")) is None:
        return None
    return deadline - grace * SECOND if 0 <= grace * SECOND < deadline else None


def _eviction(ready: Json, disruption: Json) -> EvictionMark | None:
    if ready.get("reason") == "Evict":
        match = EVICTION_MESSAGE.match(text(ready, "message"))
        return EvictionMark(match[1] if match else None)
    if disruption.get("reason") == "PreemptionByScheduler" and text(disruption, "status").lower() == "true":
        # Volcano writes the same text whatever its action was.
        return EvictionMark("preempt" if text(disruption, "message").startswith(KUBE_SCHEDULER) else None)
    return None
