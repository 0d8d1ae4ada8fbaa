"""The version of the log's format."""

from lahar.domain.errors import LaharError

FORMAT_VERSION = 2


def require_readable(name: str, version: int) -> None:
    if version > FORMAT_VERSION:
        raise LaharError(
            f"{name} has log format {version}, and this Lahar reads formats up to {FORMAT_VERSION}. Upgrade Lahar."
        )
