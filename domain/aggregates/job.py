from dataclasses import dataclass

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.specs import JobSpec
from lahar.domain.statuses import JobStatus


@dataclass(slots=True)
class Job(Aggregate):
    """A Volcano Job (vcjob)."""

    spec: JobSpec | None = None
    reported: JobStatus | None = None

    @property
    def phase(self) -> str:
        return (self.reported.phase if self.reported else None) or "Pending"
