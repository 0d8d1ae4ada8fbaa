"""`lahar whatif`: a stretch of real history, scheduled again with a change."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lahar.domain.behaviour import FLAGS, Behaviour, behaviour_of, release_number
from lahar.domain.errors import LaharError
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.identity import subject
from lahar.domain.instants import MINUTE, SECOND, Duration, format_duration, format_instant
from lahar.domain.progress import Progress
from lahar.domain.units import counted, some_of
from lahar.replay.core.answer import Time
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.moments import Moment, moment_of
from lahar.replay.core.recording import Recording
from lahar.replay.core.releases import Release
from lahar.replay.core.replayer import Replayer
from lahar.simulation.assumptions import Qualified, merged, of_features, of_scenario, unmodelled_difference
from lahar.simulation.bands import (
    Band,
    WhatIfCheck,
    bands_of,
    check_of,
    figures_of,
    main_resource,
    most_typical,
    parse_conditions,
)
from lahar.simulation.history.changes import Edit, with_changes
from lahar.simulation.history.experience import Experience
from lahar.simulation.history.reading import describe_run_times, first_full_view, read_history
from lahar.simulation.history.run_times import Knowledge
from lahar.simulation.inputs import Argument, read_config, read_contents
from lahar.simulation.job_differences import SAME_START, Agreement, JobDifference, agreement_of, job_differences
from lahar.simulation.reports import Report, RunEviction, report_of
from lahar.simulation.scenario import SimulationScenario
from lahar.simulation.simulate import beside, require_new_logs, run_all
from lahar.simulation.workload import Apply, Configure

LOOK_AHEAD = MINUTE
"""How far a rerun goes from a moment that the log does not outlast, such as a snapshot."""
_DEFAULT_NEVER_EVICTS = "Volcano's default config never evicts, and the real one did. Import the real one, and rerun."


class WhatIf(Qualified):
    unmodelled_change: tuple[Assumption, ...]
    """The parts of the change that Lahar does not model. With any, the change is not run."""
    at: Time
    position: int
    until: Time
    change: list[str]
    """The files that describe it, and the release."""
    edits: list[Edit]
    """What the applied manifests do to each object."""
    happened: Report
    unchanged: Report
    changed: Report | None
    """None when no change was asked for, or it cannot be modelled. This and `unchanged` are the most typical pair."""
    runs: int
    """How many reruns of each kind the bands come from."""
    resource: str
    """The one that the bands measure work and utilisation in."""
    bands: dict[str, Band]
    check: WhatIfCheck | None
    """Of `fail_if`."""
    differences: list[JobDifference]
    """Of `changed` against `unchanged`, or without a change, of `unchanged` against `happened`. Largest first."""
    evictions: dict[str, list[RunEviction]]
    """For each of the runs."""
    agreement: Agreement
    run_times: dict[Knowledge, int]
    notes: list[str]


def whatif(
    recording: Recording,
    at: str | None = None,
    config: Argument | None = None,
    apply: Sequence[Argument] = (),
    *,
    until: Duration | None = None,
    into: str | None = None,
    progress: Progress | None = None,
    volcano_version: str | None = None,
    runs: int | None = None,
    fail_if: Sequence[str] = (),
) -> WhatIf:
    """The recording is only read. With `into`, the rerun is kept there, and the unchanged one beside it.

    Both reruns decide as the release in the log, unless `volcano_version` is the change. Raises LaharError.
    """
    conditions = parse_conditions(fail_if)
    if conditions and not (config or apply or volcano_version):
        raise LaharError("--fail-if judges a change. Give one with --config, --apply or --volcano-version.")
    moment, notes = _moment(recording, at)
    history = read_history(
        recording.state(moment.position),
        moment.at,
        (entry.event for entry in recording.entries(moment.position)),
        None if until is None else moment.at + until,
        Experience.until(recording, moment.position),
    )
    replayer, change = Replayer(recording).at(moment.position), _Change(config, apply, volcano_version)

    def scenarios(seed: int | None) -> dict[str, SimulationScenario]:
        unchanged = replace(
            history.scenario(seed),
            earlier=lambda: (entry.event for entry in recording.entries(upto=moment.position)),
            behaviour=replayer.behaviour,
        )
        return {**({"changed": change.made_to(unchanged)[0]} if is_compared else {}), "unchanged": unchanged}

    unchanged = replace(history.scenario(), behaviour=replayer.behaviour)
    changed, edits, unmodelled = change.made_to(unchanged)
    is_compared = changed is not unchanged and not unmodelled
    recorded = history.end - moment.at
    if until is None:
        until = recorded if recorded > SAME_START else LOOK_AHEAD
    if until > recorded:
        notes.append(f"The reruns go {format_duration(until - recorded)} past the log's end, with no new arrivals.")
    locations = [into, *([beside(into, "unchanged")] if is_compared else [])] if into and not unmodelled else []
    require_new_logs(locations)
    seeds = range(1 if unmodelled or history.is_certain else runs or _affordable(history.pods))
    ensemble: dict[str, list[Report]] = {"unchanged": [], "changed": []}
    for seed in seeds:
        for report in run_all(scenarios(seed), [], until, _part_of(progress, seed, len(seeds)), is_compared=True):
            ensemble[report.name].append(report)
    happened = report_of(
        history.happened, "happened", history.happened.meter.now, ending="recorded", log=recording.log.name
    )
    resource = main_resource(ensemble["unchanged"][0])
    figures = [[figures_of(report, resource) for report in reports] for reports in ensemble.values()]
    bands = bands_of(figures_of(happened, resource) if until <= recorded else {}, *figures)
    shown = {"happened": happened}
    typical = most_typical(*figures)
    shown |= {name: reports[typical] for name, reports in ensemble.items() if reports}
    if locations:
        kept = run_all(scenarios(seeds[typical]), locations, until, progress, is_compared=True)
        shown |= {report.name: report for report in kept}
    upgrade = [f"Volcano {release_number(volcano_version)}"] if volcano_version else []
    return WhatIf(
        assumptions=merged([*unmodelled, *of_scenario(changed), *of_scenario(unchanged)]),
        unmodelled_change=unmodelled,
        at=moment.at,
        position=moment.position,
        until=moment.at + until,
        change=[*(Path(path).name for path in (config, *apply) if path), *upgrade],
        edits=edits,
        happened=happened,
        unchanged=shown["unchanged"],
        changed=shown.get("changed"),
        runs=len(seeds),
        resource=resource,
        bands=bands,
        check=check_of(conditions, bands) if conditions else None,
        differences=[] if unmodelled else job_differences(shown, ensemble, history.guessed_jobs),
        evictions={name: report.evicted for name, report in shown.items()},
        agreement=agreement_of(happened, shown["unchanged"]),
        run_times=dict(sorted(history.run_times.items())),
        notes=[
            *notes,
            *_release_notes(replayer.release, unchanged.behaviour, changed.behaviour),
            *([_DEFAULT_NEVER_EVICTS] if happened.evictions and not unchanged.policy else []),
            *changed.notes,
            *describe_run_times(history.run_times),
        ],
    )


def _affordable(pods: int) -> int:
    return 19 if pods <= 300 else 9 if pods <= 3000 else 5


def _part_of(progress: Progress | None, run: int, runs: int) -> Progress | None:
    return progress and (lambda done, steps: progress(run * steps + done, runs * steps))


def _moment(recording: Recording, at: str | None) -> tuple[Moment, list[str]]:
    coverage = recording.entries(topics=[CoverageEstablished.topic])
    first = moment_of(recording, first_full_view((entry.position, entry.event) for entry in coverage))
    moment = first if at is None else moment_of(recording, at)
    if moment.at > recording.head.logged_at + SECOND:
        raise LaharError(f"The log ends at {format_instant(recording.head.logged_at)}, before {at}.")
    if moment.position >= first.position:
        return moment, []
    if moment.position == 0:
        return first, [f"The log shows nothing at {at}, so the reruns start at {format_instant(first.at)}."]
    return moment, [f"Before {format_instant(first.at)} the log shows only the objects that were still there then."]


class _Change:
    """Its files are read once, since one may be a pipe."""

    def __init__(self, config: Argument | None, apply: Sequence[Argument], release: str | None) -> None:
        contents = self._contents = read_contents(apply)
        if apply and (contents.logs or not contents.steps):
            raise contents.refusal("--apply takes manifests, and found none that Lahar models.")
        if config and any(isinstance(action, Configure) for _, action in contents.steps):
            raise LaharError("Both --config and --apply give a scheduler config. Leave one out.")
        self._policy = read_config(config) if config else None
        self._behaviour = behaviour_of(release) if release else None

    def made_to(self, unchanged: SimulationScenario) -> tuple[SimulationScenario, list[Edit], tuple[Assumption, ...]]:
        """Also gives the parts of the change that are not modelled."""
        changed, edits, unmodelled = unchanged, list[Edit](), tuple[Assumption, ...]()
        if self._policy or self._contents.steps:
            changed, edits = with_changes(unchanged, self._contents.steps)
            changed = replace(changed, notes=[*self._contents.notes, *changed.notes])
            changed = changed.under(self._policy) if self._policy else changed
            unmodelled = merged([*unmodelled_difference(unchanged, changed), *self._unmodelled(changed, edits)])
        return replace(changed, behaviour=self._behaviour) if self._behaviour else changed, edits, unmodelled

    def _unmodelled(self, changed: SimulationScenario, edits: list[Edit]) -> Iterator[Assumption]:
        """A new job may go ahead without what is waived for every job. A change to that very feature shows nothing."""
        added = {edit.subject for edit in edits if edit.effect == "added"}
        orders = (order for _, order in self._contents.steps if isinstance(order, Apply))
        specs = (order.spec for order in orders if subject(order.kind, order.name) in added)
        yield from self._contents.assumptions
        yield from (each for each in of_features(specs, changed.scope) if each.code == "need-not-modelled")
        yield from (Assumption(code="feature-not-modelled", names=edit.unmodelled) for edit in edits if edit.unmodelled)


def _release_notes(release: Release, before: Behaviour, after: Behaviour) -> Iterator[str]:
    if before.release and len(release.behaviours()) > 1:
        yield f"The log is from {release}, and is rerun as {before.release}."
    elif before.release is None and after.release:
        yield "The log shows no release of Volcano, so the unchanged rerun decides as Lahar does by itself."
    if before.release and (changes := [name for name in FLAGS if (name in before.flags) != (name in after.flags)]):
        flags = counted(len(changes), "behaviour flag")
        yield f"{before.release} and {after.release} differ in {flags}: {some_of(changes)}."
