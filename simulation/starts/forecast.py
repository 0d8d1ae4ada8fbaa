"""When a job should start, as data and in words."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from pydantic import computed_field

from lahar.domain.instants import format_duration
from lahar.domain.units import some_of
from lahar.replay.core.answer import Answer, Time
from lahar.replay.core.assumptions import Assumption
from lahar.simulation.history.run_time_model import RunTimeBasis

NoStartCode: TypeAlias = Literal[
    "not-waiting", "never", "history", "far-off", "terminating", "not-simulated", "evidence", "too-large"
]

_REASONS: Mapping[NoStartCode, str] = {
    "not-waiting": "It does not wait, or has its minimum of pods on nodes already.",
    "never": "It will not start until something is changed: it would wait even if every other job ended.",
    "history": "It depends on when {jobs} will end, and the log shows too few such jobs ending to tell. "
    "A longer recording would help, and so would activeDeadlineSeconds on the pods.",
    "far-off": "It still waited in {waiting} of {runs} runs when they were stopped{not_before}.",
    "terminating": "It needs the room of {jobs}, still terminating long after the grace period.",
    "not-simulated": "It does not seem to wait for other jobs to end, and Lahar cannot simulate what else holds it.",
    "evidence": "The evidence shows too little of the cluster to simulate it. Import a snapshot of the whole cluster.",
    "too-large": "The cluster has too many pods to simulate in a few seconds.",
}


class StartRange(Answer):
    """The job's minimum of pods is bound within it in about four simulated runs of five."""

    earliest: Time
    latest: Time


class AwaitedJob(Answer):
    """A running job that ended, and so made room, before the start."""

    name: str
    runs: int
    """In how many runs it did."""
    basis: RunTimeBasis
    """What its run time was drawn from."""


class StartForecast(Answer):
    at: Time
    start: StartRange | None = None
    reason_code: NoStartCode | None = None
    """Why `start` is None."""
    not_before: Time | None = None
    """With `far-off`: the start of the range whose end is not known."""
    ahead: tuple[str, ...] = ()
    """The waiting jobs of its queue or its nodes that start before it in most runs, in that order."""
    waits_for: tuple[AwaitedJob, ...] = ()
    later_jobs_ahead: int = 0
    """How many jobs that are not yet submitted do likewise, in the median run."""
    runs: int = 0
    runs_started: int = 0
    start_assumptions: tuple[Assumption, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reason(self) -> str | None:
        unknown = [job.name for job in self.waits_for if job.basis == "age"]
        least = f". Expect it to wait at least {format_duration(self.not_before - self.at)}" if self.not_before else ""
        jobs = some_of(unknown) if unknown else "other jobs"
        text = _REASONS[self.reason_code] if self.reason_code else None
        return text and text.format(jobs=jobs, not_before=least, runs=self.runs, waiting=self.runs - self.runs_started)
