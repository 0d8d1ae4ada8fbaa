"""From the examples that broke a property to one small workload that shows it."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path
from textwrap import wrap
from typing import NamedTuple, Self

from pydantic import Field

from lahar.domain.invariants import Violation
from lahar.domain.units import capitalised
from lahar.replay.core.answer import Answer
from lahar.replay.diagnosis import Finding, available_rules, diagnose_events
from lahar.replay.diagnosis.catalogue import chosen_rules
from lahar.simulation.formats.writing import workload_yaml
from lahar.simulation.workload import TimedAction
from lahar.store.files import write_whole
from lahar.testing.descriptions import describe_moves
from lahar.testing.moves import Move
from lahar.testing.properties import EXCEPTION, REPLAY
from lahar.testing.setups import Setup
from lahar.testing.shrinking import shrink
from lahar.testing.trial import Trial

_KEPT = 8
"""How many of the shortest examples are tried, to find one whose log shows the failure to `diagnose`."""


class PropertyFailure(Answer):
    rule: str
    scenario: str | None = None
    """The path of the saved workload."""
    subject: str
    message: str
    remedy: str | None
    """What `diagnose` advises. None when it has no finding of this rule on the workload's log."""
    steps: tuple[str, ...]
    examples: int
    """How many broke this property."""
    workload: str = Field(exclude=True, repr=False)
    """Manifests for `simulate`, with the config."""

    def saved(self, folder: Path) -> Self:
        """The file is named after its content, so that it replaces no other failure."""
        digest = hashlib.sha256(self.workload.encode()).hexdigest()[:8]
        path = folder / f"fuzz-{re.sub(r'[^-_A-Za-z0-9]+', '-', self.rule)}-{digest}.yaml"
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(path, self.workload.encode())
        return self.model_copy(update={"scenario": str(path)})


class _Case(NamedTuple):
    moves: list[Move]
    steps: list[TimedAction]
    violation: Violation
    finding: Finding | None = None


class FailingExamples:
    """The examples that broke one property."""

    def __init__(self, rule: str) -> None:
        self._rule = rule
        self._count = 0
        self._shortest: list[_Case] = []

    def add(self, trial: Trial) -> None:
        self._count += 1
        cases = [*self._shortest, _Case(trial.moves, trial.steps, trial.violations[self._rule])]
        self._shortest = sorted(cases, key=lambda case: len(case.steps))[:_KEPT]

    def shrunk(self, setup: Setup) -> PropertyFailure:
        setup = replace(
            setup, rules=[rule for rule in chosen_rules(setup.rules) if self._rule in (rule.name, EXCEPTION)]
        )
        best = self._starting_point(setup)

        def fails(moves: list[Move]) -> bool:
            nonlocal best
            case = self._rerun(setup, moves)
            if case is None or (best.finding and not case.finding):
                return False
            best = case
            return True

        shrink(best.moves, fails, setup)
        message = _sentence(best.violation.message)
        steps = describe_moves(best.moves)
        return PropertyFailure(
            rule=self._rule,
            subject=best.violation.subject,
            message=message,
            remedy=best.finding.remedy if best.finding else None,
            steps=tuple(steps),
            examples=self._count,
            workload=_header(self._rule, message, steps) + workload_yaml(best.steps, setup.policy),
        )

    def _starting_point(self, setup: Setup) -> _Case:
        """A nondeterministic failure may not come back at all. It is then reported as it was first seen."""
        if self._rule in available_rules():
            for seen in self._shortest:
                if (case := self._rerun(setup, seen.moves)) and case.finding:
                    return case
        return self._shortest[0]

    def _rerun(self, setup: Setup, moves: list[Move]) -> _Case | None:
        with Trial(setup) as trial:
            trial.play(*moves)
            trial.finish(replay=self._rule in (REPLAY, EXCEPTION))
        if not (violation := trial.violations.get(self._rule)):
            return None
        findings = trial.findings
        if not findings and self._rule in available_rules():
            findings = diagnose_events(trial.events, rules=[self._rule]).findings
        finding = next((each for each in findings if (each.rule, each.subject) == violation[:2]), None)
        return _Case(trial.moves, trial.steps, violation, finding)


def _sentence(message: str) -> str:
    starts_with_a_name = not message.partition(" ")[0].isalpha()
    return (message if starts_with_a_name else capitalised(message)).rstrip(".") + "."


def _header(rule: str, message: str, steps: list[str]) -> str:
    lines = [*wrap(f"{rule}: {message}", 116), "", *(f"{number}. {step}" for number, step in enumerate(steps, 1))]
    lines += ["", "Run it with `lahar simulate FILE --log run.db`."]
    # A name from the user's manifests must not end the comment.
    return "".join(f"# {''.join(c if c.isprintable() else '?' for c in line)}".rstrip() + "\n" for line in lines)
