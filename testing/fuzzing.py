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
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS
from hypothesis.stateful import run_state_machine_as_test

from lahar.domain.errors import LaharError
from lahar.replay.core.answer import Answer
from lahar.replay.diagnosis.catalogue import chosen_rules
from lahar.scheduler.support import config_warnings
from lahar.testing.failures import Failure, Sightings
from lahar.testing.machine import ClusterMachine, machine_settings
from lahar.testing.properties import ALWAYS_CHECKED
from lahar.testing.setups import Setup
from lahar.testing.trial import Trial

DEFAULT_EXAMPLES = 100

_IMPLIED = frozenset(ALWAYS_CHECKED) - {"useless-eviction"}
"""Asking for one of these adds nothing. Their rules would also report a node that an example shrank on purpose."""

# Under its own name Hypothesis spends five examples in six on near copies of the last one. As a backend it does not.
# This registry is Hypothesis's documented way to add a backend, despite its module's name.
_INDEPENDENT_EXAMPLES = "lahar"
AVAILABLE_PROVIDERS[_INDEPENDENT_EXAMPLES] = AVAILABLE_PROVIDERS["hypothesis"]


class Reached(Answer):
    """How many examples got as far as each. A property about one that is never reached has not been tested."""

    preemption: int
    reclaim: int
    rollback: int


class Fuzzed(Answer):
    examples: int
    seed: int
    failures: tuple[Failure, ...]
    reached: Reached
    checked: tuple[str, ...]
    notes: tuple[str, ...]

    def assert_passed(self) -> None:
        """Raises AssertionError with every failure and its steps."""
        __tracebackhide__ = True
        if self.failures:
            stories = ("\n  ".join([f"{each.rule}: {each.message}", *each.steps]) for each in self.failures)
            raise AssertionError("\n".join([*stories, f"(seed {self.seed}, {self.examples} examples)"]))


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
    if examples < 1:
        raise LaharError(f"The number of examples must be at least 1, not {examples}.")
    if idle := sorted(name for name in setup.plugins if setup.policy.plugin(name) is None):
        raise LaharError(f"No tier of the config names the plugin {idle[0]}, so it would never be tested.")
    if save_in and not _is_writable_folder(save_in):
        raise LaharError(f"{save_in} is not a folder that can be written to, so a failure could not be saved there.")
    rules = chosen_rules(rule for rule in setup.rules if rule not in _IMPLIED)
    search = _Search(replace(setup, rules=rules), examples, fail_fast, progress)
    search.run(machine, seed)
    failures = [sightings.shrunk(search.setup) for _, sightings in sorted(search.failing.items())]
    warnings = (f"In the config, {warning}." for warning in config_warnings(setup.policy, setup.all_plugins))
    return Fuzzed(
        examples=search.examples,
        seed=seed,
        failures=tuple(failure.saved(save_in) if save_in else failure for failure in failures),
        reached=Reached(
            preemption=search.reached["preempt"], reclaim=search.reached["reclaim"], rollback=search.reached["rollback"]
        ),
        checked=tuple(dict.fromkeys((*ALWAYS_CHECKED, *(rule.name for rule in rules)))),
        notes=(*setup.notes, *warnings, *search.blind_spots()),
    )


class _Enough(BaseException):
    """Ends the search. Hypothesis would take an Exception for a failure of its own to shrink."""


class _Search:
    def __init__(self, setup: Setup, most: int, fail_fast: bool, progress: Callable[[int, int], None] | None) -> None:
        self.setup = setup
        self.examples = 0
        self.reached: Counter[str] = Counter()
        self.failing: dict[str, Sightings] = {}
        self._most, self._fail_fast, self._progress = most, fail_fast, progress

    def run(self, machine: type[ClusterMachine], seed: int) -> None:
        search = self

        @hypothesis.seed(seed)
        class Searching(machine):  # type: ignore[valid-type,misc]
            setup = search.setup

            def judge(self) -> None:
                """Failures are collected at the end of the example."""

            def conclude(self) -> None:
                super().conclude()
                search.record(self.trial)

        settings = hypothesis.settings(
            machine_settings(),
            max_examples=self._most,
            phases=[hypothesis.Phase.generate],
            backend=_INDEPENDENT_EXAMPLES,
            database=None,
            verbosity=hypothesis.Verbosity.quiet,
        )
        with _scratch_storage(), suppress(_Enough):
            run_state_machine_as_test(Searching, settings=settings)

    def record(self, trial: Trial) -> None:
        self.examples += 1
        self.reached.update(trial.reached)
        for name in trial.violations:
            self.failing.setdefault(name, Sightings(name)).add(trial)
        if self._progress:
            self._progress(self.examples, self._most)
        if self.failing and self._fail_fast:
            raise _Enough

    def blind_spots(self) -> Iterator[str]:
        for action in ("preempt", "reclaim"):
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
