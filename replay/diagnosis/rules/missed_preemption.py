"""Preempt or reclaim would have let a waiting job run.

Quiet for equal priority, protected pods, disruption budgets, `preemptionPolicy: Never`, and queues within their
share.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from lahar.domain import reasons as r
from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskEvicted
from lahar.domain.events.volcano import PreemptorsLost, SessionOpened
from lahar.domain.identity import subject
from lahar.domain.instants import Instant, format_duration
from lahar.domain.policy import is_reclaim
from lahar.domain.units import counted, listed, some_of
from lahar.domain.wording import describe_ranking
from lahar.replay.core.relaxed_policy import free_to_evict
from lahar.replay.core.subjects import job_name_of
from lahar.replay.diagnosis.findings import Finding, Judgement
from lahar.replay.diagnosis.reruns import Chance
from lahar.replay.diagnosis.rule import Interval
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.diagnosis.waiting import WaitingRule
from lahar.replay.faults import known_faults
from lahar.replay.remedies.changes import CONFIG_CHANGES
from lahar.replay.remedies.config_changes import victim_switch

_FAULT = known_faults()["lost-preemptors"]
_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_FEWEST_TRACES = 3
_UPGRADE = f"Upgrade Volcano to {listed(_FAULT.fixed_in(), 'or')}, or later."


class _Loss(NamedTuple):
    """A cycle in which preempt skipped a job."""

    at: Instant
    position: int
    cycle: int


class MissedPreemption(WaitingRule):
    name = "missed-preemption"
    rank = 40
    purpose = "Preempt or reclaim would have started a waiting job"
    verdicts = ("defect", "suspected", "policy")
    fix = "Upgrade, or change the setting named"
    hears = (SessionOpened, PreemptorsLost, TaskEvicted)
    cures = CONFIG_CHANGES
    evicts = True

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._cycles: dict[str | None, list[Instant]] = {}
        self._cycle = 0
        self._losses: dict[str, list[_Loss]] = {}
        self._skipped: dict[str | None, str] = {}
        """The group of each pod that preempt has skipped."""
        self._served_at_last: dict[str, tuple[list[_Loss], TaskEvicted, int]] = {}
        self._evictions: dict[str | None, list[Instant]] = {}
        """By the group that they were for."""
        self._misses: dict[tuple[str, Instant], tuple[Chance, bool]] = {}
        """By group and start of interval: the chance, and whether the lost preemptors are blamed."""

    def hear(self, event: Event, position: int) -> None:
        at = event.occurred_at
        if isinstance(event, SessionOpened):
            self._cycles.setdefault(event.actor, []).append(at)
            self._cycle += 1
        elif isinstance(event, PreemptorsLost):
            self._losses.setdefault(event.name, []).append(_Loss(at, position, self._cycle))
            self._skipped[event.tried] = event.name
        elif isinstance(event, TaskEvicted):
            named = self.scene.beneficiary_of(event)
            winner = self.cluster.tasks.get(named.pod) if named else None
            self._evictions.setdefault(winner.group if winner else None, []).append(at)
            if winner and winner.group:
                self.end(winner.group)
            if event.action == "preempt" and (group := self._skipped.get(event.beneficiary or "")):
                run = self._unbroken_losses(group)
                if len(run) >= _FEWEST_TRACES and at - run[0].at >= self.scene.grace:
                    self._served_at_last.setdefault(group, (run, event, position))

    def _unbroken_losses(self, group: str) -> list[_Loss]:
        """Up to the last cycle. One that did try the job, and evicted nobody, shows that it had no chance then."""
        by_cycle = {loss.cycle: loss for loss in self._losses[group]}
        earlier = takewhile(by_cycle.__contains__, range(self._cycle - 1, 0, -1))
        return [by_cycle[cycle] for cycle in earlier][::-1]

    def findings(self, now: Instant) -> Iterator[Finding]:
        # The installed default never evicts, so evictions prove that it is not the config in force.
        found = list(super().findings(now)) if self.scene.knows_config or not self._evictions else []
        yield from found
        if self.lacks():
            named = {finding.subject for finding in found}
            yield from (finding for finding in self._traced() if finding.subject not in named)

    def _traced(self) -> Iterator[Finding]:
        """From the scheduler's log alone: cycle after cycle skips a job, and the very next one finds victims for it."""
        for name, (losses, eviction, position) in self._served_at_last.items():
            judgement = Judgement(
                "suspected",
                f"Preempt skipped PodGroup {job_name_of(name)} in {len(losses)} cycles in a row, and then evicted"
                f" {eviction.name} for it.",
                f"A snapshot and the config would show whether that victim was there all along. {_UPGRADE}",
                [*(loss.position for loss in losses), position],
                [f"Likely cause: {_FAULT.describe()}."],
                [subject("pod", eviction.name)],
            )
            yield self.finding(subject("podgroup", name), judgement, losses[0].at, eviction.occurred_at)

    def missed(self, name: str, chance: Chance, lasted: bool, doubt: str | None) -> Judgement:
        first = chance.evictions[0]
        details = _ranking(chance)
        remedy = "Report it to Volcano with this log; restarting the scheduler may clear it."
        is_known_fault = lasted and first.action == "preempt" and self._may_lose_preemptors()
        if lasted:
            self._misses[name, self.held_since(name)] = chance, is_known_fault
        if is_known_fault:
            is_likely = self.scene.release.is_known or name in self._losses
            lead = "Likely cause" if is_likely else "Likely cause, if your release predates the fix"
            details.append(f"{lead}: {_FAULT.describe()}.")
            remedy = _UPGRADE
        return Judgement(
            "suspected" if doubt else "defect",
            f"PodGroup {job_name_of(name)} waits, though the config lets it {first.action} {_victims(chance)}.",
            doubt or remedy,
            self.evidence(name, chance),
            details,
            [subject("pod", eviction.name) for eviction in chance.evictions],
        )

    def _may_lose_preemptors(self) -> bool:
        queues = {group.queue for group in self.cluster.groups.values() if group.phase != "Pending"}
        return len(queues) > 1 and not self.scene.last_cycle and _FAULT.may_affect(self.scene.release)

    def final_judgement(self, interval: Interval, judgement: Judgement) -> Judgement:
        """Adds how long it was passed over, which is known only once the interval is over."""
        if judgement.verdict == "policy":
            return judgement
        chance, is_known_fault = self._misses[interval.name, interval.since]
        until = self.cluster.now if interval.until is None else interval.until
        losses = [loss.position for loss in self._losses.get(interval.name, ()) if interval.since <= loss.at <= until]
        trace = [f"The scheduler's log shows it skipped that way in {counted(len(losses), 'cycle')}."] if losses else []
        return judgement._replace(
            summary=f"PodGroup {job_name_of(interval.name)} could have {_verb(chance)}"
            f" {self._delay(interval.name, interval.since, until)}, by evicting {_victims(chance)}.",
            details=(*judgement.details, *(trace if is_known_fault else ())),
            evidence=(*judgement.evidence, *losses),
        )

    def _delay(self, name: str, since: Instant, until: Instant) -> str:
        evictions = self._evictions.get(name, ())
        served_at = next((at for at in evictions if since <= at <= until + self.scene.grace), None)
        cycles = max((_cycles_lost(opened, since, until, served_at) for opened in self._cycles.values()), default=0)
        length = format_duration((served_at or until) - since)
        if cycles > 1:
            count = f"{_NUMBERS[cycles] if cycles < len(_NUMBERS) else f'{cycles:,}'} cycles"
            return f"{count} earlier than it did ({length})" if served_at else f"in any of {count} ({length})"
        return f"{length} earlier than it did" if served_at else f"at any time in {length}"

    def refused(self, name: str, chance: Chance) -> Judgement:
        victims = [eviction.name for eviction in chance.evictions]
        return Judgement(
            "policy",
            f"PodGroup {job_name_of(name)} waited, but could have {_verb(chance)} {_victims(chance)}."
            f" {self._obstacle(chance)}",
            self.remedy(name, chance),
            self.evidence(name, chance),
            _ranking(chance),
            [subject("pod", victim) for victim in victims],
        )

    def _obstacle(self, chance: Chance) -> str:
        action = chance.evictions[0].action
        if action not in self.scene.policy.actions:
            return f"The {'' if self.scene.knows_config else 'default '}config has no {action} action."
        return self.gate_sentence(_telling_refusal(chance))

    def usual_cure(self, name: str, chance: Chance) -> str:
        action, refusal = chance.evictions[0].action, _telling_refusal(chance)
        cures = [] if action in self.scene.policy.actions else [f"add {action} to the config's actions"]
        if refusal.action == "enqueue":
            cures.append(f"set enableJobEnqueued: false on the {refusal.reason.gate} plugin")
        elif isinstance(refusal.reason, r.NoVictims):
            # A vote that the rerun kept is not what stood in the way, and it protects other pods.
            switch, free = victim_switch(action), free_to_evict(self.scene.policy)
            kept = {option.name for option in free.tiers[0] if option.enables(switch)}
            if vetoers := [plugin for plugin in refusal.reason.vetoed if plugin and plugin not in kept]:
                cures.append(f"set {switch}: false on {listed(vetoers)}")
        return listed(cures) or "put the priority plugin, conformance and the queue plugin in the first tier"

    def release_doubt(self, name: str) -> str | None:
        return None if name in self._losses else super().release_doubt(name)


def _ranking(chance: Chance) -> list[str]:
    first = chance.evictions[0]
    if first.reason is None:
        return []
    sides = {"victim": first.reason.victim, "beneficiary": first.reason.beneficiary}
    named = {side: each.model_copy(update={"group": job_name_of(each.group)}) for side, each in sides.items()}
    return [describe_ranking(first.action, first.reason.model_copy(update=named))]


def _verb(chance: Chance) -> str:
    return "reclaimed" if is_reclaim(chance.evictions[0].action) else "preempted"


def _victims(chance: Chance) -> str:
    return some_of([f"{eviction.name} on {eviction.node}" for eviction in chance.evictions])


def _telling_refusal(chance: Chance) -> r.Refusal:
    action = chance.evictions[0].action
    return next((refusal for refusal in chance.refusals if refusal.action == action), chance.refusals[0])


def _cycles_lost(opened: Sequence[Instant], since: Instant, until: Instant, served_at: Instant | None) -> int:
    """Those that began while the chance stood, except the one that took it."""
    end = bisect_left(opened, until)
    return (end if served_at is None else min(end, bisect_left(opened, served_at) - 1)) - bisect_left(opened, since)
