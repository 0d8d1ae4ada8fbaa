"""Shared GPUs, as Volcano's device plugin and scheduler write them in annotations. Memory is in the plugin's unit."""

from collections.abc import Iterable
from typing import NamedTuple

from lahar.domain.requests import Container
from lahar.domain.value import Value

VGPU_NUMBER = "volcano.sh/vgpu-number"
VGPU_MEMORY = "volcano.sh/vgpu-memory"
VGPU_MEMORY_PERCENTAGE = "volcano.sh/vgpu-memory-percentage"
VGPU_CORES = "volcano.sh/vgpu-cores"
VGPU_PARTS = (VGPU_MEMORY, VGPU_MEMORY_PERCENTAGE, VGPU_CORES)


def is_shared_gpu(resource: str) -> bool:
    return resource.startswith(("volcano.sh/vgpu-", "volcano.sh/gpu-"))


def is_of_type(card_type: str, parts: tuple[str, ...]) -> bool:
    return any(part.upper() in card_type.upper() for part in parts)


class CardRequest(NamedTuple):
    """What one container asks of each of its cards."""

    cards: int
    memory: int
    percentage: int | None
    """Of a card's memory."""
    cores: int


def card_requests(containers: Iterable[Container]) -> tuple[CardRequest, ...]:
    """A container that names no memory takes all of a card's."""
    return tuple(
        CardRequest(
            cards=limits.get(VGPU_NUMBER, 1),
            memory=limits.get(VGPU_MEMORY, 0),
            percentage=limits.get(VGPU_MEMORY_PERCENTAGE, None if limits.get(VGPU_MEMORY) else 100),
            cores=limits.get(VGPU_CORES, 0),
        )
        for container in containers
        if VGPU_NUMBER in (limits := container.shared_gpu_limits) or VGPU_MEMORY in limits
    )


class VGpuCard(Value):
    """A card that a node has registered."""

    id: str
    slots: int
    """How many containers may share it."""
    memory: int
    type: str
    healthy: bool = True
    mode: str = "hami-core"
    """Empty when an older device plugin wrote none. Volcano 1.15 then takes the node to have no cards."""


class VGpuShare(Value):
    """What one container was given of one card."""

    card: str
    memory: int = 0
    cores: int = 0
    """In percent."""
    type: str = "NVIDIA"


class VGpuAssignment(Value):
    containers: tuple[tuple[VGpuShare, ...], ...] = ()
    """In the order of the containers that ask for a card."""
    node: str | None = None
    is_confirmed: bool = False
    """The device plugin has set `volcano.sh/bind-phase` to success."""


class VGpuOptions(Value):
    only_types: tuple[str, ...] | None = None
    """A card must be `is_of_type` these. When this is set, `except_types` does not count."""
    except_types: tuple[str, ...] | None = None
    mode: str | None = None
    spreads_group: bool = False
    """It shares no card with another pod of its PodGroup."""
