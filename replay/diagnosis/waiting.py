"""What the rules for missed preemption and for pending jobs share: judging a chance that was not taken."""

from collections.abc import Collection, Iterable, Mapping
from typing import ClassVar

from lahar.domain import reasons as r
from lahar.domain.identity import Kind
from lahar.domain.instants import Instant
from lahar.domain.units import capitalised, listed
from lahar.projections.totals import Touched
from lahar.replay.causes.obstacles import Obstacles
from lahar.replay.causes.wording import describe_with_figures
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.release_reruns import ReleaseReruns
from lahar.replay.core.sufficiency import Sufficiency, waived_features
from lahar.replay.diagnosis import needs
from lahar.replay.diagnosis.findings import Judgement, Need
from lahar.replay.diagnosis.reruns import Chance, Reruns
from lahar.replay.diagnosis.rule import StateRule
from lahar.replay.diagnosis.scene import Scene
from lahar.replay.remedies import ChangeKind, find_remedies, known_remedy
from lahar.replay.remedies.trials import Goal

_MOST_SEARCHES = 4
"""A search costs many cycles. Later findings of the same moment share the remedies that were found."""


class WaitingRule(StateRule):
    kind = "podgroup"
    requires = (needs.snapshot_of("queue"), needs.CONFIG)
    cures: ClassVar[Collection[ChangeKind]]
    evicts: ClassVar[bool]

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._reruns = scene.shared(Reruns)
        self._runs = 0
        self._chances: Mapping[str, Chance] = {}
        self._revised: list[str] = []
        self._obstacles = Obstacles(scene.replayer)
        self._searches = self._searched_at = 0
        self._explained: dict[str, Judgement] = {}

    def missed(self, name: str, chance: Chance, lasted: bool, doubt: str | None) -> Judgement | None:
        """The config in force allowed it."""
        raise NotImplementedError

    def refused(self, name: str, chance: Chance) -> Judgement:
        """The config in force forbade it."""
        raise NotImplementedError

    def release_doubt(self, name: str) -> str | None:
        """Why another release that the evidence allows would have missed this chance too."""
        difference = ReleaseReruns(self.scene.replayer).why_it_may_wait(name)
        return difference and f"{difference.describe()} Give the release with --volcano-version to settle it."

    def review(self, touched: Touched, until: Instant) -> None:
        self._reruns.catch_up(touched, until, at_once=self.is_due(until))
        if self._runs != self._reruns.runs:
            before, self._runs = self._chances, self._reruns.runs
            self._chances = self._reruns.eviction_chances if self.evicts else self._reruns.idle_chances
            self._obstacles = Obstacles(self.scene.replayer)
            self._revised = [*before, *self._chances]
            for name in before.keys() & self._chances.keys():
                if bool(before[name].refusals) != bool(self._chances[name].refusals):
                    self.end(name)
        super().review(touched, until)
        self._revised = []

    def affected(self, touched: Touched) -> Iterable[str]:
        return self._revised

    def holds(self, name: str) -> bool:
        return name in self._chances

    def began_at(self) -> Instant:
        return self._reruns.valid_since

    def ended_at(self) -> Instant:
        return self._reruns.lapsed_at if self._revised else self.cluster.now

    def judge(self, name: str, lasted: bool) -> Judgement | None:
        chance = self._chances[name]
        if not self.scene.is_waiting(name):
            return None
        assumed = [each.text for each in self.assumptions(chance) if each.code != "config-assumed"]
        if not chance.refusals:
            judgement = self.missed(name, chance, lasted, self._doubt(name, chance, lasted))
            return judgement and judgement._replace(details=(*judgement.details, *assumed))
        if name in self._explained:
            return self._explained[name]
        judgement = self.refused(name, chance)
        assumed += [] if self.scene.knows_config else [needs.ASSUMED_CONFIG]
        judgement = judgement._replace(details=(*judgement.details, *assumed))
        if self.name not in (self.scene.put_off or ()):
            self._explained[name] = judgement
        return judgement

    def _doubt(self, name: str, chance: Chance, lasted: bool) -> str | None:
        """Why this may be no fault, and what would settle it."""
        if lasted:
            return self.unseen_obstacle(chance) or self._unseen_history(name, chance)
        if obstacle := self.unseen_obstacle(chance):
            return f"The scheduler may be about to act, so read the group again. {obstacle}"
        return "The scheduler may be about to act. Read the group again: if it still waits, this is a fault."

    def assumptions(self, chance: Chance) -> list[Assumption]:
        """About the config and the job's pods. Those about other objects depend on the history: see `Scene`."""
        replayer = self.scene.replayer
        pods = [self.cluster.tasks[pod] for pod in chance.places if pod in self.cluster.tasks]
        gaps = (*waived_features(pods, replayer), *Sufficiency(replayer).of_config)
        return [gap for gap in gaps if gap.could_block(evicting=self.evicts)]

    def unseen_obstacle(self, chance: Chance) -> str | None:
        if not (gap := next(iter(self.assumptions(chance)), None)):
            return None
        if gap.code == "feature-not-modelled":
            return f"Check the {listed(gap.names)} of its pods: they may rule those nodes out."
        if gap.code == "config-assumed":
            return f"{needs.ASSUMED_CONFIG} Replay with the real one."
        if gap.fetch:
            return f"{capitalised(gap.gap)}. Replay with them: `{gap.fetch}`."
        return f"{capitalised(gap.gap)}, which may have refused. A scheduler log at -v=4 would show it."

    def _unseen_history(self, name: str, chance: Chance) -> str | None:
        scene = self.scene
        known: list[tuple[Kind, str]] = [("podgroup", name), ("queue", self.cluster.groups[name].queue or "")]
        known += [("node", node) for node in chance.places.values()]
        if not all(scene.shows_all_pods_of(*each) for each in known):
            return "The evidence may lack pods that stood in the way. Replay with a full snapshot."
        return self.release_doubt(name)

    def remedy(self, name: str, chance: Chance) -> str:
        """The change that lifts the refusal."""
        replayer = self.scene.replayer
        searches = self._searches < _MOST_SEARCHES and not replayer.has_long_backlog
        shares = self._searched_at == self.cluster.position
        if (searches or shares) and self.scene.put_off is not None:
            self.scene.put_off.add(self.name)
        elif searches:
            self._searches, self._searched_at = self._searches + 1, self.cluster.position
            for found in find_remedies(replayer.shared_fork(), name, 1, kinds=self.cures, evicting=self.evicts):
                return found.describe()
        elif shares and (known := known_remedy(replayer.shared_fork(), Goal(name), self.cures, self.evicts)):
            return known.describe()
        return f"{capitalised(self.usual_cure(name, chance))}. {needs.UNCONFIRMED}"

    def usual_cure(self, name: str, chance: Chance) -> str:
        raise NotImplementedError

    def gate_sentence(self, refusal: r.Refusal) -> str:
        gate, text = refusal.reason.gate, describe_with_figures(self._obstacles.of(refusal))
        return f"At {refusal.action}{f' ({gate})' if self.scene.policy.plugin(gate) else ''}, {text}."

    def evidence(self, name: str, chance: Chance) -> list[int]:
        pods = [*chance.places, *(eviction.name for eviction in chance.evictions)]
        positions = [self.cluster.tasks[pod].position for pod in pods if pod in self.cluster.tasks]
        return [self.cluster.groups[name].position, *positions, self.cluster.config.position]

    def lacks(self) -> Need | None:
        if not self._reruns.sees_enough():
            return needs.SNAPSHOT
        return super().lacks() or (needs.EVERY_MOMENT if self._reruns.is_thinned else None)
