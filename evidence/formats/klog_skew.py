"""How far a scheduler's clock is off, by the acts that both its log and the API server's records show."""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice, product
from typing import NamedTuple

from lahar.domain.instants import MINUTE, SECOND, Duration, Instant
from lahar.evidence.formats.klog_lines import Line
from lahar.evidence.formats.klog_time import Calendar, dated_acts
from lahar.evidence.observations import Observation
from lahar.evidence.survey import Span, Survey

_ACTS = {"added": "create", "place": "bind", "evict": "delete"}
_SAMPLE = 20_000
_LARGEST = 5 * MINUTE
_SPREAD = 3 * SECOND // 2
"""Of differences that agree. An object's own times are cut to the second."""
_FEWEST_ACTS = 3


class _Difference(NamedTuple):
    ahead: Duration
    act: tuple[str, str, Instant]
    """What, on which pod, and when by the API server."""


class _Log:
    """When one replica tells of acts on pods, as far as they are sampled."""

    def __init__(self) -> None:
        self.span = Span()
        self.marks: dict[tuple[str, str], list[Instant]] = {}
        self.size = 0
        self.differences: set[_Difference] = set()
        self.beyond: set[_Difference] = set()
        """From acts that the log does not reach, which may be those of a later pod of the same name."""

    def compare(self, act: str, name: str, at: Instant) -> None:
        differences = self.differences if self.span.holds(at) else self.beyond
        if len(differences) < _SAMPLE:
            logged = self.marks.get((act, name), ())
            near = logged[bisect_left(logged, at - _LARGEST) : bisect_right(logged, at + _LARGEST)]
            differences.update(_Difference(each - at, (act, name, at)) for each in near)

    def skew_beyond_reach(self) -> Duration:
        """For a log that is shorter than its skew. Pods that come round again and again fit several skews."""
        if any(map(_is_on_time, self.differences)):
            return 0
        differences = sorted(self.differences | self.beyond)
        skew = _agreed(differences)
        return 0 if skew and _agreed([each for each in differences if abs(each.ahead - skew) > _SPREAD]) else skew


def work_out_skews(lines: Iterable[Line], others: Iterable[Observation], calendar: Calendar, survey: Survey) -> None:
    """Notes by how much each replica's clock is ahead, where that is enough to mistake a pod for its replacement."""
    logs = _sampled(lines, calendar)
    names = {name for log in logs.values() for _, name in log.marks}
    if not names:
        return
    comparable = (
        each for each in others if each.name in names and each.origin != "log" and each.precision != "assumed"
    )
    for other in islice(comparable, _SAMPLE):
        for (act, at), log in product(dated_acts(other), logs.values()):
            if at is not None:
                log.compare(act, other.name, at)
    audit = survey.audit if "pod" in survey.audited | survey.bodiless else Span()
    for replica, log in sorted(logs.items()):
        if skew := _agreed(sorted(log.differences)):
            survey.skews[replica] = skew
        elif skew := log.skew_beyond_reach():
            # The same acts may have happened twice, unless an audit log shows that they did not when the log says.
            is_refuted = all(audit.holds(at) for logged in log.marks.values() for at in logged)
            (survey.skews if is_refuted else survey.possible_skews)[replica] = skew


def _sampled(lines: Iterable[Line], calendar: Calendar) -> dict[str, _Log]:
    logs: dict[str, _Log] = defaultdict(_Log)
    for line in lines:
        is_wanted = (line.form in _ACTS or line.form == "reach") and logs[line.replica].size < _SAMPLE
        if is_wanted and (at := calendar.time_of(line)) is not None:
            log = logs[line.replica]
            log.span.extend(at)
            if line.form in _ACTS:
                insort(log.marks.setdefault((_ACTS[line.form], line.values[0]), []), at)
                log.size += 1
    return logs


def _agreed(differences: list[_Difference]) -> Duration:
    """Zero unless most acts agree on one skew, and few on none. Throttled binds lag, but each by its own."""
    acts = len({each.act for each in differences})
    on_time = {each.act for each in differences if _is_on_time(each)}
    if not acts or 3 * len(on_time) > acts:
        return 0
    aheads = [each.ahead for each in differences]
    ends = [bisect_right(aheads, ahead + _SPREAD) for ahead in aheads]
    start = max(range(len(aheads)), key=lambda index: ends[index] - index)
    agreeing = differences[start : ends[start]]
    is_shared = len({each.act for each in agreeing}) >= max(_FEWEST_ACTS, acts / 2, 3 * len(on_time))
    return agreeing[len(agreeing) // 4].ahead if is_shared and len({each.act[0] for each in agreeing}) > 1 else 0


def _is_on_time(difference: _Difference) -> bool:
    return -SECOND <= difference.ahead <= _SPREAD
