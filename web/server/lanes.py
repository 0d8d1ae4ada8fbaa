"""Bounds on the work that requests can cause."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Full, Queue
from typing import Any, TypeVar

from fastapi import HTTPException

DEADLINE_SECONDS = 30
MOST_WAITING = 64

_T = TypeVar("_T")


def unavailable(message: str) -> HTTPException:
    return HTTPException(503, message, {"Retry-After": "2"})


class Lane:
    """One thread for one kind of question, so that a slow kind holds up no other.

    Python waits at exit for the threads of an executor, and a long answer must not delay a stop.
    """

    def __init__(self, name: str) -> None:
        self._waiting: Queue[tuple[Callable[[], Any], Future[Any]] | None] = Queue(MOST_WAITING)
        threading.Thread(target=self._work, name=name, daemon=True).start()

    async def run(self, work: Callable[[], _T]) -> _T:
        """Work that has not begun by the deadline is dropped."""
        future: Future[_T] = Future()
        try:
            self._waiting.put_nowait((work, future))
            return await asyncio.wait_for(asyncio.wrap_future(future), DEADLINE_SECONDS)
        except (Full, TimeoutError):
            raise unavailable("The server is busy. Try again in a moment.") from None

    def close(self) -> None:
        with suppress(Full):
            self._waiting.put_nowait(None)

    def _work(self) -> None:
        for work, future in iter(self._waiting.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)
