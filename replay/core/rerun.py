"""A cluster together with the scheduler to run on it. `Replayer` and its `Sandbox` are the two kinds."""

from typing import TYPE_CHECKING

from lahar.domain.behaviour import Behaviour
from lahar.domain.cluster import Cluster
from lahar.domain.instants import Instant
from lahar.domain.policy import Policy
from lahar.domain.scope import Scope
from lahar.replay.core.releases import Release

if TYPE_CHECKING:
    from lahar.scheduler import Cycle, Plugins, Scheduler


class Rerunnable:
    """No other code constructs a scheduler for analysis, so every command runs the same one."""

    cluster: Cluster
    now: Instant
    policy: Policy
    scope: Scope
    release: Release
    behaviour: Behaviour
    knows_config: bool

    _built_for: tuple[Cluster, Policy, Scope] | None = None
    _schedulers: "dict[Behaviour, Scheduler]"

    @property
    def plugins(self) -> "Plugins":
        """The installed ones that the config names."""
        # This loads numpy, which takes longer than most logs take to list their evictions.
        from lahar.extensions import plugins_for

        return plugins_for(self.policy)

    @property
    def scheduler(self) -> "Scheduler":
        return self.scheduler_as(self.behaviour)

    def scheduler_as(self, behaviour: Behaviour) -> "Scheduler":
        """It is kept between calls, and reads only what has changed."""
        cluster, policy, scope = self._built_for or (None, None, None)
        if not (cluster is self.cluster and (policy, scope) == (self.policy, self.scope)):
            for scheduler in self._schedulers.values() if self._built_for else ():
                scheduler.close()
            self._schedulers, self._built_for = {}, (self.cluster, self.policy, self.scope)
        if behaviour not in self._schedulers:
            self._schedulers[behaviour] = self.new_scheduler(behaviour)
        return self._schedulers[behaviour]

    def new_scheduler(self, behaviour: Behaviour | None = None) -> "Scheduler":
        """For a caller that alternates between configs, and keeps a scheduler for each."""
        from lahar.scheduler import Scheduler

        return Scheduler(self.cluster, self.scope, self.plugins, behaviour or self.behaviour)

    def other_behaviours(self) -> list[Behaviour]:
        """Those of the other releases that the evidence allows."""
        return [each for each in self.release.behaviours() if each.flags != self.behaviour.flags]

    def preview(self, policy: Policy | None = None, now: Instant | None = None) -> "Cycle":
        """What one cycle would decide. Nothing changes."""
        return self.scheduler.preview(policy or self.policy, now or self.now)
