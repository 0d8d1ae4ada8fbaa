"""Amounts in the operator's units."""

from collections.abc import Sequence

from lahar.domain.quantities import limited_by
from lahar.domain.resources import CPU, GPU, MEMORY, PODS, Resources, is_bytes

_NOUNS = {CPU: "CPU", GPU: "GPU", PODS: "pod"}
_FIRST = {GPU: 0, CPU: 1, MEMORY: 2, PODS: 4}


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def capitalised(clause: str) -> str:
    return clause[:1].upper() + clause[1:]


def listed(items: Sequence[str], conjunction: str = "and") -> str:
    """a, b and c."""
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def some_of(names: Sequence[str], most: int = 3) -> str:
    """a, b, c and 4 more."""
    return listed(names if len(names) <= most + 1 else [*names[:most], f"{len(names) - most:,} more"])


def figure(resource: str, amount: float) -> str:
    """The number without its noun: 1.5, 32 GiB. humanize would print 32.0 GiB, or round 1.25 TiB to 1.2."""
    resource = limited_by(resource)
    if resource == CPU:
        return _trimmed(amount / 1000, 3)
    if is_bytes(resource) and amount:
        power = next((power for power in (5, 4, 3, 2, 1) if abs(amount) >= 1024**power), 0)
        return f"{_trimmed(amount / 1024**power, 2)} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[power]}"
    return _trimmed(amount, 2)


def describe_amount(resource: str, amount: float) -> str:
    """10 CPUs, 1 GPU, 32 GiB of memory."""
    resource = limited_by(resource)
    number = figure(resource, amount)
    if resource in _NOUNS:
        return f"{number} {_NOUNS[resource]}{'' if number == '1' else 's'}"
    return f"{number if amount else '0 B'} of {resource}" if is_bytes(resource) else f"{number} {resource}"


def by_importance(resource: str) -> tuple[int, str]:
    """A sort key that puts the scarcest resources first."""
    return _FIRST.get(resource, 3), resource


def describe_resources(resources: Resources) -> str:
    """Everything but zeros and the pod count."""
    names = sorted((name for name, amount in resources.items() if amount and name != PODS), key=by_importance)
    return ", ".join(describe_amount(name, resources[name]) for name in names) or "nothing"


def _trimmed(number: float, places: int) -> str:
    return f"{number:,.{places}f}".rstrip("0").rstrip(".")
