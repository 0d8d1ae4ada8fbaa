"""The events about the evidence as a whole: the config, the release, what is covered, and where it all ends."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, get_args

from lahar.domain.aggregates.coverage import Coverage, Extent
from lahar.domain.events.base import Event, Precision
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.volcano import ReleaseIdentified
from lahar.domain.identity import Kind
from lahar.domain.instants import Instant, format_instant
from lahar.domain.kinds import KINDS
from lahar.evidence import releases
from lahar.evidence.merging.context import Context
from lahar.evidence.merging.gaps import STRAIGHT_AFTER, Gaps
from lahar.evidence.merging.held import ChangesThePast, Held
from lahar.evidence.survey import ConfigSighting

_RANKS = get_args(Extent)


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
        policy, source, at, actor, _ = sighting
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
    if clue.by != releases.OPTION:
        clue = releases.conclude(filter(None, [held.release, clue])) or clue
    if held.release == clue:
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


class _Claim(NamedTuple):
    """From this time on, the evidence shows this much of a kind."""

    at: Instant
    kind: Kind
    extent: Extent
    is_followed: bool


def coverage_events(context: Context, gaps: Gaps) -> Iterator[Event]:
    """Extents only ever grow. Each list of a kind that is not followed is marked, as a fresh look at it."""
    coverage = replace(context.held.coverage, extents=dict(context.held.coverage.extents))
    precision: Precision = "neighbour" if context.timeline.is_dated else "assumed"
    claims = sorted(_claims(context, gaps), key=lambda claim: (claim.at, claim.kind, claim.is_followed))
    for at, simultaneous in groupby(claims, lambda claim: claim.at):
        extents: dict[Kind, Extent] = {}
        is_followed: dict[Kind, bool] = {}
        for claim in simultaneous:
            if _is_news(claim, coverage, context):
                kind, known = claim.kind, extents.get(claim.kind) or coverage.extents.get(claim.kind, "none")
                extents[kind] = max(known, claim.extent, key=_RANKS.index)
                is_followed[kind] = claim.is_followed or is_followed.get(kind, False)
        if extents:
            unfollowed = tuple(kind for kind in extents if not is_followed[kind])
            event = CoverageEstablished(occurred_at=at, precision=precision, extents=extents, unfollowed=unfollowed)
            event.apply(coverage)
            yield event


def _is_news(claim: _Claim, coverage: Coverage, context: Context) -> bool:
    if not coverage.covers(claim.kind, claim.extent):
        return True
    head = context.held.head or 0
    if claim.is_followed:
        return claim.kind in coverage.unfollowed and (context.timeline.history.last or 0) > head
    return claim.extent in ("changes", "complete") and claim.at > head


def _claims(context: Context, gaps: Gaps) -> Iterator[_Claim]:
    survey, timeline, _ = context
    if survey.klog.first is not None:
        yield _Claim(survey.klog.first, "pod", "names", is_followed=False)
        yield _Claim(survey.klog.first, "scheduler", "changes", is_followed=True)
    if (start := survey.audit.first) is not None:
        yield from (_Claim(start, kind, "names", is_followed=False) for kind in survey.bodiless)
        yield from (_Claim(start, kind, "changes", is_followed=True) for kind in survey.audited - survey.bodiless)
        if survey.hides_pod_status:
            yield _Claim(start, "pod", "changes", is_followed=False)
    ends = gaps.followed_until()
    yield from (_Claim(end, kind, "changes", is_followed=False) for kind, end in ends.items())
    # Manifests that describe nodes describe a whole cluster, since nobody submits a node.
    are_manifests_whole = any(sheet.has_only_manifests and "node" in sheet.shown for sheet in survey.sheets)
    for number, sheet in enumerate(survey.sheets):
        for kind in sheet.shown | sheet.watched:
            is_listed = number in timeline.lists.get(kind, ()) or kind in sheet.watched
            is_whole = is_listed or (sheet.has_only_manifests and are_manifests_whole)
            if sheet.has_only_manifests and timeline.history.first is not None:
                yield _Claim(timeline.start, kind, "some", is_followed=False)
            elif is_whole:
                yield from _claims_of_list(kind, timeline.moment_of(number).at, ends.get(kind), gaps, context)
            else:
                yield _Claim(timeline.moment_of(number).at, kind, "some", is_followed=False)


def _claims_of_list(kind: Kind, at: Instant, end: Instant | None, gaps: Gaps, context: Context) -> Iterator[_Claim]:
    """A list is complete when it is taken, and throughout a recording of changes that it adjoins."""
    survey, timeline, _ = context
    is_recorded = kind in timeline.tracked or (KINDS[kind].is_seldom_written and kind not in survey.bodiless)
    is_adjoined = is_recorded and (kind in timeline.watched or timeline.history.holds(at, STRAIGHT_AFTER))
    since = min(
        at, max(timeline.history.first or at, 0 if kind in timeline.watched else gaps.opaque_until.get(kind, 0))
    )
    if is_adjoined and (end is None or since < end):
        yield _Claim(since, kind, "complete", is_followed=True)
    if not is_adjoined or (end is not None and (end < at or end <= since)):
        yield _Claim(at, kind, "complete", is_followed=False)
