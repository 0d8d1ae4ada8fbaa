"""How long a pod will run, going by the pods that were seen. It knows nothing later than what it was given."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from operator import mul, neg
from statistics import median_low
from typing import Literal, NamedTuple, TypeAlias

from lahar.domain.instants import HOUR, Duration

RunTimeBasis: TypeAlias = Literal["siblings", "name", "queue", "log", "deadline", "age"]
"""The pods that an estimate comes from. In the last two, too few that ran for so long were seen to end."""

_ENOUGH = 5
"""Jobs that ended, for those of one name or one queue to speak for themselves."""
_LEAST_TAIL = 0.02
_COUNTER = re.compile(r"[-.][^-./]*\d[^-./]*")


class Siblings(NamedTuple):
    """The pods of one job and role, which are taken to do the same work."""

    job: str
    """The UID of a Volcano Job, or else the name of a PodGroup."""
    role: str
    name: str
    """Of the job, as namespace/name."""
    queue: str


class _Survival:
    """The Kaplan-Meier estimate, in which a job that has not ended counts for as long as it was seen."""

    def __init__(self, ended: Iterable[Duration], unended: Iterable[Duration]) -> None:
        self.ends = sorted(ended)
        others = sorted(unended)
        self._longest = max(self.ends[-1:] + others[-1:], default=0)
        at_risk = (len(self.ends) - n + len(others) - bisect_left(others, end) for n, end in enumerate(self.ends))
        self._left = list(accumulate((1 - 1 / jobs for jobs in at_risk), mul, initial=1.0))

    def ends_after(self, seen: Duration) -> int:
        return len(self.ends) - bisect_right(self.ends, seen)

    def quantile(self, seen: Duration, part: float) -> Duration | None:
        passed = bisect_right(self.ends, seen)
        left = self._left[passed] * (1 - part)
        index = bisect_left(self._left, -left, lo=passed + 1, key=neg)
        if index <= len(self.ends):
            return self.ends[index - 1]
        # Beyond the last end, a job is as likely as not to run for as long again.
        beyond = max(left / self._left[-1] if self._left[-1] else 1 - part, _LEAST_TAIL)
        age = max(seen, self._longest)
        scale = age if self.ends else max(age, HOUR)
        return age + 1 + round(scale * (1 / beyond - 1)) if age else None


class RunTimeModel:
    def __init__(self, ended: Mapping[Siblings, Sequence[Duration]], seen: Mapping[Siblings, Duration]) -> None:
        """Of each job's pods: the run times of those that ended, and the longest that another was seen to run."""
        self._ended, self._seen = {key: sorted(times) for key, times in ended.items()}, seen
        self._members: defaultdict[tuple[RunTimeBasis, str], list[Siblings]] = defaultdict(list)
        self._curves: dict[tuple[RunTimeBasis, str], _Survival] = {}
        for siblings in {**seen, **ended}:
            for pool in _pools(siblings):
                self._members[pool].append(siblings)

    def run_time(
        self, siblings: Siblings, seen: Duration = 0, quantile: float = 0.5, deadline: Duration | None = None
    ) -> Duration | None:
        """In all, of a pod that has run for `seen`. None when no pod was ever seen to run.

        `quantile` is from 0 up to 1. Draw one for each job, since its pods end together.
        """
        if deadline is not None:
            if self.basis(siblings, seen) == "age":
                # As likely as not it runs until its deadline, and otherwise it may end at any time.
                return min(seen + round(2 * quantile * max(deadline - seen, 0)), deadline)
            return min(self.run_time(siblings, seen, quantile) or 0, deadline)
        if longer := self._of_siblings(siblings, seen):
            return longer[int(quantile * len(longer))]
        seen = max(seen, self._seen.get(siblings, 0))
        return self._curve(self._pool(siblings, seen)).quantile(seen, quantile)

    def basis(self, siblings: Siblings, seen: Duration = 0, deadline: Duration | None = None) -> RunTimeBasis:
        if self._of_siblings(siblings, seen):
            return "siblings"
        seen = max(seen, self._seen.get(siblings, 0))
        pool = self._pool(siblings, seen)
        if self._curve(pool).ends_after(seen) >= _ENOUGH:
            return pool[0]
        return "age" if deadline is None else "deadline"

    def _of_siblings(self, siblings: Siblings, seen: Duration) -> list[Duration]:
        times = self._ended.get(siblings, [])
        return times[bisect_right(times, seen) :]

    def _pool(self, siblings: Siblings, seen: Duration) -> tuple[RunTimeBasis, str]:
        *narrow, everyone = _pools(siblings)
        return next((pool for pool in narrow if self._curve(pool).ends_after(seen) >= _ENOUGH), everyone)

    def _curve(self, pool: tuple[RunTimeBasis, str]) -> _Survival:
        if pool not in self._curves:
            jobs = self._members[pool]
            self._curves[pool] = _Survival(
                (median_low(self._ended[job]) for job in jobs if job in self._ended),
                (self._seen[job] for job in jobs if job not in self._ended),
            )
        return self._curves[pool]


def _pools(siblings: Siblings) -> list[tuple[RunTimeBasis, str]]:
    """From the most alike. Names are compared without their numbers and hashes."""
    return [("name", f"{_COUNTER.sub('', siblings.name)} {siblings.role}"), ("queue", siblings.queue), ("log", "")]
