"""`lahar serve`: follow the log as a standby, and lead whenever this replica holds the Lease."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lahar.cluster.api import Api, ApiError
from lahar.cluster.backoff import Backoff
from lahar.cluster.clock import monotonic, now
from lahar.cluster.config_source import ClusterConfig, ConfigFile, ConfigSource
from lahar.cluster.credentials import Access
from lahar.cluster.inbox import Inbox
from lahar.cluster.journal import Fenced, Journal
from lahar.cluster.leading import Replica, Term
from lahar.cluster.lease import Lease, has_exited, is_in_use, lease_name, new_identity
from lahar.cluster.monitoring import SchedulerMonitor
from lahar.cluster.observing import identify
from lahar.cluster.placement_lock import PlacementLock
from lahar.cluster.rolling import KEEP_ALL, Retention, Roller
from lahar.cluster.volcano_scheduler import VolcanoScheduler
from lahar.domain.errors import LaharError
from lahar.domain.events.leadership import EpochStarted
from lahar.domain.scope import DEFAULT_SCOPE, Scope
from lahar.store.errors import LogFull, LogUnavailable
from lahar.store.log import Location, Log

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_LOOK_SECONDS = 1
_VOLCANO_SECONDS = 2
_LONGEST_PAUSE = 5


class ServeOptions(NamedTuple):
    config: Path | None = None
    """None: Volcano's ConfigMap."""
    scope: Scope = DEFAULT_SCOPE
    period: float = 1
    """The least time between two cycles, in seconds."""
    lease_namespace: str | None = None
    """None: the pod's own, or that of the kubeconfig's context."""
    lease_seconds: int = 15
    listen_address: str = "127.0.0.1:0"
    volcano_namespace: str = "volcano-system"
    config_map: str = "volcano-scheduler-configmap"
    scheduler_pods: str = "app=volcano-scheduler"
    retention: Retention = KEEP_ALL


def serve(access: Access, location: Location, options: ServeOptions, stop: threading.Event) -> None:
    """Schedules the cluster until `stop` is set. The threads and the waiting are all here and in `Inbox`."""
    config = ConfigFile(options.config) if options.config else None
    replica = new_replica(Api(access, "lahar-scheduler"), new_identity(), options, stop, config)
    background, finished, lease = Inbox(), threading.Event(), replica.lease
    roller = Roller(options.retention)

    def repeat(name: str, work: Callable[[], None], pause: Callable[[], float]) -> None:
        def run() -> None:
            while not finished.is_set():
                work()
                finished.wait(pause())

        background.spawn(name, run)

    with replica.monitor.listening(options.listen_address), roller.open(location) as log:
        server = Server(replica, log, roller)
        logger.info(
            "Replica %s of Lease %s at %s, with the log %s.", lease.identity, lease.name, replica.api.server, log.name
        )
        try:
            replica.volcano.look()
            server.turn()
            repeat("lease", server.campaign, lambda: min(lease.pause, 2))
            repeat("lock", server.keep_lock, lambda: replica.lock.pause if lease.is_held else _TICK_SECONDS)
            repeat("config", replica.config.look, lambda: _LOOK_SECONDS)
            repeat("volcano", replica.volcano.look, lambda: _VOLCANO_SECONDS)
            while server.turn():
                background.take()
                (server.term.inbox if server.term else background).wait(_TICK_SECONDS)
        finally:
            finished.set()
            server.close()
    logger.info("Stopped.")


def new_replica(
    api: Api, identity: str, options: ServeOptions, stop: threading.Event, config: ConfigSource | None = None
) -> Replica:
    namespace, name = options.lease_namespace or api.namespace, lease_name(options.scope)
    return Replica(
        api,
        identify(api),
        Lease(api, f"{namespace}/{name}", identity, options.lease_seconds),
        PlacementLock(api, namespace, name, options.lease_seconds),
        VolcanoScheduler(api, options.volcano_namespace, options.scheduler_pods, options.scope.scheduler_names),
        config or ClusterConfig(api, f"{options.volcano_namespace}/{options.config_map}"),
        options.scope.model_copy(update={"is_live": True}),
        options.period,
        SchedulerMonitor(identity),
        stop,
    )


class Server:
    """One replica's loop. A turn never sleeps, and starts background work only through its term's inbox."""

    def __init__(self, replica: Replica, log: Log, roller: Roller) -> None:
        self._replica, self._lease, self._roller = replica, replica.lease, roller
        self.journal = Journal(log)
        self.term: Term | None = None
        self._backoff, self._is_stale, self._said = Backoff(_LONGEST_PAUSE), False, ""
        self._failing_since: float | None = None
        self._tenure = 0
        self._epoch, self._is_new_part, self._is_rolling = 0, False, False
        _require_own_log(replica, self.journal)
        # Were this wrong about the log's last writer, the new epoch would still fence it.
        last = self.journal.cluster.scheduler.holder
        self._lease.departed = last if last and has_exited(last) else None

    def turn(self) -> bool:
        """False once it has stopped."""
        replica, started = self._replica, monotonic()
        replica.monitor.beat(self.journal, 0 if self._failing_since is None else started - self._failing_since)
        replica.monitor.volcano_alive.set(replica.volcano.sign is not None)
        try:
            if self.term:
                self._lead(self.term)
            elif not (replica.stop.is_set() or self._backoff.remaining):
                self._stand_by()
        except Fenced as error:
            logger.warning("%s", error)
            self._end_term()
            self._is_stale = True
            self._backoff.failed()
        except LogFull:
            raise
        except LogUnavailable as error:
            self._lease.resign()
            self._end_term()
            if self._failing_since is None:
                self._failing_since = started - self.journal.outage_seconds
                course = "Stopping without the last events" if replica.stop.is_set() else "Not standing for election"
                logger.warning("%s, since %s", course, error)
            self._backoff.failed(at_least=min(3 * self._lease.pause, _LONGEST_PAUSE))
        return self.term is not None or not replica.stop.is_set()

    def campaign(self) -> None:
        """In the background, so that a long cycle does not cost the Lease. A loop that has stopped turning does."""
        if self._lease.is_held and not self._replica.monitor.is_healthy:
            logger.warning("The main loop has stalled, so this replica gives up the Lease.")
            self._lease.resign()
        self._lease.attempt()

    def keep_lock(self) -> None:
        if self.term and self._replica.may_act:
            self._replica.lock.attempt()

    def close(self) -> None:
        if self.term:
            self.term.close()
        if self._lease.is_held:
            self._replica.lock.release()
        self._lease.resign()
        self._lease.attempt()
        self.journal.log.close()

    def _lead(self, term: Term) -> None:
        """The log rolls over between two terms, so that no decision is in one part and its outcome in another."""
        is_same_tenure = self._tenure == self._lease.tenure
        goes_on = is_same_tenure and term.turn()
        if not goes_on and is_same_tenure and self._lease.is_late and not self._replica.stop.is_set():
            # It acts no more for now. Ending the term would make a slow API server serve every watch again.
            self._replica.monitor.is_leading = False
            return
        self._replica.monitor.is_leading = True
        if not goes_on:
            if is_same_tenure and self._is_rolling and self._replica.may_act and not self._replica.stop.is_set():
                self._replica.monitor.is_leading = False
                self._roller.seal(self.journal) if term.is_settled else self._roller.postpone("binds are still open")
            self._end_term()
        elif term.has_snapshot and self._is_new_part:
            self._is_new_part = False
            self._roller.note_snapshot(self.journal.log)
            self._roller.prune(self.journal.log)
        elif term.has_snapshot and not self._is_rolling and (following := self._roller.next_part(self.journal)):
            following.close()
            self._is_rolling = True
            term.wind_down()

    def _stand_by(self) -> None:
        lease, volcano = self._lease, self._replica.volcano
        if self._is_stale or not self.journal.is_stored:
            self.journal, self._is_stale = Journal(self.journal.log), False
        self.journal.follow()
        while self.journal.has_rolled_over:
            self._epoch, full = self.journal.cluster.scheduler.epoch, self.journal.log
            self.journal = Journal(full.open_part(max(full.part + 1, *full.parts.numbers()[-2:-1], 0), create=True))
            full.close()
            logger.info("The log has rolled over to part %d.", self.journal.log.part)
        lease.stand() if volcano.is_absent else lease.resign()
        if sign := volcano.sign:
            advice = "Scale it to zero, or give Lahar another --scheduler-name."
            self._say(logging.WARNING, f"Standing by, since Volcano's scheduler serves the same pods: {sign}. {advice}")
        elif self._replica.may_act:
            self._start_term()
        elif lease.holder not in (None, lease.identity):
            self._say(logging.INFO, f"Standing by while {lease.holder} leads.")
        self._failing_since = None
        self._backoff.succeeded()

    def _start_term(self) -> None:
        """The new epoch's append moves the head, after which no append of an earlier leader can succeed."""
        journal, lease = self.journal, self._lease
        self._tenure = lease.tenure
        _require_own_log(self._replica, journal)
        self.term, epoch = Term(self._replica, journal), max(self._epoch, journal.cluster.scheduler.epoch) + 1
        self._is_new_part, self._is_rolling = not journal.cluster.coverage.covers("pod", "complete"), False
        journal.add(
            [EpochStarted(occurred_at=now(), basis="decided", epoch=epoch, holder=lease.identity, lease=lease.name)]
        )
        journal.store()
        self._replica.monitor.beat(journal)
        self._replica.monitor.is_leading = True
        self._say(logging.INFO, f"Leading, in epoch {epoch}.")
        self.term.start()

    def _end_term(self) -> None:
        monitor, term, self.term = self._replica.monitor, self.term, None
        if term:
            term.close()
        if monitor.is_leading and not self._replica.stop.is_set():
            logger.warning("No longer leading.")
        monitor.is_leading = False

    def _say(self, level: int, news: str) -> None:
        if news != self._said:
            self._said = news
            logger.log(level, "%s", news)


def _require_own_log(replica: Replica, journal: Journal) -> None:
    """Two schedulers on one log would fence each other in turn for ever."""
    other = journal.cluster.scheduler.lease
    if other in (None, replica.lease.name):
        return
    with suppress(ApiError):
        if is_in_use(replica.api, str(other)):
            raise LaharError(
                f"{journal.log.name} is in use by the scheduler that holds the Lease {other}. Replicas need the same "
                "--scheduler-name, --node-selector and --lease-namespace, and any other scheduler needs its own log."
            )
