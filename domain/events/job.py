"""What happens to a Volcano Job."""

from lahar.domain.aggregates.job import Job
from lahar.domain.events.base import Creation, Event
from lahar.domain.specs import JobSpec
from lahar.domain.statuses import JobStatus


class JobEvent(Event):
    kind = "vcjob"


class JobSubmitted(Creation, JobEvent):
    """A Volcano Job was submitted."""

    topic = "job.submitted.v1"
    spec: JobSpec | None = None

    def apply(self, job: Job) -> None:
        job.created_at, job.spec = self.created_at, self.spec


class JobRespecified(JobEvent):
    """A job was scaled or edited, or its spec was seen for the first time."""

    topic = "job.respecified.v1"
    spec: JobSpec

    def apply(self, job: Job) -> None:
        job.spec = self.spec


class JobStatusWritten(JobEvent):
    """A job's phase or retry count changed."""

    topic = "job.status-written.v1"
    status: JobStatus

    def apply(self, job: Job) -> None:
        job.reported = self.status


class JobDeleted(JobEvent):
    """A job is gone."""

    topic = "job.deleted.v1"
    effect = "delete"
