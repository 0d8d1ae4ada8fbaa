"""A cluster together with the scheduler to run on it. `Replayer` and its `Sandbox` are the two kinds."""

from typing import TYPE_CHECKING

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
    knows_config: bool

    _scheduler: "Scheduler | None" = None
    _built_for: tuple[Cluster, Policy, Scope] | None = None

    @property
    def plugins(self) -> "Plugins":
        """The installed ones that the config names."""
        # This loads numpy, which takes longer than most logs take to list their evictions.
        from lahar.extensions import plugins_for

        return plugins_for(self.policy)

    @property
    def scheduler(self) -> "Scheduler":
        """It is kept between calls, and reads only what has changed."""
        cluster, policy, scope = self._built_for or (None, None, None)
        if not (self._scheduler and cluster is self.cluster and (policy, scope) == (self.policy, self.scope)):
            if self._scheduler:
                self._scheduler.close()
            self._scheduler, self._built_for = self.new_scheduler(), (self.cluster, self.policy, self.scope)
        return self._scheduler

    def new_scheduler(self) -> "Scheduler":
        """For a caller that alternates between configs, and keeps a scheduler for each."""
        from lahar.scheduler import Scheduler

        return Scheduler(self.cluster, self.scope, self.plugins)

    def preview(self, policy: Policy | None = None, now: Instant | None = None) -> "Cycle":
        """What one cycle would decide. Nothing changes."""
        return self.scheduler.preview(policy or self.policy, now or self.now)
