"""Has moved to `lahar.domain.job_rules`."""

from lahar.domain.job_rules import ACTIVE, FINISHED, group_spec, owning_job, pod_spec, replicas

__all__ = ["ACTIVE", "FINISHED", "group_spec", "owning_job", "pod_spec", "replicas"]
