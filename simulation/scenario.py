"""Everything that a run needs, and running it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from lahar.domain.behaviour import OWN_BEHAVIOUR, Behaviour
from lahar.domain.claims import DRA_KINDS
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.decisions import CycleDecided
from lahar.domain.instants import EPOCH, Duration
from lahar.domain.policy import INSTALLED_POLICY, Policy
from lahar.domain.progress import Progress
from lahar.domain.scope import DEFAULT_SCOPE, Scope
from lahar.domain.storage import STORAGE_KINDS
from lahar.extensions import plugins_for
from lahar.replay.core.assumptions import Assumption
from lahar.scheduler import Scheduler
from lahar.simulation.engine import Ending, Past, Simulation
from lahar.simulation.logs import require_empty
from lahar.simulation.measures.job_metrics import JobMetrics
from lahar.simulation.model.kubelets import DEFAULT_DELAYS, Delays
from lahar.simulation.model.world import Observer
from lahar.simulation.workload import Configure, TimedAction
from lahar.store.log import Log

_BATCH = 5000


@dataclass(frozen=True)
class SimulationScenario:
    steps: Sequence[TimedAction]
    """In order of time."""
    policy: Policy | None = None
    """None: Volcano's installed default."""
    delays: Delays = DEFAULT_DELAYS
    scope: Scope = DEFAULT_SCOPE
    behaviour: Behaviour = OWN_BEHAVIOUR
    past: Past | None = None
    earlier: Callable[[], Iterable[Event]] = field(default=tuple)
    """The events that led to `past`. A kept log starts with them."""
    operator_pods: Mapping[str, Sequence[TimedAction]] = field(default_factory=dict)
    """By a PodGroup's UID, the pods that its owner creates, timed from its admission."""
    evidence: Cluster = field(default_factory=Cluster)
    """All that the inputs show. Its coverage tells what they lack."""
    assumptions: Sequence[Assumption] = ()
    """Those made in reading the inputs."""
    gpu_fractions: Mapping[str, int] = field(default_factory=dict)
    """For each job that takes whole GPUs and needs only part of each, how many thousandths."""
    notes: Sequence[str] = ()

    def under(self, policy: Policy) -> "SimulationScenario":
        """With this config from start to end."""
        return replace(self, policy=policy, steps=[step for step in self.steps if type(step.action) is not Configure])


class RunResult(NamedTuple):
    metrics: JobMetrics
    ending: Ending
    warnings: list[str]


def play(
    scenario: SimulationScenario,
    log: Log | None = None,
    until: Duration | None = None,
    progress: Progress | None = None,
) -> RunResult:
    """Run it, into an empty log if one is given. The metrics are left at the moment when the run ended."""
    past = scenario.past or Past(Cluster(), EPOCH)
    metrics = JobMetrics(past.cluster, past.at)
    observers: list[Observer] = [metrics]
    if log:
        observers.append(writer := _LogWriter(log, scenario.earlier()))
    simulation = simulation_of(scenario, observers, explains=log is not None)
    ending = simulation.run(_reported(scenario.steps, progress), until)
    metrics.close(ending.at if until is None or ending.cause != "settled" else past.at + until, simulation.cluster)
    metrics.note_refusals(simulation.refusals())
    simulation.close(ending)
    if log:
        writer.flush()
    return RunResult(metrics, ending, list(simulation.warnings))


def simulation_of(scenario: SimulationScenario, observers: Sequence[Observer], *, explains: bool = True) -> Simulation:
    """On a copy of the scenario's past, with none of its steps played yet."""
    past = scenario.past and scenario.past._replace(cluster=scenario.past.cluster.copy())
    policy = scenario.policy or INSTALLED_POLICY
    later = (action.policy for _, action in scenario.steps if isinstance(action, Configure))
    return Simulation(
        policy,
        observers,
        delays=scenario.delays,
        scheduler=partial(
            Scheduler, scope=scenario.scope, plugins=plugins_for(policy, *later), behaviour=scenario.behaviour
        ),
        past=past,
        operator_pods=scenario.operator_pods,
        uncollected=scenario.evidence.coverage.uncollected((*STORAGE_KINDS, *DRA_KINDS)),
        explains=explains,
    )


class _LogWriter:
    """Appends in batches, and never between a cycle's decisions, so that an interrupted log is still whole."""

    def __init__(self, log: Log, earlier: Iterable[Event]) -> None:
        require_empty(log)
        self._log = log
        self._position = log.append(earlier, 0).position
        self._waiting: list[Event] = []

    def __call__(self, event: Event, _: Cluster) -> None:
        if len(self._waiting) >= _BATCH and isinstance(event, CycleDecided):
            self.flush()
        self._waiting.append(event)

    def flush(self) -> None:
        self._position = self._log.append(self._waiting, self._position).position
        self._waiting = []


def _reported(steps: Sequence[TimedAction], progress: Progress | None) -> Iterable[TimedAction]:
    for done, step in enumerate(steps):
        if progress and done % 100 == 0:
            progress(done, len(steps))
        yield step
