"""One pass over a history, which feeds every rule."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from lahar.domain.events.base import Event
from lahar.domain.events.decisions import CycleDecided
from lahar.domain.events.gaps import ChangesArrivedLate, GapMarked
from lahar.domain.events.leadership import EpochStarted
from lahar.domain.events.task import TaskEvicted
from lahar.domain.events.volcano import SchedulerPanicked
from lahar.domain.instants import SECOND, Duration, Instant
from lahar.replay.causes import WaitingJob, waits
from lahar.replay.causes.impact import impact
from lahar.replay.core.recording import Recording
from lahar.replay.diagnosis.catalogue import RuleChoice, chosen_rules
from lahar.replay.diagnosis.crashes import crashes
from lahar.replay.diagnosis.findings import VERDICTS, CheckReason, CheckResult, Diagnosis, Finding, Unchecked
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.scene import Beneficiary, Scene
from lahar.replay.evictions.listing import EvictionIndex

DEFAULT_GRACE: Duration = 5 * SECOND

InFull: TypeAlias = Callable[[Sequence[Finding]], Iterable[Finding]]
"""Picks the findings whose remedies may be shown. A search costs many cycles, so the others get the usual cure."""

_PROGRESS_STEP = 2000
_MOST_INFERRED = 100
"""Each inference rebuilds a moment. Beyond this many, the rules ask for the scheduler's log instead."""


class Examination:
    """Rules that follow a stream of events. It keeps a cluster of its own, and needs no log."""

    def __init__(
        self,
        grace: Duration = DEFAULT_GRACE,
        rules: RuleChoice = None,
        beneficiaries: Mapping[str, Beneficiary] | None = None,
        volcano_version: str | None = None,
    ) -> None:
        """`beneficiaries` are by the victim's UID, for evictions whose events name nobody."""
        self._scene = Scene(grace, {} if beneficiaries is None else beneficiaries, volcano_version)
        self._rules = [rule(self._scene) for rule in chosen_rules(rules)]
        self.replayer = self._scene.replayer
        self._is_chosen = rules is not None
        self._reviewers = [rule for rule in self._rules if type(rule).review is not Rule.review]
        self._listeners: dict[type[Event], list[Rule]] = {}
        self._panics: list[tuple[int, SchedulerPanicked]] = []

    def hear(self, event: Event) -> None:
        cluster = self._scene.cluster
        if isinstance(event, GapMarked | ChangesArrivedLate | EpochStarted):
            # Nobody watched until now, so no state is known to have lasted.
            self._review(max(event.since, cluster.now) if isinstance(event, GapMarked) else cluster.now)
            for rule in self._rules:
                rule.forget()
        elif event.occurred_at > cluster.now or isinstance(event, CycleDecided):
            self._review(max(event.occurred_at, cluster.now))
        for rule in self._listening_to(type(event)):
            rule.hear(event, cluster.position + 1)
        if type(event) is SchedulerPanicked:
            self._panics.append((cluster.position + 1, event))
        self._scene.apply(event)

    def findings(self, now: Instant | None = None, in_full: InFull | None = None) -> list[Finding]:
        """All so far, worst first. `now` says that time has run on since the last event."""
        scene, put_off = self._scene, set[str]()
        now = max(now or 0, scene.cluster.now)
        self._review(now)
        scene.put_off = put_off if in_full else None
        found = {rule: list(rule.findings(now)) for rule in self._rules}
        scene.put_off = None
        if in_full and put_off:
            wanted = put_off & {each.rule for each in in_full(_ranked(found.values())) if each.verdict == "policy"}
            found |= {rule: list(rule.findings(now)) for rule in self._rules if rule.name in wanted}
        return _ranked(found.values())

    def diagnosis(
        self, now: Instant | None = None, waiting: Sequence[WaitingJob] = (), in_full: InFull | None = None
    ) -> Diagnosis:
        self._scene.waits = waiting
        findings = tuple(self.findings(now, in_full))
        needs = {rule.name: rule.lacks() for rule in self._rules}
        unchecked = tuple(
            Unchecked(rule=name, needs=need.what, command=need.command, subject=need.subject)
            for name, need in needs.items()
            if need
        )
        return Diagnosis(
            findings=findings,
            unchecked=unchecked,
            checked=tuple(name for name, need in needs.items() if need is None),
            crashes=crashes(self._panics),
            check=self._check(findings, unchecked),
        )

    def _check(self, findings: Iterable[Finding], unchecked: Sequence[Unchecked]) -> CheckResult:
        """Silence is a pass only if most rules had their evidence, or all of them where they were chosen."""
        verdicts = {finding.verdict for finding in findings}
        applies: dict[CheckReason, bool] = {
            "defect": "defect" in verdicts,
            "crash": bool(self._panics),
            "suspected": "suspected" in verdicts,
            "unchecked": 2 * len(unchecked) >= len(self._rules)
            or any(self._is_chosen or each.subject for each in unchecked),
        }
        reasons = tuple(reason for reason in applies if applies[reason])
        if applies["defect"] or applies["crash"]:
            return CheckResult(outcome="failed", reasons=reasons)
        return CheckResult(outcome="undecided" if reasons else "passed", reasons=reasons)

    def _review(self, until: Instant) -> None:
        touched = self._scene.rest()
        for rule in self._reviewers:
            rule.review(touched, until)
        self._scene.is_first_sight = False

    def _listening_to(self, event_type: type[Event]) -> list[Rule]:
        if event_type not in self._listeners:
            self._listeners[event_type] = [rule for rule in self._rules if issubclass(event_type, rule.hears)]
        return self._listeners[event_type]


def diagnose_events(events: Iterable[Event], grace: Duration = DEFAULT_GRACE, rules: RuleChoice = None) -> Diagnosis:
    examination = Examination(grace, rules)
    for event in events:
        examination.hear(event)
    return examination.diagnosis()


def diagnose(
    recording: Recording,
    grace: Duration = DEFAULT_GRACE,
    rules: RuleChoice = None,
    progress: Callable[[int, int], None] | None = None,
    volcano_version: str | None = None,
    in_full: InFull | None = None,
) -> Diagnosis:
    """Run the rules over a whole log. `rules` are names or classes; None means every installed rule.

    `volcano_version` overrides the release that the evidence gives.
    """
    return Examiner(recording, grace, rules, volcano_version).diagnose(progress, in_full)


class Examiner:
    """Diagnoses one part of a log again as its recording advances. The rules hear each event once."""

    def __init__(
        self,
        recording: Recording,
        grace: Duration = DEFAULT_GRACE,
        rules: RuleChoice = None,
        volcano_version: str | None = None,
        *,
        is_brief: bool = False,
    ) -> None:
        """`is_brief` is as for `waits`."""
        self._is_brief = is_brief
        self._recording, self._volcano_version, self._runs_all = recording, volcano_version, rules is None
        self._beneficiaries: dict[str, Beneficiary] = {}
        self._examination = Examination(grace, rules, self._beneficiaries, volcano_version)
        self.replayer, self._heard = self._examination.replayer, 0

    def diagnose(self, progress: Callable[[int, int], None] | None = None, in_full: InFull | None = None) -> Diagnosis:
        recording = self._recording
        if not self._is_brief:
            recording.projector.keep_entries(recording.head.position)
        self._beneficiaries.update(_unnamed_beneficiaries(recording, self._heard))
        for entry in recording.entries(self._heard):
            self._examination.hear(entry.event)
            self._heard = entry.position
            if progress and entry.position % _PROGRESS_STEP == 0:
                progress(entry.position, recording.head.position)
        self.replayer.vouch_for(recording)
        waiting = waits(
            recording, self._volcano_version, search=self._runs_all, is_brief=self._is_brief, at_end=self.replayer
        )
        picked = in_full and (lambda found: in_full(_with_sources(found, recording)))
        diagnosis = self._examination.diagnosis(waiting=waiting, in_full=picked)
        findings = _with_sources(diagnosis.findings, recording)
        queues = impact(recording, waiting) if self._runs_all else ()
        return diagnosis.model_copy(update={"findings": findings, "waits": waiting, "impact": queues})


def _unnamed_beneficiaries(recording: Recording, after: int) -> dict[str, Beneficiary]:
    """Inferring them takes a look ahead, so it is done before the pass, and only if some eviction needs it."""
    logged = (entry.event for entry in recording.entries(after, topics=[TaskEvicted.topic]))
    unnamed = sum(isinstance(event, TaskEvicted) and not event.beneficiary for event in logged)
    if not unnamed:
        return {}
    if unnamed > _MOST_INFERRED:
        return {row.uid: Beneficiary(row.beneficiary) for row in recording.eviction_rows() if row.beneficiary}
    index = EvictionIndex(recording)
    found = index.resolve_all(row for row in index.rows if row.position > after)
    return {each.uid: Beneficiary(each.for_pod, each.basis == "inferred") for each in found if each.for_pod}


def _with_sources(findings: Iterable[Finding], recording: Recording) -> tuple[Finding, ...]:
    def sources(finding: Finding) -> tuple[str, ...]:
        entries = recording.projector.entries_at(finding.evidence)
        return tuple(dict.fromkeys(source for entry in entries for source in entry.event.sources))

    return tuple(finding.model_copy(update={"sources": sources(finding)}) for finding in findings)


def _ranked(by_rule: Iterable[list[Finding]]) -> list[Finding]:
    pairs = [(rank, finding) for rank, findings in enumerate(by_rule) for finding in findings]
    return _without_repeats([finding for _, finding in sorted(pairs, key=lambda pair: _worst_first(*pair))])


def _without_repeats(findings: list[Finding]) -> list[Finding]:
    """An error that is certainly a known fault needs no general explanation beside it."""
    known = {at for each in findings if (each.rule, each.verdict) == ("known-fault", "defect") for at in each.evidence}
    return [each for each in findings if each.rule != "reported-error" or known.isdisjoint(each.evidence)]


def _worst_first(rank: int, finding: Finding) -> tuple[int, int, int, int, str]:
    return VERDICTS.index(finding.verdict), rank, -finding.occurrences, finding.since - finding.until, finding.subject
