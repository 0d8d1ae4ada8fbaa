"""When waiting jobs should start, as far as a log up to one moment can tell."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property

from lahar.domain.cluster import Cluster
from lahar.domain.errors import LaharError
from lahar.domain.identity import subject
from lahar.domain.instants import SECOND
from lahar.domain.job_rules import owning_job
from lahar.replay.causes import CauseFinder
from lahar.replay.causes.cause import Waiter
from lahar.replay.causes.reports import Reports
from lahar.replay.core.moments import moment_of, part_for
from lahar.replay.core.recording import Recording
from lahar.replay.core.replayer import Replayer
from lahar.replay.core.subjects import Reference, find
from lahar.simulation.history.experience import Experience
from lahar.simulation.history.reading import read_history
from lahar.simulation.starts.ensemble import Ensemble, has_its_minimum
from lahar.simulation.starts.forecast import NoStartCode, StartForecast
from lahar.simulation.starts.later_jobs import LaterJobs

_MOST_PODS = 10_000
_PATIENCE = 5 * SECOND
"""For how long a scheduler or a controller may leave a job that nothing holds."""
_PARTIAL = ("list-partial", "nodes-unlisted", "pods-unsized", "pods-unseen")
_OUTSIDE = ("gang-incomplete", "podgroup-missing", "bind-refused", "other-scheduler")


def forecast_start(
    recording: Recording,
    reference: Reference,
    at: str | int | None = None,
    uid: str | None = None,
    volcano_version: str | None = None,
) -> StartForecast:
    """Of a pod, a PodGroup or a Volcano Job. Raises LaharError."""
    with part_for(recording, at) as part:
        return StartForecaster(part, at, volcano_version).forecast(reference, uid)


def forecast_starts(
    recording: Recording, at: str | int | None = None, volcano_version: str | None = None
) -> dict[str, StartForecast]:
    """Of every waiting job, by its `subject` in `waits`."""
    with part_for(recording, at) as part:
        forecaster = StartForecaster(part, at, volcano_version)
        return {subject(*job): forecast for job, forecast in forecaster.forecasts(forecaster.waiting).items()}


class StartForecaster:
    """Of one moment. It is given no event after that."""

    def __init__(self, recording: Recording, at: str | int | None = None, volcano_version: str | None = None) -> None:
        position, self._now = moment_of(recording, at)
        self._recording = copy(recording)
        self._recording.head = recording.log.head_at(position)
        self._replayer = Replayer(self._recording, volcano_version)
        self.cluster = self._replayer.seek(position)
        self._finder = CauseFinder(self._replayer, Reports(self._recording), self._now)

    @cached_property
    def waiting(self) -> list[Waiter]:
        return self._finder.waiting()

    def forecast(self, reference: Reference, uid: str | None = None) -> StartForecast:
        if reference.kind not in ("pod", "podgroup", "vcjob"):
            raise LaharError(f"--start is for a pod, podgroup or vcjob, not a {reference.kind}.")
        asked, groups = find(self._recording, reference, uid)[0], self.cluster.groups
        known = self.cluster.objects(asked.kind).get(asked.name)
        if not known or known.uid != asked.uid:
            return StartForecast(at=self._now, reason_code="not-waiting")
        job = Waiter("pod" if asked.kind == "pod" else "podgroup", asked.name)
        if asked.kind == "vcjob":
            owned = (name for name in sorted(groups) if asked.name in (name, owning_job(name, groups[name].spec)))
            job = next((Waiter("podgroup", name) for name in owned), Waiter("vcjob", asked.name))
        return self.forecasts([job])[job]

    def forecasts(self, jobs: Iterable[Waiter]) -> dict[Waiter, StartForecast]:
        """The jobs share their runs, and each gets the answer that it would get alone."""
        codes = {job: self._why_not_simulated(job) for job in jobs}
        found = {job: StartForecast(at=self._now, reason_code=code) for job, code in codes.items() if code}
        if (asked := [job for job in codes if job not in found]) and self._ensemble:
            found |= self._ensemble.forecasts({job: self._finder.cause_without_flag(job) for job in asked})
        return {job: found[job] for job in codes}

    def _why_not_simulated(self, job: Waiter) -> NoStartCode | None:
        cluster = self.cluster
        if not self._finder.waits(job) or (job.kind == "podgroup" and has_its_minimum(cluster, job.name)):
            return "not-waiting"
        if sum(not task.is_finished for task in cluster.tasks.values()) > _MOST_PODS:
            return "too-large"
        is_shown = job.kind != "workload" and (job.name in cluster.objects(job.kind) or cluster.members(job.name))
        if not (is_shown and self._ensemble):
            return "evidence"
        if any(each.code in _PARTIAL and each.affects == "anything" for each in self._ensemble.assumptions):
            return "evidence"
        return "not-simulated" if self._is_held_outside(job) else None

    def _is_held_outside(self, job: Waiter) -> bool:
        """Whether it has for some time waited for something that a simulation lacks, and so would start it at once."""
        if not self._lacks_the_cause(self._finder, job):
            return False
        if not self.cluster.coverage.follows("pod"):
            return True
        cluster, finder = self._earlier
        return job.name in cluster.objects(job.kind) and finder.waits(job) and self._lacks_the_cause(finder, job)

    def _lacks_the_cause(self, finder: CauseFinder, job: Waiter) -> bool:
        cause = finder.cause_without_flag(job)
        if cause.code == "resource-quota":
            group = self.cluster.groups.get(job.name)
            return not (self._replayer.policy.plugin("resourcequota") and group and group.phase == "Pending")
        return cause.code in _OUTSIDE or not (cause.obstacle or cause.code in ("none", "victims-terminating"))

    @cached_property
    def _earlier(self) -> tuple[Cluster, CauseFinder]:
        at = self._now - _PATIENCE
        replayer = self._replayer.at(min(self._recording.log.position_at(at), self.cluster.position))
        return replayer.cluster, CauseFinder(replayer, Reports(self._recording), at)

    @cached_property
    def _ensemble(self) -> Ensemble | None:
        position, later = self._recording.head.position, LaterJobs()
        experience = Experience.until(self._recording, position, later, counts_every_end=True)
        try:
            history = read_history(self._recording.state(position), self._now, (), experience=experience)
        except LaharError:
            return None
        return Ensemble(history, later, self._replayer, self.waiting)
