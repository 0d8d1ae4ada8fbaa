"""What held jobs over the course of their waits."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lahar.domain.instants import SECOND, Duration, Instant
from lahar.projections.snapshots import MIN_INTERVAL
from lahar.replay.causes.cause import Cause, Waiter
from lahar.replay.causes.finder import CauseFinder
from lahar.replay.causes.reports import Reports
from lahar.replay.causes.wording import describe_cause
from lahar.replay.core.moments import Moment
from lahar.replay.core.recording import Recording
from lahar.replay.core.replayer import Replayer

ROUTINE = 3 * SECOND
"""Admission, the creation of pods and a bind take a cycle each, so a shorter wait needs no explaining."""

_MOST_SAMPLES = 16
_SAMPLES_FAR_APART = 4


class CauseSample(NamedTuple):
    at: Instant
    cause: Cause


def sample_causes(
    recording: Recording,
    replayer: Replayer,
    reports: Reports,
    since: Mapping[Waiter, Instant],
    end: Moment,
    causes_now: Mapping[Waiter, Cause] | None = None,
) -> dict[Waiter, list[CauseSample]]:
    """Of waits that began at these times and lasted until `end`, oldest sample first. Moves the replayer.

    With `causes_now` they are only for `describe_wait`, and stop once no other cause can be the main one.
    """
    if not recording.ever_follows("pod"):
        return {job: [] for job in since}
    due: dict[Instant, list[Waiter]] = {}
    for job, start in since.items():
        if end.at - start >= ROUTINE:
            is_near = end.position - recording.position_at(start) < 2 * MIN_INTERVAL
            step = _step(end.at - start, _MOST_SAMPLES if is_near else _SAMPLES_FAR_APART)
            for at in range(end.at - step, start, -step):
                due.setdefault(at, []).append(job)
    samples: dict[Waiter, list[CauseSample]] = {job: [] for job in since}
    finder, last, left = None, None, Counter(job for jobs in due.values() for job in jobs)
    for at, all_due in sorted(due.items()):
        jobs = [job for job in all_due if not causes_now or _may_differ(causes_now[job], samples[job], left[job])]
        left.subtract(all_due)
        position = min(recording.position_at(at), end.position)
        if not (jobs and recording.coverage(position).follows("pod")):
            continue
        cluster = replayer.seek(position)
        if finder is None or position != last:
            finder, last = CauseFinder(replayer, reports, at), position
        for job in jobs:
            if job.name in cluster.objects(job.kind) and (cause := finder.cause_without_flag(job)).code != "none":
                samples[job].append(CauseSample(at, cause))
    return samples


def _may_differ(now: Cause, samples: Sequence[CauseSample], left: int) -> bool:
    others = Counter(sample.cause.code for sample in samples if sample.cause.code not in (now.code, "unknown"))
    return 2 * max(others.values(), default=0) + left > len(samples)


def _step(length: Duration, most: int) -> Duration:
    """A power of two of seconds, so that waits of any length that end together share their samples."""
    return SECOND << ((length - 1) // (most * SECOND)).bit_length()


def main_cause(samples: Sequence[CauseSample]) -> Cause | None:
    """The known one that held for more than half of the wait, as it was last seen."""
    for code, count in Counter(sample.cause.code for sample in samples).most_common(1):
        if code != "unknown" and count > max(len(samples) / 2, 1):
            return next(sample.cause for sample in reversed(samples) if sample.cause.code == code)
    return None


def describe_wait(now: Cause, samples: Sequence[CauseSample]) -> str:
    """What held it for most of the wait, and what holds it now if that differs."""
    main = main_cause(samples)
    if main and main.code != now.code:
        return f"for most of the wait, {describe_hedged(main)}; now {describe_hedged(now)}"
    return describe_hedged(now)


def describe_hedged(cause: Cause) -> str:
    return ("it seems that " if cause.confidence == "possible" else "") + describe_cause(cause)
