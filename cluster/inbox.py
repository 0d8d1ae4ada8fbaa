"""The one way in to the thread that owns the log and the cluster."""

import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

_LINGER_SECONDS = 0.05


class Inbox:
    def __init__(self) -> None:
        self._messages: SimpleQueue[Any] = SimpleQueue()

    def put(self, message: object) -> None:
        self._messages.put(message)

    def take(self, seconds: float) -> list[Any]:
        """All that has arrived. It lingers after the first message, so that a burst shares one append."""
        try:
            first = self._messages.get(timeout=seconds)
        except Empty:
            return []
        time.sleep(_LINGER_SECONDS)
        messages = [first, *(self._messages.get() for _ in range(self._messages.qsize()))]
        for message in messages:
            if isinstance(message, Exception):
                raise message
        return messages

    def guard(self, work: Callable[[], object]) -> None:
        """Runs it, and has the owner raise whatever it raises: no helper may die unnoticed."""
        try:
            work()
        except Exception as error:
            self.put(error)

    def spawn(self, name: str, work: Callable[[], object]) -> None:
        Thread(target=self.guard, args=(work,), name=name, daemon=True).start()
