"""Integer amounts of named resources: cpu in millicores, memory in bytes, the rest in their own unit."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

Resources: TypeAlias = Mapping[str, int]

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
GPU = "nvidia.com/gpu"


def is_bytes(resource: str) -> bool:
    return resource in (MEMORY, "ephemeral-storage", "storage") or resource.startswith("hugepages-")


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu")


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
