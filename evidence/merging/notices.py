"""Events that leave their object as it was: refused and dropped writes, notices, and traces of faults."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from dataclasses import dataclass, field

from lahar.domain.events.base import Event
from lahar.domain.events.podgroup import PodGroupStatusDropped
from lahar.domain.events.task import BindFailed, EvictionExplained, EvictionFailed, TaskConditionWritten
from lahar.domain.events.volcano import PreemptorsLost, RefusalLogged
from lahar.domain.events.writes import NoticePosted, RejectionCause, StatusWriteAccepted, StatusWriteRejected
from lahar.domain.instants import Instant
from lahar.domain.messages import gist_of
from lahar.domain.statuses import PodGroupStatus
from lahar.evidence.merging.context import MergeContext, header_of, sources_of, time_of
from lahar.evidence.merging.copies import may_end_at
from lahar.evidence.merging.incarnations import ObservedIncarnation
from lahar.evidence.merging.version_clock import SKEW
from lahar.evidence.observations import Act, Observation

NOTICES = (
    StatusWriteRejected,
    StatusWriteAccepted,
    PodGroupStatusDropped,
    NoticePosted,
    PreemptorsLost,
    RefusalLogged,
    BindFailed,
    EvictionFailed,
    EvictionExplained,
)

_FAILURES: dict[Act, type[Event]] = {"reject": StatusWriteRejected, "fail": BindFailed, "spare": EvictionFailed}


@dataclass(slots=True)
class _FailedRequest:
    """One failed request, with each report of it."""

    at: Instant
    reports: list[Observation] = field(default_factory=list)
    logged: Event | None = None


def merge_notices(
    incarnation: ObservedIncarnation,
    incarnations: list[ObservedIncarnation],
    changes: list[Event],
    context: MergeContext,
) -> list[Event]:
    """`changes` are this incarnation's new events, and `incarnations` are all that used its name."""
    notices = [
        event
        for act in _FAILURES
        if act in incarnation.acts
        for event in _failures(incarnation, act, incarnations, context)
    ]
    if "reject" in incarnation.acts or incarnation.logged:
        notices += _acceptances(incarnation, notices, changes)
    if "drop" in incarnation.acts or "lose" in incarnation.acts:
        notices += _traces(incarnation)
    if "notice" in incarnation.acts:
        notices += _notices(incarnation, changes)
    if "refuse" in incarnation.acts or incarnation.logged:
        notices += _refusals(incarnation, context)
    return notices


def _refusals(incarnation: ObservedIncarnation, context: MergeContext) -> Iterator[Event]:
    """The changes after those that the log has. One that it leaves open ends if a later log does not repeat it."""
    last = next((event for event in reversed(incarnation.logged) if isinstance(event, RefusalLogged)), None)
    seen, klog = sorted(incarnation.did("refuse"), key=time_of), context.survey.klog
    for each in seen:
        is_later = last is None or time_of(each) > last.occurred_at
        if is_later and gist_of(each.detail.message) != gist_of(last.message if last else ""):
            header = header_of(incarnation.uid, each, (each.source,))
            yield (last := RefusalLogged(**header, about=incarnation.kind, **each.detail._asdict()))
    if last and last.message and not seen and klog.first:
        at = max(klog.first, last.occurred_at + 1)
        if klog.holds(at + SKEW):
            yield last.model_copy(update={"occurred_at": at, "precision": "neighbour", "message": "", "sources": ()})


def _failures(
    incarnation: ObservedIncarnation, act: Act, incarnations: list[ObservedIncarnation], context: MergeContext
) -> Iterator[Event]:
    for request in _failed_requests(incarnation, act):
        if request.logged:
            continue
        reports = request.reports
        header = header_of(incarnation.uid, reports[0], sources_of(reports))
        failure = next((each.detail for each in reports if each.detail.message), reports[0].detail)
        fields = {"code": reports[0].detail.code, "message": failure.message}
        if act == "fail":
            yield BindFailed(**header, **fields, node=failure.node)
        elif act == "spare":
            yield EvictionFailed(**header, **fields)
        else:
            by_scheduler = any(each.origin == "klog" or context.survey.is_scheduler(each.actor) for each in reports)
            cause = failure.cause if failure.message else _cause(failure.cause, incarnation, incarnations, request.at)
            yield StatusWriteRejected(
                **header, **fields, about=incarnation.kind, cause=cause, by_scheduler=by_scheduler
            )


def _cause(
    stated: RejectionCause, incarnation: ObservedIncarnation, incarnations: list[ObservedIncarnation], at: Instant
) -> RejectionCause:
    """Without its message, a write to a deleted object looks like any other conflict."""
    if stated != "conflict" or not incarnation.was_gone_by(at):
        return stated
    return "recreated" if any(incarnation.start < other.start <= at for other in incarnations) else "deleted"


def _failed_requests(incarnation: ObservedIncarnation, act: Act) -> list[_FailedRequest]:
    logged = [event for event in incarnation.logged if isinstance(event, _FAILURES[act])]
    requests = sorted((_FailedRequest(event.occurred_at, logged=event) for event in logged), key=lambda each: each.at)
    are_dated = any(each.precision == "exact" for each in incarnation.did(act))
    for report in sorted(
        incarnation.did(act), key=lambda each: (each.origin != "audit", each.detail.form, time_of(each))
    ):
        at = time_of(report)
        start, end = (
            bisect_left(requests, at - SKEW, key=lambda each: each.at),
            bisect_right(requests, at + SKEW, key=lambda each: each.at),
        )
        is_undated = report.precision == "assumed" and are_dated
        candidates = [each for each in (requests if is_undated else requests[start:end]) if _may_join(report, each)]
        if candidates:
            min(candidates, key=lambda each: _distance(report, each)).reports.append(report)
        else:
            insort(requests, _FailedRequest(at, [report]), key=lambda each: each.at)
    return requests


def _may_join(report: Observation, request: _FailedRequest) -> bool:
    for other in request.reports:
        if other.detail.form == report.detail.form:
            # Overlapping files repeat a line. Undated lines have only their place to tell them apart.
            is_dated = report.precision != "assumed" or report.source == other.source
            return other.at == report.at and other.actor == report.actor and (is_dated or other.detail == report.detail)
    if request.logged and report.origin == "audit" and report.at != request.at:
        # Two audited failures are never one, however close, but two exports of one may differ in its time.
        is_copy = may_end_at(report, request.at) and getattr(request.logged, "code", None) == report.detail.code
        return not request.reports and (is_copy or report.source in request.logged.sources)
    code = getattr(request.logged, "code", None) if request.logged else request.reports[0].detail.code
    return None in (code, report.detail.code) or code == report.detail.code


def _distance(report: Observation, request: _FailedRequest) -> tuple[bool, bool, int]:
    """The same line first, then the same writer, then the nearest."""
    is_repeat = any(other.at == report.at for other in request.reports) or request.at == report.at
    actor = request.logged.actor if request.logged else request.reports[0].actor
    return not is_repeat, actor != report.actor, abs(request.at - time_of(report))


def _acceptances(incarnation: ObservedIncarnation, notices: list[Event], changes: list[Event]) -> list[Event]:
    """The success that ends a writer's run of refusals, where no other event shows it."""
    mine = [event for event in (*incarnation.logged, *notices, *changes) if event.actor]
    if not any(isinstance(event, StatusWriteRejected) for event in mine):
        return []
    known_already = [
        (event.occurred_at, 0, event.actor, event) for event in mine if not isinstance(event, NoticePosted)
    ]
    # A place alone does not identify a write: a whole export may be on one line.
    cited = {(source, event.occurred_at) for event in mine for source in event.sources}
    unlogged = (each for each in incarnation.did("write") if (each.source, each.at) not in cited)
    logged = sorted(
        (event.actor, event.occurred_at) for event in incarnation.logged if event.actor and _is_a_success(event)
    )
    writes = [(time_of(each), 1, each.actor, each) for each in unlogged if not _is_among(each, logged)]
    refused: set[str | None] = set()
    accepted: list[Event] = []
    for _, _, actor, what in sorted([*known_already, *writes], key=lambda entry: entry[:2]):
        if isinstance(what, StatusWriteRejected):
            refused.add(actor)
        elif actor in refused:
            refused.remove(actor)
            if isinstance(what, Observation):
                accepted.append(
                    StatusWriteAccepted(**header_of(incarnation.uid, what, (what.source,)), about=incarnation.kind)
                )
    return accepted


def _is_a_success(event: Event) -> bool:
    return isinstance(event, StatusWriteAccepted) or not isinstance(event, NOTICES)


def _is_among(write: Observation, logged: list[tuple[str, Instant]]) -> bool:
    """Whether the log has it from another export. `logged` are writers and times, sorted."""
    index = bisect_left(logged, (write.actor or "", time_of(write)))
    return any(actor == write.actor and may_end_at(write, at) for actor, at in logged[max(index - 1, 0) : index + 1])


def _traces(incarnation: ObservedIncarnation) -> Iterator[Event]:
    known_already = {(type(event), event.occurred_at) for event in incarnation.logged}
    for each in sorted(incarnation.did("drop", "lose"), key=time_of):
        header = header_of(incarnation.uid, each, (each.source,))
        event: Event
        if each.act == "drop":
            event = PodGroupStatusDropped(**header, sent=each.detail[0], stored=each.detail[1] or PodGroupStatus())
        else:
            event = PreemptorsLost(**header, tried=each.detail)
        if (type(event), event.occurred_at) not in known_already:
            known_already.add((type(event), event.occurred_at))
            yield event


def _notices(incarnation: ObservedIncarnation, changes: list[Event]) -> Iterator[Event]:
    """Each text once, and none that the pod's own condition already gives."""
    known = [*incarnation.logged, *changes]
    conditions = {event.condition.message for event in known if isinstance(event, TaskConditionWritten)}
    known_already = {(event.type, event.reason, event.message) for event in known if isinstance(event, NoticePosted)}
    born_at = next((event.occurred_at for event in known if event.effect == "create"), 0)
    texts: dict[tuple[str, str, str], list[Observation]] = {}
    for each in sorted(incarnation.did("notice"), key=lambda each: (time_of(each), each.source)):
        if each.detail not in known_already and each.detail.message not in conditions:
            texts.setdefault(each.detail, []).append(each)
    for (kind, reason, message), sightings in texts.items():
        first = [each for each in sightings if time_of(each) <= time_of(sightings[0]) + SKEW]
        first.sort(key=lambda each: each.precision != "exact")
        header = {
            **header_of(incarnation.uid, first[0], sources_of(first)),
            "occurred_at": max(time_of(first[0]), born_at),
        }
        yield NoticePosted(**header, about=incarnation.kind, type=kind, reason=reason, message=message)
