"""What every write to the API server has in common."""

from dataclasses import dataclass
from typing import Any, ClassVar

from lahar.cluster.api import ApiError, Json
from lahar.cluster.clock import now
from lahar.cluster.inbox import Lane
from lahar.cluster.notices import Notice
from lahar.cluster.resources import Resource
from lahar.cluster.throttle import Throttled
from lahar.domain.events.base import Event


class Gone(Exception):
    """No object has that UID any more. The watch will say so, which ends the intent."""


@dataclass(frozen=True)
class Write:
    """It is safe to send twice, and it cannot land on another object of the same name."""

    verb: ClassVar[str]
    resource: ClassVar[Resource]
    lane: ClassVar[Lane]

    name: str
    uid: str
    position: int
    """Of its decision, which must be stored before it is sent."""

    @property
    def path(self) -> str:
        return self.resource.path(self.name)

    def send(self, api: Throttled) -> int:
        """Runs in a worker. Gives the version that the watch must reach before the outcome is told, or 0."""
        raise NotImplementedError

    def is_echoed_by(self, event: Event) -> bool:
        return False

    def outcome(self, aggregate: Any, actor: str) -> list[Event]:
        """What is left to say of a success, given what the watch has already said."""
        return []

    def failure(self, error: ApiError, actor: str) -> list[Event]:
        return []

    def notices(self) -> list[Notice]:
        """For a success."""
        return []

    def current(self, api: Throttled) -> Json:
        """The object as it is now. Raises Gone."""
        try:
            found = api.call("GET", self.path)
        except ApiError as error:
            if error.code == 404:
                raise Gone from None
            raise
        if found["metadata"]["uid"] != self.uid:
            raise Gone
        return found

    def header(self, actor: str) -> dict[str, Any]:
        return {"uid": self.uid, "name": self.name, "occurred_at": now(), "basis": "decided", "actor": actor}
