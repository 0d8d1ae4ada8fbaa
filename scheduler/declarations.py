"""The terms in which a plugin describes itself, for warnings, remedies, diagnosis and the docs."""

from typing import Literal, NamedTuple, TypeAlias

from lahar.domain.reasons import Reason

Role: TypeAlias = Literal["order", "admission", "queue", "gang", "starving", "preempt", "reclaim", "filter", "score"]

ROLE_METHODS: dict[Role, tuple[str, ...]] = {
    "order": ("queue_key", "job_key", "task_key"),
    "admission": ("vote_enqueue",),
    "queue": ("check_allocatable", "check_overused"),
    "gang": ("check_valid", "check_ready"),
    "starving": ("is_starving",),
    "preempt": ("preemptable",),
    "reclaim": ("reclaimable",),
    "filter": ("fixed_filters", "filters"),
    "score": ("scorers", "fixed_preferences", "preferences"),
}
"""A plugin has a role when it overrides one of these."""


class Argument(NamedTuple):
    key: str
    """With a * at its end, it stands for every key that starts so."""
    takes: Literal["a whole number", "a number"] | None = None
    """Volcano ignores a value of any other type, a quoted number too."""
    is_modelled: bool = True

    def matches(self, key: str) -> bool:
        return key.startswith(self.key[:-1]) if self.key.endswith("*") else key == self.key

    def accepts(self, value: object) -> bool:
        return self.takes is None or type(value) is int or (self.takes == "a number" and type(value) is float)


class SetSwitch(NamedTuple):
    """A remedy to try when `action` refuses a job with this reason."""

    switch: str
    value: bool
    reason: type[Reason]
    action: str


class RaiseArgument(NamedTuple):
    """A remedy to try when a job is refused with this reason. The plugin's `argument` method gives the value now."""

    key: str
    step: float
    steps: int
    reason: type[Reason]
