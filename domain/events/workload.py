"""What the evidence shows of workloads other than Volcano Jobs."""

from lahar.domain.aggregates.workloads import Workload, Workloads
from lahar.domain.events.base import Event
from lahar.domain.workloads import WorkloadSpec


class WorkloadShown(Event):
    """A file shows a Deployment, or another object that makes pods."""

    topic = "workload.shown.v1"
    kind = "workload"
    spec: WorkloadSpec

    def apply(self, workloads: Workloads) -> None:
        workloads.shown[f"{self.spec.kind}/{self.name}"] = Workload(self.name, self.spec, workloads.position)
