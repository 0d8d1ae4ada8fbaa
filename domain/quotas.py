"""What pods count for in a ResourceQuota."""

from collections.abc import Mapping

from lahar.domain.aggregates.quota import ResourceQuota
from lahar.domain.reasons import Shortfall
from lahar.domain.resources import CPU, MEMORY, PODS, Resources

_NOT_OF_PODS = "requests.storage"


def quota_names(request: Resources) -> dict[str, int]:
    """The same amounts under the names that only a quota knows, such as `requests.cpu`."""
    return {"count/pods" if name == PODS else f"requests.{name}": amount for name, amount in sorted(request.items())}


def is_of_requests(name: str) -> bool:
    """Whether the requests of pods are all that counts against this limit."""
    is_short = name in (CPU, MEMORY, PODS, "count/pods", "ephemeral-storage") or name.startswith("hugepages-")
    return is_short or (name.startswith("requests.") and name != _NOT_OF_PODS)


def quota_shortfalls(quota: ResourceQuota, needed: Resources, admitted: Mapping[str, int]) -> tuple[Shortfall, ...]:
    """A manifest has no status yet. What is used is then unknown, and the limit alone may still refuse."""
    hard = quota.status.hard if quota.status else quota.spec.hard if quota.spec else {}
    found = []
    for name in sorted(needed.keys() & hard.keys()):
        used = quota.status.used.get(name, 0) if quota.status else 0
        terms = {"hard": hard[name], "used": -used, "inqueue": -admitted.get(name, 0)}
        if needed[name] > (available := sum(terms.values())):
            found.append(Shortfall(resource=name, needed=needed[name], available=available, terms=terms))
    return tuple(found)
