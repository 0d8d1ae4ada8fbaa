"""The two kinds of rule: of things that happen, and of states that last."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

from lahar.domain.events.base import Event
from lahar.domain.identity import Kind, subject
from lahar.domain.instants import Duration, Instant
from lahar.projections.totals import Touched
from lahar.replay.diagnosis.findings import VERDICTS, Finding, Judgement, Need, Verdict, cited
from lahar.replay.diagnosis.scene import Scene


class Rule:
    """One instance follows one history. The class declares what the table in the docs says of it."""

    name: ClassVar[str]
    rank: ClassVar[int] = 1000
    """Among findings of one verdict, those of a lower rank are more harmful and come first."""
    purpose: ClassVar[str] = ""
    """What it reports."""
    requires: ClassVar[tuple[Need, ...]] = ()
    verdicts: ClassVar[tuple[Verdict, ...]] = VERDICTS
    fix: ClassVar[str] = ""
    """The usual one. Each finding has its own remedy."""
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
        return next((need for need in self.requires if need.is_met and not need.is_met(self.scene)), None)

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
            summary=judgement.summary,
            details=tuple(judgement.details),
            remedy=f"{judgement.look} {judgement.remedy}".lstrip(),
            change=judgement.remedy,
            since=since,
            until=max(since, until),
            ongoing=ongoing,
            occurrences=occurrences,
            related=tuple(judgement.related),
            evidence=cited(judgement.evidence),
        )


@dataclass(slots=True)
class Interval:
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
        self._open: dict[str, Interval] = {}
        self._uncounted: dict[str, Interval] = {}
        self._counted: dict[str, list[Interval]] = {}
        self._sightings: dict[str, Finding] = {}

    @property
    def shortest(self) -> Duration:
        """How long the state must last to count."""
        return self.scene.grace

    def holds(self, name: str) -> bool:
        """Asked after every change to a live object or its pods, so it should be cheap."""
        raise NotImplementedError

    def judge(self, name: str, lasted: bool) -> Judgement | None:
        """Asked once for each interval. Unless it `lasted`, the state was seen at one moment, and may be passing."""
        raise NotImplementedError

    def is_settled_at_once(self, name: str) -> bool:
        """Whether a state that is not yet counted when the evidence ends counts all the same."""
        return False

    def final_judgement(self, interval: Interval, judgement: Judgement) -> Judgement:
        """A chance to add what has been learnt since the interval was counted."""
        return judgement

    def is_followed(self) -> bool:
        """Whether the evidence would show the state ending. If not, it is never seen to last."""
        return self.scene.follows("pod") and self.scene.follows(self.kind)

    def affected(self, touched: Touched) -> Iterable[str]:
        return {"podgroup": touched.groups, "queue": touched.queues, "node": touched.nodes}.get(self.kind, ())

    def review(self, touched: Touched, until: Instant) -> None:
        names = self.affected(touched)
        if not (names or self._open or touched.everything):
            return
        if self._sightings:
            self._withdraw_passing_sightings(names)
        is_followed = self.is_followed()
        if not (is_followed or self.scene.is_first_sight or self._open):
            return
        live = self.cluster.objects(self.kind)
        for name in {**self._open, **live} if touched.everything else tuple(names):
            if name not in live or not self.holds(name):
                self.end(name)
            elif name not in self._open:
                self._open[name] = self._uncounted[name] = Interval(name, self.began_at(), self.scene.is_first_sight)
        if not is_followed and until > self.cluster.now:
            self._sightings.update({finding.subject: finding for finding in self._momentary(self.cluster.now)})
            self.forget()
        while self.is_due(until):
            self.count_now(next(iter(self._uncounted)))

    def _withdraw_passing_sightings(self, names: Iterable[str]) -> None:
        """Evidence that cannot show a state lasting may still show it ending within the grace period."""
        live = self.cluster.objects(self.kind)
        for name in names:
            sighting = self._sightings.get(subject(self.kind, name))
            is_recent = sighting is not None and self.cluster.now - sighting.since < self.scene.grace
            if is_recent and not (name in live and self.holds(name)):
                del self._sightings[subject(self.kind, name)]

    def held_since(self, name: str) -> Instant:
        return self._open[name].since

    def began_at(self) -> Instant:
        """When a state that was just found began."""
        return self.cluster.now

    def ended_at(self) -> Instant:
        return self.cluster.now

    def is_due(self, until: Instant) -> bool:
        """Whether an interval will have lasted long enough by then."""
        oldest = next(iter(self._uncounted.values()), None)
        return oldest is not None and until - oldest.since >= max(self.shortest, 1)

    def end(self, name: str) -> None:
        """End the interval. If the state still holds, the object's next change begins another."""
        if interval := self._open.pop(name, None):
            interval.until = self.ended_at()
            self._uncounted.pop(name, None)

    def count_now(self, name: str) -> None:
        """Count the present interval, whether or not it has lasted for the grace period."""
        if interval := self._uncounted.pop(name, None):
            interval.judgement = self.judge(name, lasted=True)
            if interval.judgement:
                self._counted.setdefault(name, []).append(interval)

    def forget(self) -> None:
        for name in list(self._open):
            self.end(name)

    def findings(self, now: Instant) -> Iterator[Finding]:
        for name, intervals in self._counted.items():
            worst = min(intervals, key=lambda interval: _rank(interval, now))
            last = intervals[-1].until
            if worst.judgement:
                until = now if last is None else last
                about = subject(self.kind, name)
                final = self._doubted(worst, self.final_judgement(worst, worst.judgement))
                yield self.finding(about, final, intervals[0].since, until, len(intervals), ongoing=last is None)
        sightings = {} if self.scene.last_cycle else dict(self._sightings)
        sightings.update({finding.subject: finding for finding in self._momentary(now)})
        yield from (finding for about, finding in sightings.items() if about.partition("/")[2] not in self._counted)

    def _doubted(self, interval: Interval, judgement: Judgement) -> Judgement:
        pod = self.scene.unseen_ends.witness_against(self.kind, interval.name, interval.since)
        if pod is None or judgement.verdict != "defect":
            return judgement
        doubt = f"This counts {pod}, which finished at an unknown time. Replay with evidence that starts earlier."
        return judgement._replace(verdict="suspected", remedy=doubt)

    def _momentary(self, now: Instant) -> Iterator[Finding]:
        for name, interval in self._uncounted.items():
            counts = interval.is_inherited or self.is_settled_at_once(name)
            if counts and (judgement := self.judge(name, lasted=False)):
                yield self.finding(subject(self.kind, name), judgement, interval.since, now, ongoing=True)


def _rank(interval: Interval, now: Instant) -> tuple[int, int]:
    """The worst verdict first, then the longest."""
    verdict = VERDICTS.index(interval.judgement.verdict) if interval.judgement else len(VERDICTS)
    return verdict, interval.since - (now if interval.until is None else interval.until)
