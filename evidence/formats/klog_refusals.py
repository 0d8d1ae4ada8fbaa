"""Why the scheduler passed a job over, by its log. It says so in every cycle, and only the changes are kept."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from lahar.domain.identity import Kind
from lahar.domain.messages import gist_of
from lahar.evidence.formats.failures import without_secrets
from lahar.evidence.observations import UNKNOWN_NAMESPACE, Observation

NODE_REFUSAL = re.compile(
    r"Predicates failed(?:: | for task <([^\s<>]+)> on node <[^\s<>]*>: )(?:task (\S+) on node \S+ fit failed: )?(.*)"
)

_JOB, _POD, _QUEUE = (rf"(?P<{kind}>[\w./-]+)" for kind in ("podgroup", "pod", "queue"))
_FORMS = (
    rf"Job <{_JOB}> Queue <\S+> skip allocate, reason: (?P<why>.*)",
    rf"(?P<why>Resource in cluster is overused), reject job <{_JOB}>",
    rf"(?P<why>Queue <\S+> current state: \w*, is not open state), reject job <{_JOB}>",
    rf"enqueueable false for job: {_JOB}, because :(?P<why>resource quota insufficient)",
    rf"(?P<why>Failed to find Queue <\S+>) for Job <{_JOB}>",
    rf"Skip adding Job <{_JOB}> because (?P<why>its queue \S+ is not found)",
    rf"(?P<why>The Queue <\S+> of Job <{_JOB}> does not exist)",
    rf"PrePredicate for task {_POD} failed for: (?P<why>.*)",
    rf"(?P<why>Queue <\S+>: (?:deserved|realCapability) <[^;]*; Candidate(?: <{_POD}>: resource|s total) request <.*>)",
    rf"(?P<why>Queue <\S+> is overused) when considering task <{_POD}>",
    rf"(?P<why>Queue <\S+> current state: \w*), cannot allocate task <{_POD}>",
    rf"task unscheduleable {_POD}, message: (?P<why>.*nodes are unavailable.*), skip by",
    rf'"Failed to fi\w+ node to vgpu task" err="(?P<why>[^"]*)" pod="{_POD}"',
    rf"(?:Namespace <\S+> )?(?P<why>Queue <{_QUEUE}> is overused), ignore it",
)
_PATTERNS = [re.compile(form) for form in _FORMS]
_ANY = re.compile("|".join(f"({re.sub(r'[(][?]P<[a-z]+>', '(?:', form)})" for form in _FORMS))
_MOST_REASONS = 8
_LONGEST = 1000


class LoggedRefusal(NamedTuple):
    message: str
    is_whole: bool = False


def refusal_line(message: str, file: str) -> tuple[Kind, str, str] | None:
    """Whom the line refuses, and its reason. The name may lack its namespace, or be empty."""
    if not (form := _ANY.match(message)) or file in ("preempt.go", "reclaim.go"):
        return None
    found = _PATTERNS[(form.lastindex or 1) - 1].match(message)
    assert found is not None
    kinds: tuple[Kind, ...] = ("podgroup", "pod", "queue")
    kind = next(kind for kind in kinds if kind in found.re.groupindex)
    return kind, found[kind] or "", found["why"]


def among_nodes(reasons: Counter[str]) -> str:
    """In the form of the condition that Volcano writes from the same reasons."""
    counts = (f"{count} {reason}" for reason, count in sorted(reasons.most_common(_MOST_REASONS)))
    return f"all nodes are unavailable: {', '.join(counts)}"


class RefusalChanges:
    """Of one scheduler process. Preempt and reclaim filter nodes too, so only a job's turn in allocate counts."""

    def __init__(self) -> None:
        self._standing: dict[tuple[Kind, str], str] = {}
        self._cycle: dict[tuple[Kind, str], Observation] = {}
        self._served: set[str] = set()
        self._job = ""
        self._open: dict[str, Observation] = {}
        """The pods that some nodes refused, and that another may yet take."""
        self._has_turns = False
        self.cycles = 0

    def begin_turn(self, job: str) -> None:
        self.end_turn()
        self._job, self._has_turns = job, self._has_turns or bool(job) or self.cycles > 0

    def end_turn(self, *, is_committed: bool = False, is_whole: bool = True) -> None:
        if self._job and is_committed:
            self._served.add(self._job)
        for seen in self._open.values():
            if self._job:
                seen = seen._replace(kind="podgroup", name=self._job, detail=seen.detail._replace(is_whole=is_whole))
            self._cycle.setdefault((seen.kind, seen.name), seen)
        self._job, self._open = "", {}

    def refused(self, seen: Observation) -> None:
        if seen.kind != "pod":
            seen = seen._replace(detail=seen.detail._replace(is_whole=self.cycles > 0))
            self._cycle.setdefault((seen.kind, seen.name), seen)
        elif self._job or (seen.name and not self._has_turns and self.cycles < 2):
            name = seen.name if "/" in seen.name else f"{UNKNOWN_NAMESPACE}/{seen.name}"
            self._open.setdefault(seen.name.rpartition("/")[2], seen._replace(name=name))

    def placed(self, pod: str) -> None:
        if self._open:
            self._open.pop(pod.rpartition("/")[2], None)

    def end_cycle(self, now: Observation, *, is_whole: bool) -> Iterator[Observation]:
        """`now` gives the time and the place of those that ended. Only a whole cycle shows that by its silence."""
        if not is_whole and self.cycles > 1:
            self._open = {}
        self.end_turn(is_whole=is_whole)
        for key, seen in self._cycle.items():
            if self._standing.get(key) != (gist := gist_of(seen.detail.message)):
                self._standing[key] = gist
                message = without_secrets(seen.detail.message[:_LONGEST])
                yield seen._replace(detail=seen.detail._replace(message=message))
        for kind, name in [key for key in self._standing if key not in self._cycle]:
            if is_whole or name in self._served:
                del self._standing[kind, name]
                yield now._replace(kind=kind, name=name, detail=LoggedRefusal(""))
        self._cycle, self._served = {}, set()
