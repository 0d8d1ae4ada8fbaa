"""How each watched resource becomes events. Objects go through the same code as an imported audit log's."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from lahar.cluster.api import Json
from lahar.cluster.resources import CONFIG_MAPS, Resource
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.policy import Policy
from lahar.evidence.kubernetes.config import read_config
from lahar.evidence.kubernetes.objects import Version, read_object
from lahar.evidence.kubernetes.transitions import Stamp, deletion, events_for, events_for_deletion


class Feed(Protocol):
    resource: Resource

    def read(self, manifest: Json) -> Any:
        """Runs in the watcher's thread. None when it is of no interest. Raises ValueError."""

    def listed(self, cluster: Cluster, items: list[Any], stamp: Stamp) -> Iterator[Sequence[Event]]:
        """Each object's events, which depend on no other object's."""

    def changed(self, cluster: Cluster, item: Any, stamp: Stamp, *, is_deleted: bool) -> Sequence[Event]: ...


class ObjectFeed:
    def __init__(self, resource: Resource) -> None:
        assert resource.kind
        self.resource, self._kind = resource, resource.kind

    def read(self, manifest: Json) -> Version | None:
        return read_object(manifest, self._kind)

    def listed(self, cluster: Cluster, items: list[Version], stamp: Stamp) -> Iterator[Sequence[Event]]:
        present = {version.name for version in items}
        for name, aggregate in cluster.objects(self._kind).items():
            if name not in present:
                yield [deletion(self._kind, aggregate.uid, name, stamp)]
        for version in items:
            yield events_for(cluster, version, stamp)

    def changed(self, cluster: Cluster, item: Version, stamp: Stamp, *, is_deleted: bool) -> Sequence[Event]:
        return (events_for_deletion if is_deleted else events_for)(cluster, item, stamp)


class ConfigFeed:
    """The scheduler's ConfigMap. When it is deleted or broken, Volcano keeps the last good config, and so does this."""

    def __init__(self, name: str) -> None:
        self.resource = CONFIG_MAPS._replace(only=name)

    def read(self, manifest: Json) -> Policy | None:
        return read_config({**manifest, "kind": "ConfigMap"})

    def listed(self, cluster: Cluster, items: list[Policy], stamp: Stamp) -> Iterator[Sequence[Event]]:
        return (self.changed(cluster, policy, stamp, is_deleted=False) for policy in items)

    def changed(self, cluster: Cluster, item: Policy, stamp: Stamp, *, is_deleted: bool) -> Sequence[Event]:
        if item == cluster.config.policy:
            return []
        return [PolicyChanged(occurred_at=stamp.at, precision=stamp.precision, sources=stamp.sources, policy=item)]
