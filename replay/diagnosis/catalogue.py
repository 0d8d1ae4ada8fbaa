"""The rules that are installed."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from typing import TypeAlias

from lahar.domain.errors import LaharError
from lahar.replay.diagnosis.rule import Rule
from lahar.replay.diagnosis.rules.config_trap import ConfigTrap
from lahar.replay.diagnosis.rules.eviction_loop import EvictionLoop
from lahar.replay.diagnosis.rules.missed_preemption import MissedPreemption
from lahar.replay.diagnosis.rules.node_overcommitted import NodeOvercommitted
from lahar.replay.diagnosis.rules.partial_gang import PartialGang
from lahar.replay.diagnosis.rules.pending_but_fits import PendingButFits
from lahar.replay.diagnosis.rules.phase_mismatch import PhaseMismatch
from lahar.replay.diagnosis.rules.queue_allocated_mismatch import QueueAllocatedMismatch
from lahar.replay.diagnosis.rules.queue_over_capability import QueueOverCapability
from lahar.replay.diagnosis.rules.stale_reservation import StaleReservation
from lahar.replay.diagnosis.rules.starvation import Starvation
from lahar.replay.diagnosis.rules.status_dropped import StatusDropped
from lahar.replay.diagnosis.rules.unfundable_guarantee import UnfundableGuarantee
from lahar.replay.diagnosis.rules.useless_eviction import UselessEviction
from lahar.replay.diagnosis.rules.write_conflicts import WriteConflicts
from lahar.replay.diagnosis.rules.write_to_deleted import WriteToDeleted

ENTRY_POINT_GROUP = "lahar.rules"

BUILT_IN: tuple[type[Rule], ...] = (
    NodeOvercommitted,
    QueueOverCapability,
    StatusDropped,
    MissedPreemption,
    PendingButFits,
    EvictionLoop,
    PartialGang,
    UselessEviction,
    StaleReservation,
    Starvation,
    QueueAllocatedMismatch,
    PhaseMismatch,
    WriteConflicts,
    WriteToDeleted,
    UnfundableGuarantee,
    ConfigTrap,
)
"""The most harmful first, which is the order of findings that have the same verdict."""

RuleChoice: TypeAlias = Iterable[str | type[Rule]] | None


@cache
def available_rules() -> dict[str, type[Rule]]:
    """By name: the built-in rules, then those that installed packages add."""
    rules = {rule.name: rule for rule in BUILT_IN}
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
        origin = f"The entry point {point.name} = {point.value} in {ENTRY_POINT_GROUP}"
        try:
            rule = point.load()
        except Exception as error:
            raise LaharError(f"{origin} cannot be loaded: {error}") from error
        if not (isinstance(rule, type) and issubclass(rule, Rule) and hasattr(rule, "name")):
            raise LaharError(f"{origin} must be a subclass of lahar.replay.diagnosis.Rule that has a name.")
        if rules.setdefault(rule.name, rule) is not rule:
            raise LaharError(f"{origin} is named {rule.name}, as another rule is.")
    return rules


def chosen_rules(choice: RuleChoice) -> list[type[Rule]]:
    if choice is None:
        return list(available_rules().values())
    return list(dict.fromkeys(_named(rule) if isinstance(rule, str) else rule for rule in choice))


def _named(name: str) -> type[Rule]:
    if name not in available_rules():
        raise LaharError(f"There is no rule {name}. The rules are {', '.join(sorted(available_rules()))}.")
    return available_rules()[name]
