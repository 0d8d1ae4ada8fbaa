"""/healthz and Prometheus /metrics."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Thread
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from lahar.cluster.addresses import HostAndPort, read_address
from lahar.cluster.clock import monotonic
from lahar.cluster.journal import Journal
from lahar.cluster.volcano_metrics import VolcanoMetrics
from lahar.domain.errors import LaharError

logger = logging.getLogger(__name__)

STALLED_SECONDS = 60
_LOADING_SECONDS = 300
"""Whoever does not lead may be folding a long log."""


class Monitor:
    """What `record` and `serve` both tell."""

    def __init__(self, identity: str) -> None:
        self.identity, self.is_leading = identity, False
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._position = Gauge("lahar_log_position", "The last event stored or followed.", registry=registry)
        self._outage = Gauge("lahar_log_outage_seconds", "How long the log has been failing.", registry=registry)
        idle = Gauge("lahar_loop_stalled_seconds", "How long ago the main loop last turned.", registry=registry)
        idle.set_function(lambda: monotonic() - self._alive_at)
        self._alive_at = monotonic()

    @property
    def is_healthy(self) -> bool:
        """The main loop turns. An outage elsewhere is no reason for a restart, which would lose what waits."""
        return monotonic() - self._alive_at < (STALLED_SECONDS if self.is_leading else _LOADING_SECONDS)

    def beat(self, journal: Journal, outage_seconds: float = 0) -> None:
        self._alive_at = monotonic()
        self._position.set(journal.stored)
        self._outage.set(max(outage_seconds, journal.outage_seconds))

    @contextmanager
    def listening(self, address: str) -> Iterator[None]:
        wanted = read_address(address)
        try:
            server = _Server(wanted)
        except OSError as error:
            raise LaharError(f"Cannot listen on {address}: {error.strerror}.") from None
        with server:
            server.set_app(self._respond)
            Thread(target=server.serve_forever, args=(0.2,), name="monitoring", daemon=True).start()
            logger.info("/healthz and /metrics are at http://%s", wanted._replace(port=server.server_address[1]))
            try:
                yield
            finally:
                server.shutdown()

    def _respond(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if request["PATH_INFO"] == "/metrics":
            metrics: Iterable[bytes] = make_wsgi_app(self.registry)(request, start)
            return metrics
        status, body = "404 Not Found", b"there are /healthz and /metrics\n"
        if request["PATH_INFO"] == "/healthz":
            status, body = (
                ("200 OK", b"ok\n") if self.is_healthy else ("503 Unavailable", b"the main loop has stalled\n")
            )
        start(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [body]


class SchedulerMonitor(Monitor):
    def __init__(self, identity: str) -> None:
        super().__init__(identity)
        registry = self.registry
        leading = Gauge("lahar_leading", "1 while this replica appends and acts.", registry=registry)
        leading.set_function(lambda: self.is_leading and self.is_healthy)
        self.volcano_alive = Gauge("lahar_volcano_alive", "1 while Volcano's scheduler runs.", registry=registry)
        self.waiting_pods = Gauge("lahar_waiting_pods", "Pods that the last cycle refused.", registry=registry)
        self.open_writes = Gauge("lahar_open_writes", "API writes under way or waiting.", registry=registry)
        self.cycles = Histogram("lahar_cycle_seconds", "Time to decide one cycle.", registry=registry)
        self.as_volcano = VolcanoMetrics(registry)
        self._writes = Counter("lahar_writes", "API writes that ended.", ["write", "result"], registry=registry)
        self._epoch = Gauge("lahar_epoch", "The log's epoch.", registry=registry)

    def beat(self, journal: Journal, outage_seconds: float = 0) -> None:
        super().beat(journal, outage_seconds)
        self._epoch.set(journal.cluster.scheduler.epoch)

    def count_write(self, verb: str, result: str) -> None:
        self._writes.labels(verb, result).inc()


class _Server(ThreadingWSGIServer):
    def __init__(self, address: HostAndPort) -> None:
        self.address_family = address.family
        super().__init__(address, _Handler)

    def handle_error(self, *_: object) -> None:
        """A prober that hangs up is not news."""


class _Handler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: object) -> None:
        """Probes would drown the log."""
