"""One pass over a log, with our scheduler kept warm beside it."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

from lahar.domain.behaviour import Behaviour
from lahar.domain.events.base import Entry
from lahar.domain.events.task import TaskBound, TaskEvicted
from lahar.domain.events.volcano import SessionOpened
from lahar.domain.instants import SECOND, Instant
from lahar.domain.policy import EVICTING, is_reclaim
from lahar.domain.progress import Progress
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.cycles import ObservedCycle, split_cycles
from lahar.replay.core.recording import Recording
from lahar.replay.core.release_reruns import find_difference
from lahar.replay.core.replayer import Replayer
from lahar.replay.core.rerun import Rerunnable
from lahar.replay.core.sufficiency import Sufficiency, waived_features
from lahar.replay.evictions.comparison import CycleComparison
from lahar.replay.evictions.listing import evictions
from lahar.replay.fidelity.figures import Decision, DecisionCount, Disagreement, Fidelity

_TOGETHER = 2 * SECOND
"""Replicas whose cycles are this close are both active. A standby takes longer to take over."""
_LAG = SECOND // 4
_MOST_SECOND_LOOKS = 20
_CYCLE_COST = 20
"""In waiting pods, as is the allowance."""
_ALLOWANCE = 50_000
_EVENTS_PER_POD = 10


def fidelity(recording: Recording, volcano_version: str | None = None, progress: Progress | None = None) -> Fidelity:
    """When the evidence gives a range of releases, the whole log is judged as the one that fits it best."""
    newest = _measured(recording, volcano_version, progress)
    figure = newest.result()
    if not (newest.better_releases and newest.replayer.release.is_known):
        return figure
    other = _measured(recording, newest.better_releases.most_common(1)[0][0], progress).result()
    return max(figure, other.model_copy(update={"release": figure.release}), key=lambda each: each.share or 0)


def _measured(recording: Recording, volcano_version: str | None, progress: Progress | None) -> "_Measurement":
    measure = _Measurement(recording, volcano_version)
    for part in split_cycles(recording.entries()):
        if isinstance(part, ObservedCycle):
            measure.compare(part)
            if progress:
                progress(part.entries[-1].position, recording.head.position)
        else:
            measure.replayer.apply(part.event)
    return measure


class _Measurement:
    def __init__(self, recording: Recording, volcano_version: str | None) -> None:
        self._recording, self.replayer = recording, Replayer(recording, volcano_version)
        self.cluster, self._release = self.replayer.cluster, self.replayer.release
        self._evictions = {eviction.position: eviction for eviction in evictions(recording)}
        self._sessions: dict[str | None, Instant] = {}
        self._second_looks, self._spent = _MOST_SECOND_LOOKS, 0
        self.better_releases: Counter[str | None] = Counter()
        """How many disagreements a rerun as each would end."""
        self._recorded_evictions = 0
        self._checked: Counter[str] = Counter()
        self._unchecked: Counter[str] = Counter()
        self._disagreements: list[Disagreement] = []

    def compare(self, cycle: ObservedCycle) -> None:
        opening = cycle.entries[0]
        if isinstance(opening.event, SessionOpened):
            self._sessions[opening.event.actor] = opening.logged_at
        checkable = []
        for entry in cycle.decisions:
            self._recorded_evictions += isinstance(entry.event, TaskEvicted) and entry.event.decision is None
            if obstacle := self._obstacle(entry):
                self._unchecked[obstacle] += 1
            elif isinstance(entry.event, TaskBound) or entry.position in self._evictions:
                checkable.append(entry)
        if checkable and not self._can_afford(opening.position):
            self._unchecked["left out of the sample, in a long log"] += len(checkable)
            checkable = []
        if checkable:
            self._checked.update("bind" if isinstance(entry.event, TaskBound) else "eviction" for entry in checkable)
            found = list(self._judge(cycle, checkable, self.replayer))
            self._disagreements += self._looked_at_again(cycle, checkable, found)
        applied = {entry.position for entry in checkable if isinstance(entry.event, TaskBound)}
        for entry in cycle.entries:
            if entry.position not in applied:
                self.replayer.apply(entry.event)

    def result(self) -> Fidelity:
        wrong = Counter("bind" if each.decision == "bind" else "eviction" for each in self._disagreements)
        binds, evicted = (
            DecisionCount(checked=self._checked[k], agreed=self._checked[k] - wrong[k]) for k in ("bind", "eviction")
        )
        return Fidelity(
            binds=binds,
            evictions=evicted,
            release=str(self._release),
            rerun_as=self._release.behaviour.release,
            recorded_evictions=self._recorded_evictions,
            disagreements=tuple(sorted(self._disagreements, key=lambda each: each.position)),
            unchecked=dict(self._unchecked.most_common()),
        )

    def _can_afford(self, position: int) -> bool:
        """Past an allowance, cycles are sampled, so that each event of a long log adds a fixed cost."""
        if self._spent > _ALLOWANCE + position // _EVENTS_PER_POD:
            return False
        self._spent += _CYCLE_COST + sum(task.bound_at is None for task in self.cluster.tasks.values())
        return True

    def _judge(self, cycle: ObservedCycle, entries: list[Entry], replayer: Rerunnable) -> Iterator[Disagreement]:
        comparison = CycleComparison(replayer, cycle.entries[0].logged_at)
        binds = [entry for entry in entries if isinstance(entry.event, TaskBound)]
        for entry, objection in comparison.binds(binds, cycle.pipelined):
            if objection and isinstance(entry.event, TaskBound):
                yield self._disagreement(entry, "bind", f"bound to {entry.event.node}", objection)
        for entry in entries:
            if (eviction := self._evictions.get(entry.position)) and (objection := comparison.eviction(eviction)):
                action: Decision = "reclaim" if is_reclaim(eviction.action) else "preempt"
                yield self._disagreement(entry, action, f"{action}ed on {eviction.node}", objection)

    def _looked_at_again(
        self, cycle: ObservedCycle, entries: list[Entry], found: list[Disagreement]
    ) -> list[Disagreement]:
        if not (found and self._second_looks):
            return found
        self._second_looks -= 1
        return self._allowing_for_lag(cycle, entries, self._allowing_for_release(cycle, entries, found))

    def _allowing_for_release(
        self, cycle: ObservedCycle, entries: list[Entry], found: list[Disagreement]
    ) -> list[Disagreement]:
        if not (others := self.replayer.other_behaviours()):
            return found
        start = self.replayer.at(cycle.entries[0].position - 1)

        @cache
        def disagreeing(behaviour: Behaviour) -> set[int]:
            sandbox = start.fork()
            sandbox.behaviour = behaviour
            return {each.position for each in self._judge(cycle, entries, sandbox)}

        def explained(each: Disagreement) -> Disagreement:
            difference = find_difference(start.behaviour, others, lambda other: each.position not in disagreeing(other))
            if difference is None:
                return each
            self.better_releases[difference.other.release] += 1
            return each.model_copy(
                update={"cause": "release", "difference": difference.flag, "explanation": difference.describe()}
            )

        return list(map(explained, found))

    def _allowing_for_lag(
        self, cycle: ObservedCycle, entries: list[Entry], found: list[Disagreement]
    ) -> list[Disagreement]:
        """Volcano decides on a cache that trails the API server, so what is unexplained is tried a moment earlier."""
        if all(each.cause == "release" for each in found):
            return found
        earlier = self.replayer.at(self._recording.log.position_at(cycle.entries[0].logged_at - _LAG))
        if not all(entry.event.name in earlier.cluster.tasks for entry in entries):
            return found
        still = {each.position for each in self._judge(cycle, entries, earlier)}
        timing = {"cause": "timing", "explanation": "On the cluster of a quarter of a second earlier, the two agree."}
        return [
            each.model_copy(update=timing) if each.cause != "release" and each.position not in still else each
            for each in found
        ]

    def _disagreement(self, entry: Entry, decision: Decision, done: str, objection: str) -> Disagreement:
        gaps = self._unmodelled(entry)
        return Disagreement(
            position=entry.position,
            at=entry.logged_at,
            pod=entry.event.name,
            decision=decision,
            text=f"{entry.event.name} was {done}; our scheduler {objection}.",
            cause="unmodelled" if gaps else "unexplained",
            explanation=" ".join(gap.text for gap in gaps),
        )

    def _unmodelled(self, entry: Entry) -> list[Assumption]:
        """In the config, or in the pod that was bound or that an eviction was for."""
        eviction = self._evictions.get(entry.position)
        names = eviction.beneficiaries if eviction else (entry.event.name,)
        pods = [self.cluster.tasks[name] for name in names if name in self.cluster.tasks]
        return [
            gap
            for gap in (*waived_features(pods, self.replayer), *Sufficiency(self.replayer).of_config)
            if gap.code != "config-assumed" and (eviction or gap.affects != "evictions")
        ]

    def _obstacle(self, entry: Entry) -> str | None:
        """Why a recorded decision cannot be compared."""
        event, cluster = entry.event, self.cluster
        if not isinstance(event, TaskBound | TaskEvicted):
            return None
        if event.decision is not None:
            return "made by our own scheduler"
        task = cluster.tasks.get(event.name)
        if not cluster.coverage.covers("pod", "changes"):
            return "the other pods of the time are not in the evidence"
        if event.precision != "exact":
            return "known only to the second, so their cycle is not"
        if not (task and task.uid == event.uid and task.spec):
            return "the pod was not known when the cycle began"
        if task.spec.scheduler_name not in self.replayer.scope.scheduler_names or not task.group:
            return "made by another scheduler"
        if sum(entry.logged_at - at < _TOGETHER for at in self._sessions.values()) > 1:
            return "made by one of several replicas, each of which sees its own nodes"
        group, node = cluster.groups.get(task.group), cluster.nodes.get(event.node or task.node or "")
        queue = cluster.queues.get(group.queue or "") if group else None
        if not (group and group.spec and queue and queue.spec and node and node.allocatable):
            return "the PodGroup, the queue or the node is not in the evidence"
        if self.replayer.scope.unwaived((*task.spec.unmodelled, *group.spec.unmodelled)):
            return "the pod needs what is not modelled"
        if isinstance(event, TaskEvicted) and (known := self._evictions.get(entry.position)):
            if known.action not in EVICTING:
                return "the action is unknown or not modelled"
            if known.action not in self.replayer.policy.actions and not self.replayer.knows_config:
                return "the scheduler's config is not in the evidence"
        return None
