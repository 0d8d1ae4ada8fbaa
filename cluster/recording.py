"""`lahar record`: a flight recorder that only reads."""

import logging
import threading
from contextlib import ExitStack
from typing import NamedTuple, Self

from lahar.cluster import resources
from lahar.cluster.api import Api
from lahar.cluster.clock import monotonic
from lahar.cluster.credentials import Access
from lahar.cluster.feeds import ConfigFeed, Feed, ObjectFeed
from lahar.cluster.inbox import Inbox
from lahar.cluster.journal import Journal
from lahar.cluster.monitoring import Monitor
from lahar.cluster.notice_feed import NoticeFeed
from lahar.cluster.observing import Observer, identify
from lahar.cluster.rolling import KEEP_ALL, Retention, Roller
from lahar.cluster.volcano_log import LogFollower, Logged, SchedulerPods
from lahar.domain.units import counted
from lahar.store.errors import LogFull
from lahar.store.log import Location, Log

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 60
"""How often a quiet log notes that the recorder was still looking."""

_TICK_SECONDS = 0.25
_ONCE_PATIENCE_SECONDS = 30
_BACKLOG = 500_000
"""The most events that wait in memory for a database that is down."""


class RecordOptions(NamedTuple):
    once: bool = False
    config_map: str = "volcano-system/volcano-scheduler-configmap"
    scheduler_pods: SchedulerPods | None = None
    """Whose logs to follow."""
    retention: Retention = KEEP_ALL
    listen_address: str | None = None


class Recorded(NamedTuple):
    log: str
    events: int
    """New ones."""


def record(access: Access, location: Location, options: RecordOptions, stop: threading.Event) -> Recorded:
    """Records until `stop` is set or, with `once`, until the cluster has been seen whole."""
    roller, api, monitor = Roller(options.retention), Api(access, "lahar-recorder"), Monitor("recorder")
    cluster_uid, rolled = identify(api), 0
    with ExitStack() as resources_held:
        if options.listen_address:
            resources_held.enter_context(monitor.listening(options.listen_address))
        reel = _Reel(api, cluster_uid, roller.open(location), options, monitor)
        resources_held.callback(lambda: reel.close())
        name = reel.log.name
        reel.sync(stop, roller)
        while not (stop.is_set() or options.once):
            reel.turn()
            if following := roller.next_part(reel.journal):
                full, reel = reel, _Reel(api, cluster_uid, following, options, monitor)
                with full:
                    # The old part runs on until the new one has its snapshot, so nothing falls between them.
                    has_snapshot = reel.sync(stop, roller)
                    rolled += full.finish()
                    if has_snapshot:
                        roller.seal(full.journal)
                if has_snapshot:
                    roller.prune(following)
        return Recorded(name, rolled + reel.finish())


class _Reel:
    """One log, and the watches that feed it."""

    def __init__(self, api: Api, cluster_uid: str | None, log: Log, options: RecordOptions, monitor: Monitor) -> None:
        self._monitor, self._inbox, self._is_once = monitor, Inbox(), options.once
        with ExitStack() as held:
            self.log = held.enter_context(log)
            self.journal = journal = Journal(self.log)
            feeds: list[Feed] = [
                *map(ObjectFeed, resources.OBJECTS.values()),
                ConfigFeed(options.config_map),
                NoticeFeed(self.log),
            ]
            self._observer = Observer(journal, feeds, [resources.PODS], cluster_uid)
            pods = None if options.once else options.scheduler_pods
            self._follower = LogFollower(api, journal, self._inbox, pods) if pods else None
            held.callback(self._observer.stop)
            if self._follower:
                held.callback(self._follower.stop)
            self._observer.start(api, self._inbox)
            self.close = held.pop_all().close
        self._first, self._server = journal.stored, api.server
        self._next_heartbeat = monotonic() + HEARTBEAT_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def sync(self, stop: threading.Event, roller: Roller) -> bool:
        """False if it was stopped before it had seen the cluster whole."""
        while not (self._observer.is_synced or stop.is_set()):
            self.turn()
            if self._is_once:
                self._observer.require_progress(_ONCE_PATIENCE_SECONDS)
        if not (self._first or self.journal.failure):
            roller.note_snapshot(self.log)
        if not (self._is_once or stop.is_set()):
            cluster = self.journal.cluster
            seen = f"{counted(len(cluster.nodes), 'node')} and {counted(len(cluster.tasks), 'pod')}"
            logger.info("Recording %s at %s into %s.", seen, self._server, self.log.name)
        return self._observer.is_synced and self.journal.is_stored

    def turn(self) -> None:
        self._inbox.wait(_TICK_SECONDS)
        for message in self._inbox.take():
            if self._follower and isinstance(message, Logged):
                self._follower.receive(message)
            else:
                self._observer.receive(message)
        if self._follower and self._observer.is_synced:
            self._follower.tend()
        if monotonic() > self._next_heartbeat and self._observer.is_watching:
            self._next_heartbeat = monotonic() + HEARTBEAT_SECONDS
            self._observer.checkpoint()
        self.journal.flush()
        if (failure := self.journal.failure) and (isinstance(failure, LogFull) or self.journal.backlog > _BACKLOG):
            raise failure
        self._monitor.beat(self.journal)

    def finish(self) -> int:
        """Gives the number of events that it added."""
        if not self.journal.failure:
            self.turn()
        self._observer.sign_off()
        self.journal.store()
        return self.journal.stored - self._first
