"""What a diagnosis says."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from pydantic import Field

from lahar.domain.units import counted, listed
from lahar.replay.causes import WaitingJob
from lahar.replay.causes.impact import QueueImpact
from lahar.replay.core.answer import Answer, Time

if TYPE_CHECKING:
    from lahar.replay.diagnosis.scene import Scene

Verdict: TypeAlias = Literal["defect", "suspected", "policy"]
"""defect: something broke its own rules. suspected: the evidence cannot settle it. policy: a setting causes it."""

VERDICTS: tuple[Verdict, ...] = ("defect", "suspected", "policy")
"""Worst first."""

CheckReason: TypeAlias = Literal["defect", "crash", "suspected", "unchecked"]
"""The first two fail a check, and the others leave it undecided."""

MOST_EVIDENCE = 12


class Judgement(NamedTuple):
    """What a rule has to say of one subject."""

    verdict: Verdict
    summary: str
    remedy: str
    """For a suspicion, it starts with the evidence that would settle it, unless `look` gives that."""
    evidence: Sequence[int]
    details: Sequence[str] = ()
    related: Sequence[str] = ()
    look: str = ""
    """A sentence on where a running cluster would show it."""


class Finding(Answer):
    rule: str
    verdict: Verdict
    subject: str
    summary: str
    details: tuple[str, ...] = ()
    remedy: str
    change: str = Field(default="", exclude=True)
    """The remedy without the advice to look at the cluster first."""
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
    """Evidence that a rule needs."""

    what: str
    command: str
    is_met: Callable[["Scene"], bool] | None = None
    """None where only the rule can tell, in `lacks`."""
    subject: str | None = None
    """Something that looks wrong, and that the rule could not judge without it."""


class Unchecked(Answer):
    rule: str
    needs: str
    command: str
    """It fetches what is missing."""
    subject: str | None = None
    """Something that looks wrong, and that the rule could not judge."""


class Crash(Answer):
    """The panics or fatal errors of one cause in the scheduler's log."""

    cause: str
    since: Time
    until: Time
    evidence: tuple[int, ...]
    sources: tuple[str, ...]
    """Of the first."""


class CheckResult(Answer):
    """Whether a history passes. This is what `--check` and `assert_no_defects` go by."""

    outcome: Literal["passed", "failed", "undecided"]
    reasons: tuple[CheckReason, ...] = ()

    @property
    def exit_code(self) -> int:
        return {"passed": 0, "failed": 1, "undecided": 3}[self.outcome]


class Diagnosis(Answer):
    findings: tuple[Finding, ...]
    """Worst first."""
    unchecked: tuple[Unchecked, ...]
    checked: tuple[str, ...]
    """The rules that had all the evidence they need."""
    crashes: tuple[Crash, ...] = ()
    check: CheckResult
    waits: tuple[WaitingJob, ...] = ()
    """Every job that waits at the end of the log, longest first."""
    impact: tuple[QueueImpact, ...] = ()
    """The queues that suffered, worst first. It is left out when only some rules are run."""

    @property
    def defects(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict == "defect"]

    def describe_check(self) -> str:
        suspected = sum(finding.verdict == "suspected" for finding in self.findings)
        rules = counted(len(self.checked) + len(self.unchecked), "rule")
        clauses: dict[CheckReason, str] = {
            "defect": f"it found {counted(len(self.defects), 'defect')}",
            "crash": "the scheduler crashed",
            "suspected": f"the evidence cannot settle {counted(suspected, 'suspected fault')}",
            "unchecked": f"{len(self.unchecked)} of {rules} lacked evidence",
        }
        outcome = "could not decide" if self.check.outcome == "undecided" else self.check.outcome
        why = listed([clauses[reason] for reason in self.check.reasons])
        return f"The check {outcome}: {why}." if why else f"The check {outcome}."


def cited(positions: Iterable[int]) -> tuple[int, ...]:
    """In log order. Of a long run of repeats, the first ones and the last."""
    ordered = sorted({position for position in positions if position})
    return tuple(ordered if len(ordered) <= MOST_EVIDENCE else [*ordered[: MOST_EVIDENCE - 1], ordered[-1]])
