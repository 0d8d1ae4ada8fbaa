"""Events that leave their object as it was: refused and dropped writes, notices, and traces of faults."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from dataclasses import dataclass, field

from lahar.domain.events.base import Event
from lahar.domain.events.podgroup import PodGroupStatusDropped
from lahar.domain.events.task import BindFailed, EvictionExplained, EvictionFailed, TaskConditionWritten
from lahar.domain.events.volcano import PreemptorsLost
from lahar.domain.events.writes import NoticePosted, RejectionCause, StatusWriteAccepted, StatusWriteRejected
from lahar.domain.instants import Instant
from lahar.domain.statuses import PodGroupStatus
from lahar.evidence.merging.context import Context, header_of, sources_of, time_of
from lahar.evidence.merging.copies import may_end_at
from lahar.evidence.merging.incarnations import Life
from lahar.evidence.merging.timeline import SKEW
from lahar.evidence.observations import Act, Observation

REMARKS = (
    StatusWriteRejected,
    StatusWriteAccepted,
    PodGroupStatusDropped,
    NoticePosted,
    PreemptorsLost,
    BindFailed,
    EvictionFailed,
    EvictionExplained,
)

_FAILURES: dict[Act, type[Event]] = {"reject": StatusWriteRejected, "fail": BindFailed, "spare": EvictionFailed}


@dataclass(slots=True)
class _Incident:
    """One failed request, with each report of it."""

    at: Instant
    reports: list[Observation] = field(default_factory=list)
    held: Event | None = None


def tell_remarks(life: Life, lives: list[Life], changes: list[Event], context: Context) -> list[Event]:
    """`changes` are this life's new events, and `lives` are all that bore its name."""
    remarks = [event for act in _FAILURES if act in life.acts for event in _failures(life, act, lives, context)]
    if "reject" in life.acts or life.held:
        remarks += _acceptances(life, remarks, changes)
    if "drop" in life.acts or "lose" in life.acts:
        remarks += _traces(life)
    if "notice" in life.acts:
        remarks += _notices(life, changes)
    return remarks


def _failures(life: Life, act: Act, lives: list[Life], context: Context) -> Iterator[Event]:
    for incident in _incidents(life, act):
        if incident.held:
            continue
        reports = incident.reports
        header = header_of(life.uid, reports[0], sources_of(reports))
        failure = next((each.detail for each in reports if each.detail.message), reports[0].detail)
        fields = {"code": reports[0].detail.code, "message": failure.message}
        if act == "fail":
            yield BindFailed(**header, **fields, node=failure.node)
        elif act == "spare":
            yield EvictionFailed(**header, **fields)
        else:
            by_scheduler = any(each.origin == "klog" or context.survey.is_scheduler(each.actor) for each in reports)
            cause = failure.cause if failure.message else _cause(failure.cause, life, lives, incident.at)
            yield StatusWriteRejected(**header, **fields, about=life.kind, cause=cause, by_scheduler=by_scheduler)


def _cause(stated: RejectionCause, life: Life, lives: list[Life], at: Instant) -> RejectionCause:
    """Without its message, a write to a deleted object looks like any other conflict."""
    if stated != "conflict" or not life.was_gone_by(at):
        return stated
    return "recreated" if any(life.start < other.start <= at for other in lives) else "deleted"


def _incidents(life: Life, act: Act) -> list[_Incident]:
    held = [event for event in life.held if isinstance(event, _FAILURES[act])]
    incidents = sorted((_Incident(event.occurred_at, held=event) for event in held), key=lambda each: each.at)
    are_dated = any(each.precision == "exact" for each in life.did(act))
    for report in sorted(life.did(act), key=lambda each: (each.origin != "audit", each.detail.form, time_of(each))):
        at = time_of(report)
        start, end = (
            bisect_left(incidents, at - SKEW, key=lambda each: each.at),
            bisect_right(incidents, at + SKEW, key=lambda each: each.at),
        )
        is_undated = report.precision == "assumed" and are_dated
        candidates = [each for each in (incidents if is_undated else incidents[start:end]) if _may_join(report, each)]
        if candidates:
            min(candidates, key=lambda each: _distance(report, each)).reports.append(report)
        else:
            insort(incidents, _Incident(at, [report]), key=lambda each: each.at)
    return incidents


def _may_join(report: Observation, incident: _Incident) -> bool:
    for other in incident.reports:
        if other.detail.form == report.detail.form:
            # Overlapping files repeat a line. Undated lines have only their place to tell them apart.
            is_dated = report.precision != "assumed" or report.source == other.source
            return other.at == report.at and other.actor == report.actor and (is_dated or other.detail == report.detail)
    if incident.held and report.origin == "audit" and report.at != incident.at:
        # Two audited failures are never one, however close, but two exports of one may differ in its time.
        is_copy = may_end_at(report, incident.at) and getattr(incident.held, "code", None) == report.detail.code
        return not incident.reports and (is_copy or report.source in incident.held.sources)
    code = getattr(incident.held, "code", None) if incident.held else incident.reports[0].detail.code
    return None in (code, report.detail.code) or code == report.detail.code


def _distance(report: Observation, incident: _Incident) -> tuple[bool, bool, int]:
    """The same line first, then the same writer, then the nearest."""
    is_repeat = any(other.at == report.at for other in incident.reports) or incident.at == report.at
    actor = incident.held.actor if incident.held else incident.reports[0].actor
    return not is_repeat, actor != report.actor, abs(incident.at - time_of(report))


def _acceptances(life: Life, remarks: list[Event], changes: list[Event]) -> list[Event]:
    """The success that ends a writer's run of refusals, where no other event shows it."""
    mine = [event for event in (*life.held, *remarks, *changes) if event.actor]
    if not any(isinstance(event, StatusWriteRejected) for event in mine):
        return []
    told = [(event.occurred_at, 0, event.actor, event) for event in mine if not isinstance(event, NoticePosted)]
    # A place alone does not identify a write: a whole export may be on one line.
    cited = {(source, event.occurred_at) for event in mine for source in event.sources}
    untold = (each for each in life.did("write") if (each.source, each.at) not in cited)
    held = sorted((event.actor, event.occurred_at) for event in life.held if event.actor and _is_a_success(event))
    writes = [(time_of(each), 1, each.actor, each) for each in untold if not _is_among(each, held)]
    refused: set[str | None] = set()
    accepted: list[Event] = []
    for _, _, actor, what in sorted([*told, *writes], key=lambda entry: entry[:2]):
        if isinstance(what, StatusWriteRejected):
            refused.add(actor)
        elif actor in refused:
            refused.remove(actor)
            if isinstance(what, Observation):
                accepted.append(StatusWriteAccepted(**header_of(life.uid, what, (what.source,)), about=life.kind))
    return accepted


def _is_a_success(event: Event) -> bool:
    return isinstance(event, StatusWriteAccepted) or not isinstance(event, REMARKS)


def _is_among(write: Observation, held: list[tuple[str, Instant]]) -> bool:
    """Whether the log has it from another export. `held` are writers and times, sorted."""
    index = bisect_left(held, (write.actor or "", time_of(write)))
    return any(actor == write.actor and may_end_at(write, at) for actor, at in held[max(index - 1, 0) : index + 1])


def _traces(life: Life) -> Iterator[Event]:
    told = {(type(event), event.occurred_at) for event in life.held}
    for each in sorted(life.did("drop", "lose"), key=time_of):
        header = header_of(life.uid, each, (each.source,))
        event: Event
        if each.act == "drop":
            event = PodGroupStatusDropped(**header, sent=each.detail[0], stored=each.detail[1] or PodGroupStatus())
        else:
            event = PreemptorsLost(**header, tried=each.detail)
        if (type(event), event.occurred_at) not in told:
            told.add((type(event), event.occurred_at))
            yield event


def _notices(life: Life, changes: list[Event]) -> Iterator[Event]:
    """Each text once, and none that the pod's own condition already gives."""
    known = [*life.held, *changes]
    conditions = {event.condition.message for event in known if isinstance(event, TaskConditionWritten)}
    told = {(event.type, event.reason, event.message) for event in known if isinstance(event, NoticePosted)}
    born_at = next((event.occurred_at for event in known if event.effect == "create"), 0)
    texts: dict[tuple[str, str, str], list[Observation]] = {}
    for each in sorted(life.did("notice"), key=lambda each: (time_of(each), each.source)):
        if each.detail not in told and each.detail.message not in conditions:
            texts.setdefault(each.detail, []).append(each)
    for (kind, reason, message), sightings in texts.items():
        first = [each for each in sightings if time_of(each) <= time_of(sightings[0]) + SKEW]
        first.sort(key=lambda each: each.precision != "exact")
        header = {**header_of(life.uid, first[0], sources_of(first)), "occurred_at": max(time_of(first[0]), born_at)}
        yield NoticePosted(**header, about=life.kind, type=kind, reason=reason, message=message)
