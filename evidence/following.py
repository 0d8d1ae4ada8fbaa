"""Notices and scheduler logs as they arrive, for a recorder whose watches already show every change of state."""

from collections.abc import Iterator
from datetime import UTC
from typing import Any

from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.task import EvictionExplained
from lahar.domain.events.volcano import PreemptorsLost, RefusalLogged, ReleaseIdentified
from lahar.domain.events.writes import NoticePosted, StatusWriteRejected
from lahar.domain.identity import derived_uid
from lahar.domain.instants import Instant, to_datetime
from lahar.evidence import releases
from lahar.evidence.formats.klog import KlogReader
from lahar.evidence.formats.klog_cycles import ReplicaLog
from lahar.evidence.formats.klog_lines import Line
from lahar.evidence.formats.klog_time import Calendar
from lahar.evidence.formats.notices import read_notice
from lahar.evidence.kubernetes.fields import Json
from lahar.evidence.merging.context import header_of
from lahar.evidence.observations import Observation
from lahar.evidence.records import KlogRecord, Tally
from lahar.evidence.survey import Survey

_NAMES_ITS_OBJECT = ("group-update", "queue-update")
"""The scheduler logs each failed write twice, and these forms are the ones that are kept."""


def notice_events(cluster: Cluster, manifest: Json, at: Instant, source: str) -> list[Event]:
    """Of one Kubernetes Event. Binds and evictions give none, since the pod shows them. Raises ValueError."""
    notice = read_notice(manifest, source, at)
    if notice is None or notice.act != "notice":
        return []
    return [NoticePosted(**_header(cluster, notice), about=notice.kind, **notice.detail._asdict())]


class KlogFollower:
    """Follows one replica's log, line by line and in order."""

    def __init__(self) -> None:
        self._survey, self._tally = Survey(), Tally("")
        self._lines: list[Line] = []
        self._observations: list[Observation] = []
        self._reader = KlogReader(self._survey, self._lines.append, self._observations.append)
        self._replica = ReplicaLog(self._observations.append)
        self._release: releases.Clue | None = None

    def events_for(self, cluster: Cluster, record: KlogRecord, now: Instant) -> list[Event]:
        """`now` stands in for a record without a wrapper's time. An eviction may be explained before it is seen."""
        at = record.wrapper_time or now
        self._reader.read(record._replace(wrapper_time=at), self._tally)
        calendar = Calendar(to_datetime(at).year, 1, UTC, None, None)
        for line in self._lines:
            self._replica.read(line, calendar.time_of(line), "exact")
        events = [event for observation in self._observations for event in _events_of(cluster, observation)]
        self._lines.clear()
        self._observations.clear()
        if (clue := releases.conclude(self._survey.clues)) and clue != self._release:
            self._release = clue
            sources = (str(record.place),)
            bounds = {"earliest": clue.earliest, "latest": clue.latest}
            events.append(
                ReleaseIdentified.model_validate({"occurred_at": at, "sources": sources, "clue": clue.by, **bounds})
            )
        return events


def _events_of(cluster: Cluster, observation: Observation) -> Iterator[Event]:
    detail = observation.detail
    if observation.act == "event":
        yield detail
    elif observation.act == "lose":
        yield PreemptorsLost(**_header(cluster, observation), tried=detail)
    elif observation.act == "refuse" and observation.kind != "pod":
        yield RefusalLogged(**_header(cluster, observation), about=observation.kind, **detail._asdict())
    elif observation.act == "evict" and observation.name in cluster.tasks:
        yield EvictionExplained(**_header(cluster, observation), **detail._asdict())
    elif observation.act == "reject" and detail.form in _NAMES_ITS_OBJECT:
        fields = {"cause": detail.cause, "code": detail.code, "message": detail.message}
        yield StatusWriteRejected(**_header(cluster, observation), **fields, about=observation.kind, by_scheduler=True)


def _header(cluster: Cluster, observation: Observation) -> dict[str, Any]:
    known = cluster.objects(observation.kind).get(observation.name)
    uid = observation.uid or (known.uid if known else derived_uid(observation.kind, observation.name))
    return header_of(uid, observation, (observation.source,))
