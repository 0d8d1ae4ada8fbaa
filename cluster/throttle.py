"""The gate that every write of a scheduler passes."""

import logging
import threading
from collections.abc import Callable

from lahar.cluster.api import Api, ApiError, Json
from lahar.cluster.backoff import Backoff

logger = logging.getLogger(__name__)


class Cancelled(Exception):
    """The call was not made, since this replica may no longer act."""


class Throttled:
    """All calls wait while the API server is overloaded, and none is made without the right to act."""

    def __init__(self, api: Api, may_act: Callable[[], bool]) -> None:
        self._api, self._may_act = api, may_act
        self._backoff = Backoff(longest=5)
        self._cancelled = threading.Event()

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled.is_set()

    def cancel(self) -> None:
        self._cancelled.set()

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        while (pause := self._backoff.remaining) and not self.is_cancelled:
            self._cancelled.wait(pause)
        if self.is_cancelled or not self._may_act():
            raise Cancelled
        try:
            answer = self._api.call(method, path, body)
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
