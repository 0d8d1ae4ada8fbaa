"""Keeps a journal in step with the API server: what `record` and `serve` have in common."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from operator import itemgetter

from lahar.cluster import checkpoints
from lahar.cluster.api import Api, ApiError
from lahar.cluster.clock import monotonic, now
from lahar.cluster.feeds import Feed
from lahar.cluster.inbox import Inbox
from lahar.cluster.journal import Journal
from lahar.cluster.resources import NAMESPACES, Resource
from lahar.cluster.watching import Broke, CaughtUp, Changed, Listed, Watcher
from lahar.domain.cluster import Cluster
from lahar.domain.errors import LaharError
from lahar.domain.events.base import Event
from lahar.domain.events.evidence import CoverageEstablished, ObservationEnded
from lahar.domain.events.gaps import ChangesArrivedLate, GapMarked, WatchesAdvanced
from lahar.domain.identity import Kind
from lahar.domain.instants import SECOND
from lahar.evidence.kubernetes.fields import mapping, text
from lahar.evidence.kubernetes.transitions import Stamp

logger = logging.getLogger(__name__)

_FIRST_CONTACT_SECONDS = 5

News = Listed | Changed | CaughtUp | Broke


def identify(api: Api) -> str | None:
    """The first call. It gives the UID that tells this cluster from others, if we may read it."""
    deadline = monotonic() + _FIRST_CONTACT_SECONDS
    while True:
        try:
            return text(mapping(api.get(NAMESPACES.path("kube-system"), seconds=10), "metadata"), "uid") or None
        except ApiError as error:
            if error.code in (403, 404):
                return None
            if error.code == 401:
                raise LaharError(f"{api.server} does not accept these credentials: {error}") from None
            if monotonic() > deadline:
                raise
        time.sleep(0.5)


class Observer:
    def __init__(
        self,
        journal: Journal,
        feeds: Sequence[Feed],
        required: Sequence[Resource],
        cluster_uid: str | None,
        attribute: Callable[[Event], Event] | None = None,
    ) -> None:
        """`attribute` recognises the echoes of our own calls."""
        self._journal, self._required, self._cluster_uid, self._attribute = journal, required, cluster_uid, attribute
        self._feeds: Mapping[Resource, Feed] = {feed.resource: feed for feed in feeds}
        self._awaited = set(self._feeds)
        self._broken: dict[Resource, tuple[Broke, float]] = {}
        self._early: list[Listed | Changed] = []
        self._versions = self._resumable()
        self._checkpointed, self._heard_at = journal.cluster.position, journal.cluster.now
        self._stop = threading.Event()

    def start(self, api: Api, inbox: Inbox) -> None:
        cluster = self._journal.cluster
        for resource, feed in self._feeds.items():
            watcher = Watcher(api, resource, feed.read, inbox, self._stop)
            heard_at = self._heard_at if resource.kind and _has_shown(cluster, resource.kind) else None
            inbox.spawn(resource.plural, partial(watcher.run, self._versions.get(resource.plural), heard_at))

    def stop(self) -> None:
        self._stop.set()

    @property
    def is_synced(self) -> bool:
        """Whether the cluster has been seen whole."""
        return not self._awaited

    @property
    def is_watching(self) -> bool:
        """Whether what the cluster shows is current."""
        return self.is_synced and not self._has_breaks

    @property
    def _has_breaks(self) -> bool:
        return any(not news.is_denial or news.resource in self._required for news, _ in self._broken.values())

    def require_progress(self, seconds: float) -> None:
        for news, since in self._broken.values():
            if not news.is_denial and monotonic() - since > seconds:
                raise LaharError(f"The cluster's {news.resource.plural} cannot be read: {news.error}.")

    def has_reached(self, resource: Resource, version: int) -> bool:
        return self._versions.get(resource.plural, 0) >= version

    def receive(self, news: News) -> None:
        if isinstance(news, Broke):
            self._note_break(news)
        elif isinstance(news, CaughtUp):
            self._broken.pop(news.resource, None)
            self._stop_awaiting(news.resource)
        elif not self.is_synced:
            self._early.append(news)
        elif isinstance(news, Listed):
            self._absorb_lists([news])
        else:
            self._absorb_change(news)
            if self._journal.cluster.position - self._checkpointed >= checkpoints.EVERY:
                self.checkpoint()

    def checkpoint(self) -> None:
        versions = dict(sorted(self._versions.items()))
        self._journal.add([WatchesAdvanced(occurred_at=now(), cluster=self._cluster_uid, versions=versions)])
        self._checkpointed = self._journal.cluster.position

    def sign_off(self) -> None:
        if self.is_watching:
            self.checkpoint()
            self._journal.add([ObservationEnded(occurred_at=now())])

    def _resumable(self) -> dict[str, int]:
        last = checkpoints.last_checkpoint(self._journal.log, self._journal.stored)
        if last is None or last.cluster is None or self._cluster_uid is None:
            return {}
        if last.cluster != self._cluster_uid:
            raise LaharError(f"{self._journal.log.name} is the log of another cluster. Name a new one with --log.")
        return {each.plural: last.versions[each.plural] for each in self._feeds if each.plural in last.versions}

    def _note_break(self, news: Broke) -> None:
        resource, error = news
        earlier, since = self._broken.get(resource, (None, monotonic()))
        if news.is_denial and not (earlier and earlier.is_denial):
            remedy = "Is Volcano installed?" if error.code == 404 else "deploy/ has the roles that Lahar needs."
            if resource in self._required and resource in self._awaited:
                raise LaharError(f"The cluster's {resource.plural} cannot be read: {error}. {remedy}")
            course = "Waiting for" if resource in self._required else "Going on without"
            if not (error.code == 404 and resource.is_optional):
                logger.warning("%s %s, which cannot be read: %s. %s", course, resource.plural, error, remedy)
            self._stop_awaiting(resource)
        elif error.code != 410 and not news.is_denial and not self._has_breaks:
            logger.warning("The watch of %s broke, and will be resumed: %s", resource.plural, error)
        self._broken[resource] = news, since

    def _stop_awaiting(self, resource: Resource) -> None:
        if resource in self._awaited:
            self._awaited.remove(resource)
            if self.is_synced:
                self._absorb_early()

    def _absorb_early(self) -> None:
        """The watches started together, and versions put their news back into one order."""
        early, self._early = self._early, []
        if not self._versions:
            opening = {news.resource: news for news in reversed(early) if isinstance(news, Listed)}
            self._absorb_lists([opening[resource] for resource in self._feeds if resource in opening])
            early = [news for news in early if news is not opening.get(news.resource)]
        for news in sorted(early, key=lambda news: news.version):
            self.receive(news)

    def _absorb_lists(self, lists: Sequence[Listed]) -> None:
        cluster = self._journal.cluster
        histories: list[Sequence[Event]] = []
        for resource, version, at, items, lost_since, cause in lists:
            stamp = Stamp(at, sources=(f"list-{resource.plural}:{version}",), witnessed=False)
            if lost_since is not None and resource.kind:
                logger.warning("Listed %s again and marked a gap, since %s.", resource.plural, cause)
                self._journal.add([GapMarked(occurred_at=at, about=resource.kind, since=lost_since, cause=cause)])
                stamp = stamp._replace(precision="neighbour")
            histories += self._feeds[resource].listed(cluster, items, stamp)
            self._versions[resource.plural] = version
        self._add(by_time(histories))
        kinds = [news.resource.kind for news in lists if news.resource.kind and not news.resource.only]
        if new := [kind for kind in kinds if not cluster.coverage.covers(kind, "complete")]:
            self._journal.add([CoverageEstablished(occurred_at=now(), extents=dict.fromkeys(sorted(new), "complete"))])
        if any(news.resource.kind for news in lists):
            self.checkpoint()

    def _absorb_change(self, news: Changed) -> None:
        resource, version, at, item, is_deleted, is_late = news
        self._versions[resource.plural] = version
        if item is not None:
            sources = (checkpoints.source_of(resource, version),)
            stamp = Stamp(at, "neighbour" if is_late else "exact", sources=sources, witnessed=not is_late)
            cluster = self._journal.cluster
            events = self._feeds[resource].changed(cluster, item, stamp, is_deleted=is_deleted)
            if at - cluster.now > SECOND and any(event.precision == "neighbour" for event in events):
                self._journal.add([ChangesArrivedLate(occurred_at=at)])
            self._add(events)

    def _add(self, events: Iterable[Event]) -> None:
        self._journal.add(map(self._attribute, events) if self._attribute else events)


def _has_shown(cluster: Cluster, kind: Kind) -> bool:
    return cluster.config.policy is not None if kind == "policy" else cluster.coverage.covers(kind, "names")


def by_time(histories: Iterable[Sequence[Event]]) -> Iterator[Event]:
    """Interleaved by time, each object's in their own order."""
    timed = [
        pair
        for events in histories
        for pair in zip(accumulate((event.occurred_at for event in events), max), events, strict=True)
    ]
    return (event for _, event in sorted(timed, key=itemgetter(0)))
