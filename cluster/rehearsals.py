"""Once a bind has been refused, a gang is bound only after every one of its binds has passed as a dry run.

That doubles the calls, so a cluster that refuses nothing is spared it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from lahar.cluster.api import ApiError
from lahar.cluster.clock import monotonic
from lahar.cluster.pod_writes import Bind
from lahar.cluster.resources import PODS
from lahar.cluster.throttle import Throttled
from lahar.cluster.writes import Write
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.identity import bare_name

_WARY_SECONDS = 3600


@dataclass(frozen=True)
class DryRunBind(Write):
    verb, resource, lane = "bind-dry-run", PODS, "placement"

    bind: Bind
    passed: set[str] = field(compare=False)

    def send(self, api: Throttled) -> int:
        metadata, target = {"name": bare_name(self.name), "uid": self.uid}, {"kind": "Node", "name": self.bind.node}
        try:
            api.call("POST", f"{self.path}/binding?dryRun=All", {"metadata": metadata, "target": target})
        except ApiError as error:
            # The pod has gone or has a node, and the bind itself deals with both.
            if error.code not in (404, 409):
                raise
        return 0

    def outcome(self, aggregate: Any, actor: str) -> list[Event]:
        self.passed.add(self.name)
        return []

    def failure(self, error: ApiError, actor: str) -> list[Event]:
        return self.bind.failure(error, actor)


class Rehearsals:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._wary_until = cluster, 0.0
        self._gangs: dict[str, tuple[dict[str, int], set[str]]] = {}
        """For each, the position of every pod's decision, and the pods that have passed."""

    def note_refusal(self) -> None:
        self._wary_until = monotonic() + _WARY_SECONDS

    def begin(self, pods: Iterable[str]) -> None:
        """For binds that have just been decided."""
        decided: dict[str, dict[str, int]] = {}
        for task in map(self._cluster.tasks.__getitem__, pods):
            if task.group and task.binding:
                decided.setdefault(task.group, {})[task.name] = task.binding.position
        for name, positions in decided.items():
            group = self._cluster.groups.get(name)
            if name in self._gangs:
                self._gangs[name][0].update(positions)
            elif group and len(positions) > 1 and (group.was_rolled_back or monotonic() < self._wary_until):
                self._gangs[name] = positions, set()

    def step(self, task: Task, bind: Bind) -> Write | None:
        """What to send for it now."""
        positions, passed = self._gangs.get(task.group or "") or ({}, set())
        if task.name not in positions:
            return bind
        return None if task.name in passed else DryRunBind(bind.name, bind.uid, bind.position, bind, passed)

    def conclude(self) -> Iterator[tuple[list[str], bool]]:
        """For each gang whose dry runs have ended: the pods that still have their decision, and whether all do."""
        for name, (positions, passed) in list(self._gangs.items()):
            tasks = filter(None, map(self._cluster.tasks.get, positions))
            left = [task.name for task in tasks if task.binding and task.binding.position == positions[task.name]]
            if passed.issuperset(left):
                del self._gangs[name]
                yield left, len(left) == len(positions)
