"""What the commands that watch a cluster share: their options, their log lines and their signals."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Annotated

import typer

from lahar.cli.terminal import visible
from lahar.store.errors import MissingExtra

STOP_SECONDS = 25
"""Within a pod's default grace period."""

Kubeconfig = Annotated[
    str | None,
    typer.Option("--kubeconfig", metavar="FILE", help="Without it: KUBECONFIG, or the pod's service account."),
]
Context = Annotated[str | None, typer.Option("--context", help="The kubeconfig's context, if not its current one.")]
WrittenLog = Annotated[
    str, typer.Option("--log", envvar="LAHAR_LOG", metavar="LOG", help="A SQLite path or a postgresql:// URL.")
]
ListenAddress = Annotated[
    str, typer.Option(metavar="HOST:PORT", help="Where /healthz and /metrics are served. Port 0 is any free one.")
]
RollAt = Annotated[
    str | None, typer.Option(metavar="SIZE", help="Starts a new part of the log at this size. [default: 1Gi]")
]
Keep = Annotated[int | None, typer.Option(min=1, metavar="N", help="Deletes all but the log's newest N parts.")]
VolcanoNamespace = Annotated[str, typer.Option(metavar="NAME", help="Where Volcano runs.")]
ConfigMap = Annotated[str, typer.Option(metavar="NAME", help="Its config.")]
SchedulerPodSelector = Annotated[str, typer.Option(metavar="SELECTOR", help="Its scheduler's pods.")]


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        return f"{moment} {'warning: ' if record.levelno >= logging.WARNING else ''}{visible(record.getMessage())}"


def _end_in_time(signals: socket.socket) -> None:
    with signals:
        while numbers := signals.recv(64):
            if signal.SIGTERM in numbers or signal.SIGINT in numbers:
                time.sleep(STOP_SECONDS)
                os.write(2, f"Ending at once, since a call still hangs {STOP_SECONDS} s after the signal.\n".encode())
                os._exit(2)


@contextmanager
def running(*, needs_cluster: bool = True) -> Iterator[threading.Event]:
    """Sends log lines to stderr, and gives an event that SIGTERM or SIGINT sets. A second signal kills."""
    if needs_cluster and not find_spec("kubernetes"):
        raise MissingExtra("This command", "cluster", "kubernetes is not installed")
    stop, handler, logger = threading.Event(), logging.StreamHandler(sys.stderr), logging.getLogger("lahar")
    handler.setFormatter(_Lines())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.addHandler(handler)

    def on_signal(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    earlier = {number: signal.signal(number, on_signal) for number in (signal.SIGTERM, signal.SIGINT)}
    # A handler runs only when the main thread does, and that may be stuck in a call to a disk.
    signals, alarm = socket.socketpair()
    alarm.setblocking(False)
    earlier_alarm = signal.set_wakeup_fd(alarm.fileno())
    threading.Thread(target=_end_in_time, args=(signals,), name="deadline", daemon=True).start()
    try:
        yield stop
    finally:
        signal.set_wakeup_fd(earlier_alarm)
        alarm.close()
        logger.removeHandler(handler)
        for number, action in earlier.items():
            signal.signal(number, action)
