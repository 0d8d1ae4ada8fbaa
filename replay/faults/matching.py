"""Which faults the evidence shows. A release only ever rules a fault out, or makes a match surer."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from textwrap import shorten

from lahar.domain.behaviour import lowest
from lahar.domain.events.base import Event
from lahar.domain.events.volcano import ErrorReported, SchedulerPanicked
from lahar.replay.core.replayer import Replayer
from lahar.replay.faults import eviction_triggers, state_triggers, wait_triggers
from lahar.replay.faults.entries import Fault, FaultMatch, known_faults
from lahar.replay.faults.eviction_triggers import Displacement
from lahar.replay.faults.wait_triggers import Suspect

ERRORS = (ErrorReported, SchedulerPanicked)

_UNEXPLAINED = ("unknown", "passed-over")
_LONGEST_QUOTE = 200
_CRASH_ELSEWHERE = re.compile(r"(?:controller|webhook) in (\S+): (.*)")
_PANIC = re.compile(r'"Observed a panic" panic="([^"]+)"')


class FaultFinder:
    """Good until the replayer moves."""

    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._release = replayer, replayer.release
        self._possible = [] if replayer.is_own else [f for f in known_faults().values() if f.may_affect(self._release)]

    def in_state(self) -> Iterator[tuple[str, FaultMatch]]:
        """Each with its subject."""
        for fault in self._admissible:
            for sign in getattr(state_triggers, fault.state)(self._replayer.cluster) if fault.state else ():
                # Each of these that is about the queue tree needs a setting that only the config shows.
                is_sure = self._replayer.knows_config or not sign.subject.startswith("queue/")
                yield sign.subject, self._match(fault, sign.seen, sign.position, is_sure=is_sure)

    def in_message(self, message: str, frames: Sequence[str], position: int) -> FaultMatch | None:
        for fault in self._admissible:
            if fault.says and re.search(fault.says, message) and re.search(fault.frame or "", " ".join(frames)):
                words = shorten(message, _LONGEST_QUOTE, placeholder=" ...")
                return self._match(
                    fault, f"Volcano {'crashed' if fault.harm == 'crash' else 'reported'}: {words}", position
                )
        return None

    def in_eviction(self, case: Displacement, position: int) -> Iterator[FaultMatch]:
        for fault in self._admissible:
            if fault.eviction and (seen := getattr(eviction_triggers, fault.eviction)(case)):
                yield self._match(fault, seen, position)

    def in_rerun(self, flag: str | None) -> FaultMatch | None:
        """The flag without which a rerun serves a job."""
        fault = next((fault for fault in self._possible if flag and fault.flag == flag), None)
        seen = "a rerun serves it once one behaviour of the release is left out"
        return self._match(fault, seen, is_proof=True) if fault else None

    def behind(self, job: Suspect, *, is_settled: bool) -> FaultMatch | None:
        """`is_settled`: the job's cause is more than possible, so a fault must lead to that cause."""
        for fault in self._admissible:
            outweighs = not is_settled and fault.strength == "proof" and fault.affects(self._release)
            if not (job.cause in (*fault.causes, *_UNEXPLAINED) or outweighs):
                continue
            if fault.wait and (seen := getattr(wait_triggers, fault.wait)(job)):
                about = job.group or job.job
                return self._match(fault, seen, about.position if about else 0)
            if fault.stalls and getattr(wait_triggers, fault.stalls)(job) and fault.name in self._stalling:
                return self._stalling[fault.name]
        return None

    @cached_property
    def _admissible(self) -> list[Fault]:
        earliest, latest = self._release.earliest, self._release.latest
        is_narrow = earliest and latest and lowest(latest)[1] - lowest(earliest)[1] <= 1
        return [each for each in self._possible if each.strength != "weak" or is_narrow or each.affects(self._release)]

    @cached_property
    def _stalling(self) -> dict[str, FaultMatch]:
        """An error holds jobs back only until the scheduler is seen to bind a pod again."""
        last_bind = max((task.bound_at or 0 for task in self._replayer.cluster.tasks.values()), default=0)
        errors = [entry for entry in self._replayer.entries_of(*ERRORS) if entry.event.occurred_at >= last_bind]
        said = (self.in_message(*words_of(entry.event), entry.position) for entry in errors)
        return {match.name: match for match in (*said, *(match for _, match in self.in_state())) if match}

    def _match(
        self, fault: Fault, seen: str, position: int = 0, *, is_sure: bool = True, is_proof: bool = False
    ) -> FaultMatch:
        is_affected = fault.affects(self._release)
        return FaultMatch(
            name=fault.name,
            seen=seen,
            is_certain=is_affected and is_sure and (is_proof or fault.strength == "proof"),
            needs_release=not is_affected,
            remedy=fault.remedy(self._release),
            evidence=(position,) if position else (),
        )


def words_of(event: Event) -> tuple[str, tuple[str, ...]]:
    """Its message, and the stack if it is a crash. A controller's crash gives its place in the message."""
    message = getattr(event, "message", "")
    if crash := _CRASH_ELSEWHERE.match(message):
        return crash[2], (crash[1],)
    return found[1] if (found := _PANIC.match(message)) else message, getattr(event, "frames", ())
