"""Storing the status of a PodGroup or a queue."""

from dataclasses import dataclass
from typing import ClassVar

from lahar.cluster.api import ApiError, Json, version_of
from lahar.cluster.clock import now, timestamp
from lahar.cluster.notices import Notice
from lahar.cluster.resources import PODGROUPS, QUEUES
from lahar.cluster.throttle import Throttled
from lahar.cluster.writes import Write
from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.aggregates.queue import Queue
from lahar.domain.events.base import Event
from lahar.domain.events.podgroup import PodGroupStatusWritten
from lahar.domain.events.queue import QueueAllocationReported
from lahar.domain.events.writes import RejectionCause, StatusWriteRejected
from lahar.domain.instants import SECOND, parse_instant
from lahar.domain.quantities import format_quantities
from lahar.domain.resources import CPU, MEMORY, Resources
from lahar.domain.statuses import PodGroupStatus
from lahar.evidence.kubernetes.volcano import read_group_status, read_queue_status

_ATTEMPTS = 5
_CAUSES: dict[int | None, RejectionCause] = {400: "invalid", 403: "forbidden", 409: "conflict", 422: "invalid"}


class StatusRoutes:
    """Whether each CRD has a status subresource. With one, a write to the object itself silently loses its status."""

    def __init__(self) -> None:
        self._served: dict[str, set[str]] = {}

    def suffix(self, api: Throttled, write: Write) -> str:
        group = write.resource.api
        if (served := self._served.get(group)) is None:
            served = self._served[group] = {each["name"] for each in api.call("GET", group)["resources"]}
        return "/status" if f"{write.resource.plural}/status" in served else ""

    def forget(self) -> None:
        self._served = {}


@dataclass(frozen=True)
class _StatusWrite(Write):
    """Read, check the UID, then replace that very version."""

    lane = "status"

    routes: StatusRoutes

    def holds(self, status: Json) -> bool:
        raise NotImplementedError

    def revised(self, status: Json) -> Json:
        raise NotImplementedError

    def send(self, api: Throttled) -> int:
        for _ in range(_ATTEMPTS):
            found = self.current(api)
            if self.holds(status := found.get("status") or {}):
                return version_of(found)
            try:
                path = self.path + self.routes.suffix(api, self)
                stored = api.call("PUT", path, {**found, "status": self.revised(status)})
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
                refusal = error
            else:
                if self.holds(stored.get("status") or {}):
                    return version_of(stored)
                refusal = ApiError(200, "the API server accepted the status and stored another")
            if refusal.code != 409:
                self.routes.forget()
        raise refusal

    def failure(self, error: ApiError, actor: str) -> list[Event]:
        assert self.resource.kind
        rejection = StatusWriteRejected(
            **self.header(actor),
            about=self.resource.kind,
            cause=_CAUSES.get(error.code, "other"),
            code=error.code,
            message=error.message,
            by_scheduler=True,
            decision=self.position,
        )
        return [rejection]


@dataclass(frozen=True)
class ReportGroup(_StatusWrite):
    verb, resource = "podgroup-status", PODGROUPS

    status: PodGroupStatus
    becomes_ready: bool

    def holds(self, status: Json) -> bool:
        return read_group_status(status) == read_group_status(self.revised(status))

    def revised(self, status: Json) -> Json:
        """A condition that did not change keeps its time, but the job controller believes only the latest one."""
        before = {each.get("type"): each for each in status.get("conditions") or ()}
        conditions = []
        for condition in self.status.conditions:
            fields, old = condition.model_dump(), before.get(condition.type, {})
            is_same = all(old.get(key, "") == value for key, value in fields.items())
            conditions.append(old if is_same else {**fields, "lastTransitionTime": timestamp()})
        true_now = "Scheduled" if self.status.phase in ("Running", "Completed") else "Unschedulable"
        latest = max(
            (str(each.get("lastTransitionTime") or "") for each in conditions if each["type"] != true_now), default=""
        )
        for index, each in enumerate(conditions):
            if latest and each["type"] == true_now and str(each.get("lastTransitionTime")) <= latest:
                conditions[index] = {
                    **each,
                    "lastTransitionTime": timestamp(max(now(), parse_instant(latest) + SECOND)),
                }
        counts = self.status.model_dump(include={"phase", "running", "succeeded", "failed"})
        return {key: value for key, value in (status | counts | {"conditions": conditions}).items() if value}

    def is_echoed_by(self, event: Event) -> bool:
        return isinstance(event, PodGroupStatusWritten) and (event.uid, event.status) == (self.uid, self.status)

    def outcome(self, group: PodGroup, actor: str) -> list[Event]:
        if not (group.writing and group.writing.position == self.position):
            return []
        return [
            PodGroupStatusWritten(**self.header(actor), status=group.reported or self.status, decision=self.position)
        ]

    def notices(self) -> list[Notice]:
        ready = Notice("podgroup", self.name, self.uid, "Normal", "Scheduled", "pod group is ready")
        return [ready] if self.becomes_ready else []


@dataclass(frozen=True)
class ReportQueue(_StatusWrite):
    verb, resource = "queue-status", QUEUES
    _ALWAYS_SHOWN: ClassVar[Resources] = {CPU: 0, MEMORY: 0}

    allocated: Resources

    def holds(self, status: Json) -> bool:
        return read_queue_status(status).allocated == read_queue_status(self.revised(status)).allocated

    def revised(self, status: Json) -> Json:
        return {**status, "allocated": format_quantities({**self._ALWAYS_SHOWN, **self.allocated})}

    def is_echoed_by(self, event: Event) -> bool:
        return isinstance(event, QueueAllocationReported) and (event.uid, event.allocated) == (self.uid, self.allocated)

    def outcome(self, queue: Queue, actor: str) -> list[Event]:
        if not (queue.writing and queue.writing.position == self.position):
            return []
        allocated = self.allocated if queue.reported.allocated is None else queue.reported.allocated
        return [QueueAllocationReported(**self.header(actor), allocated=allocated, decision=self.position)]
