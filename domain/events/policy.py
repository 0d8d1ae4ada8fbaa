"""What happens to the scheduler's config."""

from lahar.domain.aggregates.config import Config
from lahar.domain.events.base import Event
from lahar.domain.policy import Policy


class PolicyChanged(Event):
    """A scheduler config came into force."""

    topic = "policy.changed.v1"
    uid: str = "policy"
    name: str = "scheduler"
    policy: Policy
    kind = "policy"

    def apply(self, config: Config) -> None:
        config.policy = self.policy
