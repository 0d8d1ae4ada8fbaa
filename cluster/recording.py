"""`lahar record`: a flight recorder that only reads."""

import logging
import threading
from contextlib import ExitStack
from pathlib import Path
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
from lahar.cluster.segments import Segments, size_of
from lahar.cluster.volcano_log import LogFollower, Logged, SchedulerPods
from lahar.domain.errors import LaharError
from lahar.domain.units import counted
from lahar.store.errors import LogFull
from lahar.store.log import Location, Log, is_file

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
    roll_at: int | None = None
    """In bytes."""
    keep: int | None = None
    listen_address: str | None = None


class Recorded(NamedTuple):
    log: str
    events: int
    """New ones."""


def record(access: Access, location: Location, options: RecordOptions, stop: threading.Event) -> Recorded:
    """Records until `stop` is set or, with `once`, until the cluster has been seen whole."""
    segments, api, monitor = _segments(location, options), Api(access, "lahar-recorder"), Monitor("recorder")
    cluster_uid, rolled = identify(api), 0
    with ExitStack() as resources_held:
        if options.listen_address:
            resources_held.enter_context(monitor.listening(options.listen_address))

        def begin(location: Location) -> _Reel:
            return _Reel(api, cluster_uid, location, options, monitor)

        reel = begin(segments.newest if segments else location)
        resources_held.callback(lambda: reel.close())
        if reel.sync(stop) and segments and reel.log.path:
            segments.publish(reel.log.path)
        while not (stop.is_set() or options.once):
            reel.turn()
            if segments and reel.log.path and segments.is_full(reel.log.path, reel.snapshot_size):
                full, reel = reel, begin(path := segments.following)
                with full:
                    # The old file runs on until the new one has its snapshot, so nothing falls between them.
                    has_snapshot = reel.sync(stop)
                    rolled += full.finish()
                if has_snapshot:
                    segments.publish(path)
        return Recorded(str(location) if segments else reel.log.name, rolled + reel.finish())


def _segments(location: Location, options: RecordOptions) -> Segments | None:
    if options.roll_at is None:
        if options.keep:
            raise LaharError("--keep counts the files that --roll-at makes, so it needs --roll-at.")
        return None
    if not is_file(location):
        raise LaharError("--roll-at needs a log that is a file.")
    return Segments(Path(location), options.roll_at, options.keep)


class _Reel:
    """One log, and the watches that feed it."""

    def __init__(
        self, api: Api, cluster_uid: str | None, location: Location, options: RecordOptions, monitor: Monitor
    ) -> None:
        self._monitor, self._inbox, self._is_once = monitor, Inbox(), options.once
        with ExitStack() as held:
            self.log = held.enter_context(Log.open(location, create=True, is_live=True))
            self._journal = journal = Journal(self.log)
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
        self._first, self._server, self.snapshot_size = journal.stored, api.server, 0
        self._next_heartbeat = monotonic() + HEARTBEAT_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def sync(self, stop: threading.Event) -> bool:
        """False if it was stopped before it had seen the cluster whole."""
        while not (self._observer.is_synced or stop.is_set()):
            self.turn()
            if self._is_once:
                self._observer.require_progress(_ONCE_PATIENCE_SECONDS)
        if self.log.path and not self._first:
            self.snapshot_size = size_of(self.log.path)
        if not (self._is_once or stop.is_set()):
            cluster = self._journal.cluster
            seen = f"{counted(len(cluster.nodes), 'node')} and {counted(len(cluster.tasks), 'pod')}"
            logger.info("Recording %s at %s into %s.", seen, self._server, self.log.name)
        return self._observer.is_synced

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
        self._journal.flush()
        if (failure := self._journal.failure) and (isinstance(failure, LogFull) or self._journal.backlog > _BACKLOG):
            raise failure
        self._monitor.beat(self._journal)

    def finish(self) -> int:
        """Gives the number of events that it added."""
        if not self._journal.failure:
            self.turn()
        self._observer.sign_off()
        self._journal.store()
        return self._journal.stored - self._first
