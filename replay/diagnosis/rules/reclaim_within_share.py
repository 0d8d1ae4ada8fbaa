"""Reclaim took pods from a queue that held no more than it deserves.

Quiet where the queue plugin votes in every tier that picks victims. It has then allowed the eviction, on sums that
include pods which the same cycle had only pipelined, and no evidence shows those.
"""

from collections.abc import Iterator
from typing import NamedTuple

from lahar.domain.entitlements import Division
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import CycleDecided, EvictionDecided
from lahar.domain.events.task import TaskEvicted
from lahar.domain.identity import subject
from lahar.domain.instants import SECOND, Instant
from lahar.domain.units import by_importance, counted, describe_amount, figure, listed, some_of
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.deserved import division_of, sees_shares, stated
from lahar.replay.diagnosis.findings import Finding, Judgement, Need
from lahar.replay.diagnosis.plugin_roles import voting_tiers
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.scene import Scene

_ONE_CYCLE = SECOND // 2
"""Volcano works out shares once a cycle, and by default its cycles are a second apart."""


class _Reclaim(NamedTuple):
    eviction: TaskEvicted
    position: int
    resource: str
    held: int
    deserved: float
    queue_plugin: str
    tier: int
    voters: list[str]


class ReclaimWithinShare(Rule):
    name = "reclaim-within-share"
    rank = 75
    purpose = "Reclaim took from a queue that held no more than it deserves"
    requires = (needs.HISTORY, needs.CONFIG, needs.SNAPSHOT._replace(is_met=sees_shares))
    verdicts = ("policy",)
    fix = "Put the queue plugin in the tier that picks victims"
    hears = (TaskEvicted, EvictionDecided, CycleDecided)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._division: Division | None = None
        self._divided_at: Instant | None = None
        self._reclaims: dict[str, list[_Reclaim]] = {}
        self._has_missed_some = False

    def hear(self, event: Event, position: int) -> None:
        if not isinstance(event, TaskEvicted | EvictionDecided):
            self._divided_at = None
        elif event.action == "reclaim":
            if self._divided_at is None or event.occurred_at - self._divided_at > _ONE_CYCLE:
                self._division, self._divided_at = division_of(self.scene), event.occurred_at
                self._has_missed_some |= self._division is None and super().lacks() is not None
            if isinstance(event, TaskEvicted) and self._division and self.scene.follows("pod"):
                self._weigh(event, position, self._division)

    def _weigh(self, eviction: TaskEvicted, position: int, division: Division) -> None:
        task = self.cluster.tasks.get(eviction.name)
        queue = self.cluster.queue_of(task) if task and task.is_allocated else None
        if not (task and queue and queue in division.queues):
            return
        self.scene.ledger.catch_up()
        held, deserved = self.scene.ledger.allocated[queue], dict(stated(division.queues[queue].deserved))
        taken = [resource for resource in deserved if task.request.get(resource)]
        if not taken or any(held[resource] > amount for resource, amount in deserved.items()):
            return
        resource = min(taken, key=by_importance)
        for tier, voters in enumerate(voting_tiers(self.scene.policy, "reclaim", self.scene.replayer.plugins), 1):
            if voters and division.plugin not in voters:
                found = _Reclaim(
                    eviction, position, resource, held[resource], deserved[resource], division.plugin, tier, voters
                )
                self._reclaims.setdefault(queue, []).append(found)
                return

    def findings(self, now: Instant) -> Iterator[Finding]:
        for queue, reclaims in self._reclaims.items():
            since, until = reclaims[0].eviction.occurred_at, reclaims[-1].eviction.occurred_at
            yield self.finding(subject("queue", queue), _judge(queue, reclaims), since, until, len(reclaims))

    def lacks(self) -> Need | None:
        return super().lacks() or (needs.SNAPSHOT_FIRST if self._has_missed_some else None)


def _judge(queue: str, reclaims: list[_Reclaim]) -> Judgement:
    worst = min(reclaims, key=lambda each: each.held / each.deserved)
    victims = list(dict.fromkeys(each.eviction.name for each in reclaims))
    voters, plugin = listed(worst.voters), worst.queue_plugin
    return Judgement(
        "policy",
        f"Reclaim evicted {counted(len(reclaims), 'pod')} of queue {queue} while the queue was within its share."
        f" When {worst.eviction.name} was evicted, it held {describe_amount(worst.resource, worst.held)}"
        f" and deserved {figure(worst.resource, worst.deserved)}.",
        f"Put {plugin} in the same tier as {voters}, with enableReclaimable left on. {needs.UNCONFIRMED}",
        [each.position for each in reclaims],
        [
            f"Tier {worst.tier} ({voters}) picks victims without asking {plugin}, the plugin that compares shares.",
            *([f"Evicted: {some_of(victims)}."] if len(victims) > 1 else []),
        ],
        [subject("pod", victim) for victim in victims],
    )
