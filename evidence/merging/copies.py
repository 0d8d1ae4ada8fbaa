"""One audited request in several exports, which differ in schema, in precision, and in what they keep."""

from bisect import bisect_left, bisect_right
from operator import attrgetter

from lahar.domain.events.base import Event
from lahar.domain.instants import SECOND, Duration, Instant, parse_instant
from lahar.evidence.merging.version_clock import SKEW
from lahar.evidence.observations import Act, Observation, act_of

_UNITS = (SECOND, SECOND // 1000, 1)


def reconciled(observations: list[Observation]) -> list[Observation]:
    """Every copy of a request says what the fullest one says, and keeps its own source. They share a subject."""
    if not _has_copies(observations):
        return observations
    by_request: dict[tuple[str, ...], list[Observation]] = {}
    for each in observations:
        if each.request:
            by_request.setdefault((*each.request[:-1], each.name), []).append(each)
    agreed = [each for each in observations if not each.request]
    for same_id in by_request.values():
        for copies in _by_time(same_id):
            agreed += _agreed(copies)
    return agreed


def _has_copies(observations: list[Observation]) -> bool:
    firsts: dict[str, Observation] = {}
    for each in observations:
        if each.request:
            first = firsts.setdefault(each.request[0], each)
            if first is not each and (first.source != each.source or first.at != each.at):
                return True
    return False


def _agreed(copies: list[Observation]) -> list[Observation]:
    """The contents of the fullest, the time of the most exact, and the caller of the most specific."""
    best = min(copies, key=_by_fullness)
    by_act: dict[Act, Observation] = {}
    for each in sorted(copies, key=_by_fullness):
        if (each.source, each.at) == (best.source, best.at):
            by_act.setdefault(each.act, each)
    timed = min(copies, key=lambda each: (_unit(each.at or 0), _by_fullness(each)))
    actor = min(filter(None, (each.actor for each in copies)), key=_by_specificity, default=None)
    return [
        each._replace(source=source, at=timed.at, began=each.began and request_span(timed)[0], actor=actor)
        for source in sorted({each.source for each in copies})
        for each in by_act.values()
    ]


def may_end_at(observation: Observation, at: Instant) -> bool:
    """Whether another export could give this time for the same request."""
    received, answered = request_span(observation)
    slack = max(_unit(at), _unit(answered))
    return received - slack < at < answered + slack


def is_logged(request: Observation, logged: list[Event]) -> bool:
    """Whether one of these events of its name, sorted by time, was made from the same request."""
    at = request.at or 0
    start = bisect_left(logged, request_span(request)[0] - SECOND, key=attrgetter("occurred_at"))
    end = bisect_right(logged, at + SECOND, key=attrgetter("occurred_at"))
    return request.version is None and any(
        act_of(event) == request.act and event.actor == request.actor and may_end_at(request, event.occurred_at)
        for event in logged[start:end]
    )


def _by_time(same_id: list[Observation]) -> list[list[Observation]]:
    """An ID is not enough: clients may choose it, and people blank it out before they share a log."""
    requests: list[list[Observation]] = []
    for each in sorted(same_id, key=lambda each: (each.at, each.source)):
        if requests and _coincide(requests[-1][0], each):
            requests[-1].append(each)
        else:
            requests.append([each])
    return requests


def _coincide(one: Observation, other: Observation) -> bool:
    (received, answered), (other_received, other_answered) = request_span(one), request_span(other)
    if (received == answered) != (other_received == other_answered) and abs(answered - other_answered) <= SKEW:
        # A provider that keeps one time may have stamped it itself.
        return True
    return may_end_at(one, other_answered) or may_end_at(other, answered)


def request_span(observation: Observation) -> tuple[Instant, Instant]:
    answered = observation.at or 0
    try:
        return min(parse_instant(observation.request[-1] if observation.request else ""), answered), answered
    except ValueError:
        return answered, answered


def _unit(at: Instant) -> Duration:
    """What the time may have been cut or rounded to."""
    return next(unit for unit in _UNITS if at % unit == 0)


def _by_fullness(copy: Observation) -> tuple[object, ...]:
    received, answered = request_span(copy)
    is_numbered = copy.version is not None and copy.version.resource_version is not None
    has_detail = bool(getattr(copy.detail, "message", copy.detail))
    shown = (is_numbered, copy.version is not None, copy.uid is not None, has_detail, received < answered)
    return *(not each for each in shown), _unit(answered), copy.source, answered


def _by_specificity(actor: str) -> tuple[bool, bool, str]:
    """A pod, then a user at an address, then a user."""
    return ":" in actor or "@" in actor, "@" not in actor, actor
