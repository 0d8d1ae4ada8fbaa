"""A job that has waited too long is admitted, and keeps what it can reserve. The earliest deadline goes first."""

import math

from lahar.domain.instants import Duration, Instant, parse_duration
from lahar.domain.policy import PluginOption
from lahar.scheduler.declarations import Argument
from lahar.scheduler.plugin import Plugin, Verdict
from lahar.scheduler.views import JobView


class Sla(Plugin):
    name = "sla"
    arguments = (Argument("sla-waiting-time"),)

    def __init__(self, option: PluginOption) -> None:
        super().__init__(option)
        self._waiting_time = _duration(option.arguments.get("sla-waiting-time"))

    def job_key(self, job: JobView) -> float:
        deadline = self._deadline(job)
        return math.inf if deadline is None else deadline

    def vote_enqueue(self, job: JobView) -> Verdict:
        return True if self.job_key(job) <= self.now else None

    def vote_pipelined(self, job: JobView) -> Verdict:
        return self.vote_enqueue(job)

    def wake_at(self, job: JobView) -> Instant | None:
        deadline = self._deadline(job)
        return deadline if deadline is not None and deadline > self.now else None

    def _deadline(self, job: JobView) -> Instant | None:
        waiting_time = job.spec.sla_waiting_time or self._waiting_time
        return job.created_at + waiting_time if waiting_time else None


def _duration(text: object) -> Duration | None:
    try:
        return parse_duration(text) if isinstance(text, str) else None
    except ValueError:
        return None
