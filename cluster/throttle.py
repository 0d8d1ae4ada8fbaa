"""The gate that every write of a scheduler passes."""

import logging
import threading
from collections.abc import Callable

from lahar.cluster.api import Api, ApiError, Json
from lahar.cluster.backoff import Backoff
from lahar.cluster.clock import monotonic, wait

logger = logging.getLogger(__name__)

STARTING_SECONDS = 30
"""A restarted API server answers 403 to everyone until it has loaded its roles."""


class Cancelled(Exception):
    """The call was not made, since this replica may no longer act."""


class Throttled:
    """All calls wait while the API server is overloaded, and none is made without the right to act."""

    def __init__(self, api: Api, may_act: Callable[[], bool]) -> None:
        self._api, self._may_act = api, may_act
        self._backoff = Backoff(longest=5)
        self._cancelled = threading.Event()
        self._absent_at: float | None = None

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled.is_set()

    def cancel(self) -> None:
        self._cancelled.set()

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        while (pause := self._backoff.remaining) and not self.is_cancelled:
            wait(self._cancelled, pause)
        if self.is_cancelled or not self._may_act():
            raise Cancelled
        try:
            answer = self._attempt(method, path, body)
        except ApiError as error:
            if not error.is_overload:
                self._backoff.succeeded()
                raise
            if not self._backoff.is_failing:
                logger.warning("Slowing down: %s", error)
            self._backoff.failed(at_least=error.retry_after)
            raise
        self._backoff.succeeded()
        return answer

    def _attempt(self, method: str, path: str, body: Json | None) -> Json:
        try:
            return self._api.call(method, path, body)
        except ApiError as error:
            if error.is_overload and error.code != 429:
                self._absent_at = monotonic()
            elif error.code == 403 and self._absent_at and monotonic() - self._absent_at < STARTING_SECONDS:
                raise ApiError(None, f"the API server may still be starting: {error}") from None
            raise
