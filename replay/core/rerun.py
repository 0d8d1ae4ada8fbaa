"""A cluster together with the scheduler to run on it. `Replayer` and its `Sandbox` are the two kinds."""

from collections.abc import Callable, Hashable
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar, cast

from lahar.domain.behaviour import OWN_BEHAVIOUR, Behaviour
from lahar.domain.cluster import Cluster
from lahar.domain.instants import Instant
from lahar.domain.policy import Policy
from lahar.domain.scope import Scope
from lahar.domain.shares import Shares, shares
from lahar.replay.core.releases import Release

if TYPE_CHECKING:
    from lahar.scheduler import Cycle, Plugins, Scheduler

_T = TypeVar("_T")
_LARGE = 3000
_LONG_BACKLOG = 300


class Rerunnable:
    """No other code constructs a scheduler for analysis, so every command runs the same one."""

    cluster: Cluster
    now: Instant
    policy: Policy
    scope: Scope
    release: Release
    behaviour: Behaviour
    knows_config: bool

    _built_for: "tuple[Cluster, Scope, Plugins] | None" = None
    _schedulers: "dict[Behaviour, Scheduler]"
    _plugins_of: "tuple[Policy | None, Plugins]" = None, {}
    _known_for: tuple[object, ...] = ()
    _known: dict[Hashable, Any]

    def once(self, key: Hashable, work: Callable[[], _T]) -> _T:
        """Share a result among all who ask while the cluster and its settings stand still."""
        state = (self.cluster.position, self.policy, self.scope, self.behaviour, self.release, self.knows_config)
        if not (self._known_for and self._known_for[0] is self.cluster and self._known_for[1] == state):
            self._known_for, self._known = (self.cluster, state), {}
        if key not in self._known:
            self._known[key] = work()
        return cast(_T, self._known[key])

    @property
    def size(self) -> int:
        """Pods and nodes, which the cost of a cycle follows."""
        return len(self.cluster.tasks) + len(self.cluster.nodes) + 1

    @property
    def is_large(self) -> bool:
        """Whether a few dozen cycles take longer than a reader wants to wait."""
        return self.size > _LARGE

    @property
    def has_long_backlog(self) -> bool:
        """Whether a search for a remedy would take minutes, since every waiting job has its turn in each trial."""

        def count() -> int:
            groups, tasks = self.cluster.groups.values(), self.cluster.tasks.values()
            admitted = {task.group for task in tasks if task.phase == "Pending" and task.bound_at is None}
            return len(admitted.union(group.name for group in groups if group.phase == "Pending") - {None})

        return self.is_large and self.once("backlog", count) > _LONG_BACKLOG

    @property
    def shares(self) -> Shares:
        return self.once("shares", lambda: shares(self.cluster, self.policy, self.behaviour))

    @property
    def plugins(self) -> "Plugins":
        """The installed ones that the config names."""
        # This loads numpy, which takes longer than most logs take to list their evictions.
        from lahar.extensions import plugins_for

        if self._plugins_of[0] is not self.policy:
            self._plugins_of = self.policy, plugins_for(self.policy)
        return self._plugins_of[1]

    @property
    def scheduler(self) -> "Scheduler":
        return self.scheduler_as(self.behaviour)

    def scheduler_as(self, behaviour: Behaviour) -> "Scheduler":
        """It is kept between calls, and reads only what has changed."""
        cluster, *settings = self._built_for or (None,)
        if not (cluster is self.cluster and settings == [self.scope, self.plugins]):
            for scheduler in self._schedulers.values() if self._built_for else ():
                scheduler.close()
            self._schedulers, self._built_for = {}, (self.cluster, self.scope, self.plugins)
        if behaviour not in self._schedulers:
            self._schedulers[behaviour] = self._new_scheduler(behaviour)
        return self._schedulers[behaviour]

    def _new_scheduler(self, behaviour: Behaviour) -> "Scheduler":
        from lahar.scheduler import Scheduler

        return Scheduler(self.cluster, self.scope, self.plugins, behaviour)

    def other_behaviours(self) -> list[Behaviour]:
        """Those of the other releases that the evidence allows."""
        return [each for each in self.release.behaviours() if each.flags != self.behaviour.flags]

    def preview(
        self,
        policy: Policy | None = None,
        now: Instant | None = None,
        behaviour: Behaviour | None = None,
        until: str | None = None,
        explains: bool = True,
    ) -> "Cycle":
        """What one cycle would decide, or its actions up to one. Nothing changes, and asking again runs no other."""
        policy, now, behaviour = policy or self.policy, now or self.now, behaviour or self.behaviour
        key = "cycle", None if policy is self.policy else policy.model_dump_json(), now, behaviour, until, explains
        return self.once(key, lambda: self._preview(policy, now, behaviour, until, explains))

    def _preview(
        self, policy: Policy, now: Instant, behaviour: Behaviour, until: str | None, explains: bool
    ) -> "Cycle":
        if behaviour in (self.behaviour, OWN_BEHAVIOUR) or behaviour in self.other_behaviours():
            return self.scheduler_as(behaviour).preview(policy, now, until=until, explains=explains)
        with closing(self._new_scheduler(behaviour)) as scheduler:
            return scheduler.preview(policy, now, until=until, explains=explains)
