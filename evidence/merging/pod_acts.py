"""A pod's bind and the start of its deletion, from every source that reports them."""

from typing import Any

from lahar.domain.events.base import Event
from lahar.domain.events.task import EvictionExplained, TaskBound, TaskDeletionRequested, TaskEvicted
from lahar.domain.instants import SECOND, Instant
from lahar.evidence.kubernetes.pod_states import ObservedPodState
from lahar.evidence.merging.context import MergeContext, by_trust, header_of, sources_of, time_of
from lahar.evidence.merging.incarnations import ObservedIncarnation
from lahar.evidence.merging.version_clock import SKEW
from lahar.evidence.observations import Observation, Plan

_Release = TaskEvicted | TaskDeletionRequested
_PLAN_LASTS = 60 * SECOND


def merge_bind(incarnation: ObservedIncarnation, events: list[Event], context: MergeContext) -> None:
    """Adds or refines the bind. Its response has no pod, so the pod's own versions show it only later."""
    reports = sorted(_binds(incarnation), key=by_trust)
    if not reports or any(isinstance(event, TaskBound) for event in incarnation.logged):
        return
    best = reports[0]
    for index, shown in enumerate(events):
        if isinstance(shown, TaskBound):
            reports = [each for each in reports if each.detail in (None, shown.node) or shown.node is None]
            fields = {"node": shown.node or _node(reports), "sources": sources_of(reports, *shown.sources)}
            if reports and _is_better_timed(reports[0], shown):
                fields = {**header_of(incarnation.uid, reports[0], ()), **fields}
            # A patch may have shown that it runs before any version showed where.
            later = [each for each in events[index + 1 :] if not (isinstance(each, TaskBound) and fields["node"])]
            events[index:] = [shown.model_copy(update=fields), *later]
            return
    if best.origin != "audit" and _is_shown_after(incarnation, time_of(best)):
        return
    header = header_of(incarnation.uid, best, sources_of(reports))
    # The scheduler's log says that it bound the pod, and not that the API server agreed.
    is_confirmed = any(each.origin != "klog" for each in reports)
    bound = TaskBound(**header, basis="observed" if is_confirmed else "assumed", node=_node(reports))
    context.require_recent(best, bound)
    _insert(events, bound)


def _binds(incarnation: ObservedIncarnation) -> list[Observation]:
    """Of the scheduler's attempts only the last counts, unless it failed too."""
    binds, failures = incarnation.did("bind"), incarnation.did("fail")
    last_attempt = max((each for each in binds if each.origin == "klog"), key=time_of, default=None)
    if last_attempt and any(time_of(failure) >= time_of(last_attempt) for failure in failures):
        last_attempt = None
    return [each for each in binds if each.origin != "klog" or each is last_attempt]


def _node(reports: list[Observation]) -> str | None:
    return next((each.detail for each in reports if each.detail), None)


def _is_better_timed(report: Observation, shown: Event) -> bool:
    if report.origin == "notice":
        return shown.precision in ("neighbour", "assumed") and report.precision != "assumed"
    if shown.precision == "second":
        return abs(time_of(report) - shown.occurred_at) <= SKEW
    return report.origin == "audit" or shown.precision != "exact"


def _is_shown_after(incarnation: ObservedIncarnation, at: Instant) -> bool:
    """Whether a later copy of the pod was seen, which would show an act that had happened by then."""
    return any(
        step.version and not step.version.partial and step.uid and time_of(step) > at + SKEW
        for step in incarnation.steps
    )


def merge_release(incarnation: ObservedIncarnation, events: list[Event], context: MergeContext) -> None:
    """Decides whether a scheduler evicted the pod or someone else deleted it, and for whom."""
    logged = next((event for event in incarnation.logged if isinstance(event, _Release)), None)
    shown = next((event for event in events if isinstance(event, _Release)), None)
    deletes = sorted(incarnation.did("delete"), key=by_trust)
    claims = (
        _claims_beside(incarnation, logged or shown, deletes)
        if logged or shown or deletes
        else _lone_claims(incarnation, context)
    )
    if logged:
        events.extend(_explanation(incarnation, logged, claims) if isinstance(logged, TaskEvicted) else ())
        return
    reports = [*deletes[:1], *claims] or (incarnation.did("gone") if _mark(incarnation) and not shown else [])
    if reports and (shown is None or _is_better_timed(reports[0], shown)):
        header = header_of(incarnation.uid, reports[0], ())
    elif shown:
        header = {key: getattr(shown, key) for key in ("uid", "name", "occurred_at", "precision", "actor")}
    else:
        return
    header["resource_version"] = shown and shown.resource_version
    header["sources"] = sources_of(reports, *(shown.sources if shown else ()))
    release = _eviction(incarnation, events, header, claims, context) or _deletion_request(header, deletes, shown)
    if shown:
        events[events.index(shown)] = release
    else:
        context.require_recent(reports[0], release)
        _insert(events, release)


def _eviction(
    incarnation: ObservedIncarnation,
    events: list[Event],
    header: dict[str, Any],
    claims: list[Observation],
    context: MergeContext,
) -> Event | None:
    """Who called delete decides it, where that is known: a mark on the pod may be left from a failed eviction."""
    deletes = sorted(incarnation.did("delete"), key=by_trust)
    by_scheduler = [each for each in deletes if context.survey.is_scheduler(each.actor)][:1]
    if deletes and not by_scheduler:
        if not any(abs(time_of(claim) - time_of(deletes[0])) <= SKEW for claim in claims):
            return None
    elif not (by_scheduler or claims or _mark(incarnation)):
        return None
    plan, cited = _plan(incarnation, claims, header["occurred_at"])
    header = {
        **header,
        "actor": by_scheduler[0].actor if by_scheduler else header["actor"],
        "sources": tuple(dict.fromkeys((*header["sources"], *sources_of((*by_scheduler, *cited))))),
    }
    node = _node_of(incarnation, events) or plan.node
    return TaskEvicted(**header, action=plan.action, beneficiary=plan.beneficiary, node=node)


def _deletion_request(header: dict[str, Any], deletes: list[Observation], shown: Event | None) -> Event:
    said = shown if isinstance(shown, TaskDeletionRequested) else TaskDeletionRequested(**header)
    return TaskDeletionRequested(**header, via=deletes[0].detail if deletes else said.via, reason=said.reason)


def _failures(incarnation: ObservedIncarnation) -> list[Instant]:
    """A scheduler announces an eviction before it calls the API server, and either call can fail."""
    return [time_of(each) for each in incarnation.did("spare", "reject")]


def _claims_beside(
    incarnation: ObservedIncarnation, release: Event | None, deletes: list[Observation]
) -> list[Observation]:
    """The scheduler's announcements that fit a deletion which is known anyway, the best first."""
    at = time_of(deletes[0]) if deletes else release.occurred_at if release else 0
    is_vague = not deletes and release is not None and release.precision in ("neighbour", "assumed")
    failures = _failures(incarnation)
    fitting = [
        each
        for each in incarnation.did("evict")
        if (is_vague or each.precision == "assumed" or abs(time_of(each) - at) <= _PLAN_LASTS)
        and not any(time_of(each) <= failed <= at - SKEW for failed in failures)
    ]
    return sorted(fitting, key=lambda each: (by_trust(each)[0], abs(time_of(each) - at)))


def _lone_claims(incarnation: ObservedIncarnation, context: MergeContext) -> list[Observation]:
    """The announcements that nothing confirms and nothing contradicts."""
    survey = context.survey
    are_deletes_audited = "pod" in survey.audited | survey.bodiless
    failures = _failures(incarnation)

    def stands(at: Instant) -> bool:
        if any(0 <= failed - at <= _PLAN_LASTS for failed in failures):
            return False
        would_show = (are_deletes_audited and survey.audit.holds(at, -SKEW)) or _is_shown_after(incarnation, at)
        return "gone" in incarnation.acts or not would_show

    return [each for each in sorted(incarnation.did("evict"), key=by_trust) if stands(time_of(each))]


def _states(incarnation: ObservedIncarnation) -> list[ObservedPodState]:
    return [step.version.status for step in incarnation.steps if step.version and step.version.status]


def _mark(incarnation: ObservedIncarnation) -> Plan | None:
    """What a scheduler wrote on its victim. The kubelet may overwrite it before the pod is deleted."""
    actions = [state.eviction.action for state in _states(incarnation) if state.eviction]
    return Plan(next(filter(None, actions), None)) if actions else None


def _plan(incarnation: ObservedIncarnation, claims: list[Observation], at: Instant) -> tuple[Plan, list[Observation]]:
    """Why the pod was evicted, and the line that planned it. The eviction itself confirms that line."""
    known = [*(claim.detail for claim in claims), *filter(None, [_mark(incarnation)])]
    action = next((plan.action for plan in known if plan.action), None)
    upto = max([at, *map(time_of, claims)]) + SKEW
    plans = [
        each
        for each in sorted(incarnation.did("plan"), key=time_of)
        if upto - _PLAN_LASTS <= time_of(each) <= upto and action in (None, each.detail.action)
    ]
    named = next((plan for plan in known if plan.beneficiary), plans[-1].detail if plans else Plan(action))
    return named, [each for each in plans if each.detail == named][-1:]


def _node_of(incarnation: ObservedIncarnation, events: list[Event]) -> str | None:
    binds = [event for event in (*incarnation.logged, *events) if isinstance(event, TaskBound) and event.node]
    return binds[-1].node if binds else None


def _explanation(incarnation: ObservedIncarnation, logged: TaskEvicted, claims: list[Observation]) -> list[Event]:
    plan, cited = _plan(incarnation, claims, logged.occurred_at)
    known = [event for event in incarnation.logged if isinstance(event, TaskEvicted | EvictionExplained)]
    news = {key: value for key, value in plan._asdict().items() if not any(getattr(event, key) for event in known)}
    if not any(news.values()) or not (reports := [*claims, *cited] or incarnation.steps[-1:]):
        return []
    return [EvictionExplained(**header_of(incarnation.uid, reports[0], sources_of(reports)), **news)]


def _insert(events: list[Event], event: Event) -> None:
    """By its time, but after the creation, and for a bind before all that needs one."""
    index = len(events)
    for position, other in enumerate(events):
        needs_bind = isinstance(event, TaskBound) and other.topic in ("task.started.v1", "task.finished.v1")
        if other.effect != "create" and (other.occurred_at > event.occurred_at or needs_bind):
            index = position
            break
    events.insert(index, event)
