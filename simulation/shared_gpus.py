"""The best case for tasks that ask for part of a GPU: each node's GPUs are one pool, counted in thousandths."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lahar.domain.resources import GPU, Resources
from lahar.domain.specs import JobSpec, NodeSpec, PodSpec
from lahar.simulation.workload import Apply, TimedAction

GPU_MILLI = "lahar/gpu-milli"


def with_shared_gpus(steps: Sequence[TimedAction], fractions: Mapping[str, int]) -> list[TimedAction]:
    """`fractions` gives, by job, the thousandths of each GPU that it needs."""
    return [
        TimedAction(after, _pooled(action, fractions.get(action.name)) if isinstance(action, Apply) else action)
        for after, action in steps
    ]


def _pooled(order: Apply, fraction: int | None) -> Apply:
    match spec := order.spec:
        case NodeSpec():
            spec = spec.model_copy(update={"allocatable": _in_thousandths(spec.allocatable or {})})
        case PodSpec():
            spec = _pooled_pod(spec)
        case JobSpec():
            roles = (role.model_copy(update={"template": _pooled_pod(role.template, fraction)}) for role in spec.roles)
            spec = spec.model_copy(update={"roles": tuple(roles)})
    return replace(order, spec=spec)


def _pooled_pod(spec: PodSpec, fraction: int | None = None) -> PodSpec:
    return spec.model_copy(update={"request": _in_thousandths(spec.request, fraction)})


def _in_thousandths(amounts: Resources, fraction: int | None = None) -> Resources:
    """Whole GPUs keep their own resource too, so that queue limits still apply to them."""
    pooled = dict(amounts)
    if GPU in pooled:
        pooled[GPU_MILLI] = pooled.pop(GPU) * fraction if fraction else pooled[GPU] * 1000
    return pooled
