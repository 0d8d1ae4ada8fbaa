"""The loop's one way to start work in the background, and the one way back in to the thread that owns the log."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any, Literal, TypeAlias

Lane: TypeAlias = Literal["placement", "status", "condition"]

_WORKERS: dict[Lane, int] = {"placement": 32, "status": 4, "condition": 2}
_LINGER_SECONDS = 0.05


class Inbox:
    """Only `wait` blocks, and only `spawn` and `submit` start threads."""

    def __init__(self) -> None:
        self._messages: SimpleQueue[Any] = SimpleQueue()
        self._arrived = Event()
        self._lanes: dict[Lane, ThreadPoolExecutor] = {}

    def put(self, message: object) -> None:
        self._messages.put(message)
        if not self._arrived.is_set():
            self._arrived.set()

    def wait(self, seconds: float) -> None:
        """It lingers after the first message, so that a burst shares one append."""
        if self._arrived.wait(seconds):
            time.sleep(_LINGER_SECONDS)

    def take(self) -> list[Any]:
        """All that has arrived. Raises what the background raised: nothing there may die unnoticed."""
        self._arrived.clear()
        messages = [self._messages.get() for _ in range(self._messages.qsize())]
        for message in messages:
            if isinstance(message, Exception):
                raise message
        return messages

    def spawn(self, name: str, work: Callable[[], object]) -> None:
        Thread(target=self._guard, args=(work,), name=name, daemon=True).start()

    def submit(self, lane: Lane, work: Callable[[], object]) -> Future[None]:
        if lane not in self._lanes:
            self._lanes[lane] = ThreadPoolExecutor(_WORKERS[lane], lane)
        return self._lanes[lane].submit(self._guard, work)

    def close(self) -> None:
        """Drops the submitted work that has not started."""
        for lane in self._lanes.values():
            lane.shutdown(wait=False, cancel_futures=True)

    def _guard(self, work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            self.put(error)
