"""The Hypothesis state machine over the whole system."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from lahar.domain.cluster import Cluster
from lahar.domain.instants import SECOND
from lahar.domain.resources import PODS
from lahar.domain.specs import PodSpec
from lahar.simulation.workload import CrashScheduler, Delete, Drain, FailBind, Finish, IssueCommand
from lahar.testing.descriptions import describe_moves
from lahar.testing.moves import Move, Race, Submit, Wait, Withdraw, resized
from lahar.testing.scenarios import NAMESPACE
from lahar.testing.setups import Setup
from lahar.testing.strategies import Layout, eighths, hogs, jobs, layouts, node_edits, queue_edits
from lahar.testing.trial import Trial

STEPS = 10
"""Rules in an example, after the opening has filled the cluster."""

# What is drawn never depends on what the scheduler did, so a nondeterministic plugin cannot upset Hypothesis.
_picks = st.integers(0, 59)
_pauses = st.sampled_from((1, 1, 0, 2))
_T = TypeVar("_T")


class ClusterMachine(RuleBasedStateMachine):
    """Subclass it, set `setup`, and add rules that call `play` or invariants that read `cluster`."""

    setup = Setup()
    layout: Layout

    def __init__(self) -> None:
        super().__init__()
        self.trial = Trial(self.setup)
        self.submitted: dict[str, Submit] = {}
        self._names = 0
        self._outer_error = sys.exc_info()[1]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.TestCase.settings = machine_settings()

    @property
    def cluster(self) -> Cluster:
        return self.trial.cluster

    def play(self, *moves: Move, pause: int = 0) -> None:
        self.submitted.update((move.name, move) for move in moves if isinstance(move, Submit))
        self.trial.play(*moves, *([Wait(pause)] if pause else []))

    def new_name(self) -> str:
        self._names += 1
        return f"job-{self._names}"

    def new_job(self, data: st.DataObject) -> Submit:
        """Override it to give every job the labels or requests that a plugin looks at."""
        return data.draw(jobs(self.layout, self.new_name()))

    @initialize(data=st.data())
    def open_with_contention(self, data: st.DataObject) -> None:
        """One job takes all the room, and then others want some."""
        self.layout = layout = data.draw(layouts(self.setup))
        hog = data.draw(hogs(layout, self.new_name()))
        if data.draw(st.sampled_from((False, False, True))):
            # The hog ranks highest and its pods come back, so an eviction for a lower job starts a loop.
            hog = replace(hog, priority_class=layout.ranks[-1], duration=None, restarts=not hog.is_vcjob)
            rivals = [Submit(f"{NAMESPACE}/{self.new_name()}", hog.queue, _part_of(hog.template, 4))]
        else:
            others = [queue for queue in layout.leaves if queue != hog.queue] or layout.leaves
            rivals = [
                replace(self.new_job(data), queue=hog.queue, priority_class=layout.ranks[-1]),
                replace(self.new_job(data), queue=_pick(others, data.draw(_picks))),
            ]
        self.play(*layout.manifests(), hog, pause=2)
        for rival in data.draw(st.sampled_from((rivals, rivals[::-1]))):
            self.play(rival, pause=data.draw(_pauses))

    @rule(data=st.data(), pause=_pauses)
    def submit(self, data: st.DataObject, pause: int) -> None:
        self.play(self.new_job(data), pause=pause)

    @rule(data=st.data(), pick=_picks, pause=_pauses)
    def outrank(self, data: st.DataObject, pick: int, pause: int) -> None:
        """Submit a job of the highest priority to a queue that is in use."""
        rank, queue = self.layout.ranks[-1], self._some_job(pick).queue
        self.play(replace(self.new_job(data), queue=queue, priority_class=rank), pause=pause)

    @rule(pick=_picks, size=st.sampled_from((1, 2)))
    def trickle(self, pick: int, size: int) -> None:
        """Small, short, low jobs keep arriving behind a job."""
        model = self._some_job(pick)
        template = _part_of(model.template, size)
        for _ in range(3):
            name = f"{model.name.partition('/')[0]}/{self.new_name()}"
            self.play(Submit(name, model.queue, template, duration=10 * SECOND), pause=1)

    @rule(data=st.data(), pick=_picks, pause=_pauses)
    def place_by_another_scheduler(self, data: st.DataObject, pick: int, pause: int) -> None:
        job, node = resized(self.new_job(data), 1), _pick(list(self.layout.nodes), pick)
        self.play(replace(job, is_vcjob=False, on=node), pause=pause)

    @rule(pick=_picks, outcome=st.sampled_from(("job", "job", "pod", "failure")), pause=_pauses)
    def finish(self, pick: int, outcome: str, pause: int) -> None:
        if running := [task for _, task in sorted(self.cluster.tasks.items()) if task.is_allocated]:
            task = _pick(running, pick)
            ending = [other for other in running if other.group == task.group] if outcome == "job" else [task]
            self.play(*(Finish(each.name, int(outcome == "failure")) for each in ending), pause=pause)

    @rule(pick=_picks, pause=_pauses)
    def delete(self, pick: int, pause: int) -> None:
        self.play(Withdraw(self._some_job(pick).name), pause=pause)

    @rule(pick=_picks, pause=_pauses)
    def recreate(self, pick: int, pause: int) -> None:
        self.play(self._some_job(pick), pause=pause)

    @rule(data=st.data(), pick=_picks, kind=st.sampled_from(range(6)))
    def race_a_cycle(self, data: st.DataObject, pick: int, kind: int) -> None:
        """A job arrives. Before the writes of the cycle that sees it, something goes, or goes and comes back."""
        job, other, node = self.new_job(data), self._some_job(pick), _pick(list(self.layout.nodes), pick)
        races = (
            Withdraw(job.name),
            job,
            Withdraw(other.name),
            replace(other, on=None),
            Delete("node", node),
            CrashScheduler(),
        )
        self.play(job, Race(races[kind]), pause=1)

    @rule(data=st.data(), pause=_pauses)
    def change_node(self, data: st.DataObject, pause: int) -> None:
        """It also brings back a node that was lost."""
        self.play(data.draw(node_edits(self.layout)), pause=pause)

    @rule(pick=_picks, drained=st.booleans(), pause=_pauses)
    def lose_node(self, pick: int, drained: bool, pause: int) -> None:
        node = _pick(list(self.layout.nodes), pick)
        self.play(Drain(node) if drained else Delete("node", node), pause=pause)

    @rule(data=st.data(), pause=_pauses)
    def edit_queue(self, data: st.DataObject, pause: int) -> None:
        self.play(data.draw(queue_edits(self.layout)), pause=pause)

    @rule(pick=_picks, reopens=st.booleans())
    def close_queue(self, pick: int, reopens: bool) -> None:
        queue = _pick(self.layout.leaves, pick)
        self.play(
            IssueCommand("queue", queue, "close"), Wait(), *([IssueCommand("queue", queue, "open")] if reopens else [])
        )

    @rule(pick=_picks)
    def fail_a_bind(self, pick: int) -> None:
        if pending := [name for name, task in sorted(self.cluster.tasks.items()) if task.status == "Pending"]:
            self.play(FailBind(_pick(pending, pick)))

    @rule(seconds=st.sampled_from((1, 3, 6)))
    def run_cycles(self, seconds: int) -> None:
        self.play(Wait(seconds))

    @rule(pause=_pauses)
    def crash(self, pause: int) -> None:
        self.play(CrashScheduler(), pause=pause)

    @invariant()
    def properties_hold(self) -> None:
        self.judge()

    def judge(self) -> None:
        """Raises AssertionError if a property has been broken."""
        for violation in self.trial.violations.values():
            lines = [f"{violation.invariant}: {violation.message}", *describe_moves(self.trial.moves)]
            raise AssertionError("\n  ".join(lines)) from self.trial.error

    def conclude(self) -> None:
        """The example has had all its steps."""
        self.trial.finish()
        self.judge()

    def teardown(self) -> None:
        # Hypothesis also calls this on its way out of an example that failed or that it gave up.
        is_whole = sys.exc_info()[1] is self._outer_error
        with self.trial:
            if is_whole:
                self.conclude()

    def _some_job(self, pick: int) -> Submit:
        return _pick(list(self.submitted.values()), pick)


def machine_settings() -> settings:
    """The current profile's, for examples that are short and each cost a simulation."""
    return settings(stateful_step_count=STEPS + 1, deadline=None, suppress_health_check=list(HealthCheck))


def _part_of(template: PodSpec, size: int) -> PodSpec:
    """The size is in eighths."""
    return template.model_copy(update={"request": {**eighths(template.request, size), PODS: 1}})


def _pick(options: Sequence[_T], pick: int) -> _T:
    return options[pick % len(options)]
