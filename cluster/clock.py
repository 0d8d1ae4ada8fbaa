"""Time and chance. Everything in this package asks here, so a test can run it on a clock of its own."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from lahar.domain.instants import Instant, format_instant


class TimeSource:
    def now(self) -> Instant:
        return time.time_ns() // 1000

    def monotonic(self) -> float:
        return time.monotonic()

    def uniform(self, low: float, high: float) -> float:
        return random.uniform(low, high)

    def wait(self, event: threading.Event, seconds: float) -> bool:
        return event.wait(seconds)


_SYSTEM = TimeSource()
_CLOCK = ContextVar("clock", default=_SYSTEM)


@contextmanager
def using(clock: TimeSource) -> Iterator[None]:
    token = _CLOCK.set(clock)
    try:
        yield
    finally:
        _CLOCK.reset(token)


def now() -> Instant:
    return _CLOCK.get().now()


def monotonic() -> float:
    return _CLOCK.get().monotonic()


def uniform(low: float, high: float) -> float:
    return _CLOCK.get().uniform(low, high)


def wait(event: threading.Event, seconds: float) -> bool:
    return _CLOCK.get().wait(event, seconds)


def timestamp(at: Instant | None = None) -> str:
    """As Kubernetes writes a time."""
    return f"{format_instant(now() if at is None else at)[:19]}Z"
