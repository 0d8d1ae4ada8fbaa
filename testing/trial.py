"""One example: moves played on the simulator, with every property checked along the way."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from pathlib import Path
from traceback import extract_tb
from typing import Self

from lahar.domain.behaviour import Behaviour, behaviour_of
from lahar.domain.cluster import Cluster
from lahar.domain.errors import LaharError
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import BindDecided, EvictionDecided
from lahar.domain.identity import subject
from lahar.domain.instants import SECOND, Instant
from lahar.domain.invariants import Violation
from lahar.domain.policy import Policy
from lahar.replay.diagnosis import Finding, diagnose_events
from lahar.scheduler import Cycle, Plugins, Scheduler, decide
from lahar.simulation.engine import Ending, EventList, Simulation
from lahar.simulation.workload import CrashScheduler, TimedAction
from lahar.store.log import Log
from lahar.testing.moves import Move, Wait, actions_of
from lahar.testing.properties import EVICTION_LOOP, EXCEPTION, REPLAY, PropertyChecker, first_difference
from lahar.testing.setups import Setup


class Trial:
    """A violation does not end it, so that one broken property cannot hide another. An exception does."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.moves: list[Move] = []
        self.error: Exception | None = None
        self.findings: tuple[Finding, ...] = ()
        """Those of the setup's rules that count, once it has finished."""
        self.checked_rules: tuple[str, ...] = ()
        """Those of the setup's rules that had the evidence which they need."""
        self._checker = PropertyChecker(setup.invariants)
        self._resources = ExitStack()
        self._stored = 0
        self._behaviour = behaviour_of(setup.volcano_version)
        scheduler = partial(Scheduler, plugins=setup.all_plugins, behaviour=self._behaviour)
        # Some properties are checked only on a cycle that found nothing new.
        self._simulation = Simulation(setup.policy, [self._checker], scheduler=scheduler, runs_until_idle=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    @property
    def cluster(self) -> Cluster:
        return self._simulation.cluster

    @property
    def events(self) -> list[Event]:
        return self._checker.events

    @property
    def steps(self) -> list[TimedAction]:
        """The moves so far, as a workload for the simulator."""
        return self._simulation.steps

    @property
    def violations(self) -> dict[str, Violation]:
        """The first of each property, by its name."""
        return {name: found for name, found in self._checker.violations.items() if name not in self.setup.ignored}

    @property
    def reached(self) -> set[str]:
        """Which of bind, preempt, reclaim and rollback have happened."""
        reached = {event.action for event in self.events if isinstance(event, EvictionDecided)}
        if any(isinstance(event, BindDecided) for event in self.events):
            reached.add("bind")
        if self._simulation.rollbacks:
            reached.add("rollback")
        return reached

    def play(self, *moves: Move) -> None:
        for move in moves:
            if self.error:
                return
            self.moves.append(move)
            with self._checked():
                if isinstance(move, CrashScheduler):
                    self._simulation.restart(self._rebuild())
                else:
                    _play(self._simulation, move)

    def finish(self, *, replay: bool = True) -> None:
        """Run until nothing more can happen, as `simulate` would, and then judge the whole history."""
        if self.error:
            return
        with self._checked():
            ending = self._simulation.run()
        if self.error:
            return
        with self._checked():
            self._simulation.close(ending)
            self._check_rules()
            self._check_ending(ending)
            if replay:
                self._rebuild()
                self._check_rerun()

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
            self._checker.pause(self.cluster, self._simulation.last_cycle)
        except LaharError:
            raise
        except Exception as error:
            self.error, frame = error, extract_tb(error.__traceback__)[-1]
            message = f"{type(error).__name__} in {frame.name} ({Path(frame.filename).name}:{frame.lineno}): {error}"
            self._checker.note([Violation(EXCEPTION, "scheduler", message)])

    @cached_property
    def _log(self) -> Log:
        return self._resources.enter_context(Log.temporary())

    def _rebuild(self) -> Cluster:
        """The cluster as a new process would find it in the stored bytes."""
        self._stored = self._log.append(self.events[self._stored :], self._stored).position
        stored = [entry.event for entry in self._log.read()]
        rebuilt = Cluster.of(stored)
        self._checker.note([first_difference(self.events, stored, "once it has been stored")])
        if rebuilt != self.cluster:
            self._checker.note([Violation(REPLAY, "scheduler", "the log folds to another cluster than the live one")])
        return rebuilt

    def _check_rerun(self) -> None:
        events = EventList()
        scheduler = partial(_Forgetful, plugins=self.setup.all_plugins, behaviour=self._behaviour)
        again = Simulation(self.setup.policy, [events], scheduler=scheduler, runs_until_idle=True)
        for move in self.moves:
            _play(again, move)
        again.close(again.run())
        self._checker.note([first_difference(self.events, events, "when every cycle is decided again from scratch")])

    def _check_rules(self) -> None:
        if self.setup.rules:
            diagnosis = diagnose_events(self.events, rules=self.setup.rules)
            self.checked_rules = diagnosis.checked
            self._note(filter(self._counts, diagnosis.findings))

    def _counts(self, finding: Finding) -> bool:
        # Examples lower caps under running pods on purpose. The invariant of this name catches a config's own lapses.
        is_provoked = (finding.rule, finding.verdict) == ("queue-over-capability", "policy")
        return finding.verdict in self.setup.verdicts and not is_provoked

    def _check_ending(self, ending: Ending) -> None:
        """A loop that nothing will end is a fault under any config. The rule also reports shorter ones."""
        if ending.cause == EVICTION_LOOP and EVICTION_LOOP not in self.setup.ignored:
            findings = diagnose_events(self.events, rules=[EVICTION_LOOP]).findings
            self._note(sorted(findings, key=lambda finding: -finding.occurrences))
            pod = ending.looping[0]
            self._checker.note([Violation(EVICTION_LOOP, subject("pod", pod), f"{pod} is evicted again and again")])

    def _note(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            self.findings += (finding,)
            self._checker.note([Violation(finding.rule, finding.subject, finding.summary)])


def _play(simulation: Simulation, move: Move) -> None:
    if isinstance(move, Wait):
        simulation.advance(move.seconds * SECOND)
    else:
        for action in actions_of(move, simulation.cluster):
            simulation.do(action)


class _Forgetful(Scheduler):
    """Keeps nothing between cycles, so that a stale cache shows as a different decision."""

    def __init__(self, cluster: Cluster, plugins: Plugins, behaviour: Behaviour) -> None:
        super().__init__(cluster, plugins=plugins)
        self._decide = partial(decide, cluster, plugins=plugins, behaviour=behaviour)

    def decide(self, policy: Policy, now: Instant, *, explains: bool = True) -> Cycle:
        return self._decide(policy, now)
