"""The two kinds of rule: of things that happen, and of states that last."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from lahar.domain.events.base import Event
from lahar.domain.identity import Kind, subject
from lahar.domain.instants import Instant
from lahar.projections.totals import Touched
from lahar.replay.diagnosis.findings import VERDICTS, Finding, Judgement, Need, cited, with_job_names
from lahar.replay.diagnosis.scene import Scene


class Rule:
    """One instance follows one history."""

    name: ClassVar[str]
    hears: ClassVar[tuple[type[Event], ...]] = ()

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.cluster = scene.cluster

    def hear(self, event: Event, position: int) -> None:
        """Called for the types in `hears`, before the event is applied to the cluster."""

    def review(self, touched: Touched, until: Instant) -> None:
        """Called when the cluster is at rest: it stays as it is from `cluster.now` until then."""

    def forget(self) -> None:
        """Called when the evidence has a gap, so that nothing is taken to have lasted through it."""

    def findings(self, now: Instant) -> Iterable[Finding]:
        """All so far. It may be called again after more events."""
        return ()

    def lacks(self) -> Need | None:
        """The evidence without which this rule's silence means nothing."""
        return None

    def finding(
        self,
        about: str,
        judgement: Judgement,
        since: Instant,
        until: Instant,
        occurrences: int = 1,
        ongoing: bool = False,
    ) -> Finding:
        return Finding(
            rule=self.name,
            verdict=judgement.verdict,
            subject=about,
            summary=with_job_names(judgement.summary),
            details=tuple(map(with_job_names, judgement.details)),
            remedy=judgement.remedy,
            since=since,
            until=max(since, until),
            ongoing=ongoing,
            occurrences=occurrences,
            related=tuple(judgement.related),
            evidence=cited(judgement.evidence),
        )


@dataclass(slots=True)
class Spell:
    """An unbroken stretch for which a state held."""

    name: str
    since: Instant
    is_inherited: bool
    """It held when the evidence first showed the cluster, so nobody saw it begin."""
    until: Instant | None = None
    judgement: Judgement | None = None


class StateRule(Rule):
    """A state of one object, which counts once it has lasted for the grace period."""

    kind: ClassVar[Kind]

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._open: dict[str, Spell] = {}
        self._young: dict[str, Spell] = {}
        self._counted: dict[str, list[Spell]] = {}
        self._glimpses: dict[str, Finding] = {}

    def holds(self, name: str) -> bool:
        """Asked after every change to a live object or its pods, so it should be cheap."""
        raise NotImplementedError

    def judge(self, name: str, lasted: bool) -> Judgement | None:
        """Asked once a spell, while the state holds. Unless it `lasted`, it was only glimpsed and may be passing."""
        raise NotImplementedError

    def is_settled_at_once(self, name: str) -> bool:
        """Whether a state that is still young when the evidence ends counts all the same."""
        return False

    def final_judgement(self, spell: Spell, judgement: Judgement) -> Judgement:
        """A chance to add what has been learnt since the spell was counted."""
        return judgement

    def is_followed(self) -> bool:
        """Whether the evidence would show the state ending. If not, it can be glimpsed and never seen to last."""
        return self.scene.follows("pod") and self.scene.follows(self.kind)

    def affected(self, touched: Touched) -> Iterable[str]:
        return {"podgroup": touched.groups, "queue": touched.queues, "node": touched.nodes}.get(self.kind, ())

    def review(self, touched: Touched, until: Instant) -> None:
        names = self.affected(touched)
        if not (names or self._open or touched.everything):
            return
        if self._glimpses:
            self._withdraw_passing_glimpses(names)
        is_followed = self.is_followed()
        if not (is_followed or self.scene.is_first_sight or self._open):
            return
        live = self.cluster.objects(self.kind)
        for name in {**self._open, **live} if touched.everything else tuple(names):
            if name not in live or not self.holds(name):
                self.end(name)
            elif name not in self._open:
                self._open[name] = self._young[name] = Spell(name, self.began_at(), self.scene.is_first_sight)
        if not is_followed and until > self.cluster.now:
            self._glimpses.update({finding.subject: finding for finding in self._glimpsed(self.cluster.now)})
            self.forget()
        while self.is_due(until):
            self.count_now(next(iter(self._young)))

    def _withdraw_passing_glimpses(self, names: Iterable[str]) -> None:
        """Evidence that cannot show a state lasting may still show it ending within the grace period."""
        live = self.cluster.objects(self.kind)
        for name in names:
            glimpse = self._glimpses.get(subject(self.kind, name))
            is_young = glimpse is not None and self.cluster.now - glimpse.since < self.scene.grace
            if is_young and not (name in live and self.holds(name)):
                del self._glimpses[subject(self.kind, name)]

    def began_at(self) -> Instant:
        """When a state that was just found began."""
        return self.cluster.now

    def ended_at(self) -> Instant:
        return self.cluster.now

    def is_due(self, until: Instant) -> bool:
        """Whether a spell will have lasted for the grace period by then."""
        oldest = next(iter(self._young.values()), None)
        return oldest is not None and until - oldest.since >= max(self.scene.grace, 1)

    def end(self, name: str) -> None:
        """End the spell. If the state still holds, the object's next change begins another."""
        if spell := self._open.pop(name, None):
            spell.until = self.ended_at()
            self._young.pop(name, None)

    def count_now(self, name: str) -> None:
        """Count the present spell, whether or not it has lasted for the grace period."""
        if spell := self._young.pop(name, None):
            spell.judgement = self.judge(name, lasted=True)
            if spell.judgement:
                self._counted.setdefault(name, []).append(spell)

    def forget(self) -> None:
        for name in list(self._open):
            self.end(name)

    def findings(self, now: Instant) -> Iterator[Finding]:
        for name, spells in self._counted.items():
            worst = min(spells, key=lambda spell: _rank(spell, now))
            last = spells[-1].until
            if worst.judgement:
                until = now if last is None else last
                about = subject(self.kind, name)
                final = self._doubted(worst, self.final_judgement(worst, worst.judgement))
                yield self.finding(about, final, spells[0].since, until, len(spells), ongoing=last is None)
        glimpses = {} if self.scene.last_cycle else dict(self._glimpses)
        glimpses.update({finding.subject: finding for finding in self._glimpsed(now)})
        yield from (finding for about, finding in glimpses.items() if about.partition("/")[2] not in self._counted)

    def _doubted(self, spell: Spell, judgement: Judgement) -> Judgement:
        pod = self.scene.unseen_ends.witness_against(self.kind, spell.name, spell.since)
        if pod is None or judgement.verdict != "defect":
            return judgement
        doubt = f"This counts {pod}, which finished at an unknown time. Replay with evidence that starts earlier."
        return judgement._replace(verdict="suspected", remedy=doubt)

    def _glimpsed(self, now: Instant) -> Iterator[Finding]:
        for name, spell in self._young.items():
            counts = spell.is_inherited or self.is_settled_at_once(name)
            if counts and (judgement := self.judge(name, lasted=False)):
                yield self.finding(subject(self.kind, name), judgement, spell.since, now, ongoing=True)


def _rank(spell: Spell, now: Instant) -> tuple[int, int]:
    """The worst verdict first, then the longest."""
    verdict = VERDICTS.index(spell.judgement.verdict) if spell.judgement else len(VERDICTS)
    return verdict, spell.since - (now if spell.until is None else spell.until)
