"""What a diagnosis says."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from lahar.replay.core.answer import Answer, Time

Verdict: TypeAlias = Literal["defect", "suspected", "policy"]
"""defect: something broke its own rules. suspected: the evidence cannot settle it. policy: a setting causes it."""

VERDICTS: tuple[Verdict, ...] = ("defect", "suspected", "policy")
"""Worst first."""

MOST_EVIDENCE = 12

_JOB_UID = re.compile(r'(?<!podgroup)-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(?![\w"-])')


class Judgement(NamedTuple):
    """What a rule has to say of one subject."""

    verdict: Verdict
    summary: str
    remedy: str
    """For a suspicion, it starts with the evidence that would settle it."""
    evidence: Sequence[int]
    details: Sequence[str] = ()
    related: Sequence[str] = ()


class Finding(Answer):
    rule: str
    verdict: Verdict
    subject: str
    summary: str
    details: tuple[str, ...] = ()
    remedy: str
    since: Time
    until: Time
    ongoing: bool = False
    """It still held when the evidence ended, which is then `until`."""
    occurrences: int = 1
    related: tuple[str, ...] = ()
    """Other subjects that it concerns, such as victims."""
    evidence: tuple[int, ...]
    """Log positions."""
    sources: tuple[str, ...] = ()
    """Where those events were read, as file:line."""


class Need(NamedTuple):
    """Evidence that a rule lacks."""

    what: str
    command: str


class Unchecked(Answer):
    rule: str
    needs: str
    command: str
    """It fetches what is missing."""


class Crash(Answer):
    """The panics or fatal errors of one cause in the scheduler's log."""

    cause: str
    since: Time
    until: Time
    evidence: tuple[int, ...]
    sources: tuple[str, ...]
    """Of the first."""


class Diagnosis(Answer):
    findings: tuple[Finding, ...]
    """Worst first."""
    unchecked: tuple[Unchecked, ...]
    checked: tuple[str, ...]
    """The rules that had all the evidence they need."""
    crashes: tuple[Crash, ...] = ()

    @property
    def defects(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict == "defect"]


def cited(positions: Iterable[int]) -> tuple[int, ...]:
    """In log order. Of a long run of repeats, the first ones and the last."""
    ordered = sorted({position for position in positions if position})
    return tuple(ordered if len(ordered) <= MOST_EVIDENCE else [*ordered[: MOST_EVIDENCE - 1], ordered[-1]])


def with_job_names(text: str) -> str:
    """A vcjob's PodGroup goes by the job's name, which every command accepts. A name in quotes is left as it is."""
    return _JOB_UID.sub("", text)
