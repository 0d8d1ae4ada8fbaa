"""What a bind writes for its devices: allocations on ResourceClaims, and what the vGPU device plugin reads."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

from lahar.cluster.api import ApiError, Json
from lahar.cluster.clock import now, timestamp
from lahar.cluster.resources import OBJECTS
from lahar.cluster.throttle import Throttled
from lahar.cluster.writes import Write
from lahar.domain.cards import Shares
from lahar.domain.constraints import Requirement
from lahar.domain.devices import AllocatedDevice, DeviceAllocation
from lahar.domain.identity import bare_name
from lahar.domain.instants import MINUTE, SECOND
from lahar.domain.quantities import format_quantities
from lahar.evidence.kubernetes import vgpu

_FINALIZER = "resource.kubernetes.io/delete-protection"
_LOCK = "hamivgpu"
_LOCK_HOLDER = "lahar/vgpu-lock-holder"
_LOCK_LASTS = 5 * MINUTE
_TRIES = 8
TRY_LATER = 408
"""It delays this bind alone, and does not end it."""


def card_annotations(node: str, shares: Shares) -> dict[str, str]:
    """They go in the Binding, so the API server stores them with the node or not at all."""
    cards = ";".join("".join(f"{s.card},{s.type},{s.memory},{s.cores}:" for s in container) for container in shares)
    seconds = str(now() // SECOND)
    return {
        vgpu.ASSIGNED_NODE: node,
        vgpu.ASSIGNED_CARDS: cards,
        vgpu.BIND_PHASE: "allocating",
        "volcano.sh/devices-to-allocate": cards,
        "volcano.sh/vgpu-time": seconds,
        "volcano.sh/bind-time": seconds,
    }


@dataclass(frozen=True)
class NodeLock:
    """It lets the device plugin serve one pod at a time. The plugin removes it, or else it lapses."""

    node: str

    def take(self, api: Throttled, pod: Write) -> None:
        def lock(node: Json) -> None:
            marks = node["metadata"].get("annotations", {})
            if _is_holder(marks, pod) or pod.current(api)["spec"].get("nodeName"):
                return
            if _LOCK in marks and not _has_lapsed(marks[_LOCK]):
                raise ApiError(TRY_LATER, f"the device plugin of {self.node} is still busy with another pod")
            time = timestamp()
            self._mark(api, node, {_LOCK: time, _LOCK_HOLDER: f"{pod.uid} {time}"})

        edit(api, OBJECTS["node"].path(self.node), lock)

    def undo(self, api: Throttled, pod: Write) -> None:
        def unlock(node: Json) -> None:
            if _is_holder(node["metadata"].get("annotations", {}), pod):
                self._mark(api, node, {_LOCK: None, _LOCK_HOLDER: None})

        edit(api, OBJECTS["node"].path(self.node), unlock, may_be_gone=True)

    def _mark(self, api: Throttled, node: Json, annotations: Json) -> None:
        metadata = {"resourceVersion": node["metadata"]["resourceVersion"], "annotations": annotations}
        api.call("PATCH", OBJECTS["node"].path(self.node), {"metadata": metadata})


@dataclass(frozen=True)
class ClaimUse:
    """A pod's place in a ResourceClaim's status, with the claim's devices if it has none yet."""

    claim: str
    allocation: DeviceAllocation

    @property
    def _path(self) -> str:
        return OBJECTS["resourceclaim"].path(self.claim)

    def take(self, api: Throttled, pod: Write) -> None:
        def reserve(claim: Json) -> None:
            held = claim.get("status", {}).get("allocation")
            if "deletionTimestamp" in claim["metadata"]:
                raise ApiError(409, f"ResourceClaim {self.claim} is being deleted")
            if held and not self._is_like(held):
                raise ApiError(409, f"ResourceClaim {self.claim} has been given other devices")
            if not held and _FINALIZER not in claim["metadata"].setdefault("finalizers", []):
                claim["metadata"]["finalizers"].append(_FINALIZER)
                claim = api.call("PUT", self._path, claim)
            status = claim.setdefault("status", {})
            if all(user["uid"] != pod.uid for user in status.setdefault("reservedFor", [])):
                status["reservedFor"].append({"resource": "pods", "name": bare_name(pod.name), "uid": pod.uid})
                status["allocation"] = held or self._result(api, claim["spec"].get("devices", {}))
                api.call("PUT", f"{self._path}/status", claim)

        edit(api, self._path, reserve)

    def undo(self, api: Throttled, pod: Write) -> None:
        """Kubernetes' controller frees devices only when a pod ends, and this one will go on waiting."""

        def release(claim: Json) -> None:
            users = claim.get("status", {}).get("reservedFor", [])
            if (others := [user for user in users if user["uid"] != pod.uid]) != users:
                status = {**claim["status"], "reservedFor": others} if others else {}
                api.call("PUT", f"{self._path}/status", {**claim, "status": status})

        edit(api, self._path, release, may_be_gone=True)

    def _is_like(self, held: Json) -> bool:
        theirs = [(each["driver"], each["pool"], each["device"]) for each in held.get("devices", {}).get("results", [])]
        return theirs == [(each.driver, each.pool, each.device) for each in self.allocation.devices]

    def _result(self, api: Throttled, wanted: Json) -> Json:
        """Drivers' parameters are never in the log, so they are read here."""
        requests, used = dict(_requests(wanted)), dict.fromkeys(each.request for each in self.allocation.devices)
        config = []
        for name in used:
            device_class = api.call("GET", OBJECTS["deviceclass"].path(requests[name]["deviceClassName"]))
            config += [
                {**each, "source": "FromClass", "requests": [name]} for each in device_class["spec"].get("config", [])
            ]
        names = {*used, *(name.partition("/")[0] for name in used)}
        config += [
            {**each, "source": "FromClaim"}
            for each in wanted.get("config", [])
            if not each.get("requests") or names.intersection(each["requests"])
        ]
        results = [self._device(each, requests[each.request]) for each in self.allocation.devices]
        terms = [
            {"matchExpressions": _written(term.labels), "matchFields": _written(term.fields)}
            for term in self.allocation.nodes or ()
        ]
        selector = {"nodeSelector": {"nodeSelectorTerms": terms}} if terms else {}
        return {"devices": {"results": results, "config": config}, **selector}

    def _device(self, device: AllocatedDevice, request: Json) -> Json:
        result: Json = device.model_dump(include={"request", "driver", "pool", "device"})
        result |= {key: request[key] for key in ("adminAccess", "tolerations") if request.get(key)}
        if device.consumed:
            share = uuid.uuid5(uuid.NAMESPACE_URL, f"{self.claim} {device.request} {device.pool} {device.device}")
            result |= {"shareID": str(share), "consumedCapacity": format_quantities(device.consumed)}
        return result


def edit(api: Throttled, path: str, change: Callable[[Json], None], *, may_be_gone: bool = False) -> None:
    """Reads the object afresh for as long as somebody else changes it first."""
    for _ in range(_TRIES):
        try:
            return change(api.call("GET", path))
        except ApiError as error:
            if error.code == 404 and may_be_gone:
                return None
            if error.code != 409 or "the object has been modified" not in error.message:
                raise
    raise ApiError(TRY_LATER, f"{path} keeps changing")


def _requests(wanted: Json) -> Iterator[tuple[str, Json]]:
    for request in wanted.get("requests", []):
        yield request["name"], request.get("exactly", {})
        yield from ((f"{request['name']}/{each['name']}", each) for each in request.get("firstAvailable", []))


def _written(requirements: tuple[Requirement, ...]) -> list[Json]:
    return [each.model_dump(mode="json", include={"key", "operator", "values"}) for each in requirements]


def _is_holder(marks: Json, pod: Write) -> bool:
    return _LOCK in marks and marks.get(_LOCK_HOLDER) == f"{pod.uid} {marks[_LOCK]}"


def _has_lapsed(locked_at: str) -> bool:
    try:
        return now() - datetime.fromisoformat(locked_at).timestamp() * SECOND > _LOCK_LASTS
    except ValueError:
        return True
