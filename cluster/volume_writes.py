"""What a bind writes for claims that wait for their first consumer. The pod is bound only once they are."""

from dataclasses import dataclass

from lahar.cluster.api import ApiError, Json
from lahar.cluster.clock import now
from lahar.cluster.device_writes import TRY_LATER, edit
from lahar.cluster.resources import OBJECTS
from lahar.cluster.throttle import Throttled
from lahar.cluster.writes import Write
from lahar.domain.aggregates.node import Node
from lahar.domain.constraints import Constraints
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.instants import MINUTE
from lahar.domain.specs import NodeSpec
from lahar.domain.volumes import VolumeBinding
from lahar.evidence.kubernetes.fields import labels
from lahar.evidence.kubernetes.metadata import annotations_of
from lahar.evidence.kubernetes.storage import SELECTED_NODE, read_claim_status, read_volume, read_volume_status
from lahar.scheduler.admission import admits

_BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
"""With it, Kubernetes frees the volume again if its claim ends up with another."""
_ASKED = "lahar/asked-for-"
"""With a pod's UID: the decision that asked for the claim's volume, and when. It tells a retry from a new attempt."""
_PATIENCE = 10 * MINUTE


@dataclass(frozen=True)
class VolumeUse:
    bindings: tuple[VolumeBinding, ...]
    node: str

    def take(self, api: Throttled, pod: Write) -> None:
        """All are asked for before any is waited for."""
        if pod.current(api)["spec"].get("nodeName"):
            return
        requests = [_VolumeRequest(each.claim, each.volume, self.node) for each in self.bindings]
        for request in requests:
            request.make(api, pod)
        for request in requests:
            request.check(api)

    def undo(self, api: Throttled, pod: Write) -> None:
        """Nothing is taken back: the volume stays with its claim, and the next decision follows it."""


@dataclass(frozen=True)
class _VolumeRequest:
    claim: str
    volume: str | None
    node: str

    def make(self, api: Throttled, pod: Write) -> None:
        edit(api, OBJECTS["pvc"].path(self.claim), lambda claim: self._ask(api, pod, claim))

    def check(self, api: Throttled) -> None:
        """Raises ApiError until the claim is bound to a volume that the node can reach."""
        status = read_claim_status(api.call("GET", OBJECTS["pvc"].path(self.claim)))
        if not (status.volume and status.is_bound):
            raise ApiError(TRY_LATER, f"claim {self.claim} is not bound yet")
        reach = Constraints(required_nodes=read_volume(api.call("GET", OBJECTS["pv"].path(status.volume))).nodes)
        own = labels(api.call("GET", OBJECTS["node"].path(self.node))["metadata"])
        if not admits(Node("", self.node, spec=NodeSpec(labels=own)), reach):
            raise ApiError(409, f"claim {self.claim} got a volume that {self.node} cannot reach")

    def _ask(self, api: Throttled, pod: Write, claim: Json) -> None:
        status, marks = read_claim_status(claim), annotations_of(claim)
        if status.is_deleting:
            raise ApiError(409, f"claim {self.claim} is being deleted")
        if status.is_bound:
            return
        if status.selected_node not in (None, self.node):
            raise ApiError(409, f"claim {self.claim} is being provisioned for {status.selected_node}")
        if self.volume:
            edit(api, OBJECTS["pv"].path(self.volume), lambda volume: self._keep(api, volume, claim))
        key = f"{_ASKED}{pod.uid}"
        decision, _, since = str(marks.get(key, "")).partition(" ")
        if decision != str(pod.position) or not since.isdecimal():
            asked = {key: f"{pod.position} {now()}", **({} if self.volume else {SELECTED_NODE: self.node})}
            _patch(api, OBJECTS["pvc"].path(self.claim), claim, asked)
        elif not (self.volume or status.selected_node):
            raise ApiError(409, f"the provisioner of claim {self.claim} gave up on {self.node}")
        elif now() - int(since) > _PATIENCE:
            raise ApiError(409, f"claim {self.claim} was not bound within 10 minutes")

    def _keep(self, api: Throttled, volume: Json, claim: Json) -> None:
        status, uid = read_volume_status(volume), claim["metadata"]["uid"]
        if status.claim is None and not status.is_deleting:
            names = {"namespace": namespace_of(self.claim), "name": bare_name(self.claim)}
            reference = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "uid": uid, **names}
            path = OBJECTS["pv"].path(volume["metadata"]["name"])
            _patch(api, path, volume, {_BOUND_BY_CONTROLLER: "yes"}, spec={"claimRef": reference})
        elif status.claim != self.claim or status.claim_uid not in (None, uid):
            raise ApiError(409, f"volume {self.volume} is no longer free")


def _patch(api: Throttled, path: str, seen: Json, annotations: Json, **more: Json) -> None:
    """It is refused if the object has changed since it was seen."""
    metadata = {"resourceVersion": seen["metadata"]["resourceVersion"], "annotations": annotations}
    api.call("PATCH", path, {"metadata": metadata, **more})
