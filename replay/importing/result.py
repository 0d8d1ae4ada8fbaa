"""What an import tells its user: what it read, what it had to assume, and what more would help."""

from collections.abc import Iterator
from typing import Literal

from lahar.domain.aggregates.coverage import Coverage
from lahar.domain.identity import Kind
from lahar.domain.instants import SECOND, format_duration
from lahar.domain.policy import ACTIONS, INSTALLED_POLICY
from lahar.evidence import releases
from lahar.evidence.formats.klog_time import Calendar
from lahar.evidence.merging.context import MergeContext
from lahar.evidence.records import Tally
from lahar.replay.core import fetching
from lahar.replay.core.answer import Answer

_KINDS: dict[Kind, str] = {
    "node": "nodes",
    "queue": "queues",
    "podgroup": "PodGroups",
    "pod": "pods",
    "priorityclass": "priority classes",
}


class UnreadRecord(Answer):
    """A record that was not understood."""

    line: int
    cause: str
    text: str


class InputSummary(Answer):
    path: str
    format: str
    used: int
    ignored: int
    not_understood: int
    samples: tuple[UnreadRecord, ...] = ()
    notes: tuple[str, ...] = ()


class ImportAssumption(Answer):
    about: Literal["time", "year", "zone", "clock", "config", "release"]
    value: str | None
    statement: str
    """A sentence that says where the value is from, and how to override it."""


class MissingEvidence(Answer):
    what: str
    consequence: str
    command: str


class ImportResult(Answer):
    log: str
    events: int
    """How many were new."""
    inputs: tuple[InputSummary, ...]
    assumptions: tuple[ImportAssumption, ...] = ()
    missing: tuple[MissingEvidence, ...] = ()


def summary_of(tally: Tally) -> InputSummary:
    return InputSummary(
        path=tally.path,
        format="+".join(tally.formats) or "unknown",
        used=tally.used,
        ignored=tally.ignored,
        not_understood=tally.not_understood,
        samples=tuple(UnreadRecord(line=place.line, cause=cause, text=text) for place, cause, text in tally.samples),
        notes=tuple(tally.notes),
    )


def assumptions_of(context: MergeContext, calendar: Calendar | None) -> Iterator[ImportAssumption]:
    if calendar:
        yield from _calendar(calendar)
    elif not context.clock.is_dated and context.logged.head is None:
        yield ImportAssumption(
            about="time", value="2000-01-01", statement="The input has no times; 2000-01-01 stands in."
        )
    for replica, skew in context.survey.skews.items():
        off = f"{format_duration(round(abs(skew) / SECOND) * SECOND)} {'fast' if skew > 0 else 'slow'}"
        statement = f"The clock of {replica} ran about {off}, by the other evidence, and its times are corrected."
        yield ImportAssumption(about="clock", value=off, statement=statement)
    yield from _config(context)
    if clue := releases.conclude(context.survey.clues) or context.logged.release:
        release = releases.describe(clue)
        yield ImportAssumption(about="release", value=release, statement=f"Volcano {release}, by {clue.by}.")
    else:
        statement = "Nothing shows Volcano's release; give it with --volcano-version."
        yield ImportAssumption(about="release", value=None, statement=statement)


def _calendar(calendar: Calendar) -> Iterator[ImportAssumption]:
    year, zone = str(calendar.year), str(calendar.zone)
    if calendar.year_from:
        statement = f"The scheduler's log is taken to start in {year}, from {calendar.year_from}."
    else:
        statement = f"The scheduler's log has no year, so {year} stands in; give it with --year."
    yield ImportAssumption(about="year", value=year, statement=statement)
    if calendar.zone_from:
        statement = f"Its times are taken as {zone}, from {calendar.zone_from}."
    else:
        statement = f"Nothing shows its time zone, so {zone} is assumed; give another with --tz."
    yield ImportAssumption(about="zone", value=zone, statement=statement)


def _config(context: MergeContext) -> Iterator[ImportAssumption]:
    survey, _, logged = context
    undated = [each for each in survey.configs if each.at is None]
    if not survey.configs and not logged.policies:
        statement = "There is no scheduler config, so Volcano's installed default is assumed; give one with --config."
        if survey.loaded_actions not in ((), INSTALLED_POLICY.actions):
            statement += f" The scheduler's log shows other actions: {', '.join(survey.loaded_actions)}."
        yield ImportAssumption(about="config", value="default", statement=statement)
    elif undated and not any(event.policy == undated[-1].policy for event in logged.policies):
        last = undated[-1]
        since = "throughout" if logged.head is None else "from the log's head on, and not before"
        others = " It is the last of several; choose with --config." * any(c.policy != last.policy for c in undated)
        statement = f"The config in {last.source.rpartition(':')[0]} is taken to hold {since}.{others}"
        if survey.loaded_actions not in ((), tuple(action for action in last.policy.actions if action in ACTIONS)):
            statement += f" The scheduler's log shows other actions: {', '.join(survey.loaded_actions)}."
        yield ImportAssumption(about="config", value=last.source, statement=statement)


def missing_from(coverage: Coverage, context: MergeContext) -> Iterator[MissingEvidence]:
    survey, clock, logged = context
    if lacking := [word for kind, word in _KINDS.items() if not coverage.covers(kind, "complete")]:
        yield MissingEvidence(
            what="a full list of " + ", ".join(lacking),
            consequence="What the evidence does not show is unknown, so totals may be short.",
            command=fetching.SNAPSHOT,
        )
    if survey.has_late_details:
        yield MissingEvidence(
            what="volumes, devices, topology and quotas from before the log's end",
            consequence="These files show them, but a log's past cannot change. Replay the files into a new log.",
            command="lahar replay FILES --log new.db",
        )
    if bodiless := [word for kind, word in _KINDS.items() if kind in survey.bodiless - clock.watched]:
        if survey.hides_pod_status:
            bodiless = ["the status of pods" if word == "pods" else word for word in bodiless]
        yield MissingEvidence(
            what="the contents of audited writes to " + ", ".join(bodiless),
            consequence="The audit log shows who wrote and when, but not what. Record the next incident in full.",
            command=fetching.HISTORY,
        )
    if not survey.configs and not logged.policies:
        yield MissingEvidence(
            what="the scheduler's config",
            consequence="Findings that depend on actions and plugins may be wrong for this cluster.",
            command=fetching.CONFIG,
        )
    if not coverage.covers("scheduler", "changes"):
        yield MissingEvidence(
            what="the scheduler's log",
            consequence="Only it names the pod that a victim was evicted for.",
            command=fetching.SCHEDULER_LOG,
        )
