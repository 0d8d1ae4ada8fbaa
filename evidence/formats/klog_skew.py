"""How far a scheduler's clock is off, by the acts that both its log and the API server's records show."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskBound, TaskEvicted
from lahar.domain.identity import is_derived
from lahar.domain.instants import MINUTE, SECOND, Duration, Instant
from lahar.evidence.formats.klog_lines import Line
from lahar.evidence.formats.klog_time import Calendar, dated_acts
from lahar.evidence.observations import Observation, act_of
from lahar.evidence.survey import Survey, TimeRange

_ACTS = {"added": "create", "place": "bind", "evict": "delete"}
_SAMPLE = 20_000
_LARGEST = 5 * MINUTE
_SPREAD = 3 * SECOND // 2
"""Of differences that agree. An object's own times are cut to the second."""

_FEWEST_ACTS = 3
_QUICKEST_RETURN = 30 * SECOND
"""A pod that is replaced, placed and evicted again within this time would leave other traces."""


class _Act(NamedTuple):
    """As the API server's records show it."""

    what: str
    pod: str
    at: Instant
    is_eviction: bool


class _Difference(NamedTuple):
    ahead: Duration
    act: _Act


class _Clock:
    """When one replica logged acts on pods, as far as they are sampled, and how that compares."""

    def __init__(self) -> None:
        self.span = TimeRange()
        self.marks: dict[tuple[str, str], list[Instant]] = {}
        self.size = 0
        self._within: set[_Difference] = set()
        self._beyond: set[_Difference] = set()
        """From acts that the log does not reach, which may be those of a later pod of the same name."""

    def mark(self, what: str, pod: str, at: Instant) -> None:
        if self.size < _SAMPLE:
            self.span.extend(at)
            insort(self.marks.setdefault((what, pod), []), at)
            self.size += 1

    def compare(self, act: _Act) -> None:
        differences = self._within if self.span.holds(act.at) else self._beyond
        if len(differences) < _SAMPLE:
            logged = self.marks.get((act.what, act.pod), ())
            near = logged[bisect_left(logged, act.at - _LARGEST) : bisect_right(logged, act.at + _LARGEST)]
            differences.update(_Difference(each - act.at, act) for each in near)

    def skew(self, audit: TimeRange) -> Duration:
        """`audit` is the time in which every act on a pod was recorded."""
        if _is_convincing(agreeing := _agreeing(sorted(self._within))):
            return _typical(agreeing)
        differences = sorted(self._within | self._beyond)
        if any(map(_is_on_time, differences)) or not (agreeing := _agreeing(differences)):
            return 0
        skew, acts = _typical(agreeing), _acts(agreeing)
        rivals = _acts(_agreeing([each for each in differences if abs(each.ahead - skew) > _SPREAD]))
        # Pods that come round again and again fit several skews.
        if len(rivals) >= min(len(acts), _FEWEST_ACTS):
            return 0
        evictions = [act for act in acts if act.is_eviction]
        if _is_convincing(agreeing):
            is_refuted = all(audit.holds(at) for logged in self.marks.values() for at in logged)
            return skew if evictions or is_refuted else 0
        if not evictions or acts != _acts(differences) or -_QUICKEST_RETURN < skew < 0:
            # A throttled call follows its announcement by as much as that.
            return 0
        # By its own clock the scheduler was logging at the time of an eviction, and did not announce it.
        return skew if abs(skew) < _QUICKEST_RETURN or any(self.span.holds(act.at) for act in evictions) else 0


def work_out_skews(lines: Iterable[Line], others: Iterable[Observation], calendar: Calendar, survey: Survey) -> None:
    """Notes by how much each replica's clock is ahead, where that is enough to mistake a pod for its replacement."""
    clocks: dict[str, _Clock] = defaultdict(_Clock)
    for line in lines:
        is_wanted = (line.form in _ACTS or line.form == "reach") and clocks[line.replica].size < _SAMPLE
        if is_wanted and (at := calendar.time_of(line)) is not None:
            clocks[line.replica].span.extend(at)
            if line.form in _ACTS:
                clocks[line.replica].mark(_ACTS[line.form], line.values[0], at)
    names = {name for clock in clocks.values() for _, name in clock.marks}
    acts = (act for each in (others if names else ()) if each.name in names for act in _acts_in(each, survey))
    for act in islice(acts, _SAMPLE):
        for clock in clocks.values():
            clock.compare(act)
    audit = _audit_of_pods(survey)
    survey.skews.update((replica, skew) for replica in sorted(clocks) if (skew := clocks[replica].skew(audit)))


def misdated_eviction(observations: Iterable[Observation], survey: Survey) -> Observation | None:
    """New evidence of an eviction that the log already has from a scheduler's log, at a wrong time."""
    clock, undated = _Clock(), set[str]()
    acts: list[tuple[_Act, Observation]] = []
    for each in observations:
        if each.origin == "klog":
            continue
        if each.origin != "log":
            acts += ((act, each) for act in _acts_in(each, survey) if len(acts) < _SAMPLE)
        elif each.kind == "scheduler":
            clock.span.extend(each.at)
        elif _is_from_klog(event := each.detail) and (what := act_of(event)):
            clock.mark(what, each.name, event.occurred_at)
            if isinstance(event, TaskEvicted) and event.precision == "assumed":
                undated.add(each.name)
    for act, _ in acts:
        clock.compare(act)
    is_skewed = bool(clock.skew(_audit_of_pods(survey)))
    repeats = (each for act, each in acts if act.is_eviction and (act.what, act.pod) in clock.marks)
    return next((each for each in repeats if is_skewed or each.name in undated), None)


def _audit_of_pods(survey: Survey) -> TimeRange:
    return survey.audit if "pod" in survey.audited | survey.bodiless else TimeRange()


def _acts_in(other: Observation, survey: Survey) -> Iterator[_Act]:
    if other.kind != "pod" or other.precision == "assumed":
        return
    if other.origin == "log":
        event = other.detail
        if event.precision in ("exact", "second") and not _is_from_klog(event) and (act := act_of(event)):
            yield _Act(act, other.name, event.occurred_at, isinstance(event, TaskEvicted))
        return
    is_marked = getattr(other.version and other.version.status, "eviction", None) is not None
    is_victim = other.act == "evict" or survey.is_scheduler(other.actor) or (is_marked and other.origin != "audit")
    for what, at in dated_acts(other):
        if at is not None and what in _ACTS.values():
            yield _Act(what, other.name, at, is_victim and what == "delete")
    if other.origin == "audit" and other.act == "delete" and other.version:
        for what, at in (("create", other.version.created_at), ("bind", other.version.status.bound_at)):
            if at is not None and not survey.audit.holds(at, SECOND):
                yield _Act(what, other.name, at, is_eviction=False)


def _is_from_klog(event: Event) -> bool:
    """Whether nothing but a scheduler's log gave the event its time."""
    if isinstance(event, TaskBound):
        return event.basis == "assumed"
    if not is_derived(event.uid) or len({source.rpartition(":")[0] for source in event.sources}) > 1:
        return False
    if isinstance(event, TaskEvicted):
        return event.action is not None and event.precision != "second"
    return event.effect == "create" and event.actor is None and event.precision == "exact"


def _agreeing(differences: list[_Difference]) -> list[_Difference]:
    """Those that agree on one skew, if most acts do and few agree on none. Throttled binds lag, but each by its own."""
    acts, on_time = len(_acts(differences)), len(_acts(filter(_is_on_time, differences)))
    if not acts or 3 * on_time > acts:
        return []
    aheads = [each.ahead for each in differences]
    ends = [bisect_right(aheads, ahead + _SPREAD) for ahead in aheads]
    start = max(range(len(aheads)), key=lambda index: ends[index] - index)
    agreeing = differences[start : ends[start]]
    return agreeing if len(_acts(agreeing)) >= max(acts / 2, 3 * on_time) else []


def _is_convincing(agreeing: list[_Difference]) -> bool:
    return len(_acts(agreeing)) >= _FEWEST_ACTS and len({each.act.what for each in agreeing}) > 1


def _acts(differences: Iterable[_Difference]) -> set[_Act]:
    return {each.act for each in differences}


def _typical(agreeing: list[_Difference]) -> Duration:
    return agreeing[len(agreeing) // 4].ahead


def _is_on_time(difference: _Difference) -> bool:
    return -SECOND <= difference.ahead <= _SPREAD
