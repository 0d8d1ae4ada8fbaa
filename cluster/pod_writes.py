"""Binding a pod, evicting it, and saying on it why it waits."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, Self

from lahar.cluster.api import ApiError, Json, version_of
from lahar.cluster.clock import timestamp
from lahar.cluster.device_writes import ClaimUse, NodeLock, card_annotations
from lahar.cluster.notices import Notice
from lahar.cluster.resources import PODS
from lahar.cluster.throttle import Throttled
from lahar.cluster.volume_writes import VolumeUse
from lahar.cluster.writes import Gone, Write
from lahar.domain.aggregates.task import Intent, Task
from lahar.domain.cards import Shares
from lahar.domain.claims import claims_of
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import EvictionDecided
from lahar.domain.events.task import BindFailed, EvictionFailed, TaskBound, TaskUngated
from lahar.domain.identity import bare_name
from lahar.domain.policy import flag
from lahar.domain.reservations import Reservation
from lahar.domain.specs import QUEUE_GATE
from lahar.domain.statuses import Condition
from lahar.domain.wording import eviction_message

_MAYBE_ANOTHER_POD = (404, 409, 422)


class Preparation(Protocol):
    """Something that is written before a pod is bound. Each call is safe to repeat."""

    def take(self, api: Throttled, pod: Write) -> None: ...

    def undo(self, api: Throttled, pod: Write) -> None: ...


def preparations(cluster: Cluster, node: str, reservation: Reservation) -> tuple[Preparation, ...]:
    sharing = cluster.policy.plugin("deviceshare")
    locks = reservation.cards and sharing and flag(sharing.arguments, "deviceshare.NodeLockEnable", False)
    claims = (ClaimUse(each.claim, each.allocation) for each in reservation.claims)
    volumes = [VolumeUse(reservation.volumes, node)] if reservation.volumes else []
    return *volumes, *claims, *([NodeLock(node)] if locks else [])


@dataclass(frozen=True)
class Bind(Write):
    verb, resource, lane = "bind", PODS, "placement"

    node: str
    preparations: tuple[Preparation, ...] = ()
    cards: Shares = ()

    @classmethod
    def of(cls, cluster: Cluster, task: Task, intent: Intent) -> Self:
        if not (chosen := task.reservation):
            return cls(task.name, task.uid, intent.position, intent.node)
        steps = preparations(cluster, intent.node, chosen)
        return cls(task.name, task.uid, intent.position, intent.node, steps, chosen.cards)

    def send(self, api: Throttled) -> int:
        try:
            for step in self.preparations:
                step.take(api, self)
            self._bind(api)
        except (ApiError, Gone) as error:
            # What was written is taken back before the failure is told, which frees it for other pods.
            if self.preparations and (isinstance(error, Gone) or not error.is_transient):
                self.undo(api)
            raise
        return 0

    def undo(self, api: Throttled) -> None:
        with suppress(Gone):
            if self.current(api)["spec"].get("nodeName") == self.node:
                return
        for step in reversed(self.preparations):
            step.undo(api, self)

    def _bind(self, api: Throttled) -> None:
        metadata: Json = {"name": bare_name(self.name), "uid": self.uid}
        if self.cards:
            metadata["annotations"] = card_annotations(self.node, self.cards)
        try:
            api.call(
                "POST", f"{self.path}/binding", {"metadata": metadata, "target": {"kind": "Node", "name": self.node}}
            )
        except ApiError as error:
            # An earlier attempt, ours or our predecessor's, may have gone through unanswered.
            if error.code not in _MAYBE_ANOTHER_POD or self.current(api)["spec"].get("nodeName") != self.node:
                raise

    def outcome(self, task: Task, actor: str) -> list[Event]:
        if task.binding != (self.node, self.position):
            return []
        return [TaskBound(**self.header(actor), node=self.node, decision=self.position)]

    def failure(self, error: ApiError, actor: str) -> list[Event]:
        return [
            BindFailed(
                **self.header(actor), node=self.node, code=error.code, message=error.message, decision=self.position
            )
        ]

    def notices(self) -> list[Notice]:
        message = f"Successfully assigned {self.name} to {self.node}"
        return [Notice("pod", self.name, self.uid, "Normal", "Scheduled", message)]


@dataclass(frozen=True)
class UndoBind(Write):
    """Gives up a bind that may have taken effect. If it has, the watch settles it before this is told."""

    verb, resource, lane = "withdraw", PODS, "status"

    bind: Bind
    cause: BindFailed

    def send(self, api: Throttled) -> int:
        if self.bind.preparations:
            self.bind.undo(api)
        return version_of(self.current(api))

    def outcome(self, task: Task, actor: str) -> list[Event]:
        is_open = task.binding == (self.bind.node, self.position)
        return [self.cause.model_copy(update=self.header(actor))] if is_open else []


@dataclass(frozen=True)
class Unreserve(Write):
    """Frees the claims of a pod whose bind was given up after they had been written."""

    verb, resource, lane = "unreserve", PODS, "placement"

    claims: tuple[ClaimUse, ...]

    @classmethod
    def of(cls, cluster: Cluster, task: Task) -> Self | None:
        if not (task.spec and task.spec.resource_claims):
            return None
        held = (claim for claim in claims_of(cluster, task) if task.uid in claim.status.reserved_for)
        claims = tuple(ClaimUse(claim.name, claim.status.allocation) for claim in held if claim.status.allocation)
        return cls(task.name, task.uid, task.position, claims) if claims else None

    def send(self, api: Throttled) -> int:
        if not self.current(api)["spec"].get("nodeName"):
            for claim in self.claims:
                claim.undo(api, self)
        return 0


@dataclass(frozen=True)
class _PodStatusWrite(Write):
    resource = PODS

    def patch(self, api: Throttled, status: Json) -> Json:
        return self.guarded(api, "PATCH", f"{self.path}/status", {"metadata": {"uid": self.uid}, "status": status})

    def guarded(self, api: Throttled, method: str, path: str, body: Json) -> Json:
        try:
            return api.call(method, path, body)
        except ApiError as error:
            if error.code in _MAYBE_ANOTHER_POD:
                self.current(api)
            raise


@dataclass(frozen=True)
class Evict(_PodStatusWrite):
    """As Volcano does it: two conditions, then a plain delete. The watch tells the outcome."""

    verb, lane = "evict", "placement"

    decision: EvictionDecided
    group: tuple[str, str] | None
    """The name and UID of the victim's PodGroup."""

    @property
    def _why(self) -> str:
        return eviction_message(self.decision.action, self.decision.beneficiary, self.decision.reason)

    @property
    def _message(self) -> str:
        """It opens with Volcano's words, which people search for."""
        return f"Pod is evicted, because of {self.decision.action}. {self._why}"

    def send(self, api: Throttled) -> int:
        conditions = (
            Condition(type="Ready", status="False", reason="Evict", message=self._message),
            Condition(type="DisruptionTarget", status="True", reason="PreemptionByScheduler", message=self._why),
        )
        self.patch(api, {"conditions": [_stamped(condition) for condition in conditions]})
        return version_of(self.guarded(api, "DELETE", self.path, {"preconditions": {"uid": self.uid}}))

    def failure(self, error: ApiError, actor: str) -> list[Event]:
        return [EvictionFailed(**self.header(actor), code=error.code, message=error.message, decision=self.position)]

    def notices(self) -> list[Notice]:
        notices = [Notice("pod", self.name, self.uid, "Warning", "Evict", self._message)]
        if self.group:
            notices.append(Notice("podgroup", *self.group, "Normal", "Evict", f"{bare_name(self.name)}: {self._why}"))
        return notices


@dataclass(frozen=True)
class Ungate(_PodStatusWrite):
    verb, lane = "ungate", "status"

    def send(self, api: Throttled) -> int:
        lifted = {"schedulingGates": [{"name": QUEUE_GATE, "$patch": "delete"}]}
        return version_of(self.guarded(api, "PATCH", self.path, {"metadata": {"uid": self.uid}, "spec": lifted}))

    def outcome(self, task: Task, actor: str) -> list[Event]:
        return [TaskUngated(**self.header(actor), decision=self.position)] if task.ungating else []


@dataclass(frozen=True)
class Explain(_PodStatusWrite):
    verb, lane = "pod-status", "condition"

    condition: Condition | None
    """None leaves it as it is."""
    nominated_node: str | None
    is_first: bool

    def send(self, api: Throttled) -> int:
        status: Json = {"nominatedNodeName": self.nominated_node}
        if self.condition:
            status["conditions"] = [_stamped(self.condition) if self.is_first else self.condition.model_dump()]
        return version_of(self.patch(api, status))

    def notices(self) -> list[Notice]:
        if self.condition is None:
            return []
        return [Notice("pod", self.name, self.uid, "Warning", "FailedScheduling", self.condition.message)]


def _stamped(condition: Condition) -> Json:
    return {**condition.model_dump(), "lastTransitionTime": timestamp()}
