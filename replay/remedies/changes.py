"""What an operator could change, and what came of trying it."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from pydantic import Field, computed_field

from lahar.domain.resources import Resources, total
from lahar.domain.units import counted, describe_resources, listed, some_of
from lahar.replay.core.answer import Answer
from lahar.replay.core.assumptions import Assumption
from lahar.replay.core.subjects import job_name_of

_MOST_GANGS = 2

ChangeKind: TypeAlias = Literal[
    "delete",
    "create",
    "open-queue",
    "ungate",
    "uncordon",
    "capability",
    "quota",
    "node-group",
    "share",
    "guarantee",
    "reclaimable",
    "overcommit",
    "action",
    "switch",
    "admission",
    "preemption-policy",
    "priority",
    "tolerate",
    "node-selector",
    "topology",
    "wait",
    "min-member",
    "request",
    "add-nodes",
]

COSTS: Mapping[ChangeKind, int] = {
    "delete": 1,
    "create": 2,
    "open-queue": 2,
    "ungate": 2,
    "uncordon": 2,
    "capability": 3,
    "reclaimable": 4,
    "preemption-policy": 4,
    "action": 4,
    "switch": 4,
    "overcommit": 4,
    "quota": 3,
    "node-group": 5,
    "share": 5,
    "tolerate": 5,
    "admission": 6,
    "guarantee": 6,
    "node-selector": 6,
    "priority": 6,
    "topology": 6,
    "wait": 9,
    "min-member": 10,
    "request": 11,
    "add-nodes": 12,
}
"""What "smallest" means: clear what is stale, then edit a queue, the config or the job, and buy hardware last."""

CONFIG_CHANGES: frozenset[ChangeKind] = frozenset({"overcommit", "action", "switch", "admission"})
SETTINGS: frozenset[ChangeKind] = CONFIG_CHANGES | {
    "open-queue",
    "capability",
    "share",
    "guarantee",
    "reclaimable",
    "node-group",
}
"""The scheduler's config and the queues. The jobs and the nodes stay as they are."""
MORE_CAPACITY: frozenset[ChangeKind] = frozenset(
    {"capability", "share", "guarantee", "overcommit", "admission", "add-nodes"}
)


class Change(Answer):
    kind: ChangeKind
    text: str
    """An imperative clause: raise queue a's capability to 12 GPUs."""
    command: tuple[str, ...] = ()
    """What makes the change, where one command does."""
    awaited: tuple[str, ...] = ()
    """Every running job or pod that must end, of which the text names only the first few."""
    deleted: tuple[str, ...] = ()
    """Likewise, every stuck job that must be deleted."""
    min_resources: Resources = Field(default_factory=dict)
    """The parts of the job's minResources that are lowered with it, at their new amounts."""


class GangToBreak(Answer):
    """A job that the evictions would take below its minimum, so that its other pods can do no work."""

    podgroup: str
    left: int
    min_member: int
    stranded: Resources
    """What its remaining pods hold."""


class Remedy(Answer):
    changes: tuple[Change, ...]
    """Every change that the trial made."""
    binds: Mapping[str, str]
    """Where the job's pods went in the trial."""
    evicts: tuple[str, ...] = ()
    also_evicts: tuple[str, ...] = ()
    """Pods that the changes let other jobs evict."""
    broken_gangs: tuple[GangToBreak, ...] = ()
    assumptions: tuple[Assumption, ...] = ()
    """Those of the trial's assumptions that could make the remedy fail."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        return listed([change.text for change in self.changes])

    @computed_field  # type: ignore[prop-decorator]
    @property
    def confirmed(self) -> bool:
        return not self.assumptions

    def describe(self, opening: str | None = None) -> str:
        """The changes, what they cost others, and how far the trial can be trusted. An alternative opens with "Or"."""
        aim = "To start it," if self.binds else "To have it admitted,"
        sentences = [f"{opening or aim} {self.text}{f'; it then evicts {some_of(self.evicts)}' * bool(self.evicts)}."]
        if self.also_evicts:
            sentences.append(f"That also lets other jobs evict {some_of(self.also_evicts)}.")
        is_long = len(self.broken_gangs) > _MOST_GANGS
        for gang in self.broken_gangs[: 1 if is_long else None]:
            has = f"{gang.left} of the {counted(gang.min_member, 'pod')} that it needs"
            sentences.append(
                f"That breaks {job_name_of(gang.podgroup)}, which keeps {has}: "
                f"its work stops while it still holds {describe_resources(gang.stranded)}."
            )
        if is_long:
            rest = self.broken_gangs[1:]
            held = describe_resources(total(gang.stranded for gang in rest))
            sentences.append(f"It also breaks {some_of([job_name_of(g.podgroup) for g in rest])}, which hold {held}.")
        # An alternative repeats no doubt that it shares with every remedy.
        if doubts := [each.gap for each in self.assumptions if not opening or each.affects == "evictions"]:
            sentences.append(f"This is not confirmed: {'; '.join(doubts)}.")
        elif not opening:
            sentences.append("Running the scheduler with that change confirms it.")
        return " ".join(sentences)
