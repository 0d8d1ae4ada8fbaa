"""The config holds a slip, or can never do what the cluster's objects ask."""

from collections.abc import Iterator

from lahar.domain.events.base import Event
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.identity import subject
from lahar.domain.instants import Instant
from lahar.projections.totals import Touched
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.config_requirements import Asks
from lahar.replay.diagnosis.findings import Finding, Judgement, Need
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.diagnosis.traps import slips, unmet


class ConfigTrap(Rule):
    name = "config-trap"
    hears = (PolicyChanged, *Asks.hears)

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._asks = Asks(scene)
        self._in_force: PolicyChanged | None = None
        self._past: dict[str, Finding] = {}

    def hear(self, event: Event, position: int) -> None:
        if isinstance(event, PolicyChanged):
            if self._in_force and event.occurred_at > self._in_force.occurred_at:
                self._past = self._with_present(event.occurred_at, ongoing=False)
            self._in_force = event
        else:
            self._asks.hear(event, position)

    def review(self, touched: Touched, until: Instant) -> None:
        self._asks.review(touched, until)

    def findings(self, now: Instant) -> Iterator[Finding]:
        return iter(self._with_present(now, ongoing=True).values())

    def _with_present(self, until: Instant, ongoing: bool) -> dict[str, Finding]:
        found = dict(self._past)
        if (config := self._in_force) and config.basis != "assumed":
            extensions = self.scene.last_cycle.extensions if self.scene.last_cycle else ()
            asks = self._asks
            for trap in (*slips(config.policy, extensions), *unmet(config.policy, asks.first, asks.has_pods_to_spare)):
                judgement = Judgement(
                    "policy", trap.summary, trap.remedy, [self.cluster.config.position, trap.position]
                )
                since = found[trap.summary].since if trap.summary in found else config.occurred_at
                found[trap.summary] = self.finding(subject("policy", config.name), judgement, since, until, 1, ongoing)
        return found

    def lacks(self) -> Need | None:
        return None if self._in_force else needs.CONFIG
