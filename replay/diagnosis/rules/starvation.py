"""A job waits while later, lower jobs of its queue start.

Quiet for a job that could never fit.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.gangs import ready_among
from lahar.domain.identity import subject
from lahar.domain.instants import Instant, format_duration
from lahar.domain.units import counted, some_of
from lahar.projections.totals import Touched
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Finding, Judgement
from lahar.replay.diagnosis.packing import could_ever_start
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.scene import Scene

_FEWEST_OVERTAKERS = 3


@dataclass(slots=True)
class _PassedJob:
    group: PodGroup
    priority: int
    since: Instant
    until: Instant | None = None
    overtakers: dict[str, int] = field(default_factory=dict)
    """Each with the position that shows it."""
    could_ever_run: bool | None = None


class Starvation(Rule):
    name = "starvation"
    rank = 100
    purpose = "Three later, lower-priority jobs of its queue start while a job waits"
    requires = (needs.HISTORY,)
    verdicts = ("policy",)
    fix = "Use the sla plugin, or preempt"

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._waits: dict[str, _PassedJob] = {}
        self._by_rank: dict[str | None, dict[int, dict[str, _PassedJob]]] = {}
        self._placed: set[str] = set()
        self._starved: list[_PassedJob] = []

    def review(self, touched: Touched, until: Instant) -> None:
        if not (touched.groups or touched.everything) or not self.scene.shows("pod"):
            return
        names = list(self.cluster.groups if touched.everything else touched.groups)
        for name in names:
            self._follow(name)
        for name in names:
            pods = self.scene.headcount(name)
            if name not in self.cluster.groups or not ready_among(pods):
                self._placed.discard(name)
            elif name not in self._placed:
                self._placed.add(name)
                self._overtake(self.cluster.groups[name])

    def _follow(self, name: str) -> None:
        wait, group = self._waits.get(name), self.cluster.groups.get(name)
        is_waiting = self.scene.is_waiting(name) or (
            group is not None
            and group.phase == "Inqueue"
            and wait is not None
            and not self.scene.headcount(name).total()
        )
        if wait and (not is_waiting or wait.group is not group):
            wait.until = self.cluster.now
            del self._waits[name]
            for waits in self._by_rank.values():
                waits.get(wait.priority, {}).pop(name, None)
        if is_waiting and group and name not in self._waits:
            since = self._waiting_since(group) if self.scene.is_first_sight else self.cluster.now
            self._waits[name] = wait = _PassedJob(group, self.scene.priority_of(name), since)
            self._by_rank.setdefault(group.queue, {}).setdefault(wait.priority, {})[name] = wait

    def _waiting_since(self, group: PodGroup) -> Instant:
        """A group that ran and was evicted has pods that are newer than itself."""
        pods = [task.created_at for task in self.cluster.members(group.name).values() if task.created_at]
        return min(pods, default=group.created_at or self.cluster.now)

    def _overtake(self, winner: PodGroup) -> None:
        if not (ranks := self._by_rank.get(winner.queue)) or winner.created_at is None:
            return
        priority = self.scene.priority_of(winner.name)
        members = self.cluster.members(winner.name).values()
        started_at = min((task.bound_at for task in members if task.bound_at is not None), default=self.cluster.now)
        for wait in (wait for rank, waits in ranks.items() if rank > priority for wait in waits.values()):
            if (wait.group.created_at or wait.since) < winner.created_at and wait.since <= started_at:
                wait.overtakers.setdefault(winner.name, max(task.position for task in members))
                if len(wait.overtakers) >= _FEWEST_OVERTAKERS and wait.could_ever_run is None:
                    wait.could_ever_run = could_ever_start(self.scene, wait.group.name)
                    if wait.could_ever_run:
                        self._starved.append(wait)

    def findings(self, now: Instant) -> Iterator[Finding]:
        lasting = [wait for wait in self._starved if (wait.until or now) - wait.since >= self.scene.grace]
        worst = {wait.group.name: wait for wait in sorted(lasting, key=lambda wait: len(wait.overtakers))}
        for name, wait in worst.items():
            until = wait.until or now
            judgement = self._judge(wait, until - wait.since)
            yield self.finding(subject("podgroup", name), judgement, wait.since, until, ongoing=wait.until is None)

    def _judge(self, wait: _PassedJob, waited: int) -> Judgement:
        policy, overtakers = self.scene.policy, list(wait.overtakers)
        if not policy.plugin("priority"):
            cause, cure = "The config has no priority plugin.", "Add the priority plugin to the first tier."
        else:
            cause = "Volcano keeps neither room nor quota for a job that does not fit yet, so smaller ones pass it."
            has_sla = any(option.name == "sla" for tier in policy.tiers[:1] for option in tier)
            sla = "shorten" if has_sla else "put the sla plugin in the first tier, above any quota, and set"
            cure = f"To bound the wait, {sla} its sla-waiting-time, or let the job preempt."
        return Judgement(
            "policy",
            f"PodGroup {job_name_of(wait.group.name)} (priority {wait.priority}) waited {format_duration(waited)} while"
            f" {counted(len(overtakers), 'later job')} of lower priority started in queue {wait.group.queue}:"
            f" {some_of([job_name_of(each) for each in overtakers])}.",
            f"{cure} {needs.UNCONFIRMED}",
            [*wait.overtakers.values()],
            [cause],
            [subject("podgroup", name) for name in overtakers],
        )
