"""Integer amounts of named resources: cpu in millicores, memory in bytes, the rest in their own unit."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

Resources: TypeAlias = Mapping[str, int]

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
GPU = "nvidia.com/gpu"

_FROM_CLAIMS = re.compile(r"attachable-volumes-|(.+\.)?deviceclass/")
_PART_OF_A_CARD = re.compile(
    r"volcano\.sh/vgpu-(memory|cores)|nvidia\.com/gpu(mem|cores)|huawei\.com/Ascend.+-(memory|core)"
)


def is_bytes(resource: str) -> bool:
    return resource in (MEMORY, "ephemeral-storage", "storage") or resource.startswith("hugepages-")


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu")


def is_part_of_a_card(resource: str) -> bool:
    """The memory or cores of a shared device. A pod asks for them on each card that it gets, or as a percentage."""
    return _PART_OF_A_CARD.match(resource) is not None


def is_countable(resource: str) -> bool:
    """Whether Volcano's sum is the sum of the pods' requests. The others it derives from claims and assigned cards."""
    return not (_FROM_CLAIMS.match(resource) or is_part_of_a_card(resource))


def countable(resources: Resources) -> dict[str, int]:
    return {name: amount for name, amount in resources.items() if is_countable(name)}


def total(parts: Iterable[Resources]) -> dict[str, int]:
    """The sum, with sorted names."""
    amounts: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            amounts[name] = amounts.get(name, 0) + amount
    return dict(sorted(amounts.items()))


def largest(parts: Iterable[Resources]) -> dict[str, int]:
    """The maximum in each dimension, with sorted names."""
    amounts: dict[str, int] = {}
    for part in parts:
        for name, amount in part.items():
            amounts[name] = max(amounts.get(name, amount), amount)
    return dict(sorted(amounts.items()))


def scaled(resources: Resources, factor: int) -> dict[str, int]:
    return {name: amount * factor for name, amount in resources.items()}


def minus(resources: Resources, taken: Resources) -> dict[str, int]:
    """The difference. A deficit stays negative."""
    return total((resources, scaled(taken, -1)))


def nonzero(resources: Resources) -> dict[str, int]:
    return {name: amount for name, amount in sorted(resources.items()) if amount}


def shortfall(needed: Resources, available: Resources) -> dict[str, int]:
    """What is missing, in the dimensions that are needed. Empty when it fits."""
    return {
        name: amount - available.get(name, 0)
        for name, amount in sorted(needed.items())
        if amount > 0 and amount > available.get(name, 0)
    }
