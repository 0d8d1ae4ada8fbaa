"""Hierarchical dominant resource fairness, over the tree that queues spell out in `volcano.sh/hierarchy`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from lahar.domain.entitlements import Amounts
from lahar.domain.resources import Resources, total
from lahar.scheduler.state import ClusterState
from lahar.scheduler.views import JobView, QueueView

Ranks: TypeAlias = list[tuple[bool, float]]
"""For each level on the way to a queue: whether it can use no more, and its share by weight."""


@dataclass(slots=True)
class _Branch:
    weight: float = 1
    held: Amounts = field(default_factory=dict)
    is_saturated: bool = False
    children: "dict[str | JobView, _Branch]" = field(default_factory=dict)


class DrfTree:
    def __init__(
        self,
        state: ClusterState,
        share: Callable[[Amounts], float],
        asked: Callable[[JobView], Resources],
        instead: Mapping[JobView, Resources],
    ) -> None:
        """`instead` has what some jobs would hold after an eviction."""
        self._share, self._root = share, _Branch()
        held = {job: instead.get(job, job.allocated) for _, job in sorted(state.jobs.items()) if job.is_schedulable}
        taken = total(held.values())
        for job, own in held.items():
            is_saturated = any(
                amount >= asked(job)[name] or taken[name] >= state.total.get(name, 0)
                for name, amount in own.items()
                if amount > 0
            )
            self._path(job.queue)[-1].children[job] = _Branch(1, own, is_saturated)
        self._add_up(self._root)

    def ranks(self, queue: QueueView) -> Ranks:
        return [(branch.is_saturated, self._share(branch.held) / branch.weight) for branch in self._path(queue)]

    def _path(self, queue: QueueView) -> list[_Branch]:
        path, weights = [self._root], dict(enumerate(queue.spec.hierarchy_weights))
        for level, name in enumerate(queue.spec.hierarchy[1:], 1):
            path.append(path[-1].children.setdefault(name, _Branch(max(weights.get(level, 1), 1))))
        return path

    def _add_up(self, branch: _Branch) -> None:
        """A child that could use more counts only as far as the smallest such child has come."""
        for child in branch.children.values():
            if child.children:
                self._add_up(child)
        shares = [(child, share) for child in branch.children.values() if (share := self._share(child.held))]
        least = min([1, *(share for child, share in shares if not child.is_saturated)])
        branch.is_saturated = all(child.is_saturated for child in branch.children.values())
        held: dict[str, float] = {}
        for child, share in shares:
            for name, amount in child.held.items():
                held[name] = held.get(name, 0) + amount * (1 if child.is_saturated else least / share)
        branch.held = held


def compare_ranks(left: Ranks, right: Ranks) -> int:
    """Only as deep as both go."""
    return next((1 if one > other else -1 for one, other in zip(left, right, strict=False) if one != other), 0)
