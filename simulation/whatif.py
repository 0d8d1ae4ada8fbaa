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
from lahar.replay.core.answer import Answer, Time
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.moments import Moment, moment_of
from lahar.replay.core.recording import Recording
from lahar.replay.core.releases import Release
from lahar.replay.core.replayer import Replayer
from lahar.simulation.assumptions import Qualified, merged, of_features, of_scenario, unmodelled_difference
from lahar.simulation.history.changes import Edit, with_changes
from lahar.simulation.history.reading import RecordedWorkload, describe_run_times, first_full_view, read_history
from lahar.simulation.history.run_times import Knowledge
from lahar.simulation.inputs import Argument, read_config, read_contents
from lahar.simulation.measures.job_metrics import Outcome
from lahar.simulation.reports import JobRow, Report, RunEviction, report_of, seconds
from lahar.simulation.scenario import SimulationScenario
from lahar.simulation.simulate import beside, run_all
from lahar.simulation.workload import Apply, Configure

SAME_START = 5 * SECOND
"""Starts this close count as the same: a real scheduler's cycles and controllers drift by a few seconds."""
LOOK_AHEAD = MINUTE
"""How far a rerun goes from a moment that the log does not outlast, such as a snapshot."""
_DEFAULT_NEVER_EVICTS = "Volcano's default config never evicts, and the real one did. Import the real one, and rerun."


class JobRun(Answer):
    """One job in one run."""

    started_at: Time | None
    wait: float | None
    ended_at: Time | None
    outcome: Outcome
    evictions: int


class JobDifference(Answer):
    kind: str
    name: str
    queue: str
    priority_class: str | None
    happened: JobRun | None
    unchanged: JobRun | None
    changed: JobRun | None
    """None when the job is not in that run."""
    starts_later_by: float | None
    """In seconds, and negative when sooner. None unless it starts on both sides of the comparison."""
    run_time_known: bool


class Agreement(Answer):
    """How well our scheduler, with nothing changed, retraces what happened."""

    jobs: int
    """That had not started at the moment. 0 when the log does not outlast it."""
    same_start: int
    """Of those, the ones that start when they really did, and the ones that start in neither."""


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
    """None when no change was asked for, or it cannot be modelled."""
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
) -> WhatIf:
    """The recording is only read. With `into`, the rerun is kept there, and the unchanged one beside it.

    Both reruns decide as the release in the log, unless `volcano_version` is the change. Raises LaharError.
    """
    moment, notes = _moment(recording, at)
    later = (entry.event for entry in recording.entries(moment.position))
    history = read_history(
        recording.state(moment.position), moment.at, later, None if until is None else moment.at + until
    )
    replayer = Replayer(recording).at(moment.position)
    unchanged = replace(
        history.scenario,
        earlier=lambda: (e.event for e in recording.entries(upto=moment.position)),
        behaviour=replayer.behaviour,
    )
    scenarios = {"unchanged": unchanged}
    edits: list[Edit] = []
    changed, unmodelled = unchanged, tuple[Assumption, ...]()
    if config or apply:
        changed, edits, unmodelled = _changed(unchanged, config, apply)
    if volcano_version:
        changed = replace(changed, behaviour=behaviour_of(volcano_version))
    if changed is not unchanged and not unmodelled:
        scenarios = {"changed": changed, **scenarios}
    recorded = history.end - moment.at
    if until is None:
        until = recorded if recorded > SAME_START else LOOK_AHEAD
    if until > recorded:
        notes.append(f"The reruns go {format_duration(until - recorded)} past the log's end, with no new arrivals.")
    locations = [into, *(beside(into, name) for name in list(scenarios)[1:])] if into and not unmodelled else []
    reruns = {report.name: report for report in run_all(scenarios, locations, until, progress)}
    happened = report_of(history.happened, "happened", ending="recorded", log=recording.log.name)
    runs = {"happened": happened, "unchanged": reruns["unchanged"], **reruns}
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
        unchanged=runs["unchanged"],
        changed=runs.get("changed"),
        differences=[] if unmodelled else sorted(_job_differences(runs, history), key=_largest_first),
        evictions={name: report.evicted for name, report in runs.items()},
        agreement=_agreement(happened, runs["unchanged"]),
        run_times=dict(sorted(history.run_times.items())),
        notes=[
            *notes,
            *_release_notes(replayer.release, unchanged.behaviour, changed.behaviour),
            *([_DEFAULT_NEVER_EVICTS] if happened.evictions and not unchanged.policy else []),
            *changed.notes,
            *describe_run_times(history.run_times),
        ],
    )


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


def _changed(
    unchanged: SimulationScenario, config: Argument | None, apply: Sequence[Argument]
) -> tuple[SimulationScenario, list[Edit], tuple[Assumption, ...]]:
    """Also gives the parts of the change that are not modelled."""
    contents = read_contents(apply)
    if apply and (contents.logs or not contents.steps):
        raise contents.refusal("--apply takes manifests, and found none that Lahar models.")
    if config and any(isinstance(action, Configure) for _, action in contents.steps):
        raise LaharError("Both --config and --apply give a scheduler config. Leave one out.")
    changed, edits = with_changes(unchanged, contents.steps)
    changed = replace(changed, notes=[*contents.notes, *changed.notes])
    if config:
        changed = changed.under(read_config(config))
    # A new job may go ahead without what is waived for every job. A change to that very feature shows nothing.
    added = {edit.subject for edit in edits if edit.effect == "added"}
    specs = (
        order.spec
        for _, order in contents.steps
        if isinstance(order, Apply) and subject(order.kind, order.name) in added
    )
    held = (each for each in of_features(specs, changed.scope) if each.code == "need-not-modelled")
    features = [Assumption(code="feature-not-modelled", names=edit.unmodelled) for edit in edits if edit.unmodelled]
    return changed, edits, merged([*unmodelled_difference(unchanged, changed), *contents.assumptions, *held, *features])


def _release_notes(release: Release, before: Behaviour, after: Behaviour) -> Iterator[str]:
    if before.release and len(release.behaviours()) > 1:
        yield f"The log is from {release}, and is rerun as {before.release}."
    elif before.release is None and after.release:
        yield "The log shows no release of Volcano, so the unchanged rerun decides as Lahar does by itself."
    if before.release and (changes := [name for name in FLAGS if (name in before.flags) != (name in after.flags)]):
        flags = counted(len(changes), "behaviour flag")
        yield f"{before.release} and {after.release} differ in {flags}: {some_of(changes)}."


def _job_differences(runs: dict[str, Report], history: RecordedWorkload) -> Iterator[JobDifference]:
    rows = {name: {row.key: row for row in report.timeline} for name, report in runs.items()}
    before, after = (rows[name] for name in list(runs)[-2:])
    for key, row in {**before, **after}.items():
        old, new = before.get(key), after.get(key)
        if old and new and _same_start(old, new) and (old.outcome, old.evictions) == (new.outcome, new.evictions):
            continue
        shift = new.started_at - old.started_at if old and new and old.started_at and new.started_at else None
        yield JobDifference(
            kind=row.kind,
            name=row.name,
            queue=row.queue,
            priority_class=row.priority_class,
            happened=_job_run(rows["happened"].get(key)),
            unchanged=_job_run(rows["unchanged"].get(key)),
            changed=_job_run(rows.get("changed", {}).get(key)),
            starts_later_by=None if shift is None else seconds(shift),
            run_time_known=not history.guessed_jobs & {key, row.name},
        )


def _same_start(one: JobRow, other: JobRow) -> bool:
    if one.started_at is None or other.started_at is None:
        return one.started_at == other.started_at
    return abs(one.started_at - other.started_at) <= SAME_START


def _job_run(row: JobRow | None) -> JobRun | None:
    if row is None:
        return None
    wait = None if row.started_at is None else seconds(max(row.started_at - row.submitted_at, 0))
    return JobRun(
        started_at=row.started_at, wait=wait, ended_at=row.ended_at, outcome=row.outcome, evictions=row.evictions
    )


def _largest_first(difference: JobDifference) -> tuple[float, str]:
    """A job that starts in one run and not in the other comes before any that merely moves."""
    job_runs = [job_run for job_run in (difference.happened, difference.unchanged, difference.changed) if job_run]
    if difference.starts_later_by is None and any(job_run.started_at for job_run in job_runs[-2:]):
        return float("-inf"), difference.name
    return -abs(difference.starts_later_by or 0), difference.name


def _agreement(happened: Report, unchanged: Report) -> Agreement:
    if happened.until - happened.since <= SAME_START:
        return Agreement(jobs=0, same_start=0)
    ours = {row.key: row for row in unchanged.timeline}
    undecided = [row for row in happened.timeline if row.started_at is None or row.started_at >= happened.since]
    same = 0
    for row in undecided:
        if rerun := ours.get(row.key):
            same += _same_start(row, rerun) or (row.started_at is None and (rerun.started_at or 0) > happened.until)
    return Agreement(jobs=len(undecided), same_start=same)
