"""Does an answer depend on the release? Rerun as the others, and then with one flag changed to find out why."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from lahar.domain.behaviour import FLAGS, OWN_BEHAVIOUR, Behaviour
from lahar.domain.vgpu import is_shared_gpu
from lahar.replay.core.rerun import Rerunnable

if TYPE_CHECKING:
    from lahar.scheduler import Cycle

_MOST_PODS = 5000
"""In a larger cluster, only the oldest of the other releases is tried."""
_KEEPING_DEVICES = Behaviour(devices_not_freed=True)


class ReleaseDifference(NamedTuple):
    other: Behaviour
    """One that answers otherwise."""
    flag: str | None
    """The flag whose change alone is enough. None when it takes several."""

    def describe(self) -> str:
        if self.flag:
            return FLAGS[self.flag].describe()
        return f"{f'Volcano {self.other.release}' if self.other.release else 'Lahar'} decides otherwise here."


def find_difference(
    behaviour: Behaviour, others: Iterable[Behaviour], differs: Callable[[Behaviour], bool]
) -> ReleaseDifference | None:
    other = next(filter(differs, others), None)
    if other is None:
        return None
    flags = (name for name in FLAGS if (name in behaviour.flags) != (name in other.flags))
    return ReleaseDifference(other, next((name for name in flags if differs(behaviour.toggled(name))), None))


class ReleaseReruns:
    """For a cluster that stands still. Each rerun serves all of its jobs."""

    def __init__(self, view: Rerunnable) -> None:
        self._view = view

    def dissenting(self, group: str) -> list[Behaviour]:
        """The other releases that the evidence allows, in which the group starts or waits otherwise."""
        return [each for each in self._others if self._answer(each, group) != self._answer(self._view.behaviour, group)]

    def why_it_may_wait(self, group: str) -> ReleaseDifference | None:
        """For a group that the rerun serves: what would hold it back in another release that the evidence allows."""
        return self._holding_back(group, self._others)

    def fault_of_newest(self, group: str) -> "tuple[ReleaseDifference, Cycle] | None":
        """For a group that Lahar would serve, when the release is unknown: how the newest one refuses it."""
        found = None if self._view.release.is_known else self._holding_back(group, self._releases[:1])
        is_current = found and found.flag and not FLAGS[found.flag].before
        return (found, self._view.preview(behaviour=found.other)) if found and is_current else None

    def why_it_waits(self, group: str) -> ReleaseDifference | None:
        """The fault or the old behaviour of the release without which the group would be served."""
        behaviour = self._view.behaviour
        if not behaviour.flags or (behaviour == _KEEPING_DEVICES and not self._wants_devices):
            return None
        served = self._served(behaviour, group)
        return find_difference(behaviour, [OWN_BEHAVIOUR], lambda each: self._served(each, group) > served)

    @cached_property
    def _wants_devices(self) -> bool:
        pods = (task.spec for task in self._view.cluster.tasks.values() if task.spec and not task.node)
        return any(pod.resource_claims or any(map(is_shared_gpu, pod.request)) for pod in pods)

    @cached_property
    def _releases(self) -> list[Behaviour]:
        return self._view.other_behaviours()

    @property
    def _others(self) -> list[Behaviour]:
        return self._releases[-1:] if len(self._view.cluster.tasks) > _MOST_PODS else self._releases

    def _holding_back(self, group: str, others: list[Behaviour]) -> ReleaseDifference | None:
        view, pods = self._view, self._view.cluster.members(group)

        def evicting_for_it(cycle: "Cycle") -> Iterator[str]:
            return (each.action for each in cycle.evictions if each.beneficiary in pods)

        def serves_less(behaviour: Behaviour) -> bool:
            # No later action takes back a bind, an admission or an eviction, so the cycle can often stop early.
            early = view.preview(behaviour=behaviour, until=until, explains=False)
            is_bound, is_pipelined, is_admitted = self._progress(early, group)
            is_served = (is_bound, is_pipelined and any(evicting_for_it(early)), is_admitted) >= served
            return not is_served and self._served(behaviour, group) < served

        if not others:
            return None
        served = self._served(view.behaviour, group)
        until = "allocate" if served[0] else next(evicting_for_it(view.preview()), "allocate")
        return find_difference(view.behaviour, others, serves_less)

    def _served(self, behaviour: Behaviour, group: str) -> tuple[bool, bool, bool]:
        """The reasons of the view's own cycle are needed anyway, and those of no other."""
        return self._progress(
            self._view.preview(behaviour=behaviour, explains=behaviour == self._view.behaviour), group
        )

    def _progress(self, cycle: "Cycle", group: str) -> tuple[bool, bool, bool]:
        """Whether it is bound, pipelined and admitted. More is better."""
        pods = self._view.cluster.members(group)
        # The view keeps the cycle alive, so no other can have that id.
        admitted = self._view.once(("admitted", id(cycle)), lambda: set(cycle.admitted))
        return any(pod in cycle.binds for pod in pods), any(pod in cycle.pipelined for pod in pods), group in admitted

    def _answer(self, behaviour: Behaviour, group: str) -> Hashable:
        cycle = self._view.preview(behaviour=behaviour)
        refusals = cycle.refusals.get(group, ())
        return self._progress(cycle, group), refusals[0].reason.cause_code if refusals else None
