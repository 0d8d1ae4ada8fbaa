"""`lahar simulate`: one workload, under one config or several."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import fspath
from os.path import exists
from pathlib import Path

from pydantic import Field

from lahar.domain.behaviour import behaviour_of
from lahar.domain.errors import LaharError
from lahar.domain.instants import Duration
from lahar.domain.progress import Progress
from lahar.replay.core.assumptions import Assumption
from lahar.simulation.assumptions import Qualified, merged, of_scenario, unmodelled_difference
from lahar.simulation.inputs import Argument, read_config, read_scenario
from lahar.simulation.logs import require_empty
from lahar.simulation.reports import Report, SharedGpus, report_of
from lahar.simulation.scenario import SimulationScenario, play
from lahar.simulation.shared_gpus import GPU_MILLI, with_shared_gpus
from lahar.store.log import Log


class Simulated(Qualified):
    runs: list[Report]
    """One for each config, in the order given."""
    not_run: dict[str, tuple[Assumption, ...]] = Field(default_factory=dict)
    """The configs that differ from the first in what is not modelled, so that a comparison would mislead."""
    notes: list[str] = Field(default_factory=list)

    def as_json(self) -> dict[str, object]:
        """The first run's keys are at the top, and those of several configs are also listed under `runs`."""
        whole = self.model_dump(mode="json")
        runs = whole.pop("runs")
        return {**whole, **runs[0], **({"runs": runs} if len(runs) + len(self.not_run) > 1 else {})}


def simulate(
    paths: Sequence[Argument],
    configs: Sequence[Argument] = (),
    log: str | None = None,
    *,
    until: Duration | None = None,
    start_up: Duration | None = None,
    shut_down: Duration | None = None,
    progress: Progress | None = None,
    volcano_version: str | None = None,
) -> Simulated:
    """With `log`, the first run is kept there and the others beside it. Raises LaharError."""
    policies = [read_config(config) for config in configs]
    scenario = read_scenario(paths)
    delays = {name: value for name, value in (("start_up", start_up), ("shut_down", shut_down)) if value is not None}
    scenario = replace(scenario, delays=scenario.delays._replace(**delays), behaviour=behaviour_of(volcano_version))
    names = _names(configs) or ["workload's config" if scenario.policy else "default config"]
    scenarios = dict(zip(names, [scenario.under(policy) for policy in policies] or [scenario], strict=True))
    assumptions = merged(each for variant in scenarios.values() for each in of_scenario(variant))
    differences = {name: unmodelled_difference(scenarios[names[0]], scenarios[name]) for name in names[1:]}
    not_run = {name: difference for name, difference in differences.items() if difference}
    further = {name: f"{number}-{name}" for number, name in enumerate(names[1:], 2) if name not in not_run}
    locations = [log, *(beside(log, label) for label in further.values())] if log else []
    runs = run_all({name: scenarios[name] for name in (names[0], *further)}, locations, until, progress)
    return Simulated(assumptions=assumptions, runs=runs, not_run=not_run, notes=list(scenario.notes))


def run_all(
    scenarios: dict[str, SimulationScenario],
    locations: Sequence[str],
    until: Duration | None,
    progress: Progress | None,
    *,
    is_compared: bool = False,
) -> list[Report]:
    """With a location for each scenario, or none. Every log is checked before anything runs."""
    played = []
    with ExitStack() as stack:
        logs = {}
        # Those that exist come first, so that a refusal leaves no new file behind.
        for location in sorted(locations, key=exists, reverse=True):
            logs[location] = stack.enter_context(Log.open(location, create=True))
            require_empty(logs[location])
        for index, (name, scenario) in enumerate(scenarios.items()):
            log = logs[locations[index]] if locations else None
            metrics, ending, warnings = play(scenario, log, until, progress)
            shared = _best_case(scenario, until, progress) if scenario.gpu_fractions else None
            outcome = {"ending": ending.cause, "looping": ending.looping, "warnings": warnings, "shared_gpus": shared}
            played.append((name, metrics, {**outcome, "log": log.name if log else None}))
    horizon = max(metrics.meter.now for _, metrics, _ in played) if len(played) > 1 else None
    if until is not None and (is_compared or horizon):
        horizon = played[0][1].meter.since + until
    return [report_of(metrics, name, horizon, **outcome) for name, metrics, outcome in played]


def require_new_logs(locations: Sequence[str]) -> None:
    """Refuses a log that is in use, before work that takes long. It creates none."""
    for location in filter(exists, locations):
        with Log.open(location, create=True) as log:
            require_empty(log)


def _best_case(scenario: SimulationScenario, until: Duration | None, progress: Progress | None) -> SharedGpus:
    pooled = replace(scenario, steps=with_shared_gpus(scenario.steps, scenario.gpu_fractions))
    metrics, ending, _ = play(pooled, None, until, progress)
    report = report_of(metrics, "shared GPUs", ending=ending.cause)
    return SharedGpus(
        tasks=len(scenario.gpu_fractions),
        gpu_utilisation=report.utilisation.get(GPU_MILLI),
        jobs=report.jobs,
        wait=report.wait,
        evictions=report.evictions,
    )


def beside(log: str, label: str) -> str:
    """The path of a further log: run.db becomes run.LABEL.db."""
    if "://" in log:
        raise LaharError("Several runs need a log each, and a PostgreSQL URL names one. Give a SQLite path.")
    path = Path(log)
    return str(path.parent / f"{path.stem}.{re.sub(r'[^-_A-Za-z0-9]+', '-', label)}{path.suffix}")


def _names(configs: Sequence[Argument]) -> list[str]:
    """The shortest that tell them apart."""
    paths = [fspath(config) for config in configs]
    for names in ([Path(path).stem for path in paths], paths):
        if len(set(names)) == len(names):
            return names
    return [f"{path} ({number})" for number, path in enumerate(paths, 1)]
