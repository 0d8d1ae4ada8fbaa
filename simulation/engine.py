"""The engine: our scheduler and the modelled cluster take turns, and the clock jumps over the time between."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias, assert_never, get_args

from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import CycleDecided, PodGroupStatusDecided, RefusalChanged
from lahar.domain.events.evidence import CoverageEstablished, ObservationEnded
from lahar.domain.events.leadership import MarkedHypothetical
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.identity import Kind
from lahar.domain.instants import DAY, EPOCH, MINUTE, Duration, Instant
from lahar.domain.policy import Policy
from lahar.domain.reasons import Refusal
from lahar.scheduler import Cycle, Scheduler
from lahar.simulation import workload
from lahar.simulation.model.actions import WORKLOAD, Actions
from lahar.simulation.model.controllers import PlainPods, QueueController
from lahar.simulation.model.job_controller import JobController
from lahar.simulation.model.kubelets import DEFAULT_DELAYS, Delays, Kubelets
from lahar.simulation.model.loops import LoopDetector
from lahar.simulation.model.operators import Operators
from lahar.simulation.model.quotas import QuotaController
from lahar.simulation.model.storage import VolumeController
from lahar.simulation.model.world import Observer, World
from lahar.simulation.model.writes import Writes
from lahar.simulation.workload import Action, Apply, TimedAction

PERIOD = DEFAULT_DELAYS.period
AFTERMATH = MINUTE
"""How long the log watches a cluster that has come to rest, so that rules see its last state as lasting."""
LONGEST = 1000 * 365 * DAY
"""Keeps virtual time within the dates that can be written."""

EndingCause: TypeAlias = Literal["settled", "horizon", "eviction-loop", "restart-loop"]


class Ending(NamedTuple):
    cause: EndingCause
    at: Instant
    looping: tuple[str, ...] = ()
    """The pods of an eviction loop, or the jobs of a restart loop."""


class Past(NamedTuple):
    """A cluster to carry on from."""

    cluster: Cluster
    at: Instant
    orders: Sequence[Apply] = ()
    """How its jobs and pods behave, each with its UID."""
    tie_seed: int | None = None


class EventList(list[Event]):
    """An observer that keeps the events in memory."""

    def __call__(self, event: Event, _: Cluster) -> None:
        self.append(event)


class Simulation:
    """At each instant timers fire first, then the workload acts, and when a cycle is due the scheduler comes last."""

    def __init__(
        self,
        policy: Policy,
        observers: Sequence[Observer] = (),
        *,
        delays: Delays = DEFAULT_DELAYS,
        scheduler: Callable[[Cluster], Scheduler] = Scheduler,
        past: Past | None = None,
        operator_pods: Mapping[str, Sequence[TimedAction]] | None = None,
        uncollected: Sequence[Kind] = (),
        explains: bool = True,
        runs_until_idle: bool = False,
    ) -> None:
        """Of the `uncollected` kinds, an object that the workload does not have may exist all the same.

        `explains` is as for `Scheduler.decide`. With `runs_until_idle`, a cycle follows even one that only explained.
        """
        self._explains, self._runs_until_idle = explains, runs_until_idle
        past = past or Past(Cluster(), EPOCH)
        world = self._world = World(past.cluster, past.at, observers)
        self._kubelets = Kubelets(world, delays)
        self._actions = Actions(world, self._kubelets)
        self._plain_pods = PlainPods(world, delays.replacement)
        self._jobs = JobController(world, delays.creation)
        self._operators = Operators(world, self._actions, operator_pods or {})
        self._queues = QueueController(world)
        self._controllers = VolumeController(world), QuotaController(world)
        self._writes = Writes(world)
        self._loops = LoopDetector(world)
        self._new_scheduler = scheduler
        self._scheduler = scheduler(world.cluster)
        self._races: list[Action] = []
        self._period = delays.period
        self._first_tick = self._next_tick = world.start + delays.first_cycle
        self._seen = -1
        """The position up to which another cycle would find nothing new."""
        self._wake_at: Instant | None = None
        self._is_enough: Callable[[], bool] | None = None
        self.steps: list[TimedAction] = []
        """What has been done so far. Running it again gives the same events."""
        self.last_cycle: Cycle | None = None
        self.cycles = 0
        self.rollbacks = 0
        self.warnings: dict[str, None] = {}
        self._open(policy, past, [kind for kind in get_args(Kind) if kind not in uncollected])

    @property
    def cluster(self) -> Cluster:
        return self._world.cluster

    @property
    def now(self) -> Instant:
        return self._world.now

    @property
    def elapsed(self) -> Duration:
        return self.now - self._world.start

    def do(self, action: Action) -> None:
        """Act now, and let controllers and kubelets react."""
        self.steps.append(TimedAction(self.elapsed, action))
        self._perform(action)
        self._react()

    def advance(self, duration: Duration = PERIOD) -> None:
        """Let time pass. A cycle that is due at the very end is left for the next call, after that moment's actions."""
        target = self.now + duration
        while self._take_turn(target):
            pass
        self._world.clock.now = target

    def run(
        self,
        steps: Iterable[TimedAction] = (),
        until: Duration | None = None,
        is_enough: Callable[[], bool] | None = None,
    ) -> Ending:
        """Play the steps, which are in order of time, and go on until nothing more can happen or the horizon comes.

        `is_enough` is asked after each turn, and makes that moment the horizon.
        """
        self._is_enough = is_enough
        start = self._world.start
        horizon = None if until is None else start + until
        ending = None
        for after, action in steps:
            if horizon is not None and start + after > horizon:
                ending = self._pass_time(horizon, more_to_come=True) or Ending("horizon", horizon)
            else:
                ending = self._pass_time(start + after, more_to_come=True)
            if ending:
                break
            self._world.clock.now = max(self.now, start + after)
            self.do(action)
        ending = ending or self._pass_time(horizon, more_to_come=False)
        if ending:
            return ending
        if horizon is not None and (self._next_cycle() or self._world.clock.next_due()):
            return Ending("horizon", horizon)
        # A wait that has only just begun must last a moment, or no measure would show it.
        return Ending("settled", self.now + self._period * bool(self.refusals()))

    def refusals(self) -> Mapping[str, tuple[Refusal, ...]]:
        """Why each PodGroup would still wait after a cycle now."""
        return self._scheduler.preview(self.cluster.policy, self.now).refusals

    def close(self, ending: Ending) -> None:
        """End the log, so that it shows for how long the last state was watched."""
        self._world.emit(ObservationEnded(occurred_at=ending.at + AFTERMATH * (ending.cause == "settled")))

    def restart(self, rebuilt: Cluster) -> None:
        """`CrashScheduler`, carrying on from a cluster that the caller has rebuilt from the events."""
        self.steps.append(TimedAction(self.elapsed, workload.CrashScheduler()))
        self._restart(rebuilt)
        self._react()

    def _react(self) -> None:
        self._world.settle()
        self._loops.note_action()
        self._loops.note_outside_change()

    def _open(self, policy: Policy, past: Past, whole: Sequence[Kind]) -> None:
        world = self._world
        world.emit(MarkedHypothetical(occurred_at=self.now, basis="assumed", tie_seed=past.tie_seed))
        world.emit(CoverageEstablished(occurred_at=self.now, extents=dict.fromkeys(whole, "complete")))
        self._configure(policy)
        world.orders.update((order.uid, order) for order in past.orders if order.uid)
        for _, task in sorted(world.cluster.tasks.items()):
            self._writes.settle_intents(task)
            self._kubelets.tend(task)
        self._plain_pods.adopt()
        self._jobs.adopt()
        world.settle()

    def _pass_time(self, limit: Instant | None, *, more_to_come: bool) -> Ending | None:
        while self._take_turn(limit):
            if looping := self._loops.looping_pods(more_to_come=more_to_come or limit is not None):
                return Ending("eviction-loop", self.now, tuple(looping))
            if restarting := self._loops.restarting_jobs:
                return Ending("restart-loop", self.now, tuple(restarting))
            if self.elapsed > LONGEST or (self._is_enough and self._is_enough()):
                return Ending("horizon", self.now)
        return None

    def _take_turn(self, limit: Instant | None) -> bool:
        """Jump to the next timer or cycle. False when there is none before the limit."""
        clock = self._world.clock
        timer, cycle = clock.next_due(), self._next_cycle()
        if timer is not None and (cycle is None or timer <= cycle) and (limit is None or timer <= limit):
            clock.now = timer
            self._loops.note_outside_change()
        elif cycle is not None and (limit is None or cycle < limit):
            clock.now = cycle
            self._cycle()
        else:
            return False
        self._world.settle()
        return True

    def _next_cycle(self) -> Instant | None:
        due = self.now if self._races or self.cluster.position != self._seen else self._wake_at
        if due is None:
            return None
        return max(self._next_tick, due + (self._first_tick - due) % self._period)

    def _cycle(self) -> None:
        world = self._world
        cycle = self.last_cycle = self._scheduler.decide(self.cluster.policy, self.now, explains=self._explains)
        self.cycles += 1
        self.rollbacks += cycle.rollbacks
        self.warnings.update(dict.fromkeys(cycle.warnings))
        self._next_tick, self._wake_at, self._seen = self.now + self._period, cycle.wake_at, cycle.read
        is_last = not self._runs_until_idle and all(_only_explains(each, self.cluster) for each in cycle.events)
        for decision in cycle.events:
            world.emit(decision)
        races, self._races = self._races, []
        for action in races:
            self._perform(action)
            world.settle()
        for position, decision in enumerate(cycle.events, cycle.read + 1):
            self._writes.carry_out(decision, position)
        if cycle.events and not races and (is_last or self._loops.is_flapping(cycle.events)):
            self._seen = self.cluster.position

    def _perform(self, action: Action) -> None:
        match action:
            case Apply():
                self._actions.apply(action)
            case workload.Delete(kind, name):
                self._actions.delete(kind, name)
            case workload.Finish(name, exit_code):
                self._actions.finish(name, exit_code)
            case workload.Drain(name):
                self._actions.drain(name)
            case workload.FailBind(name):
                self._writes.fail_next_bind(name)
            case workload.IssueCommand(kind, name, verb):
                if kind == "vcjob":
                    self._jobs.act(name, f"{verb.capitalize()}Job")
                else:
                    self._queues.command(name, verb)
            case workload.Configure(policy):
                self._configure(policy)
            case workload.CrashScheduler():
                self._restart(self.cluster.copy())
            case workload.MidCycle(inner):
                self._races.append(inner)
            case _:
                assert_never(action)

    def _configure(self, policy: Policy) -> None:
        if policy != self.cluster.config.policy:
            self._world.emit(PolicyChanged(occurred_at=self.now, actor=WORKLOAD, policy=policy))
        self._queues.create_built_in(*(group.queue for group in self.cluster.groups.values()))

    def _restart(self, cluster: Cluster) -> None:
        self._scheduler.close()
        self._world.cluster = cluster
        self._scheduler = self._new_scheduler(cluster)
        self._seen = -1


def _only_explains(decision: Event, cluster: Cluster) -> bool:
    """Nothing that decides or acts reads it, so it calls for no further cycle."""
    if type(decision) is PodGroupStatusDecided:
        return decision.status.phase == cluster.groups[decision.name].expected_phase
    return type(decision) in (CycleDecided, RefusalChanged)
