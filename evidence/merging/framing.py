"""The events about the evidence as a whole: the config, the release, what is covered, and where it all ends."""

from collections.abc import Iterator
from typing import get_args

from lahar.domain.aggregates.coverage import Coverage, Extent
from lahar.domain.events.base import Event, Precision
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.volcano import ReleaseIdentified
from lahar.domain.identity import Kind
from lahar.domain.instants import MINUTE, Instant, format_instant
from lahar.evidence import releases
from lahar.evidence.merging.context import Context
from lahar.evidence.merging.held import ChangesThePast, Held
from lahar.evidence.survey import ConfigSighting

_RANKS = get_args(Extent)
_SELDOM_WRITTEN: tuple[Kind, ...] = ("node", "priorityclass", "pdb")
_STRAIGHT_AFTER = 5 * MINUTE


def policy_events(context: Context, start: Instant) -> list[Event]:
    """A config with no time is taken to have been in force from the start, or from the log's head."""
    survey, _, held = context
    dated = sorted((each for each in survey.configs if each.at), key=lambda each: (each.at, each.source))
    undated = [each for each in survey.configs if not each.at and all(each.policy != other.policy for other in dated)]
    if all(_is_held(each, held) for each in undated):
        undated = []
    events: list[Event] = []
    current = held.policies[-1].policy if held.policies else None
    for sighting in (*undated, *dated):
        policy, source, at, actor = sighting
        if policy == current or (at and _is_held(sighting, held)):
            continue
        if at and context.is_late(at):
            raise ChangesThePast(source, f"the scheduler's config changed at {format_instant(at)}")
        current = policy
        precision: Precision = "exact" if at else "assumed"
        events.append(
            PolicyChanged(occurred_at=at or start, precision=precision, actor=actor, sources=(source,), policy=policy)
        )
    return events


def _is_held(sighting: ConfigSighting, held: Held) -> bool:
    """Whether the log has it for that time, or has it as the last that was read from that place."""
    if sighting.at:
        alike = [event for event in held.policies if event.occurred_at <= sighting.at <= (held.head or 0)]
    else:
        alike = [event for event in held.policies if sighting.source in event.sources]
        if not alike and held.policies and held.policies[-1].precision == "exact":
            return any(event.policy == sighting.policy for event in held.policies)
        alike = alike or held.policies
    return bool(alike) and alike[-1].policy == sighting.policy


def release_events(context: Context, start: Instant) -> list[Event]:
    survey, _, held = context
    clue = releases.conclude(survey.clues)
    if clue is None:
        return []
    known = [releases.Clue(event.earliest, event.latest, event.clue) for event in held.releases]
    if clue.by != releases.OPTION:
        clue = releases.conclude([*known[-1:], clue]) or clue
    if known[-1:] == [clue]:
        return []
    return [
        ReleaseIdentified(
            occurred_at=start,
            precision="assumed",
            basis="assumed" if clue.by == releases.OPTION else "observed",
            sources=tuple(sorted({source for each, source in survey.clues.items() if each.by == clue.by and source})),
            earliest=clue.earliest,
            latest=clue.latest,
            clue=clue.by,
        )
    ]


def coverage_events(context: Context) -> Iterator[Event]:
    """Coverage only ever grows. A list is complete from when it was taken, unless changes were being followed."""
    coverage = Coverage(dict(context.held.coverage.extents))
    moments: dict[Instant, dict[Kind, Extent]] = {}
    for at, kind, extent in sorted(_claims(context), key=lambda claim: (claim[0], claim[1], _RANKS.index(claim[2]))):
        if not coverage.covers(kind, extent):
            coverage.extents[kind] = moments.setdefault(at, {})[kind] = extent
    precision: Precision = "neighbour" if context.timeline.is_dated else "assumed"
    for at, extents in moments.items():
        yield CoverageEstablished(occurred_at=at, precision=precision, extents=extents)


def _claims(context: Context) -> Iterator[tuple[Instant, Kind, Extent]]:
    survey, timeline, _ = context
    if survey.klog.first is not None:
        yield survey.klog.first, "pod", "names"
        yield survey.klog.first, "scheduler", "changes"
    if (start := survey.audit.first) is not None:
        yield from ((start, kind, "names") for kind in survey.bodiless)
        yield from ((start, kind, "changes") for kind in survey.audited - survey.bodiless)
    history = timeline.history
    # Manifests that describe nodes describe a whole cluster, since nobody submits a node.
    are_manifests_whole = any(sheet.has_only_manifests and "node" in sheet.shown for sheet in survey.sheets)
    for number, sheet in enumerate(survey.sheets):
        at = timeline.moment_of(number).at
        is_adjacent = history.first is not None and at <= (history.last or 0) + _STRAIGHT_AFTER
        for kind in sheet.shown | sheet.watched:
            is_followed = kind in timeline.tracked or (kind in _SELDOM_WRITTEN and kind not in survey.bodiless)
            since = min(at, history.first or at) if is_adjacent and is_followed else at
            is_whole = kind in sheet.listed | sheet.watched or (sheet.has_only_manifests and are_manifests_whole)
            if sheet.has_only_manifests and history.first is not None:
                yield timeline.start, kind, "some"
            else:
                yield since, kind, "complete" if is_whole else "some"
