from dataclasses import dataclass

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.specs import PriorityClassSpec


@dataclass(slots=True)
class PriorityClass(Aggregate):
    spec: PriorityClassSpec | None = None
