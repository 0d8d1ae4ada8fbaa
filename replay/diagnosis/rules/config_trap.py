"""The config holds a slip, or can never do what the cluster's objects ask.

Quiet for the default that is assumed when there is no config, and for queues of which none waits for another's share.
"""

from collections.abc import Iterator

from lahar.domain.events.base import Event
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.identity import subject
from lahar.domain.instants import Instant
from lahar.domain.policy import Policy
from lahar.projections.totals import Touched
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.config_requirements import ConfigRequirements
from lahar.replay.diagnosis.findings import Finding, Judgement, Need
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.diagnosis.traps import Trap, slips, unmet
from lahar.scheduler import Plugin, Plugins


class ConfigTrap(Rule):
    name = "config-trap"
    rank = 160
    purpose = "The config has a misspelt or misplaced setting, lacks `allocate`, or cannot do what jobs and queues ask"
    requires = (needs.CONFIG,)
    verdicts = ("defect", "suspected", "policy")
    fix = "Edit the setting named"
    hears = (PolicyChanged, *ConfigRequirements.hears)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self.requirements = ConfigRequirements(scene)
        self._in_force: PolicyChanged | None = None
        self._past: dict[str, Finding] = {}

    def hear(self, event: Event, position: int) -> None:
        if isinstance(event, PolicyChanged):
            if self._in_force and event.occurred_at > self._in_force.occurred_at:
                self._past = self._with_present(event.occurred_at, ongoing=False)
            self._in_force = event
        else:
            self.requirements.hear(event, position)

    def review(self, touched: Touched, until: Instant) -> None:
        self.requirements.review(touched, until)

    def findings(self, now: Instant) -> Iterator[Finding]:
        return iter(self._with_present(now, ongoing=True).values())

    def _with_present(self, until: Instant, ongoing: bool) -> dict[str, Finding]:
        found = dict(self._past)
        if (config := self._in_force) and config.basis != "assumed":
            for trap in self.traps(config.policy):
                evidence = [self.cluster.config.position, trap.position]
                judgement = Judgement(trap.verdict, trap.summary, trap.remedy, evidence)
                since = found[trap.summary].since if trap.summary in found else config.occurred_at
                found[trap.summary] = self.finding(subject("policy", config.name), judgement, since, until, 1, ongoing)
        return found

    def traps(self, policy: Policy) -> Iterator[Trap]:
        own_cycle = self.scene.last_cycle
        # A plugin that Lahar's scheduler ran with need not be installed where its log is read.
        installed: Plugins = {
            **dict.fromkeys(own_cycle.extensions if own_cycle else (), Plugin),
            **self.scene.replayer.plugins,
        }
        yield from slips(policy, installed, self.scene.release)
        yield from unmet(policy, installed, self.requirements)

    def lacks(self) -> Need | None:
        return None if self._in_force else needs.CONFIG
