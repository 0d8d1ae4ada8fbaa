"""The wall clock."""

import time

from lahar.domain.instants import Instant


def now() -> Instant:
    return time.time_ns() // 1000


def timestamp() -> str:
    """Now, as Kubernetes writes a time."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
