"""Operators such as Kubeflow's, which create a job's pods only once its PodGroup is admitted."""

from collections.abc import Mapping, Sequence
from functools import partial

from lahar.domain.aggregates.podgroup import PodGroup
from lahar.domain.events.podgroup import PodGroupStatusWritten
from lahar.simulation.model.actions import Actions
from lahar.simulation.model.world import World
from lahar.simulation.workload import Apply, TimedAction


class Operators:
    def __init__(self, world: World, actions: Actions, pods: Mapping[str, Sequence[TimedAction]]) -> None:
        self._world, self._actions = world, actions
        self._uncreated = dict(pods)
        world.watch(PodGroupStatusWritten, self._on_group_status)

    def _on_group_status(self, event: PodGroupStatusWritten, group: PodGroup) -> None:
        if event.status.phase not in (None, "Pending"):
            for delay, order in self._uncreated.pop(group.uid, ()):
                if isinstance(order, Apply):
                    self._world.after(("operator", group.uid, order.name), delay, partial(self._create, group, order))

    def _create(self, group: PodGroup, order: Apply) -> None:
        if (current := self._world.cluster.groups.get(group.name)) and current.uid == group.uid:
            self._actions.apply(order)
