"""The same pods are evicted again and again, to no end.

Quiet for a job that gives way to each new arrival.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lahar.domain.aggregates.task import Task
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import EvictionDecided
from lahar.domain.events.node import NodeAdded, NodeCordoned, NodeRemoved, NodeResized, NodeUncordoned
from lahar.domain.events.podgroup import PodGroupCreated
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.queue import QueueRespecified
from lahar.domain.events.task import TaskEvicted, TaskFinished
from lahar.domain.identity import subject
from lahar.domain.instants import SECOND, Instant, format_duration
from lahar.domain.policy import is_by_gang
from lahar.domain.units import listed, some_of, times
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Finding, Judgement
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.remedies.config_changes import victim_switch

_FEWEST_ROUNDS = 3
_FEWEST_BLIND_ROUNDS = 5
"""Kubernetes Events name no beneficiary, and a snapshot misses the jobs that came and went."""
_ROLE_AND_INDEX = re.compile(r"(-[a-z0-9]+)?-\d+$")
_OUTSIDE_CHANGES = (NodeAdded, NodeRemoved, NodeResized, NodeCordoned, NodeUncordoned, PolicyChanged, QueueRespecified)


class _LoopEviction(NamedTuple):
    eviction: TaskEvicted
    position: int
    era: int
    """It rises with each arrival, completion, and change to nodes, queues or the config."""
    beneficiary_job: str | None
    """The beneficiary's PodGroup, or failing that the pod."""
    deciders: tuple[str, ...]


@dataclass(slots=True)
class _EvictionRun:
    """Evictions of one pod name, or of one group's pods and then their replacements."""

    group: str
    is_group_known: bool
    rounds: list[_LoopEviction] = field(default_factory=list)
    """Each shares its era or its beneficiary_job with the one before."""


class EvictionLoop(Rule):
    name = "eviction-loop"
    rank = 60
    purpose = "A pod and its replacements are evicted three times running, for one job or with nothing else changing"
    requires = (needs.EVICTIONS,)
    verdicts = ("defect", "suspected", "policy")
    fix = "Mark the pods as not preemptable"
    hears = (TaskEvicted, EvictionDecided, PodGroupCreated, TaskFinished, *_OUTSIDE_CHANGES)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._era = 0
        self._known_groups: set[str] = set()
        self._deciders: dict[str, tuple[str, ...]] = {}
        self._runs: dict[tuple[str | None, str | None], _EvictionRun] = {}
        self._loops: dict[str, _EvictionRun] = {}

    def hear(self, event: Event, position: int) -> None:
        match event:
            case TaskEvicted():
                self._hear_eviction(event, position)
            case EvictionDecided(reason=reason):
                votes = [vote for vote in reason.votes if vote.tier == reason.deciding_tier] if reason else []
                self._deciders[event.uid] = tuple(vote.plugin for vote in votes if vote.allows)
            case PodGroupCreated():
                # A job that restarts makes its group again under the same name.
                self._era += event.name not in self._known_groups
                self._known_groups.add(event.name)
            case TaskFinished():
                task = self.cluster.tasks.get(event.name)
                self._era += not (task and task.releasing_since)
            case _:
                self._era += 1

    def _hear_eviction(self, eviction: TaskEvicted, position: int) -> None:
        task = self.cluster.tasks.get(eviction.name)
        group = task.group if task else None
        beneficiary = known.pod if (known := self.scene.beneficiary_of(eviction)) else None
        beneficiary_job = self.cluster.tasks.get(beneficiary or "")
        latest = _LoopEviction(
            eviction,
            position,
            self._era,
            (beneficiary_job and beneficiary_job.group) or beneficiary,
            self._deciders.pop(eviction.uid, ()),
        )
        # Many controllers give each replacement a new name, so the group as a whole is followed too.
        if task and group and _follows(task, self._runs.get((group, None))):
            self._extend(group, None, latest)
        self._extend(group, eviction.name, latest)

    def _extend(self, group: str | None, pod: str | None, latest: _LoopEviction) -> None:
        run = self._runs.get((group, pod))
        if run is None or not self._continues(run.rounds[-1], latest):
            name = group or _ROLE_AND_INDEX.sub("", latest.eviction.name)
            run = self._runs[group, pod] = _EvictionRun(name, group is not None)
        run.rounds.append(latest)
        fewest = _FEWEST_ROUNDS if latest.beneficiary_job or self._sees_eras() else _FEWEST_BLIND_ROUNDS
        if len(run.rounds) >= max(fewest, len(self._loops.get(run.group, run).rounds)):
            self._loops[run.group] = run

    def _sees_eras(self) -> bool:
        """Arrivals show in PodGroups, and completions in pods."""
        return self.scene.follows("podgroup") and self.scene.follows("pod")

    def _continues(self, before: _LoopEviction, latest: _LoopEviction) -> bool:
        if latest.beneficiary_job is not None and latest.beneficiary_job == before.beneficiary_job:
            return True
        return latest.era == before.era and (
            self._sees_eras() or not (latest.beneficiary_job or before.beneficiary_job)
        )

    def findings(self, now: Instant) -> Iterator[Finding]:
        for group, run in self._loops.items():
            since, until = run.rounds[0].eviction.occurred_at, run.rounds[-1].eviction.occurred_at
            judgement = self._judge(run, until - since)
            yield self.finding(subject("podgroup", group), judgement, since, until, len(run.rounds))

    def _judge(self, run: _EvictionRun, span: int) -> Judgement:
        rounds, last = run.rounds, run.rounds[-1]
        beneficiaries = sorted({each.beneficiary_job for each in rounds if each.beneficiary_job})
        actions = sorted({each.eviction.action for each in rounds if each.eviction.action})
        is_unprovoked = self._sees_eras() and rounds[-_FEWEST_ROUNDS].era == last.era
        first = rounds[0].eviction.name
        has_one_name = all(each.eviction.name == first for each in rounds)
        victims = f"{first} was" if has_one_name else f"{first} and the pods that replaced it were"
        summary = f"{victims} evicted {times(len(rounds))} in {format_duration(span)}"
        summary += f" by {listed(actions)}" if actions else ""
        summary += f" for {some_of([job_name_of(each) for each in beneficiaries])}" if beneficiaries else ""
        nodes = " and no node changed" if self.scene.follows("node") else ""
        summary += f", though no job arrived or finished{nodes}." if is_unprovoked else "."
        switch = victim_switch(last.eviction.action)
        shield = 'annotate the job\'s pods with volcano.sh/preemptable: "false"'
        evidence, related = [each.position for each in rounds], [subject("podgroup", name) for name in beneficiaries]
        if last.deciders and is_by_gang(last.eviction.action):
            remedy = f"To break the loop, {shield}, or take {last.eviction.action} out of the config's actions."
            return Judgement("policy", summary, remedy, evidence, related=related)
        if last.deciders:
            plugins = f"plugin{'s' if len(last.deciders) > 1 else ''} {listed(last.deciders)}"
            remedy = f"To break the loop, {shield}, or set {switch}: false on {plugins}, which chose it."
            return Judgement("policy", summary, remedy, evidence, related=related)
        if is_unprovoked:
            remedy = f"To break the loop, {shield}. `lahar why pod {last.eviction.name}` shows which plugin allowed it."
            return Judgement("defect", summary, remedy, evidence, related=related)
        doubt = f"`lahar why pod {last.eviction.name}` shows whether each eviction paid off. If none did, {shield}."
        if not run.is_group_known:
            return Judgement("suspected", summary, doubt, evidence, ["Its PodGroup is guessed from the pod's name."])
        return Judgement("suspected", summary, doubt, evidence, related=related)


def _follows(task: Task, run: _EvictionRun | None) -> bool:
    """Whether the pod came after the run's last victim, rather than ran beside it. Creation times are whole seconds."""
    if run is None:
        return True
    evicted_at = run.rounds[-1].eviction.occurred_at
    return (task.created_at or 0) >= evicted_at - SECOND and (task.bound_at or 0) > evicted_at
