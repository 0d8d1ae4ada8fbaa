"""One of Volcano's cycles, set against ours on the same cluster."""

from collections.abc import Iterator, Mapping
from itertools import islice

from lahar.domain import reasons as r
from lahar.domain.aggregates.task import Task
from lahar.domain.behaviour import OWN_BEHAVIOUR, Behaviour
from lahar.domain.events.base import Entry
from lahar.domain.events.task import TaskBound
from lahar.domain.identity import bare_name
from lahar.domain.instants import Instant
from lahar.domain.policy import is_reclaim
from lahar.domain.units import some_of
from lahar.domain.wording import summarise
from lahar.replay.core.release_reruns import ReleaseDifference, find_difference
from lahar.replay.core.rerun import Rerunnable
from lahar.replay.evictions.listing import Eviction
from lahar.scheduler import Cycle

_MOST_PASSES = 3
_MOST_BENEFICIARIES = 4
_REORDERED_WITHIN = 64


class CycleComparison:
    """It applies the recorded binds to the cluster, so that a tie broken otherwise does not spoil what follows."""

    def __init__(self, view: Rerunnable, now: Instant, behaviour: Behaviour | None = None) -> None:
        self._cluster, self._policy, self._now = view.cluster, view.policy, now
        self._behaviour = behaviour or view.behaviour
        self._scheduler = view.scheduler_as(self._behaviour)
        self._cycles: list[Cycle] = []
        self._recorded: set[str] = set()
        self._placed: dict[str, str] = {}
        self._to_pipeline: dict[str, str] = {}

    def binds(self, recorded: list[Entry], pipelined: Mapping[str, str]) -> Iterator[tuple[Entry, str | None]]:
        """Each with what our scheduler would have done instead, as a clause that starts with "would", or None.

        `pipelined` has the node of each pod that Volcano newly left waiting for room in the same cycle.
        """
        left = {entry.event.name: entry for entry in recorded}
        self._recorded = set(left)
        self._to_pipeline = {
            pod: node for pod, node in {**self._decide().pipelined, **pipelined}.items() if pod not in left
        }
        for _ in range(_MOST_PASSES):
            ours = self._decide().binds
            shared = {pod: left.pop(pod) for pod in ours if pod in left}
            yield from self._nodes(shared, ours)
            if not (left and shared):
                break
        yield from [(entry, self._against_bind(entry)) for entry in left.values()]
        for entry in left.values():
            self._cluster.apply(entry.event)

    def eviction(self, eviction: Eviction) -> str | None:
        """As for a bind. Call it once the cycle's binds are in."""
        latest = self._decide()
        ours = (each for cycle in self._cycles for each in cycle.evictions)
        if any((each.name, each.action) == (eviction.pod, eviction.action) for each in ours):
            return None
        # When only the beneficiary's job is known, Volcano has the benefit of the doubt as to the pod.
        pods = map(self._cluster.tasks.get, eviction.beneficiaries[:_MOST_BENEFICIARIES] or ("",))
        objections = [self._against_pair(eviction, beneficiary, latest) for beneficiary in pods]
        return objections[0] if all(objections) else None

    def _against_pair(self, eviction: Eviction, beneficiary: Task | None, latest: Cycle) -> str | None:
        action = eviction.action or "preempt"
        audit = beneficiary and self._scheduler.audit(self._policy, self._now, action, beneficiary.name, eviction.pod)
        if not (beneficiary and audit):
            return "would not have evicted it"
        if not audit.allowed:
            return "would not have allowed this victim"
        members = self._cluster.members(beneficiary.group or "")
        instead = [each for each in latest.evictions if each.beneficiary in members and each.action == action]
        if not instead:
            return self._against_evicting(latest, beneficiary, action)
        if action == "reclaim" and self._behaviour.reclaim_unordered and audit.would_evict:
            return None
        nodes = {each.node for each in instead}
        if (
            eviction.pod in audit.would_evict
            and eviction.node not in nodes
            and self._ties(beneficiary, eviction, nodes)
        ):
            return None
        return f"would have taken {some_of([f'{bare_name(each.name)} on {each.node}' for each in instead])}"

    def _decide(self) -> Cycle:
        if not self._cycles or self._cycles[-1].read != self._cluster.position:
            self._cycles.append(self._scheduler.preview(self._policy, self._now))
        return self._cycles[-1]

    def _nodes(self, shared: dict[str, Entry], ours: dict[str, str]) -> Iterator[tuple[Entry, str | None]]:
        """A log has binds as the calls landed, not as they were decided, so any order that explains them will do."""
        waiting = dict(shared)
        is_same = len(shared) == len(ours) and all(_node(entry) == ours[pod] for pod, entry in shared.items())
        while waiting:
            nearby = islice(waiting.items(), _REORDERED_WITHIN)
            fitting = next((pod for pod, entry in nearby if is_same or _node(entry) in self._best_nodes(pod)), None)
            if not fitting and self._pipeline_one():
                continue
            entry = waiting.pop(fitting or next(iter(waiting)))
            yield entry, None if fitting else self._against_node(entry)
            self._cluster.apply(entry.event)
            self._placed[entry.event.name] = _node(entry) or ""

    def _pipeline_one(self) -> bool:
        """A pod that was pipelined to its best node between two binds changed the scores for the second."""
        for pod, node in islice(self._to_pipeline.items(), _REORDERED_WITHIN):
            if node in self._best_nodes(pod):
                self._placed[pod] = self._to_pipeline.pop(pod)
                return True
        return False

    def _best_nodes(self, pod: str) -> list[str]:
        return self._scheduler.best_nodes(self._policy, self._now, pod, self._placed)

    def _ties(self, beneficiary: Task, eviction: Eviction, ours: set[str]) -> bool:
        """Reclaim does not score nodes, so for it all are equal."""
        if is_reclaim(eviction.action):
            return True
        scores = self._scheduler.scores(self._policy, self._now, beneficiary.name)
        return any(abs(scores.get(node, 0) - scores.get(eviction.node or "", 0)) < 1e-9 for node in ours)

    def _against_node(self, entry: Entry) -> str:
        best = self._best_nodes(entry.event.name)
        return f"would have preferred {some_of(best)}" if best else "would find no room"

    def _against_bind(self, entry: Entry) -> str:
        cycle, task = self._cycles[-1], self._cluster.tasks[entry.event.name]
        refusal = cycle.pod_refusals.get(task.name) or next(iter(cycle.refusals.get(task.group or "", ())), None)
        if rivals := [bare_name(pod) for pod in (*cycle.binds, *cycle.pipelined) if pod not in self._recorded]:
            return f"would have served {some_of(rivals)} first"
        return f"would not have bound it: {summarise(refusal.reason)}" if refusal else "would not have bound it"

    def _against_evicting(self, cycle: Cycle, beneficiary: Task, action: str) -> str:
        """Our scheduler evicts nobody for this job by this action."""
        opening = f"would not {action} for {bare_name(beneficiary.name)}"
        if other := next((each.action for each in cycle.evictions if each.beneficiary == beneficiary.name), None):
            return f"{opening}, but {other}"
        if beneficiary.name in cycle.binds or beneficiary.name in cycle.pipelined:
            return f"{opening}, which has room without it"
        refusals = cycle.refusals.get(beneficiary.group or "", ())
        reasons = [refusal.reason for refusal in refusals if refusal.action == action]
        reason = next((each for each in reasons if isinstance(each, r.GangIncomplete)), next(iter(reasons), None))
        return f"{opening}: {summarise(reason)}" if reason else opening


def eviction_difference(view: Rerunnable, now: Instant, eviction: Eviction) -> ReleaseDifference | None:
    """What makes the rerun agree with an eviction that Lahar itself would not make, or would in another release."""

    def agrees(behaviour: Behaviour) -> bool:
        return CycleComparison(view, now, behaviour).eviction(eviction) is None

    is_agreed = agrees(view.behaviour)
    others = [OWN_BEHAVIOUR] if is_agreed else view.other_behaviours()
    return find_difference(view.behaviour, others, lambda behaviour: agrees(behaviour) != is_agreed)


def _node(entry: Entry) -> str | None:
    return entry.event.node if isinstance(entry.event, TaskBound) else None
