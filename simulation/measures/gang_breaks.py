"""What a gang goes on holding after an eviction has left it under its minimum."""

from collections import Counter
from dataclasses import dataclass, field

from lahar.domain.instants import SECOND, Duration, Instant
from lahar.domain.resources import Resources, total
from lahar.projections.totals import accrue


@dataclass(slots=True)
class GangBreak:
    job: str
    at: Instant
    minimum: int
    holding: dict[str, Resources]
    """The requests of its pods that are on nodes now."""
    lasted: Duration = 0
    left: tuple[Resources, ...] = ()
    """Those requests a second after the break. Empty if the whole gang was evicted together."""
    stranded: Counter[str] = field(default_factory=Counter)
    """In resource-microseconds."""

    def last(self, elapsed: Duration) -> None:
        if self.lasted < SECOND <= self.lasted + elapsed:
            self.left = tuple(self.holding.values())
        self.lasted += elapsed
        accrue(self.stranded, total(self.holding.values()), elapsed)
