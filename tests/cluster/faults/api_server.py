"""As much of an API server as `serve` uses, in memory."""

from bisect import bisect_right
from collections import defaultdict
from itertools import count
from operator import itemgetter

from pydantic_core import from_json, to_json

from lahar.cluster.api import ApiError
from lahar.domain.instants import format_instant
from lahar.domain.kinds import KINDS
from tests.cluster.faults.timeline import EPOCH, ring

_PLURALS = {row.name: row.resource for row in KINDS.values()} | {"Lease": "leases", "ConfigMap": "configmaps"}
_DISCOVERY = {"resources": [{"name": "queues/status"}, {"name": "podgroups/status"}]}


def route(path):
    """The resource, the object's name and the subresource. There is one namespace of each resource."""
    parts = path.partition("?")[0].split("/")[3 if path.startswith("/api/") else 4 :]
    return (*(parts[2:] if len(parts) > 2 and parts[0] == "namespaces" else parts), "", "", "")[:3]


def merged(old, patch):
    """A strategic merge patch. Conditions are the only list that is merged."""
    new = dict(old)
    for key, value in patch.items():
        if value is None:
            new.pop(key, None)
        elif key == "conditions":
            by_type = {each["type"]: each for each in old.get(key, ())}
            new[key] = list((by_type | {c["type"]: by_type.get(c["type"], {}) | c for c in value}).values())
        else:
            new[key] = merged(old.get(key, {}), value) if isinstance(value, dict) else value
    return new


class ApiServer:
    """A stored object is never changed in place."""

    def __init__(self, timeline):
        self.timeline, self.version, self._uids = timeline, 1, count(1)
        self.objects, self.history, self.alarms = defaultdict(dict), defaultdict(list), defaultdict(list)
        self.compacted = defaultdict(int)
        self.stale_until = defaultdict(float)
        self.refusing = set()
        """Nodes to which an admission webhook allows no bind."""
        self.listeners = []

    @property
    def timestamp(self):
        return f"{format_instant(int(EPOCH + self.timeline.now) * 10**6)[:19]}Z"

    def create(self, manifest):
        plural, name = _PLURALS[manifest["kind"]], manifest["metadata"]["name"]
        if name in self.objects[plural]:
            raise ApiError(409, f"{name} already exists")
        own = {"uid": f"uid-{next(self._uids)}", "creationTimestamp": self.timestamp}
        return self._store(plural, name, merged(manifest, {"metadata": own}))

    def patch(self, plural, name, patch):
        return self._store(plural, name, merged(self.objects[plural][name], patch))

    def remove(self, plural, name):
        return self._store(plural, name, self.objects[plural][name], is_gone=True)

    def delete_pod(self, name):
        pod = self.objects["pods"][name]
        if not pod["spec"].get("nodeName") or pod["status"]["phase"] == "Succeeded":
            return self.remove("pods", name)
        deleting = {"deletionTimestamp": self.timestamp, "deletionGracePeriodSeconds": 0}
        return pod if "deletionTimestamp" in pod["metadata"] else self.patch("pods", name, {"metadata": deleting})

    def compact(self, plural):
        self.compacted[plural] = self.version

    def changes(self, plural, after):
        history = self.history[plural]
        return history[bisect_right(history, after, key=itemgetter(0)) :]

    def answer(self, method, path, body):
        plural, name, part = route(path)
        if not plural:
            return _DISCOVERY
        if not name and method == "POST":
            return self.create(body)
        if not name:
            items = [] if "labelSelector" in path else list(self.objects[plural].values())
            return {"metadata": {"resourceVersion": str(self.version)}, "items": items}
        if (old := self.objects[plural].get(name)) is None:
            raise ApiError(404, f"{name} not found")
        if method == "GET":
            return old
        expected = body.get("preconditions") or body.get("metadata", {})
        if expected.get("uid") not in (None, old["metadata"]["uid"]):
            raise ApiError(422 if method == "PATCH" else 409, "the UID differs")
        if expected.get("resourceVersion") not in (None, old["metadata"]["resourceVersion"]):
            raise ApiError(409, "the object has been modified")
        if part == "binding":
            return self._bind(old, body, is_dry_run="dryRun" in path)
        if method == "DELETE":
            return self.delete_pod(name)
        if method == "PATCH":
            return self.patch(plural, name, body)
        status = (body if part else old).get("status", {})
        return self._store(plural, name, {**(old if part else body), "status": status})

    def _bind(self, pod, binding, *, is_dry_run):
        node = binding["target"]["name"]
        if node in self.refusing:
            raise ApiError(400, "an admission webhook denied the request")
        if pod["spec"].get("nodeName"):
            raise ApiError(409, "the pod is already assigned to a node")
        if not is_dry_run:
            scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": self.timestamp}
            metadata = {"annotations": binding["metadata"].get("annotations", {})}
            bound = {"metadata": metadata, "spec": {"nodeName": node}, "status": {"conditions": [scheduled]}}
            self.patch("pods", pod["metadata"]["name"], bound)
        return {}

    def _store(self, plural, name, manifest, *, is_gone=False):
        old = self.objects[plural].get(name)
        if manifest == old and not is_gone:
            return old
        self.version += 1
        new = {**manifest, "metadata": {**manifest["metadata"], "resourceVersion": str(self.version)}}
        self.objects[plural][name] = new
        if is_gone:
            del self.objects[plural][name]
        if plural != "leases":
            form = "DELETED" if is_gone else "MODIFIED" if old else "ADDED"
            self.history[plural].append((self.version, to_json({"type": form, "object": new})))
            ring(self.alarms[plural], self.timeline.random.uniform(0, 0.08))
            for listener in self.listeners:
                listener(plural, old, None if is_gone else new)
        return new


def copied(value):
    return from_json(to_json(value))
