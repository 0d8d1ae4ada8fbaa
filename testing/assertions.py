"""Assertions over a history, so that an incident can be kept as a test."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike, fspath
from typing import TypeAlias

from lahar.domain.cluster import Cluster
from lahar.domain.errors import LaharError
from lahar.domain.invariants import Auditor, Violation
from lahar.replay.core.recording import Recording
from lahar.replay.diagnosis import DEFAULT_GRACE, Diagnosis, Finding, Rule, diagnose
from lahar.replay.diagnosis.findings import Verdict
from lahar.replay.importing.importer import ImportOptions, import_evidence
from lahar.simulation.inputs import is_log
from lahar.store.log import Log
from lahar.testing.scenarios import Scenario
from lahar.testing.setups import Invariant, consult

Source: TypeAlias = str | PathLike[str] | Scenario
"""A log or a scenario on its own, or any number of files and folders that `lahar replay` reads."""


def assert_no_defects(
    *sources: Source,
    rules: Sequence[str | type[Rule]] | None = None,
    invariants: Sequence[Invariant] = (),
    config: str | PathLike[str] | None = None,
    grace: int = DEFAULT_GRACE,
) -> Diagnosis:
    """The diagnosis passes as it would under `--check`, and no event breaks an invariant.

    A check that could not decide is no pass: a suspected fault fails this, and so does too little evidence.
    """
    __tracebackhide__ = True
    with _recording(sources, config) as recording:
        diagnosis = diagnose(recording, grace, rules)
        problems = [*_objections(diagnosis), *_broken(recording, invariants)]
    if problems:
        raise AssertionError("\n".join(problems))
    return diagnosis


def assert_finding(
    *sources: Source,
    rule: str | type[Rule],
    subject: str | None = None,
    verdict: Verdict | None = None,
    config: str | PathLike[str] | None = None,
    grace: int = DEFAULT_GRACE,
) -> Finding:
    """The rule has a finding, of this subject and verdict if they are given. Returns the worst such one."""
    __tracebackhide__ = True
    with _recording(sources, config) as recording:
        diagnosis = diagnose(recording, grace, [rule])
    for finding in diagnosis.findings:
        if subject in (None, finding.subject) and verdict in (None, finding.verdict):
            return finding
    wanted = " ".join(filter(None, (verdict, rule if isinstance(rule, str) else rule.name, subject)))
    instead = [*map(_line, diagnosis.findings), *_unchecked(diagnosis)] or ["The rule found nothing."]
    raise AssertionError("\n".join([f"Expected a finding: {wanted}.", *instead]))


@contextmanager
def _recording(sources: Sequence[Source], config: str | PathLike[str] | None) -> Iterator[Recording]:
    paths = [fspath(source) for source in sources if not isinstance(source, Scenario)]
    if not sources:
        raise LaharError("Name a log, a scenario, or the files of an incident.")
    is_whole = len(paths) < len(sources) or any(map(is_log, paths))
    if is_whole and (len(sources) > 1 or config):
        raise LaharError("A log or a scenario is a whole history: give it no other source, and no config.")
    with Log.open(paths[0]) if is_whole and paths else Log.temporary() as log:
        if isinstance(sources[0], Scenario):
            log.append(sources[0].events, 0)
        elif not is_whole:
            import_evidence(paths, log, ImportOptions(config=None if config is None else fspath(config)))
        with Recording(log) as recording:
            yield recording


def _broken(recording: Recording, invariants: Sequence[Invariant]) -> list[str]:
    """The first violation of each invariant by each subject."""
    cluster, auditor, lines = Cluster(), Auditor(), dict[tuple[str, str], str]()

    def note(violations: Iterable[Violation | None], position: int) -> None:
        for name, about, message in filter(None, violations):
            lines.setdefault((name, about), f"{name} {about}, at event {position}: {message}")

    for position, _, _, event in recording.entries():
        note([*auditor.hear(event, cluster), *(consult(each, cluster, event) for each in invariants)], position)
        cluster.apply(event)
    note(auditor.flush(cluster), cluster.position)
    return list(lines.values())


def _objections(diagnosis: Diagnosis) -> list[str]:
    if diagnosis.check.outcome == "passed":
        return []
    return [
        diagnosis.describe_check(),
        *(f"crash: {crash.cause}" for crash in diagnosis.crashes),
        *(_line(finding) for finding in diagnosis.findings if finding.verdict != "policy"),
        *(_unchecked(diagnosis) if "unchecked" in diagnosis.check.reasons else ()),
    ]


def _line(finding: Finding) -> str:
    return f"{finding.verdict} {finding.rule} {finding.subject}: {finding.summary}"


def _unchecked(diagnosis: Diagnosis) -> list[str]:
    return [f"{each.rule} could not be checked. That needs {each.needs}." for each in diagnosis.unchecked]
