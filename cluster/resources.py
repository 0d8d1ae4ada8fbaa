"""The API's collections that Lahar reads or writes."""

from typing import NamedTuple
from urllib.parse import quote

from lahar.domain.identity import Kind
from lahar.domain.kinds import KINDS


class Resource(NamedTuple):
    plural: str
    api: str
    kind: Kind | None = None
    only: str | None = None
    """namespace/name, to watch that one object."""
    is_optional: bool = False
    namespace: str = ""
    """To list only that one."""

    @property
    def collection(self) -> str:
        return self.within(self.only.rpartition("/")[0] if self.only else self.namespace)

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


OBJECTS = {kind: Resource(row.resource, row.api_path, kind, None, row.is_optional) for kind, row in KINDS.items()}
"""What a cluster is made of, each before whatever refers to it."""

QUEUES, PODGROUPS, PODS = OBJECTS["queue"], OBJECTS["podgroup"], OBJECTS["pod"]
SCHEDULING_API = QUEUES.api
CONFIG_MAPS = Resource("configmaps", "/api/v1", "policy")
EVENTS = Resource("events", "/api/v1")
NAMESPACES = Resource("namespaces", "/api/v1")
LEASES = Resource("leases", "/apis/coordination.k8s.io/v1")
