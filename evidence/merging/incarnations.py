"""One of the objects that have used a name, with all the evidence about it."""

from dataclasses import dataclass, field

from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskEvicted
from lahar.domain.identity import Kind
from lahar.domain.instants import Instant
from lahar.evidence.merging.context import time_of
from lahar.evidence.observations import Act, Observation


@dataclass(slots=True, eq=False)
class ObservedIncarnation:
    kind: Kind
    name: str
    uid: str
    start: Instant = 0
    is_start_exact: bool = False
    """Otherwise it is cut to the second."""
    is_start_birth: bool = False
    """Otherwise the start is only its first mention."""
    acts: dict[Act, list[Observation]] = field(default_factory=dict)
    steps: list[Observation] = field(default_factory=list)
    """The observations that show or patch its contents."""
    logged: list[Event] = field(default_factory=list)
    """What the log already has of it."""
    logged_ends: list[Event] = field(default_factory=list)
    """Of those, its eviction and its deletion."""

    def add(self, observation: Observation) -> None:
        if observation.act == "event":
            self.logged.append(event := observation.detail)
            if event.effect == "delete" or isinstance(event, TaskEvicted):
                self.logged_ends.append(event)
            return
        self.acts.setdefault(observation.act, []).append(observation)
        if observation.version or (observation.act == "write" and observation.detail):
            self.steps.append(observation)

    def did(self, *acts: Act) -> list[Observation]:
        return [observation for act in acts for observation in self.acts.get(act, ())]

    def everything(self) -> list[Observation]:
        return self.did(*self.acts)

    def was_gone_by(self, at: Instant) -> bool:
        return any(time_of(gone) <= at and gone.origin != "watch" for gone in self.did("gone")) or any(
            event.effect == "delete" and event.occurred_at <= at for event in self.logged_ends
        )

    @property
    def is_deleted_in_log(self) -> bool:
        return any(event.effect == "delete" for event in self.logged_ends)
