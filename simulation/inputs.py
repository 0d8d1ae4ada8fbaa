"""From a command's arguments to a scenario: manifests, CSV traces, a log or an export, each told from content."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path
from typing import TypeAlias

from lahar.domain.aggregates.coverage import Coverage
from lahar.domain.cluster import Cluster
from lahar.domain.errors import InputError, LaharError
from lahar.domain.events.base import Event
from lahar.domain.identity import Kind
from lahar.domain.policy import Policy
from lahar.evidence.intake.inputs import Input, open_inputs
from lahar.evidence.records import AuditRecord, KlogRecord, ObjectRecord
from lahar.replay.core.assumptions import Assumption
from lahar.simulation.formats.manifests import read_manifests
from lahar.simulation.formats.trace_tables import is_header
from lahar.simulation.formats.traces import read_trace
from lahar.simulation.history.changes import with_changes
from lahar.simulation.history.reading import describe_run_times, first_full_view, read_history
from lahar.simulation.scenario import SimulationScenario
from lahar.simulation.workload import Apply, Configure, TimedAction, in_order
from lahar.simulation.workload_lint import lint_workload, scope_of
from lahar.store.export import is_export, read_export
from lahar.store.log import Log

Argument: TypeAlias = str | PathLike[str]

_SQLITE = b"SQLite format 3\0"
_NO_BEARING = tuple(f"v1 {kind}" for kind in ("ConfigMap", "Event", "Namespace", "Secret", "Service", "ServiceAccount"))
"""Kinds that cannot change where or when a pod runs."""
_NOT_A_WORKLOAD = "this is evidence of a real cluster. Run `lahar import` on it, and give the log to simulate or whatif"


@dataclass
class ParsedInputs:
    steps: list[TimedAction] = field(default_factory=list)
    logs: list[list[Event]] = field(default_factory=list)
    gpu_fractions: dict[str, int] = field(default_factory=dict)
    assumptions: list[Assumption] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def refusal(self, message: str) -> LaharError:
        """With what was skipped, which may be the cause."""
        return LaharError(" ".join([message, *(each.text for each in self.assumptions), *self.notes]))


def read_scenario(paths: Sequence[Argument]) -> SimulationScenario:
    """Manifests beside a log are changes to it. Raises LaharError."""
    contents = read_contents(paths)
    if len(contents.logs) > 1:
        raise LaharError(f"A simulation starts from one log, and these inputs hold {len(contents.logs)}.")
    if contents.logs:
        scenario, _ = with_changes(_from_log(contents.logs[0]), contents.steps)
        assumptions = [*scenario.assumptions, *contents.assumptions]
        return replace(scenario, assumptions=assumptions, notes=[*contents.notes, *scenario.notes])
    if not any(isinstance(action, Apply) and action.kind == "node" for _, action in contents.steps):
        raise contents.refusal("The inputs hold no node. A workload is manifests, a trace's CSV files or a log.")
    initial = [action.policy for after, action in contents.steps if isinstance(action, Configure) and not after]
    if any(policy != initial[-1] for policy in initial):
        contents.notes.append("The inputs hold several scheduler configs, and the last by file name is used.")
    steps = [step for step in contents.steps if step.after or not isinstance(step.action, Configure)]
    policy = initial[-1] if initial else None
    return SimulationScenario(
        steps,
        policy,
        scope=scope_of(steps),
        evidence=whole_cluster(action.kind for _, action in steps if isinstance(action, Apply)),
        assumptions=contents.assumptions,
        gpu_fractions=contents.gpu_fractions,
        notes=[*contents.notes, *lint_workload(steps)],
    )


def whole_cluster(kinds: Iterable[Kind]) -> Cluster:
    """Evidence that lacks no pod, node or object of these kinds: a workload is all that there is."""
    return Cluster(coverage=Coverage(dict.fromkeys(("pod", "node", *kinds), "complete")))


def read_config(path: Argument) -> Policy:
    """The one scheduler config in a file, bare or in its ConfigMap."""
    policies = [action.policy for _, action in read_contents([path]).steps if isinstance(action, Configure)]
    if not policies:
        raise InputError(fspath(path), None, "this holds no scheduler config, which has `actions` and `tiers`")
    if any(policy != policies[0] for policy in policies):
        raise InputError(fspath(path), None, "this holds several scheduler configs. Give each a file of its own")
    return policies[0]


def read_contents(paths: Sequence[Argument]) -> ParsedInputs:
    contents, records, trace_steps = ParsedInputs(), list[ObjectRecord](), list[TimedAction]()
    logs = [path for path in paths if is_log(fspath(path))]
    for location in logs:
        with Log.open(fspath(location)) as log:
            contents.logs.append([entry.event for entry in log.read()])
    for each in open_inputs([path for path in paths if path not in logs]):
        if is_export(each.first_line.encode()):
            contents.logs.append(list(read_export((line.encode() for line in each.lines()), each.tally.path)))
        elif any(map(is_header, each.first_lines)):
            trace = read_trace(each.lines(), each.name)
            trace_steps += trace.steps
            contents.gpu_fractions |= trace.gpu_fractions
            contents.notes += trace.notes
        else:
            records += _objects(each, contents.notes)
        contents.notes += [f"{each.name}: {note}." for note in each.tally.notes]
    manifests = read_manifests(records)
    if kinds := [kind for kind in manifests.ignored_kinds if kind not in _NO_BEARING]:
        contents.assumptions.append(Assumption(code="object-not-modelled", names=tuple(kinds)))
    contents.steps = _merged(manifests.steps, trace_steps)
    return contents


def _merged(manifests: list[TimedAction], trace: list[TimedAction]) -> list[TimedAction]:
    """Manifests beside a trace can give its classes other values, and its queue limits."""
    defined = {(action.kind, action.name) for after, action in manifests if isinstance(action, Apply) and not after}
    fixtures, jobs = list[TimedAction](), list[TimedAction]()
    for step in trace:
        if isinstance(order := step.action, Apply) and (order.kind, order.name) not in defined:
            (jobs if order.kind == "vcjob" else fixtures).append(step)
    return in_order([*fixtures, *manifests, *jobs])


def _objects(source: Input, notes: list[str]) -> list[ObjectRecord]:
    """A manifest that cannot be read is an error here: a workload with a job missing would give a wrong answer."""
    objects, prose = [], None
    for record in source.records():
        if isinstance(record, AuditRecord) or (isinstance(record, ObjectRecord) and record.watch_type):
            raise InputError(source.tally.path, record.place.line, _NOT_A_WORKLOAD)
        if isinstance(record, KlogRecord):
            if is_header(record.text):
                raise InputError(
                    source.tally.path, record.place.line, "a trace's header must be near the top of its file"
                )
            prose = prose or record.place
        elif isinstance(record, ObjectRecord):
            objects.append(record)
        elif record.doubt:
            raise InputError(source.tally.path, record.place.line, record.doubt)
    for place, cause, _ in source.tally.samples:
        raise InputError(source.tally.path, place.line, cause)
    if prose:
        notes.append(f"{prose} is not a manifest, and was ignored." if objects else f"{source.name} holds no manifest.")
    return objects


def is_log(location: str) -> bool:
    if "://" in location:
        return True
    try:
        if not Path(location).is_file():
            return False
        with Path(location).open("rb") as file:
            return file.read(len(_SQLITE)) == _SQLITE
    except OSError:
        return False


def _from_log(events: list[Event]) -> SimulationScenario:
    position = first_full_view(enumerate(events, 1)) or len(events)
    cluster = Cluster.of(events[:position])
    history = read_history(cluster, cluster.now, events[position:])
    scenario = history.scenario()
    notes = [*scenario.notes, *describe_run_times(history.run_times)]
    return replace(scenario, earlier=lambda: events[:position], notes=notes)
