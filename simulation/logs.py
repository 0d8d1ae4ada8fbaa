"""A hypothetical run writes only into a log of its own."""

from lahar.domain.errors import LaharError
from lahar.store.log import Log


def require_empty(log: Log) -> None:
    if events := log.head.position:
        raise LaharError(
            f"{log.name} already holds {events:,} events, and was left alone. A hypothetical run needs a new log: "
            "name another, or unset LAHAR_LOG if the name came from there."
        )
