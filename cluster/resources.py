"""The API's collections that Lahar reads or writes."""

from typing import NamedTuple
from urllib.parse import quote

from lahar.domain.identity import Kind

SCHEDULING_API = "/apis/scheduling.volcano.sh/v1beta1"


class Resource(NamedTuple):
    plural: str
    api: str
    kind: Kind | None = None
    only: str | None = None
    """namespace/name, to watch that one object."""

    @property
    def collection(self) -> str:
        return self.within(self.only.rpartition("/")[0] if self.only else "")

    @property
    def selector(self) -> dict[str, str]:
        return {"fieldSelector": f"metadata.name={self.only.rpartition('/')[2]}"} if self.only else {}

    def within(self, namespace: str) -> str:
        return (
            f"{self.api}/namespaces/{quote(namespace, safe='')}/{self.plural}"
            if namespace
            else f"{self.api}/{self.plural}"
        )

    def path(self, name: str) -> str:
        namespace, _, bare = name.rpartition("/")
        return f"{self.within(namespace)}/{quote(bare, safe='')}"


NODES = Resource("nodes", "/api/v1", "node")
PRIORITY_CLASSES = Resource("priorityclasses", "/apis/scheduling.k8s.io/v1", "priorityclass")
QUEUES = Resource("queues", SCHEDULING_API, "queue")
BUDGETS = Resource("poddisruptionbudgets", "/apis/policy/v1", "pdb")
JOBS = Resource("jobs", "/apis/batch.volcano.sh/v1alpha1", "vcjob")
PODGROUPS = Resource("podgroups", SCHEDULING_API, "podgroup")
PODS = Resource("pods", "/api/v1", "pod")
CONFIG_MAPS = Resource("configmaps", "/api/v1", "policy")
EVENTS = Resource("events", "/api/v1")
CLAIMS = Resource("persistentvolumeclaims", "/api/v1")
VOLUMES = Resource("persistentvolumes", "/api/v1")
NAMESPACES = Resource("namespaces", "/api/v1")
LEASES = Resource("leases", "/apis/coordination.k8s.io/v1")

OBJECTS = (NODES, PRIORITY_CLASSES, QUEUES, BUDGETS, JOBS, PODGROUPS, PODS)
"""What a cluster is made of, each before whatever refers to it."""
