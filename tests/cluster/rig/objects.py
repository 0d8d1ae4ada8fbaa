"""Manifests, and where the API server keeps each kind."""

NAMESPACE = "ml"
SCHEDULING = "scheduling.volcano.sh/v1beta1"

TIERS = (
    "tiers: [{plugins: [{name: priority}, {name: gang, enablePreemptable: false}]}, {plugins: [{name: predicates}]}]"
)
PREEMPT = f"actions: enqueue, allocate, preempt\n{TIERS}"

_COLLECTIONS = {
    "Node": ("api/v1", "nodes", False),
    "Namespace": ("api/v1", "namespaces", False),
    "Pod": ("api/v1", "pods", True),
    "Event": ("api/v1", "events", True),
    "ConfigMap": ("api/v1", "configmaps", True),
    "ServiceAccount": ("api/v1", "serviceaccounts", True),
    "PersistentVolume": ("api/v1", "persistentvolumes", False),
    "PersistentVolumeClaim": ("api/v1", "persistentvolumeclaims", True),
    "DeviceClass": ("apis/resource.k8s.io/v1", "deviceclasses", False),
    "ResourceSlice": ("apis/resource.k8s.io/v1", "resourceslices", False),
    "ResourceClaim": ("apis/resource.k8s.io/v1", "resourceclaims", True),
    "StorageClass": ("apis/storage.k8s.io/v1", "storageclasses", False),
    "Lease": ("apis/coordination.k8s.io/v1", "leases", True),
    "PodDisruptionBudget": ("apis/policy/v1", "poddisruptionbudgets", True),
    "PriorityClass": ("apis/scheduling.k8s.io/v1", "priorityclasses", False),
    "CustomResourceDefinition": ("apis/apiextensions.k8s.io/v1", "customresourcedefinitions", False),
    "Queue": (f"apis/{SCHEDULING}", "queues", False),
    "PodGroup": (f"apis/{SCHEDULING}", "podgroups", True),
    "Job": ("apis/batch.volcano.sh/v1alpha1", "jobs", True),
}


def path_of(kind, name=None, namespace=NAMESPACE):
    prefix, plural, namespaced = _COLLECTIONS[kind]
    scope = f"/namespaces/{namespace}" if namespaced and namespace else ""
    return f"/{prefix}{scope}/{plural}" + (f"/{name}" if name else "")


def manifest(kind, name, namespace=NAMESPACE, metadata=None, **fields):
    prefix, _, namespaced = _COLLECTIONS[kind]
    metadata = {"name": name, **({"namespace": namespace} if namespaced else {}), **(metadata or {})}
    return {"apiVersion": prefix.partition("/")[2], "kind": kind, "metadata": metadata, **fields}


def crd(kind, *, status_subresource):
    """The least that serves one of Volcano's kinds: any fields are accepted."""
    prefix, plural, namespaced = _COLLECTIONS[kind]
    _, group, version = prefix.split("/")
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        "subresources": {"status": {}} if status_subresource else {},
    }
    spec = {
        "group": group,
        "scope": "Namespaced" if namespaced else "Cluster",
        "names": {"kind": kind, "plural": plural, "shortNames": ["vcjob"] * (kind == "Job")},
        "versions": [served],
    }
    return manifest("CustomResourceDefinition", f"{plural}.{group}", spec=spec)


def minimal_crds(*, podgroup_subresource=False):
    return [
        crd("Queue", status_subresource=True),
        crd("PodGroup", status_subresource=podgroup_subresource),
        crd("Job", status_subresource=True),
    ]


def node(name, cpu, memory="256Gi", **labels):
    size = {"cpu": str(cpu), "memory": memory, "pods": "110"}
    status = {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]}
    return manifest("Node", name, metadata={"labels": {"kubernetes.io/hostname": name, **labels}}, status=status)


def queue(name, **spec):
    return manifest("Queue", name, spec={"weight": 1, "reclaimable": True, **spec})


def priority_class(name, value):
    return manifest("PriorityClass", name, value=value)


def podgroup(name, min_member, queue="default", priority=None):
    spec = {"queue": queue, "minMember": min_member, **({"priorityClassName": priority} if priority else {})}
    return manifest("PodGroup", name, spec=spec)


def pod(name, group=None, cpu=1, memory="1Gi", priority=None, scheduler="volcano", **spec):
    container = {"name": "main", "image": "trainer:1", "resources": {"requests": {"cpu": str(cpu), "memory": memory}}}
    spec = {"schedulerName": scheduler, "restartPolicy": "Never", "containers": [container], **spec}
    annotations = {"scheduling.k8s.io/group-name": group} if group else {}
    priorities = {"priorityClassName": priority} if priority else {}
    return manifest("Pod", name, metadata={"annotations": annotations}, spec=spec | priorities)


def gang(name, pods, queue="default", min_member=None, priority=None, **each):
    members = [pod(f"{name}-{index}", name, priority=priority, **each) for index in range(pods)]
    return [podgroup(name, min_member or pods, queue, priority), *members]
