"""Kubernetes Events about scheduling, without their repeats."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lahar.cluster.api import Json
from lahar.cluster.resources import EVENTS
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.writes import NoticePosted
from lahar.domain.instants import Instant
from lahar.evidence.following import notice_events
from lahar.evidence.formats.notices import read_notice
from lahar.evidence.kubernetes.transitions import Stamp
from lahar.store.log import Log

_REMEMBERED = 100_000


class Posted(NamedTuple):
    manifest: Json
    first_at: Instant | None


class NoticeFeed:
    resource = EVENTS

    def __init__(self, log: Log) -> None:
        self._said: dict[tuple[str, str, str], None] = {}
        for entry in log.read(max(0, log.head.position - _REMEMBERED), topics=[NoticePosted.topic]):
            self._is_new(entry.event)

    def read(self, manifest: Json) -> Posted | None:
        notice = read_notice(manifest, "")
        return Posted(manifest, notice.at) if notice else None

    def listed(self, cluster: Cluster, items: list[Posted], stamp: Stamp) -> Iterator[Sequence[Event]]:
        return (self.changed(cluster, item, stamp, is_deleted=False) for item in items)

    def changed(self, cluster: Cluster, item: Posted, stamp: Stamp, *, is_deleted: bool) -> Sequence[Event]:
        if is_deleted:
            return []
        events = filter(self._is_new, notice_events(cluster, item.manifest, stamp.at, stamp.sources[0]))
        if stamp.witnessed or item.first_at is None:
            return list(events)
        own_time = {"occurred_at": min(item.first_at, stamp.at), "precision": "second"}
        return [event.model_copy(update=own_time) for event in events]

    def _is_new(self, event: Event) -> bool:
        assert isinstance(event, NoticePosted)
        key = event.uid, event.reason, event.message
        is_new = key not in self._said
        if len(self._said) >= _REMEMBERED:
            self._said = dict.fromkeys(list(self._said)[_REMEMBERED // 2 :])
        self._said[key] = None
        return is_new
