"""The objects that a spec names, and those that exist without a manifest."""

from collections.abc import Iterator

from lahar.domain.admission import SYSTEM_CLASSES
from lahar.domain.built_in_queues import BUILT_IN_QUEUES
from lahar.domain.identity import Kind
from lahar.domain.job_rules import owning_job
from lahar.domain.specs import JobSpec, PodGroupSpec, PodSpec, QueueSpec
from lahar.domain.workloads import WorkloadSpec

BUILT_IN: frozenset[tuple[Kind, str]] = frozenset(
    (*(("queue", name) for name in BUILT_IN_QUEUES), *(("priorityclass", name) for name in SYSTEM_CLASSES))
)


def references(name: str, spec: object) -> Iterator[tuple[Kind, str]]:
    return ((kind, other) for kind, other in _named(name, spec) if other)


def _named(name: str, spec: object) -> Iterator[tuple[Kind, str | None]]:
    if isinstance(spec, QueueSpec):
        yield "queue", spec.parent
    if isinstance(spec, JobSpec | PodGroupSpec | PodSpec | WorkloadSpec):
        yield "queue", spec.queue
        yield "priorityclass", None if isinstance(spec, PodSpec) and spec.priority is not None else spec.priority_class
    if isinstance(spec, PodSpec) and not owning_job(name, spec):
        yield "podgroup", spec.group
    if isinstance(spec, JobSpec | WorkloadSpec):
        for role in spec.roles:
            yield "priorityclass", role.template.priority_class
            yield "podgroup", role.template.group if isinstance(spec, WorkloadSpec) and not spec.is_gang else None
