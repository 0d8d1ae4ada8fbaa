"""Kubernetes quantities, read exactly and written back."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from lahar.domain.resources import CPU, Resources, is_bytes

LARGEST = 2**63 - 1

_QUOTA_PREFIXES = ("count/", "requests.", "limits.")
_IN_MILLICORES = (CPU, "requests.cpu", "limits.cpu")
_QUANTITY = re.compile(r"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,3}))?")
_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {letter: Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3) if power}
_SCALES: dict[str, int | Fraction] = {"": 1, **_BINARY, **_DECIMAL}


@lru_cache(maxsize=4096)
def _amount(text: str, per_unit: int) -> int:
    match = _QUANTITY.fullmatch(text.strip()) if len(text) < 100 else None
    if not match:
        raise ValueError(f"{text[:100]!r} is not a Kubernetes quantity such as 500m, 2 or 4Gi")
    number, suffix, exponent = match.groups("")
    exact = Fraction(number) * _SCALES[suffix] * Fraction(10) ** int(exponent or 0) * per_unit
    # Kubernetes rounds away from zero and saturates at 64 bits.
    magnitude = min(math.ceil(abs(exact)), LARGEST)
    return -magnitude if exact < 0 else magnitude


def parse_amount(resource: str, quantity: object) -> int:
    """Millicores for cpu, and whole units of anything else. Raises ValueError."""
    try:
        return _amount(str(quantity), 1000 if resource in _IN_MILLICORES else 1)
    except ValueError as error:
        raise ValueError(f"{resource}: {error}") from None


def is_quota_name(name: str) -> bool:
    return name.startswith(_QUOTA_PREFIXES)


def limited_by(name: str) -> str:
    """The resource that a quota's name counts: cpu for requests.cpu."""
    return name.partition(".")[2] if name.startswith(("requests.", "limits.")) else name.removeprefix("count/")


def parse_resources(quantities: Mapping[str, object] | None) -> dict[str, int]:
    """A resource list without its quota-style names (`count/pods`, `requests.cpu`), which no node offers."""
    return {
        name: parse_amount(name, quantity)
        for name, quantity in sorted((quantities or {}).items())
        if not is_quota_name(name)
    }


def format_quantity(resource: str, amount: int) -> str:
    """The exact amount as the API server would print it."""
    if resource in _IN_MILLICORES:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and is_bytes(limited_by(resource)):
        for suffix, size in reversed(_BINARY.items()):
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)


def format_quantities(resources: Resources) -> dict[str, str]:
    return {name: format_quantity(name, amount) for name, amount in sorted(resources.items())}
