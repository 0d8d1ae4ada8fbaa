"""What a pod's containers ask for, and the request that it adds up to."""

from collections.abc import Sequence

from pydantic import Field

from lahar.domain.resources import CPU, MEMORY, PODS, Resources, largest, nonzero, total
from lahar.domain.value import Value

_SCORED_WHEN_UNSET = {CPU: 100, MEMORY: 200 * 2**20}


class Container(Value):
    requests: Resources = Field(default_factory=dict)
    """With a limit in place of a missing request, as the API server fills it in."""
    shared_gpu_limits: Resources = Field(default_factory=dict)
    resized: Resources | None = None
    """What counts in place of `requests` while an in-place resize is unfinished."""
    is_sidecar: bool = False


class PodResources(Value):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    pod_level: Resources = Field(default_factory=dict)
    overhead: Resources = Field(default_factory=dict)

    def request(self) -> dict[str, int]:
        """The most that the pod needs at any time, and one pod slot."""
        return nonzero(self._peak({}))

    def scoring_request(self) -> dict[str, int] | None:
        """cpu and memory as node scores count them. None unless a container leaves one unset."""
        if all(CPU in part and MEMORY in part for part in _counted((*self.containers, *self.init_containers), {})):
            return None
        scored = self._peak(_SCORED_WHEN_UNSET)
        return {name: scored.get(name, 0) for name in (CPU, MEMORY)}

    def _peak(self, defaults: Resources) -> dict[str, int]:
        """Init containers run one at a time, each beside the sidecars that were started before it."""
        sidecars: list[Resources] = []
        start_up_peaks = []
        for container, request in zip(self.init_containers, _counted(self.init_containers, defaults), strict=True):
            start_up_peaks.append(total((*sidecars, request)))
            if container.is_sidecar:
                sidecars.append(request)
        peak = total((*_counted(self.containers, defaults), *sidecars))
        if start_up_peaks:
            peak = largest((peak, *start_up_peaks))
        return total(({**peak, **self.pod_level, PODS: 1}, self.overhead))


def _counted(containers: Sequence[Container], defaults: Resources) -> list[Resources]:
    return [{**defaults, **(each.requests if each.resized is None else each.resized)} for each in containers]
