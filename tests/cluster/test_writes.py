"""Each write, when its object is replaced at the worst moment."""

import pytest

from lahar.cluster.api import Api, ApiError
from lahar.cluster.credentials import Access
from lahar.cluster.pod_writes import Bind, Evict, Explain
from lahar.cluster.status_writes import ReportGroup, ReportQueue, StatusRoutes
from lahar.cluster.throttle import Cancelled, Throttled
from lahar.cluster.writes import Gone
from lahar.domain.events.decisions import EvictionDecided
from lahar.domain.statuses import Condition, PodGroupStatus
from tests.cluster.rig.checks import phase_of, placements
from tests.cluster.rig.objects import minimal_crds, pod, podgroup, queue

pytestmark = pytest.mark.live

EVICTION = EvictionDecided(uid="", name="", occurred_at=0, node="a", action="preempt", beneficiary="ml/urgent")
WAITING = Condition(type="PodScheduled", status="False", reason="Unschedulable", message="no room")


def inqueue(uid, routes=None):
    return ReportGroup("ml/x", uid, 1, routes or StatusRoutes(), PodGroupStatus(phase="Inqueue"), False)


WRITES = {
    "bind": (pod("x"), lambda uid: Bind("ml/x", uid, 1, "a"), "POST"),
    "mark": (pod("x"), lambda uid: Evict("ml/x", uid, 1, EVICTION, None), "PATCH"),
    "delete": (pod("x"), lambda uid: Evict("ml/x", uid, 1, EVICTION, None), "DELETE"),
    "condition": (pod("x"), lambda uid: Explain("ml/x", uid, 1, WAITING, None, True), "PATCH"),
    "group": (podgroup("x", 1), inqueue, "PUT"),
    "queue": (queue("x"), lambda uid: ReportQueue("x", uid, 1, StatusRoutes(), {"cpu": 1000}), "PUT"),
}


def gate(plane, may_act=lambda: True):
    return Throttled(Api(Access(str(plane.kubeconfig("lahar-scheduler"))), "test"), may_act)


def created(plane, manifest):
    plane.create(manifest)
    return plane.get(manifest["kind"], "x")


@pytest.mark.parametrize("is_recreated", [True, False], ids=["recreated", "deleted"])
@pytest.mark.parametrize("name", WRITES)
def test_a_write_never_lands_on_another_uid(plane, name, is_recreated):
    manifest, write, overtaken = WRITES[name]
    api, successors = gate(plane), []

    class Overtaken:
        def call(self, method, *rest):
            if method == overtaken:
                plane.delete(manifest["kind"], "x")
                successors.append(created(plane, manifest) if is_recreated else None)
            return api.call(method, *rest)

    with pytest.raises(Gone):
        write(created(plane, manifest)["metadata"]["uid"]).send(Overtaken())
    assert [plane.get(manifest["kind"], "x")] == successors


def test_a_bind_that_already_went_through_succeeds_and_one_elsewhere_does_not(plane):
    api, uid = gate(plane), created(plane, pod("x"))["metadata"]["uid"]
    Bind("ml/x", uid, 1, "a").send(api)
    Bind("ml/x", uid, 1, "a").send(api)
    with pytest.raises(ApiError, match="already assigned"):
        Bind("ml/x", uid, 2, "b").send(api)
    assert placements(plane) == {"x": "a"}


def test_nothing_is_sent_without_the_right_to_act(plane):
    with pytest.raises(Cancelled):
        Bind("ml/x", created(plane, pod("x"))["metadata"]["uid"], 1, "a").send(gate(plane, lambda: False))
    assert not placements(plane)


def test_status_follows_a_crd_that_gains_and_loses_its_subresource(plane):
    api, routes = gate(plane), StatusRoutes()
    for has_subresource in False, True, False:
        plane.install(minimal_crds(podgroup_subresource=has_subresource))
        inqueue(created(plane, podgroup("x", 1))["metadata"]["uid"], routes).send(api)
        assert phase_of(plane, "x") == "Inqueue"
