"""One of Volcano's cycles, set against ours on the same cluster."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from lahar.domain import reasons as r
from lahar.domain.aggregates.task import Task
from lahar.domain.events.base import Entry
from lahar.domain.events.task import TaskBound
from lahar.domain.gangs import is_ready
from lahar.domain.identity import bare_name
from lahar.domain.instants import Instant
from lahar.domain.units import some_of
from lahar.domain.wording import summarise
from lahar.replay.core.rerun import Rerunnable
from lahar.replay.evictions.listing import Eviction
from lahar.scheduler import Cycle
from lahar.scheduler.tiers import Evicting

_MOST_PASSES = 3
_MOST_BENEFICIARIES = 4
_REORDERED_WITHIN = 64
_OLD_RECLAIM = ("reclaim-ignores-idle",)


class Objection(NamedTuple):
    text: str
    """What our scheduler would have done, as a clause that starts with "would"."""
    suspects: tuple[str, ...] = ()
    """The release differences that would have this very effect."""


class Comparison:
    """It applies the recorded binds to the cluster, so that a tie broken otherwise does not spoil what follows."""

    def __init__(self, view: Rerunnable, now: Instant) -> None:
        self._cluster, self._scheduler, self._policy, self._now = view.cluster, view.scheduler, view.policy, now
        self._cycles: list[Cycle] = []
        self._recorded: dict[str, str | None] = {}
        self._pipelined: Mapping[str, str] = {}
        self._other_turns: tuple[str, ...] = ()

    def binds(self, recorded: list[Entry], pipelined: Mapping[str, str]) -> Iterator[tuple[Entry, Objection | None]]:
        """`pipelined` has the node of each pod that Volcano left waiting for room in the same cycle."""
        self._pipelined = pipelined
        self._recorded = {entry.event.name: _node(entry) for entry in recorded}
        # Where Volcano made a pod wait that we would bind at once, the rest of its cycle had that room to give away.
        is_deferring = not pipelined.keys().isdisjoint(self._decide().binds)
        self._other_turns = ("future-idle-first",) * is_deferring + ("queue-order", "turn-ends-early")
        left = {entry.event.name: entry for entry in recorded}
        for _ in range(_MOST_PASSES):
            ours = self._decide().binds
            shared = {pod: left.pop(pod) for pod in ours if pod in left}
            yield from self._nodes(shared, ours)
            if not (left and shared):
                break
        yield from [(entry, self._against_bind(entry)) for entry in left.values()]
        for entry in left.values():
            self._cluster.apply(entry.event)

    def eviction(self, eviction: Eviction) -> Objection | None:
        """Call it once the cycle's binds are in."""
        latest = self._decide()
        ours = (each for cycle in self._cycles for each in cycle.evictions)
        if any((each.name, each.action) == (eviction.pod, eviction.action) for each in ours):
            return None
        # When only the beneficiary's job is known, Volcano has the benefit of the doubt as to the pod.
        beneficiaries = eviction.beneficiaries[:_MOST_BENEFICIARIES] or ("",)
        objections = [
            self._against_pair(eviction, self._cluster.tasks.get(beneficiary), latest) for beneficiary in beneficiaries
        ]
        return min(objections, key=lambda each: (each is not None, not (each and each.suspects)))

    def _against_pair(self, eviction: Eviction, beneficiary: Task | None, latest: Cycle) -> Objection | None:
        action: Evicting = "reclaim" if eviction.action == "reclaim" else "preempt"
        audit = beneficiary and self._scheduler.audit(self._policy, self._now, action, beneficiary.name, eviction.pod)
        if not (beneficiary and audit):
            return Objection("would not have evicted it", _OLD_RECLAIM if action == "reclaim" else ())
        if not audit.allowed:
            return Objection("would not have allowed this victim")
        members = self._cluster.members(beneficiary.group or "")
        instead = [each for each in latest.evictions if each.beneficiary in members and each.action == action]
        if not instead:
            return self._against_evicting(latest, beneficiary, action)
        nodes = {each.node for each in instead}
        if (
            eviction.pod in audit.would_evict
            and eviction.node not in nodes
            and self._ties(beneficiary, eviction, nodes)
        ):
            return None
        others = some_of([f"{bare_name(each.name)} on {each.node}" for each in instead])
        if action == "preempt":
            return Objection(f"would have taken {others}", ("newer-job-first",) if eviction.node in nodes else ())
        if beneficiary.name not in latest.pipelined:
            return Objection(f"would have taken only {others}, for the job's minimum", ("reclaim-beyond-minimum",))
        return Objection(f"would have taken {others}", _OLD_RECLAIM)

    def _decide(self) -> Cycle:
        if not self._cycles or self._cycles[-1].read != self._cluster.position:
            self._cycles.append(self._scheduler.preview(self._policy, self._now))
        return self._cycles[-1]

    def _nodes(self, shared: dict[str, Entry], ours: dict[str, str]) -> Iterator[tuple[Entry, Objection | None]]:
        """A log has binds as the calls landed, not as they were decided, so any order that explains them will do."""
        waiting = dict(shared)
        is_same = len(shared) == len(ours) and all(_node(entry) == ours[pod] for pod, entry in shared.items())
        while waiting:
            nearby = islice(waiting.items(), _REORDERED_WITHIN)
            fitting = next((pod for pod, entry in nearby if is_same or _node(entry) in self._best_nodes(pod)), None)
            entry = waiting.pop(fitting or next(iter(waiting)))
            yield entry, None if fitting else self._against_node(entry)
            self._cluster.apply(entry.event)

    def _best_nodes(self, pod: str) -> list[str]:
        return self._scheduler.best_nodes(self._policy, self._now, pod)

    def _ties(self, beneficiary: Task, eviction: Eviction, ours: set[str]) -> bool:
        """Reclaim does not score nodes, so for it all are equal."""
        if eviction.action == "reclaim":
            return True
        scores = self._scheduler.scores(self._policy, self._now, beneficiary.name)
        return any(abs(scores.get(node, 0) - scores.get(eviction.node or "", 0)) < 1e-9 for node in ours)

    def _against_node(self, entry: Entry) -> Objection:
        best, spec = self._best_nodes(entry.event.name), self._cluster.tasks[entry.event.name].spec
        nodes = [known.spec for name in (_node(entry), *best) if (known := self._cluster.nodes.get(name or ""))]
        is_weighted = any(taint.effect == "PreferNoSchedule" for node in nodes for taint in node.taints)
        suspects = ["backfill-first-fit"] if spec and len(spec.request) < 2 else []
        suspects += ["score-weights"] if is_weighted or (spec and spec.constraints.preferred_nodes) else []
        if fillers := {pod for pod, node in self._recorded.items() if node in best}:
            is_unshared = not fillers <= {pod for cycle in self._cycles for pod in cycle.binds}
            suspects += [*(self._other_turns if is_unshared else ()), "placed-twice"]
        suspects += self._other_turns if set(best) & set(self._pipelined.values()) else ()
        return Objection(f"would have preferred {some_of(best)}" if best else "would find no room", tuple(suspects))

    def _against_bind(self, entry: Entry) -> Objection:
        cycle, task = self._cycles[-1], self._cluster.tasks[entry.event.name]
        refusal = cycle.pod_refusals.get(task.name) or next(iter(cycle.refusals.get(task.group or "", ())), None)
        if rivals := [bare_name(pod) for pod in (*cycle.binds, *cycle.pipelined) if pod not in self._recorded]:
            return Objection(f"would have served {some_of(rivals)} first", self._other_turns)
        if refusal is None:
            return Objection("would not have bound it")
        suspects = ("queue-state-ignored",) if isinstance(refusal.reason, r.QueueNotOpen) else ()
        return Objection(f"would not have bound it: {summarise(refusal.reason)}", suspects)

    def _against_evicting(self, cycle: Cycle, beneficiary: Task, action: Evicting) -> Objection:
        """Our scheduler evicts nobody for this job by this action."""
        members, group = self._cluster.members(beneficiary.group or ""), self._cluster.groups[beneficiary.group or ""]
        opening, is_reclaim = f"would not {action} for {bare_name(beneficiary.name)}", action == "reclaim"
        served = {*cycle.binds, *cycle.pipelined}
        placed = sum(is_ready(task) or name in served for name, task in members.items())
        if is_reclaim and beneficiary.name not in served and group.spec and placed >= group.spec.min_member:
            return Objection(f"{opening}, whose job has its minimum without it", ("reclaim-beyond-minimum",))
        if any(each.beneficiary == beneficiary.name for each in cycle.evictions):
            return Objection(f"{opening}, but {'preempt' if is_reclaim else 'reclaim'}")
        if beneficiary.name in served:
            return Objection(
                f"{opening}, which has room without it", _OLD_RECLAIM if is_reclaim else ("evictions-kept",)
            )
        reasons = [refusal.reason for refusal in cycle.refusals.get(group.name, ()) if refusal.action == action]
        reason = next((each for each in reasons if isinstance(each, r.GangIncomplete)), next(iter(reasons), None))
        return Objection(f"{opening}: {summarise(reason)}", _suspects(reason, action)) if reason else Objection(opening)


def _suspects(reason: r.Reason, action: Evicting) -> tuple[str, ...]:
    match reason, action:
        case r.GangIncomplete(), "reclaim":
            return ("reclaim-beyond-minimum",)
        case r.NoVictims(), "reclaim":
            return _OLD_RECLAIM
        case r.MayNotEvict(because="nominated"), _:
            return ("preempt-repeats",)
        case r.NoVictims(still_refused=count), "preempt" if count:
            return ("preempt-queue-test",)
    return ()


def _node(entry: Entry) -> str | None:
    return entry.event.node if isinstance(entry.event, TaskBound) else None
