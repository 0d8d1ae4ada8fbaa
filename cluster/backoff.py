"""Waiting longer after each failure.

tenacity does not fit. Most callers need a timer that does not block, and the loops that follow a watch or a log must
reset the pause in the middle of an attempt, once it has made progress.
"""

from lahar.cluster.clock import monotonic, uniform

_FIRST_SECONDS = 0.1


class Backoff:
    def __init__(self, longest: float) -> None:
        self._longest, self._pause = longest, 0.0
        self.until = 0.0
        """On the monotonic clock."""

    @property
    def is_failing(self) -> bool:
        return self._pause > 0

    @property
    def remaining(self) -> float:
        return max(0.0, self.until - monotonic())

    def failed(self, at_least: float = 0) -> None:
        """Failures of calls that were under way together count once."""
        if not self.remaining:
            self._pause = min(self._longest, max(_FIRST_SECONDS, 2 * self._pause))
        self.until = max(self.until, monotonic() + max(at_least, self._pause * uniform(0.8, 1)))

    def succeeded(self) -> None:
        self._pause = 0
