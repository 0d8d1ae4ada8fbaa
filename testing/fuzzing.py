"""`lahar fuzz`: a seeded, bounded search for a workload that breaks a property."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import hypothesis
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.stateful import run_state_machine_as_test

from lahar.domain.behaviour import behaviour_of
from lahar.domain.errors import LaharError
from lahar.domain.kinds import KINDS
from lahar.domain.policy import EVICTING
from lahar.replay.core.answer import Answer
from lahar.replay.core.assumptions import Assumption
from lahar.replay.diagnosis.catalogue import available_rules, chosen_rules
from lahar.scheduler.support import config_warnings
from lahar.simulation.assumptions import Qualified, of_scenario
from lahar.simulation.inputs import whole_cluster
from lahar.simulation.scenario import SimulationScenario
from lahar.simulation.workload import Apply, TimedAction
from lahar.testing.failures import FailingExamples, PropertyFailure
from lahar.testing.machine import ClusterMachine, machine_settings
from lahar.testing.moves import Move
from lahar.testing.properties import ALWAYS_CHECKED
from lahar.testing.setups import Setup
from lahar.testing.trial import Trial

DEFAULT_EXAMPLES = 100

_BATCH = 9
"""From its tenth example on, a Hypothesis run spends five examples in six on near copies. Short runs avoid that."""


class Reached(Answer):
    """How many examples got as far as each. A property about one that is never reached has not been tested."""

    preemption: int
    reclaim: int
    rollback: int


class Fuzzed(Qualified):
    untested: tuple[str, ...]
    """What the examples could not test. With any, or with a doubt, finding no failure is not a pass."""
    examples: int
    seed: int
    volcano_version: str | None = None
    failures: tuple[PropertyFailure, ...]
    reached: Reached
    checked: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def exit_code(self) -> int:
        """0 for a pass, 1 for a failure, and 3 when the search could not decide."""
        return 1 if self.failures else 3 if self.doubts or self.untested else 0

    def assert_passed(self) -> None:
        """Raises AssertionError with every doubt, and every failure with its steps."""
        __tracebackhide__ = True
        if self.exit_code:
            failures = ("\n  ".join([f"{each.rule}: {each.message}", *each.steps]) for each in self.failures)
            scope = f"(seed {self.seed}, {self.examples} examples)"
            raise AssertionError("\n".join([*self.doubts, *self.untested, *failures, scope]))


def fuzz(
    target: Setup | type[ClusterMachine] = ClusterMachine,
    *,
    seed: int = 0,
    examples: int = DEFAULT_EXAMPLES,
    fail_fast: bool = False,
    save_in: Path | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Fuzzed:
    """Shrinks one example of each property that fails. Raises LaharError for an unknown rule or a bad folder."""
    setup, machine = (target, ClusterMachine) if isinstance(target, Setup) else (target.setup, target)
    behaviour = behaviour_of(setup.volcano_version)
    if examples < 1:
        raise LaharError(f"The number of examples must be at least 1, not {examples}.")
    if idle := sorted(name for name in setup.plugins if setup.policy.plugin(name) is None):
        raise LaharError(f"No tier of the config names the plugin {idle[0]}, so it would never be tested.")
    if save_in and not _is_writable_folder(save_in):
        raise LaharError(f"{save_in} is not a folder that can be written to, so a failure could not be saved there.")
    if unknown := sorted(set(setup.ignored) - set(ALWAYS_CHECKED)):
        raise LaharError(f"There is no built-in property {unknown[0]}. They are {', '.join(ALWAYS_CHECKED)}.")
    rules = chosen_rules(rule for rule in setup.rules if rule in available_rules() or rule not in ALWAYS_CHECKED)
    if both := [rule.name for rule in rules if rule.name in setup.ignored]:
        raise LaharError(f"{both[0]} is both asked for and ignored.")
    search = _Fuzzer(replace(setup, rules=rules), examples, fail_fast, progress)
    search.run(machine, seed)
    failures = [failing.shrunk(search.setup) for _, failing in sorted(search.failing.items())]
    warnings = (f"In the config, {warning}." for warning in config_warnings(setup.policy, setup.all_plugins, behaviour))
    built_in = (name for name in ALWAYS_CHECKED if name not in setup.ignored)
    return Fuzzed(
        assumptions=_assumptions(setup),
        untested=tuple(search.untested()),
        examples=search.examples,
        seed=seed,
        volcano_version=setup.volcano_version,
        failures=tuple(failure.saved(save_in) if save_in else failure for failure in failures),
        reached=Reached(
            preemption=max(search.reached["preempt"], search.reached["gangpreempt"]),
            reclaim=max(search.reached["reclaim"], search.reached["gangreclaim"]),
            rollback=search.reached["rollback"],
        ),
        checked=tuple(dict.fromkeys((*built_in, *sorted(search.checked_rules)))),
        notes=(*setup.notes, *warnings, *search.idle_actions()),
    )


def _assumptions(setup: Setup) -> tuple[Assumption, ...]:
    """The examples hold all that exists, so only the config and the given queues can go beyond the model."""
    queues = [TimedAction(0, Apply(name, spec)) for name, spec in setup.queues.items()]
    found = of_scenario(SimulationScenario(queues, setup.policy, evidence=whole_cluster(KINDS)))
    return tuple(each for each in found if each.plugin not in setup.plugins)


class _Enough(BaseException):
    """Ends the search. Hypothesis would take an Exception for a failure of its own to shrink."""


class _Fuzzer:
    def __init__(self, setup: Setup, most: int, fail_fast: bool, progress: Callable[[int, int], None] | None) -> None:
        self.setup = setup
        self.examples = 0
        self.reached: Counter[str] = Counter()
        self.failing: dict[str, FailingExamples] = {}
        self.checked_rules: set[str] = set()
        self._simplest: list[Move] | None = None
        self._most, self._fail_fast, self._progress = most, fail_fast, progress

    def run(self, machine: type[ClusterMachine], seed: int) -> None:
        search = self

        class Searching(machine):  # type: ignore[valid-type,misc]
            setup = search.setup

            def judge(self) -> None:
                """Failures are collected at the end of the example."""

            def conclude(self) -> None:
                if not search.is_repeat(self.trial):
                    super().conclude()
                    search.record(self.trial)

        settings = hypothesis.settings(
            machine_settings(),
            max_examples=_BATCH,
            phases=[hypothesis.Phase.generate],
            database=None,
            verbosity=hypothesis.Verbosity.quiet,
        )
        with _scratch_storage(), suppress(_Enough):
            for batch in range(self._most):
                run_state_machine_as_test(hypothesis.seed(f"{seed}/{batch}")(Searching), settings=settings)

    def record(self, trial: Trial) -> None:
        self.examples += 1
        self.reached.update(trial.reached)
        self.checked_rules.update(trial.checked_rules)
        for name in trial.violations:
            self.failing.setdefault(name, FailingExamples(name)).add(trial)
        if self._progress:
            self._progress(self.examples, self._most)
        if self.examples == self._most or (self.failing and self._fail_fast):
            raise _Enough

    def is_repeat(self, trial: Trial) -> bool:
        """Every Hypothesis run starts with the same simplest example."""
        if self._simplest is None:
            self._simplest = trial.moves
            return False
        return trial.moves == self._simplest

    def untested(self) -> Iterator[str]:
        if self.failing:
            return
        if not self.reached["bind"]:
            yield "No example bound a pod, so nothing was tested. Check the config's actions, and the nodes."
        for rule in chosen_rules(self.setup.rules):
            if rule.name not in self.checked_rules:
                yield f"The rule {rule.name} was not run, since no example has the evidence that it needs."

    def idle_actions(self) -> Iterator[str]:
        for action in EVICTING:
            if action in self.setup.policy.actions and not (self.reached[action] or self.failing):
                yield (
                    f"The config has the {action} action, but it evicted nothing in any example, so its evictions"
                    " are untested. Try more examples, or check that a plugin can allow a victim."
                )


@contextmanager
def _scratch_storage() -> Iterator[None]:
    """Even without a database, Hypothesis keeps caches in the current folder."""
    with TemporaryDirectory(prefix="lahar-") as folder:
        set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)


def _is_writable_folder(folder: Path) -> bool:
    """Or could be made as one."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)
