"""Running the scheduler on a copy of a cluster until a job starts or nothing more happens."""

from typing import NamedTuple

from lahar.domain.cluster import Cluster
from lahar.domain.events.decisions import EvictionDecided
from lahar.domain.events.task import TaskStarted
from lahar.domain.gangs import count_ready
from lahar.domain.outcomes import successes
from lahar.domain.reasons import Refusal
from lahar.replay.core.sandbox import Sandbox

_MOST_CYCLES = 5


class Goal(NamedTuple):
    """That a group reaches its minimum, or gains a pod if it has that already. With `pod`, that this pod is bound."""

    group: str
    pod: str | None = None
    is_admission: bool = False
    """Nothing is known of its pods, so being admitted is as far as it can be followed."""


class TrialResult(NamedTuple):
    starts: bool
    binds: dict[str, str]
    """Of the group's own pods."""
    evictions: list[EvictionDecided]
    """Those made for the group's pods."""
    refusals: tuple[Refusal, ...]
    """In the last cycle."""
    other_victims: tuple[str, ...] = ()
    """Pods that were evicted for other jobs meanwhile."""

    @property
    def victims(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(eviction.name for eviction in self.evictions))


def run_trial(sandbox: Sandbox, goal: Goal) -> TrialResult:
    """Whether the goal is reached if nothing arrives and only terminating or evicted pods end. Uses up the sandbox."""
    cluster = sandbox.cluster
    binds: dict[str, str] = {}
    evictions: list[EvictionDecided] = []
    others: dict[str, None] = {}
    for _ in range(_MOST_CYCLES):
        _supply_rivals(sandbox)
        cycle = sandbox.scheduler.decide(sandbox.policy, sandbox.now)
        members = cluster.members(goal.group)
        binds |= {pod: node for pod, node in cycle.binds.items() if pod in members}
        evictions += [eviction for eviction in cycle.evictions if eviction.beneficiary in members]
        others |= {eviction.name: None for eviction in cycle.evictions if eviction.beneficiary not in members}
        sandbox.apply([*cycle.events, *successes(cycle.events, cycle.read, sandbox.now)])
        if _is_reached(cluster, goal, binds):
            return TrialResult(True, binds, evictions, (), tuple(others))
        for pod in cycle.binds:
            sandbox.write(TaskStarted, cluster.tasks[pod])
        if not (sandbox.finish_terminations() or cycle.binds or cycle.admitted or cycle.ungated):
            break
    return TrialResult(False, binds, evictions, tuple(cycle.refusals.get(goal.group, ())), tuple(others))


def _supply_rivals(sandbox: Sandbox) -> None:
    """Jobs that this cycle admits get their pods at once, as the goal's has, or they would never compete with it."""
    cluster = sandbox.cluster
    if any(group.expected_phase == "Pending" and not cluster.members(name) for name, group in cluster.groups.items()):
        for name in sandbox.preview().admitted:
            sandbox.supply_pods(name)


def _is_reached(cluster: Cluster, goal: Goal, binds: dict[str, str]) -> bool:
    if goal.pod:
        return goal.pod in binds
    group = cluster.groups.get(goal.group)
    if goal.is_admission:
        return bool(group and group.expected_phase != "Pending")
    ready = count_ready(cluster.members(goal.group).values())
    return bool(binds) and ready >= (group.spec.min_member if group and group.spec else 1)
