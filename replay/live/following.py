"""Following a log that may be growing. One thread reads what is new, and publishes a finished diagnosis to the rest."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from lahar.domain.errors import LaharError
from lahar.replay.core.recording import Recording
from lahar.replay.diagnosis import Diagnosis
from lahar.replay.diagnosis.examination import Examiner
from lahar.replay.live.hiding import namespaces_in
from lahar.store.errors import LogUnavailable
from lahar.store.log import Head, Location, Log

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_LONGEST_REST = 30


class Round(NamedTuple):
    """What was true at one head of the log. It never changes."""

    number: int
    part: int
    head: Head
    diagnosis: Diagnosis
    namespaces: frozenset[str]
    """Of all that the part mentions. Only a follower that keeps teams apart looks for them."""


class Follower:
    """Raises LaharError for a log that cannot be opened. Any thread may read `latest` and call `recording`."""

    def __init__(self, location: Location, volcano_version: str | None = None, *, has_teams: bool = False) -> None:
        self._location, self.volcano_version, self._has_teams = location, volcano_version, has_teams
        self.latest: Round | None = None
        self.failing_since: float | None = None
        """By time.monotonic()."""
        self._resources = ExitStack()
        self._open()
        self.name = self._recording.log.name

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def running(self, prepare: Callable[[Round], None]) -> Iterator[None]:
        """Follows on a thread of its own, which closes the log once its round is over."""
        stop = threading.Event()
        (thread := threading.Thread(target=self._run, args=(stop, prepare), name="follower", daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join(1)

    def _run(self, stop: threading.Event, prepare: Callable[[Round], None]) -> None:
        """It rests for twice as long as it worked, which leaves most of a core to the questions."""
        pause = 0.0
        while not stop.wait(pause):
            started = time.thread_time()
            try:
                self.catch_up(prepare)
                self.failing_since = None
            except Exception as error:
                # The rules may have heard half of an event, unless the log was merely out of reach.
                self._must_reopen |= not isinstance(error, LogUnavailable)
                if self.failing_since is None:
                    self.failing_since = time.monotonic()
                    cause = error if isinstance(error, LaharError) else repr(error)
                    logger.warning("The log cannot be followed, and will be tried again: %s", cause)
            pause = min(max(2 * (time.thread_time() - started), _POLL_SECONDS), _LONGEST_REST)
        self.close()

    def catch_up(self, prepare: Callable[[Round], None] | None = None) -> Round:
        """`prepare` sees a new round before any reader does."""
        if self._must_reopen or not self._advance():
            self._open()
        recording, latest = self._recording, self.latest
        # A new part is empty until its snapshot is written.
        if latest and (
            not recording.head.position or (latest.part, latest.head) == (recording.log.part, recording.head)
        ):
            return latest
        diagnosis, namespaces = self._examiner.diagnose(), namespaces_in(recording) if self._has_teams else frozenset()
        latest = Round(latest.number + 1 if latest else 1, recording.log.part, recording.head, diagnosis, namespaces)
        if prepare:
            prepare(latest)
        self.latest = latest
        return latest

    @contextmanager
    def recording(self, seen: Round) -> Iterator[Recording]:
        """The log as that round saw it, on a connection of the caller's own."""
        followed = self._recording.log
        with followed.open_part(seen.part) as log, Recording(log) as recording:
            if not _reaches(log, seen.head):
                raise LogUnavailable(f"{self.name} was replaced, and is being read again.")
            log.name, log.is_pinned, recording.head = self.name, followed.is_pinned, seen.head
            yield recording

    def _advance(self) -> bool:
        """False if the log has rolled over or was replaced."""
        recording = self._recording
        part, before = recording.log.part, recording.head
        if self._file_id() != self._opened_file:
            return False
        recording.advance()
        return recording.log.part == part and _reaches(recording.log, before)

    def _open(self) -> None:
        self._must_reopen = True
        self._resources.close()
        log = self._resources.enter_context(Log.open(self._location))
        self._recording = self._resources.enter_context(Recording(log))
        self._examiner = Examiner(self._recording, volcano_version=self.volcano_version, is_brief=True)
        self._opened_file, self._must_reopen = self._file_id(), False

    def _file_id(self) -> int | None:
        """An open SQLite file goes on being read after another has taken its name."""
        path = self._recording.log.path
        return path.stat().st_ino if path else None


def _reaches(log: Log, head: Head) -> bool:
    return log.head.position >= head.position and log.head_at(head.position) == head
