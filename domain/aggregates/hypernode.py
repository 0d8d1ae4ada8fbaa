from dataclasses import dataclass

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.topology import HyperNodeSpec


@dataclass(slots=True)
class HyperNode(Aggregate):
    spec: HyperNodeSpec | None = None
