"""Following a log that may be growing. One thread reads what is new, and publishes a finished diagnosis to the rest."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, Self

from lahar.domain.errors import LaharError
from lahar.replay.core.recording import Recording
from lahar.replay.diagnosis import Diagnosis
from lahar.replay.diagnosis.examination import Examiner
from lahar.store.errors import LogUnavailable
from lahar.store.log import Head, Location, Log

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 5
_LONGEST_REST = 30


class Round(NamedTuple):
    """What was true at one head of the log. It never changes."""

    number: int
    part: int
    head: Head
    diagnosis: Diagnosis


class Follower:
    """Raises LaharError for a log that cannot be opened. Any thread may read `latest` and call `recording`."""

    def __init__(self, location: Location, volcano_version: str | None = None) -> None:
        self._location, self.volcano_version = location, volcano_version
        self.latest: Round | None = None
        self.failing_since: float | None = None
        """By time.monotonic()."""
        self._resources = ExitStack()
        self._open()
        self.name = self._recording.log.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def run(self, stop: threading.Event) -> None:
        """It rests for twice as long as it worked, which leaves most of a core to the questions."""
        pause = 0.0
        while not stop.wait(pause):
            started = time.thread_time()
            try:
                self.catch_up()
                pause = min(max(2 * (time.thread_time() - started), _POLL_SECONDS), _LONGEST_REST)
            except Exception as error:
                if self.failing_since is None:
                    self.failing_since = time.monotonic()
                    cause = error if isinstance(error, LaharError) else repr(error)
                    logger.warning("The log cannot be followed, and will be tried again: %s", cause)
                pause = _RETRY_SECONDS

    def catch_up(self) -> Round:
        if self.failing_since is not None or self._file_id() != self._opened_file:
            self._open()
        recording = self._recording
        part, before = recording.log.part, recording.head
        recording.advance()
        if recording.log.part != part or recording.log.head_at(before.position) != before:
            self._examiner = Examiner(recording, volcano_version=self.volcano_version)
        latest = self.latest
        if latest is None or (latest.part, latest.head) != (recording.log.part, recording.head):
            number = latest.number + 1 if latest else 1
            self.latest = latest = Round(number, recording.log.part, recording.head, self._examiner.diagnose())
        self.failing_since = None
        return latest

    @contextmanager
    def recording(self, seen: Round) -> Iterator[Recording]:
        """The log as that round saw it, on a connection of the caller's own."""
        followed = self._recording.log
        with followed.open_part(seen.part) as log, Recording(log) as recording:
            if log.head.position < seen.head.position or log.head_at(seen.head.position) != seen.head:
                raise LogUnavailable(f"{self.name} was replaced, and is being read again.")
            log.name, log.is_pinned, recording.head = self.name, followed.is_pinned, seen.head
            yield recording

    def _open(self) -> None:
        self._resources.close()
        self._recording = self._resources.enter_context(
            Recording(self._resources.enter_context(Log.open(self._location)))
        )
        self._opened_file = self._file_id()
        self._examiner = Examiner(self._recording, volcano_version=self.volcano_version)

    def _file_id(self) -> int | None:
        """An open SQLite file goes on being read after another has taken its name."""
        path = self._recording.log.path
        return path.stat().st_ino if path else None
