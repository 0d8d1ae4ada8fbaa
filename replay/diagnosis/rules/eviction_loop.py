"""The same pods are evicted again and again, to no end."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lahar.domain.events.base import Event
from lahar.domain.events.decisions import EvictionDecided
from lahar.domain.events.node import NodeAdded, NodeCordoned, NodeRemoved, NodeResized, NodeUncordoned
from lahar.domain.events.podgroup import PodGroupCreated
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.queue import QueueRespecified
from lahar.domain.events.task import TaskEvicted, TaskFinished
from lahar.domain.identity import subject
from lahar.domain.instants import SECOND, Instant, format_duration
from lahar.domain.units import listed, some_of, times
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Finding, Judgement, Need
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.remedies.config_changes import victim_switch

_FEWEST_ROUNDS = 3
_FEWEST_BLIND_ROUNDS = 5
"""Kubernetes Events name no beneficiary, and a snapshot misses the jobs that came and went."""
_ROLE_AND_INDEX = re.compile(r"(-[a-z0-9]+)?-\d+$")
_OUTSIDE_CHANGES = (NodeAdded, NodeRemoved, NodeResized, NodeCordoned, NodeUncordoned, PolicyChanged, QueueRespecified)


class _Round(NamedTuple):
    eviction: TaskEvicted
    position: int
    era: int
    """It rises with each arrival, completion, and change to nodes, queues or the config."""
    winner: str | None
    """The beneficiary's PodGroup, or failing that the pod."""
    deciders: tuple[str, ...]


@dataclass(slots=True)
class _Slot:
    """A place in a job, which outlives the pods that fill it."""

    group: str
    is_group_known: bool
    rounds: list[_Round] = field(default_factory=list)
    """The latest unbroken run: each shares its era or its winner with the one before."""


class EvictionLoop(Rule):
    name = "eviction-loop"
    hears = (TaskEvicted, EvictionDecided, PodGroupCreated, TaskFinished, *_OUTSIDE_CHANGES)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._era = 0
        self._known_groups: set[str] = set()
        self._deciders: dict[str, tuple[str, ...]] = {}
        self._slots: dict[str, _Slot] = {}
        self._loops: dict[str, _Slot] = {}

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
        # Pods with generated names have no slot of their own, so their group is one slot.
        is_anonymous = bool(task and task.spec and task.spec.owner and task.spec.owner.kind == "ReplicaSet")
        key = f"{group}/*" if is_anonymous else f"{group}/{eviction.name}"
        beneficiary = known.pod if (known := self.scene.beneficiary_of(eviction)) else None
        winner = self.cluster.tasks.get(beneficiary or "")
        latest = _Round(
            eviction,
            position,
            self._era,
            (winner and winner.group) or beneficiary,
            self._deciders.pop(eviction.uid, ()),
        )
        slot = self._slots.get(key)
        if slot is None or not self._continues(slot.rounds[-1], latest):
            slot = self._slots[key] = _Slot(group or _ROLE_AND_INDEX.sub("", eviction.name), group is not None)
        elif is_anonymous and task and (task.created_at or 0) < slot.rounds[-1].eviction.occurred_at - SECOND:
            return
        slot.rounds.append(latest)
        fewest = _FEWEST_ROUNDS if latest.winner or self._sees_eras() else _FEWEST_BLIND_ROUNDS
        if len(slot.rounds) >= max(fewest, len(self._loops.get(slot.group, slot).rounds)):
            self._loops[slot.group] = slot

    def _sees_eras(self) -> bool:
        """Arrivals show in PodGroups, and completions in pods."""
        return self.scene.follows("podgroup") and self.scene.follows("pod")

    def _continues(self, before: _Round, latest: _Round) -> bool:
        if latest.winner is not None and latest.winner == before.winner:
            return True
        return latest.era == before.era and (self._sees_eras() or not (latest.winner or before.winner))

    def findings(self, now: Instant) -> Iterator[Finding]:
        for group, slot in self._loops.items():
            since, until = slot.rounds[0].eviction.occurred_at, slot.rounds[-1].eviction.occurred_at
            judgement = self._judge(slot, until - since)
            yield self.finding(subject("podgroup", group), judgement, since, until, len(slot.rounds))

    def _judge(self, slot: _Slot, span: int) -> Judgement:
        rounds, last = slot.rounds, slot.rounds[-1]
        winners = sorted({each.winner for each in rounds if each.winner})
        actions = sorted({each.eviction.action for each in rounds if each.eviction.action})
        is_unprovoked = self._sees_eras() and rounds[-_FEWEST_ROUNDS].era == last.era
        summary = f"{last.eviction.name} was evicted {times(len(rounds))} in {format_duration(span)}"
        summary += f" by {listed(actions)}" if actions else ""
        summary += f" for {some_of(winners)}" if winners else ""
        nodes = " and no node changed" if self.scene.follows("node") else ""
        summary += f", though no job arrived or finished{nodes}." if is_unprovoked else "."
        switch = victim_switch(last.eviction.action)
        shield = 'nnotate the job\'s pods with volcano.sh/preemptable: "false" to break the loop'
        evidence, related = [each.position for each in rounds], [subject("podgroup", name) for name in winners]
        if last.deciders:
            plugins = f"plugin{'s' if len(last.deciders) > 1 else ''} {listed(last.deciders)}"
            remedy = f"A{shield}, or set {switch}: false on {plugins}, which chose it."
            return Judgement("policy", summary, remedy, evidence, related=related)
        if is_unprovoked:
            remedy = f"A{shield}. `lahar why pod {last.eviction.name}` shows which plugin allowed it each time."
            return Judgement("defect", summary, remedy, evidence, related=related)
        doubt = f"`lahar why pod {last.eviction.name}` shows whether each eviction paid off. If none did, a{shield}."
        if not slot.is_group_known:
            return Judgement("suspected", summary, doubt, evidence, ["Its PodGroup is guessed from the pod's name."])
        return Judgement("suspected", summary, doubt, evidence, related=related)

    def lacks(self) -> Need | None:
        return None if self.scene.follows("pod") or self.scene.shows_writes else needs.HISTORY
