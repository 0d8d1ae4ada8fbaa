"""Questions that the live tests ask of the cluster and of a log."""

from collections import Counter

from lahar.domain.cluster import Cluster
from lahar.store.log import Log
from tests.cluster.rig.programs import until
from tests.support import lahar_json


def placements(plane):
    return {pod["metadata"]["name"]: node for pod in plane.list("Pod") if (node := pod["spec"].get("nodeName"))}


def until_running(plane, count):
    def running():
        return sum(pod["status"]["phase"] == "Running" for pod in plane.list("Pod"))

    until(lambda: running() == count, f"{count} pods to run", every=0.25)


def phase_of(plane, group):
    return plane.get("PodGroup", group).get("status", {}).get("phase")


def allocated_cpu(plane, queue):
    return plane.get("Queue", queue).get("status", {}).get("allocated", {}).get("cpu")


def condition_of(plane, pod, kind="PodScheduled"):
    conditions = plane.get("Pod", pod)["status"].get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == kind), None)


def notice(plane, name, reason, saying=""):
    """Waits for a Kubernetes Event about an object."""

    def posted():
        about = (each for each in plane.list("Event") if each["involvedObject"]["name"] == name)
        return next((each for each in about if each["reason"] == reason and saying in each["message"]), None)

    return until(posted, f"a {reason} Event on {name}")


def entries(location, *types):
    with Log.open(location) as log:
        return list(log.read(topics=[each.topic for each in types]))


def events(location, *types):
    return [entry.event for entry in entries(location, *types)]


def folded(location):
    return Cluster.of(events(location))


def accepted_binds(plane):
    """How many binds of each pod the API server accepted."""
    writes = plane.writes_by("lahar-scheduler")
    binds = (each for each in writes if each["objectRef"].get("subresource") == "binding")
    return Counter(each["objectRef"]["name"] for each in binds if each["responseStatus"]["code"] == 201)


def assert_verified(location):
    result = lahar_json("verify", "--log", location)
    assert result["ok"]
    assert result["cycles"] > 0
