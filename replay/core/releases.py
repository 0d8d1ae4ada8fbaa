"""Which Volcano release made a log, and how that release decides otherwise than 1.15, which Lahar follows."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from lahar.domain.events.volcano import ReleaseIdentified
from lahar.domain.units import listed
from lahar.evidence.releases import from_option
from lahar.projections.history import HISTORY, HistoryFold
from lahar.replay.core.recording import Recording

Topic: TypeAlias = Literal["admission", "placement", "preempt", "reclaim"]
"""What a release may fail to do for a waiting job, where 1.15 would."""

_Number: TypeAlias = tuple[int, int, int]
_VERSION = re.compile(r"([0-9]{1,4})\.([0-9]{1,4})(?:\.([0-9]{1,4}))?")
_LAST = 9999


class Release(NamedTuple):
    """The releases that the evidence allows. A bound such as 1.8 takes in all of its patches."""

    earliest: str | None = None
    latest: str | None = None
    clues: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.earliest and self.latest:
            is_one = _lowest(self.earliest) == _lowest(self.latest)
            return f"Volcano {self.latest}" if is_one else f"Volcano {self.earliest} to {self.latest}"
        if self.is_known:
            return f"Volcano {self.earliest} or later" if self.earliest else f"Volcano {self.latest} or earlier"
        return "an unknown release of Volcano"

    @property
    def is_known(self) -> bool:
        return bool(self.earliest or self.latest)

    def narrowed(self, sign: ReleaseIdentified) -> "Release":
        """A sign that contradicts what was known replaces it: the scheduler was upgraded."""
        told = Release(sign.earliest, sign.latest, (sign.clue,) if sign.clue else ())
        both = Release(
            max(self.earliest, told.earliest, key=_lowest),
            min(self.latest, told.latest, key=_highest),
            tuple(dict.fromkeys(self.clues + told.clues)),
        )
        return both if _lowest(both.earliest) <= _highest(both.latest) else told

    def may_be(self, since: str | None, before: str | None) -> bool:
        return _highest(self.latest) >= _lowest(since) and (before is None or _lowest(self.earliest) < _lowest(before))


UNKNOWN_RELEASE = Release()


def named_release(version: str) -> Release:
    clue = from_option(version)
    return Release(clue.earliest, clue.latest, (clue.by,))


def release_of(recording: Recording, override: str | None = None) -> Release:
    if override:
        return named_release(override)
    rows = recording.rows(HistoryFold, HISTORY, "kind = 'scheduler' AND topic = ?", [ReleaseIdentified.topic])
    release = UNKNOWN_RELEASE
    for entry in recording.log.entries(row.position for row in rows):
        if isinstance(entry.event, ReleaseIdentified):
            release = release.narrowed(entry.event)
    return release


class Difference(NamedTuple):
    """Only 1.7, 1.8, 1.12 and 1.15 were compared, so a release between two of them may have either behaviour."""

    name: str
    text: str
    last_seen: str
    fixed_in: str
    """The first release that is known to do as 1.15 does."""
    topics: tuple[Topic, ...] = ()
    since: str | None = None

    @property
    def releases(self) -> str:
        return f"builds between {self.last_seen} and {self.fixed_in}" if self.since else f"up to {self.last_seen}"

    def may_affect(self, release: Release) -> bool:
        return release.may_be(self.since, self.fixed_in)

    def describe(self) -> str:
        return f"In Volcano {self.releases}, {self.text}."


_DIFFERENCES = (
    Difference(
        "reclaim-ignores-idle",
        "reclaim ignores idle room and evicts at once, unordered, until the victims alone cover the request, on one "
        "node after another",
        last_seen="1.12",
        fixed_in="1.15",
        topics=("reclaim",),
    ),
    Difference(
        "reclaim-beyond-minimum",
        "any job with a Pending pod may reclaim, one pod at a time, whether or not its gang can then start",
        last_seen="1.8",
        fixed_in="1.12",
        topics=("reclaim",),
    ),
    Difference(
        "evictions-kept",
        "victims on a node that turns out not to suffice are evicted all the same",
        last_seen="1.12",
        fixed_in="1.15",
    ),
    Difference(
        "preempt-queue-test",
        "preempt only asks that the queue is not overused, not that the pod fits the queue's share",
        last_seen="1.8",
        fixed_in="1.12",
        topics=("preempt",),
    ),
    Difference(
        "preempt-repeats",
        "a nomination does not stop a pod from preempting again on another node",
        last_seen="1.12",
        fixed_in="1.15",
    ),
    Difference(
        "emptied-victims",
        "a victim list that one plugin empties stays empty in all later tiers",
        last_seen="1.8",
        fixed_in="1.12",
        topics=("preempt", "reclaim"),
    ),
    Difference(
        "running-victims-only",
        "preempt takes only pods that are Running",
        last_seen="1.8.1",
        fixed_in="1.8.2",
        topics=("preempt",),
    ),
    Difference(
        "one-victim-at-least",
        "preempt needs at least one victim on a node",
        last_seen="1.7",
        fixed_in="1.8",
        topics=("preempt",),
    ),
    Difference(
        "newer-job-first", "of two equal jobs, the newer one loses its pods first", last_seen="1.12", fixed_in="1.15"
    ),
    Difference(
        "queue-order",
        "allocate ranks a queue before its turn and not after, so queues take their turns in another order",
        last_seen="1.8",
        fixed_in="1.12",
        topics=("placement",),
    ),
    Difference(
        "namespace-order",
        "allocate takes namespaces in turn, then queues",
        last_seen="1.7",
        fixed_in="1.8",
        topics=("placement",),
    ),
    Difference(
        "turn-ends-early",
        "a job's turn ends at the first pod that finds no node",
        last_seen="1.8",
        fixed_in="1.12",
        topics=("placement",),
    ),
    Difference(
        "future-idle-first",
        "a node that is still being cleared can win over one that is idle now",
        last_seen="1.7",
        fixed_in="1.8",
        topics=("placement",),
    ),
    Difference(
        "score-weights", "node affinity and taints each weigh 1 in a node's score", last_seen="1.7", fixed_in="1.8"
    ),
    Difference("backfill-first-fit", "backfill takes the first node that fits", last_seen="1.8.1", fixed_in="1.8.2"),
    Difference(
        "inqueue-whole",
        "admission counts an admitted job's whole minResources, even the part that it already holds",
        last_seen="1.12",
        fixed_in="1.15",
        topics=("admission",),
    ),
    Difference(
        "not-ready-dropped",
        "a node that is not Ready does not count toward the cluster's total",
        last_seen="1.8",
        fixed_in="1.12",
        topics=("admission", "placement"),
    ),
    Difference(
        "queue-state-ignored",
        "the scheduler ignores a queue's state and priority",
        last_seen="1.8",
        fixed_in="1.12",
        topics=("admission", "placement"),
    ),
    Difference(
        "sidecars-ignored",
        "sidecar containers do not add to a pod's request",
        last_seen="1.8",
        fixed_in="1.12",
        topics=("placement",),
    ),
    # From Volcano's commit 463cc4ce2 to 9167045b7, predicates and nodeorder each added them to one shared node map.
    Difference(
        "placed-twice",
        "nodeorder counts twice the pods that the same cycle has placed, so it spreads them further",
        last_seen="1.7",
        fixed_in="1.8",
        since="1.7.1",
    ),
)
DIFFERENCES = {each.name: each for each in _DIFFERENCES}


def differences(release: Release, topic: Topic) -> list[Difference]:
    """Those that the release may have and that bear on the topic, the likeliest cause first."""
    return [each for each in DIFFERENCES.values() if topic in each.topics and each.may_affect(release)]


def first_difference(release: Release, names: Iterable[str]) -> Difference | None:
    return next((DIFFERENCES[name] for name in names if DIFFERENCES[name].may_affect(release)), None)


class Fault(NamedTuple):
    """A known fault of Volcano's."""

    reference: str
    text: str
    affected: tuple[tuple[str, str | None], ...]
    """Each range from its first release to the one that fixed it."""
    fixed_in: tuple[str, ...] = ()

    def may_affect(self, release: Release) -> bool:
        return any(release.may_be(since, before) for since, before in self.affected)

    def describe(self) -> str:
        fix = f"fixed in {listed(self.fixed_in)}" if self.fixed_in else "still present in 1.15.1"
        return f"{self.text} ({self.reference}; {fix})"


LOST_PREEMPTORS = Fault(
    "Volcano PR 5270",
    "with several queues, preempt uses up a job's pods while it visits another queue, and so skips the job at random",
    (("1.3", "1.12.4"), ("1.13", "1.13.3"), ("1.14", "1.14.2")),
    ("1.12.4", "1.13.3", "1.14.2", "1.15.0"),
)
WRITE_TO_DELETED = Fault(
    "Volcano issue 3104",
    "a cycle ends by writing the status of PodGroups that were deleted while it ran",
    (("0.0", None),),
)
PARTIAL_ALLOCATED = Fault(
    "Volcano issue 3137",
    "each scheduler replica overwrites a queue's status.allocated with the sum of its own jobs",
    (("1.7", None),),
)


def _lowest(version: str | None) -> _Number:
    return _number(version, 0)


def _highest(version: str | None) -> _Number:
    return _number(version, _LAST)


def _number(version: str | None, missing: int) -> _Number:
    match = _VERSION.fullmatch(version or "")
    major, minor, patch = (int(part) if part else missing for part in (match.groups() if match else [None] * 3))
    return major, minor, patch
