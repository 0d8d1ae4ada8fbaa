"""`lahar serve`: follow the log as a standby, and lead whenever this replica holds the Lease."""

import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lahar.cluster.api import Api, ApiError
from lahar.cluster.backoff import Backoff
from lahar.cluster.clock import now
from lahar.cluster.config_file import ConfigFile
from lahar.cluster.credentials import Access
from lahar.cluster.inbox import Inbox
from lahar.cluster.journal import Fenced, Journal
from lahar.cluster.leading import Replica, Term
from lahar.cluster.lease import Lease, has_exited, is_in_use, lease_name, new_identity
from lahar.cluster.monitoring import Monitor
from lahar.cluster.observing import identify
from lahar.cluster.resources import QUEUES, SCHEDULING_API
from lahar.domain.built_in_queues import BUILT_IN_QUEUES
from lahar.domain.errors import LaharError
from lahar.domain.events.leadership import EpochStarted
from lahar.domain.scope import DEFAULT_SCOPE, RESERVING, Scope
from lahar.store.errors import LogUnavailable
from lahar.store.log import Location, Log

logger = logging.getLogger(__name__)

_FOLLOW_SECONDS = 0.1


class ServeOptions(NamedTuple):
    config: Path | None = None
    scope: Scope = DEFAULT_SCOPE
    period: float = 1
    """The least time between two cycles, in seconds."""
    lease_namespace: str | None = None
    """None: the pod's own, or that of the kubeconfig's context."""
    lease_seconds: int = 15
    listen_address: str = "127.0.0.1:0"


def serve(access: Access, location: Location, options: ServeOptions, stop: threading.Event) -> None:
    """Schedules the cluster until `stop` is set."""
    config, api = ConfigFile(options.config), Api(access, "lahar-scheduler")
    identity = new_identity()
    name = f"{options.lease_namespace or api.namespace}/{lease_name(options.scope)}"
    lease, monitor = Lease(api, name, identity, options.lease_seconds), Monitor(identity)
    scope = options.scope.model_copy(update={"unwritable": tuple(RESERVING)})
    replica = Replica(api, identify(api), lease, config, scope, options.period, monitor, Inbox(), stop)
    finished = threading.Event()
    with monitor.listening(options.listen_address), Log.open(location, create=True) as log:
        journal = Journal(log)
        _require_own_log(replica, journal)
        logger.info("Replica %s of Lease %s at %s, with the log %s.", identity, name, api.server, log.name)
        # Were this wrong about the log's last writer, the new epoch would still fence it.
        last = journal.cluster.scheduler.holder
        replica.inbox.spawn("lease", lambda: lease.campaign(finished, last if last and has_exited(last) else None))
        try:
            _alternate(replica, journal)
        finally:
            finished.set()
            lease.resign()
    logger.info("Stopped.")


def _alternate(replica: Replica, first: Journal) -> None:
    log, lease, backoff = first.log, replica.lease, Backoff(longest=5)
    journal, leader, is_stale = first, None, False
    while not replica.stop.is_set():
        replica.monitor.beat(journal)
        replica.inbox.take(_FOLLOW_SECONDS)
        if backoff.remaining:
            continue
        try:
            if is_stale or not journal.is_stored:
                journal, is_stale = Journal(log), False
            journal.follow()
            lease.stand()
            if lease.is_held:
                leader = None
                _lead(replica, journal)
            elif lease.holder not in (None, leader, lease.identity):
                leader = lease.holder
                logger.info("Standing by while %s leads.", leader)
            backoff.succeeded()
        except Fenced as error:
            logger.warning("%s", error)
            is_stale = True
            backoff.failed()
        except LogUnavailable as error:
            if not backoff.is_failing:
                logger.warning("Not standing for election until the log is back: %s", error)
            lease.resign()
            backoff.failed()


def _lead(replica: Replica, journal: Journal) -> None:
    """The new epoch's append moves the head, after which no append of an earlier leader can succeed."""
    lease = replica.lease
    _require_own_log(replica, journal)
    _create_standard_queues(replica.api)
    journal.follow()
    if not lease.is_held:
        return
    term, epoch = Term(replica, journal), journal.cluster.scheduler.epoch + 1
    journal.add(
        [EpochStarted(occurred_at=now(), basis="decided", epoch=epoch, holder=lease.identity, lease=lease.name)]
    )
    journal.store()
    logger.info("Leading, in epoch %d.", epoch)
    try:
        with replica.monitor.leading.track_inprogress():
            term.run()
    finally:
        if not replica.stop.is_set():
            logger.warning("No longer leading.")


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


def _create_standard_queues(api: Api) -> None:
    """Volcano's controllers and webhooks count on its scheduler to have made these."""
    for name, spec in BUILT_IN_QUEUES.items():
        queue = {
            "apiVersion": SCHEDULING_API.removeprefix("/apis/"),
            "kind": "Queue",
            "metadata": {"name": name},
            "spec": {"weight": spec.weight, "reclaimable": spec.reclaimable},
        }
        try:
            if api.find(QUEUES.path(name)) is None:
                api.call("POST", QUEUES.collection, queue)
        except ApiError as error:
            if error.code not in (404, 409):
                logger.warning("The queue %s could not be created: %s", name, error)
