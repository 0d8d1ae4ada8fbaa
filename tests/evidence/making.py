"""Small evidence files, and the history that importing them gives."""

import itertools
import json
from datetime import UTC, datetime, timedelta

from lahar.domain.cluster import Cluster
from lahar.domain.instants import from_datetime
from lahar.domain.kinds import KINDS
from lahar.replay.importing.importer import ImportOptions, import_evidence
from lahar.store.log import Log

START = datetime(2026, 3, 14, 9, 0, tzinfo=UTC)
SCHEDULER = "system:serviceaccount:volcano-system:volcano-scheduler"
KUBELET = "system:node:a"
CONFIG = 'actions: "enqueue, allocate, preempt"\ntiers:\n- plugins:\n  - name: gang\n'

_GROUPS = {row.resource: row.groups[0] for row in KINDS.values()}
_ids = itertools.count()


def at(seconds):
    return from_datetime(START + timedelta(seconds=seconds))


def clock(seconds):
    return f"{START + timedelta(seconds=int(seconds)):%Y-%m-%dT%H:%M:%SZ}"


def metadata(name, uid=None, version=None, created=None, **more):
    namespace, _, bare = name.rpartition("/")
    fields = {
        "name": bare,
        "namespace": namespace,
        "uid": uid,
        "resourceVersion": version and str(version),
        "creationTimestamp": None if created is None else clock(created),
    }
    return {key: value for key, value in fields.items() if value} | more


def pod(name="ml/p", uid=None, version=None, created=None, *, node=None, phase=None, bound=None, **more):
    """`deleting` is when its deletion began, and `evicted` the action that Volcano marked it with."""
    about = metadata(name, uid, version, created, annotations={"scheduling.k8s.io/group-name": "g"})
    spec = {"schedulerName": "volcano", "containers": [{"name": "c", "resources": {"requests": {"cpu": "1"}}}]}
    conditions = []
    if node:
        spec["nodeName"] = node
    if bound is not None:
        conditions.append({"type": "PodScheduled", "status": "True", "lastTransitionTime": clock(bound)})
    if action := more.get("evicted"):
        message = f"Pod is evicted, because of {action}"
        conditions.append({"type": "Ready", "status": "False", "reason": "Evict", "message": message})
    if (since := more.get("deleting")) is not None:
        grace = more.get("grace", 30)
        about |= {"deletionTimestamp": clock(since + grace), "deletionGracePeriodSeconds": grace}
    if more.get("finalizers"):
        about["finalizers"] = more["finalizers"]
    status = {"phase": phase or "Pending", "conditions": conditions}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": about, "spec": spec, "status": status}


def volcano(kind, about, spec, status):
    manifest = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": kind, "metadata": about, "spec": spec}
    return manifest | ({"status": status} if status else {})


def group(name="ml/g", uid=None, version=None, created=None, *, phase=None, min_member=1):
    spec = {"queue": "q", "minMember": min_member}
    return volcano("PodGroup", metadata(name, uid, version, created), spec, phase and {"phase": phase})


def queue(name="q", uid=None, version=None, created=None, *, weight=1, cpu=None):
    status = cpu and {"state": "Open", "allocated": {"cpu": cpu}}
    return volcano("Queue", metadata(name, uid, version, created), {"weight": weight}, status)


def node(name="a", uid=None, version=None, created=None):
    status = {"allocatable": {"cpu": "8", "pods": "10"}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata(name, uid, version, created), "status": status}


def listing(*objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=1)


def documents(*objects):
    return "\n---\n".join(json.dumps(each, indent=1) for each in objects)


def watch(*changes):
    return "\n".join(json.dumps({"type": kind, "object": each}) for kind, each in changes)


def call(seconds, verb, resource, name, *, by="alice", sent=None, answer=None, code=200, **more):
    """One line of an audit log. `resource` may be like pods/status."""
    resource, _, subresource = resource.partition("/")
    namespace, _, bare = name.rpartition("/")
    reference = {
        "resource": resource,
        "subresource": subresource,
        "namespace": namespace,
        "name": bare,
        "uid": more.get("uid"),
        "apiGroup": _GROUPS.get(resource),
    }
    entry = {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "auditID": str(next(_ids)),
        "stage": more.get("stage", "ResponseComplete"),
        "requestURI": f"/{resource}/{bare}{more.get('query', '')}",
        "verb": verb,
        "user": {"username": by, "extra": {"authentication.kubernetes.io/pod-name": more.get("replica", [])}},
        "sourceIPs": more.get("address", []),
        "objectRef": {key: value for key, value in reference.items() if value},
        "responseStatus": {"code": code},
        "requestObject": sent,
        "responseObject": answer,
        "requestReceivedTimestamp": (START + timedelta(seconds=more.get("began", seconds))).isoformat(),
        "stageTimestamp": (START + timedelta(seconds=seconds)).isoformat(),
    }
    return json.dumps({key: value for key, value in entry.items() if value is not None}, separators=(",", ":"))


def klog(seconds, message, file="cache.go", severity="I", start=START):
    return f"{severity}{start + timedelta(seconds=seconds):%m%d %H:%M:%S.%f}       1 {file}:10] {message}"


def preemption(seconds, victim="ml/p", beneficiary="ml/urgent-0", **more):
    """The lines of one committed preemption."""
    return [
        klog(seconds, f"Considering Task <{beneficiary}> on Node <a>.", "preempt.go", **more),
        klog(seconds + 0.001, f"Try to preempt Task <{victim}> for Task <{beneficiary}>", "preempt.go", **more),
        klog(seconds + 0.002, "Committing operations ...", "statement.go", **more),
        klog(seconds + 0.003, f"Evicting pod {victim}, because of preempt", **more),
    ]


class Importer:
    """Imports into one log. Each file is text, or a list of lines."""

    def __init__(self, folder):
        self.folder, self.log = folder, folder / "log.db"
        self.result = None

    def write(self, **files):
        for name, content in files.items():
            (self.folder / name).write_text((content if isinstance(content, str) else "\n".join(content)) + "\n")
        return [self.folder / name for name in files]

    def __call__(self, options=None, **files):
        self.result = import_evidence(self.write(**files), self.log, ImportOptions(**options or {}))
        return self

    def events(self, topic=""):
        with Log.open(self.log) as log:
            return [entry.event for entry in log.read() if entry.event.topic.startswith(topic)]

    def one(self, topic):
        (event,) = self.events(topic)
        return event

    def story(self, name="ml/p"):
        """Each event about the name, as its topic's middle word."""
        return [event.topic.split(".")[1] for event in self.events() if event.name == name]

    def state(self, seconds=None):
        with Log.open(self.log) as log:
            upto = log.head.position if seconds is None else log.position_at(at(seconds))
            return Cluster.of(entry.event for entry in log.read(upto=upto))

    def assumed(self, about):
        return next(each.value for each in self.result.assumptions if each.about == about)


UID = "655e1ae8-ff21-4f85-ba71-c76bd84a341d"
GONE = (
    'Operation cannot be fulfilled on podgroups.scheduling.volcano.sh "g": StorageError: invalid object, Code: 4, '
    "Key: /registry/scheduling.volcano.sh/podgroups/ml/g, ResourceVersion: 0, AdditionalErrorMsg: Precondition failed: "
    f"UID in precondition: {UID}, UID in object meta: "
)
LONG_REFUSAL = (
    'Failed to update job <ml/g>: Operation cannot be fulfilled on podgroups.scheduling.volcano.sh "g": StorageError: '
    "invalid object, Code: 4, Key: /registry/scheduling.volcano.sh/podgroups/ml/g, ResourceVersion: 0, "
    "AdditionalErrorMsg: Precondition failed: UID in precondition: 0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f, "
    "UID in object meta: "
)


def evictions(imported):
    return [(event.name, event.action, event.beneficiary) for event in imported.events("task.evicted")]
