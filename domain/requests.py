"""A pod's effective request."""

from collections.abc import Sequence
from typing import NamedTuple

from lahar.domain.resources import PODS, Resources, largest, total


class InitContainer(NamedTuple):
    request: Resources
    is_sidecar: bool


def effective_request(
    containers: Sequence[Resources],
    init_containers: Sequence[InitContainer] = (),
    pod_level: Resources | None = None,
    overhead: Resources | None = None,
) -> dict[str, int]:
    """The most that the pod needs at any time, and one pod slot.

    Init containers run one at a time, each beside the sidecars that were started before it.
    """
    sidecars: list[Resources] = []
    start_up_peaks = []
    for request, is_sidecar in init_containers:
        start_up_peaks.append(total((*sidecars, request)))
        if is_sidecar:
            sidecars.append(request)
    peak = total((*containers, *sidecars))
    if start_up_peaks:
        peak = largest((peak, *start_up_peaks))
    return total(({**peak, **(pod_level or {}), PODS: 1}, overhead or {}))
