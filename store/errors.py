"""What can go wrong with a log."""

from lahar.domain.errors import LaharError


class LogUnavailable(LaharError):
    """The log could not be read or written. After a failed append, read the head again before relying on it."""


class LogFull(LogUnavailable):
    """Its disk is full, which waiting does not mend."""


class MissingExtra(LaharError):
    """Lahar is installed from its source. Its name on a package index is not ours, so no advice may use it."""

    def __init__(self, subject: str, extra: str, cause: str) -> None:
        super().__init__(
            f"{subject} needs the libraries of the {extra} extra, which did not load: {cause.splitlines()[0]}. "
            "To install or upgrade them, run this in the folder of Lahar's source:",
            f"pip install '.[{extra}]'",
        )


class HeadMoved(LaharError):
    """Someone else appended first, and nothing was written."""

    def __init__(self, log: str, expected: int, found: int) -> None:
        super().__init__(
            f"{log} grew from {expected} to {found} events while this command ran, so nothing was written. "
            "Run it again."
        )


class DamagedEvent(LaharError):
    def __init__(self, position: int, cause: str) -> None:
        super().__init__(f"event {position} cannot be read: {cause}. Run `lahar verify` to check the log.")
        self.position, self.cause = position, cause
