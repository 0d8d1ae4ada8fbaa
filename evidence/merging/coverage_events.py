"""The events about the evidence as a whole: the config, the release, what is covered, and where it all ends."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, get_args

from lahar.domain.aggregates.coverage import Coverage, Extent, StatedWait
from lahar.domain.events.base import Event, Precision
from lahar.domain.events.evidence import CoverageEstablished, RoomStated, WaitStated
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.volcano import ReleaseIdentified
from lahar.domain.events.workload import WorkloadShown
from lahar.domain.identity import Kind, derived_uid
from lahar.domain.instants import Instant, format_instant
from lahar.domain.kinds import KINDS
from lahar.evidence import releases
from lahar.evidence.merging.context import MergeContext
from lahar.evidence.merging.gaps import STRAIGHT_AFTER, Gaps
from lahar.evidence.merging.log_contents import ChangesThePast, LogContents
from lahar.evidence.survey import ConfigSighting

_RANKS = get_args(Extent)


def policy_events(context: MergeContext, start: Instant) -> list[Event]:
    """A config with no time is taken to have been in force from the start, or from the log's head."""
    survey, _, logged = context
    dated = sorted((each for each in survey.configs if each.at), key=lambda each: (each.at, each.source))
    undated = [each for each in survey.configs if not each.at and all(each.policy != other.policy for other in dated)]
    if all(_is_logged(each, logged) for each in undated):
        undated = []
    events: list[Event] = []
    current = logged.policies[-1].policy if logged.policies else None
    for sighting in (*undated, *dated):
        policy, source, at, actor, _ = sighting
        if policy == current or (at and _is_logged(sighting, logged)):
            continue
        if at and context.is_late(at):
            raise ChangesThePast(source, f"the scheduler's config changed at {format_instant(at)}")
        current = policy
        precision: Precision = "exact" if at else "assumed"
        events.append(
            PolicyChanged(occurred_at=at or start, precision=precision, actor=actor, sources=(source,), policy=policy)
        )
    return events


def _is_logged(sighting: ConfigSighting, logged: LogContents) -> bool:
    """Whether the log has it for that time, or has it as the last that was read from that place."""
    if sighting.at:
        alike = [event for event in logged.policies if event.occurred_at <= sighting.at <= (logged.head or 0)]
    else:
        alike = [event for event in logged.policies if sighting.source in event.sources]
        if not alike and logged.policies and logged.policies[-1].precision == "exact":
            return any(event.policy == sighting.policy for event in logged.policies)
        alike = alike or logged.policies
    return bool(alike) and alike[-1].policy == sighting.policy


def release_events(context: MergeContext, start: Instant) -> list[Event]:
    survey, _, logged = context
    clue = releases.conclude(survey.clues)
    if clue is None:
        return []
    if clue.by != releases.OPTION:
        clue = releases.conclude(filter(None, [logged.release, clue])) or clue
    if logged.release == clue:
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


def shown_once(context: MergeContext, at: Instant) -> Iterator[Event]:
    """Workloads and the stated room have no history, so they are taken to hold from the start or the log's head."""
    survey, _, logged = context
    for (kind, name), (spec, source) in survey.workloads.items():
        if logged.workloads.get((kind, name)) != spec:
            uid = derived_uid("workload", f"{kind}/{name}")
            yield WorkloadShown(uid=uid, name=name, occurred_at=at, precision="assumed", sources=(source,), spec=spec)
    if survey.room and survey.room[0] != logged.coverage.stated_room:
        yield RoomStated(occurred_at=at, precision="assumed", sources=survey.room[1:], room=survey.room[0])
    if survey.wait_told_at and not logged.coverage.stated_wait:
        wait: StatedWait = "for-eviction" if survey.speaks_of_eviction else "any"
        yield WaitStated(occurred_at=at, precision="assumed", sources=(survey.wait_told_at,), wait=wait)


class _CoverageClaim(NamedTuple):
    """From this time on, the evidence shows this much of a kind."""

    at: Instant
    kind: Kind
    extent: Extent
    is_followed: bool


def coverage_events(context: MergeContext, gaps: Gaps) -> Iterator[Event]:
    """Extents only ever grow. Each list of a kind that is not followed is marked, as a fresh look at it."""
    coverage = replace(context.logged.coverage, extents=dict(context.logged.coverage.extents))
    precision: Precision = "neighbour" if context.clock.is_dated else "assumed"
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


def _is_news(claim: _CoverageClaim, coverage: Coverage, context: MergeContext) -> bool:
    if not coverage.covers(claim.kind, claim.extent):
        return True
    head = context.logged.head or 0
    if claim.is_followed:
        return claim.kind in coverage.unfollowed and (context.clock.history.last or 0) > head
    return claim.extent in ("changes", "complete") and claim.at > head


def _claims(context: MergeContext, gaps: Gaps) -> Iterator[_CoverageClaim]:
    survey, clock, _ = context
    if survey.klog.first is not None:
        yield _CoverageClaim(survey.klog.first, "pod", "names", is_followed=False)
        yield _CoverageClaim(survey.klog.first, "scheduler", "changes", is_followed=True)
    if (start := survey.audit.first) is not None:
        yield from (_CoverageClaim(start, kind, "names", is_followed=False) for kind in survey.bodiless)
        yield from (
            _CoverageClaim(start, kind, "changes", is_followed=True) for kind in survey.audited - survey.bodiless
        )
        if survey.hides_pod_status:
            yield _CoverageClaim(start, "pod", "changes", is_followed=False)
    ends = gaps.followed_until()
    yield from (_CoverageClaim(end, kind, "changes", is_followed=False) for kind, end in ends.items())
    # Manifests that describe nodes describe a whole cluster, since nobody submits a node.
    are_manifests_whole = any(
        object_file.has_only_manifests and "node" in object_file.shown for object_file in survey.object_files
    )
    for number, object_file in enumerate(survey.object_files):
        for kind in object_file.shown | object_file.watched:
            is_listed = number in clock.lists.get(kind, ()) or kind in object_file.watched
            is_whole = is_listed or (object_file.has_only_manifests and are_manifests_whole)
            if object_file.has_only_manifests and clock.history.first is not None:
                yield _CoverageClaim(clock.start, kind, "some", is_followed=False)
            elif is_whole:
                yield from _claims_of_list(kind, clock.moment_of(number).at, ends.get(kind), gaps, context)
            else:
                yield _CoverageClaim(clock.moment_of(number).at, kind, "some", is_followed=False)


def _claims_of_list(
    kind: Kind, at: Instant, end: Instant | None, gaps: Gaps, context: MergeContext
) -> Iterator[_CoverageClaim]:
    """A list is complete when it is taken, and throughout a recording of changes that it adjoins."""
    survey, clock, _ = context
    is_recorded = kind in clock.tracked or (KINDS[kind].is_seldom_written and kind not in survey.bodiless)
    is_adjoined = is_recorded and (kind in clock.watched or clock.history.holds(at, STRAIGHT_AFTER))
    since = min(at, max(clock.history.first or at, 0 if kind in clock.watched else gaps.opaque_until.get(kind, 0)))
    if is_adjoined and (end is None or since < end):
        yield _CoverageClaim(since, kind, "complete", is_followed=True)
    if not is_adjoined or (end is not None and (end < at or end <= since)):
        yield _CoverageClaim(at, kind, "complete", is_followed=False)
