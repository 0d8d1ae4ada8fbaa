"""What an operator could change, and what came of trying it."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from pydantic import computed_field

from lahar.domain.units import listed
from lahar.replay.core.answer import Answer

ChangeKind: TypeAlias = Literal[
    "create",
    "open-queue",
    "ungate",
    "uncordon",
    "capability",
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
    "wait",
    "min-member",
    "request",
    "add-nodes",
]

COSTS: Mapping[ChangeKind, int] = {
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
    "share": 5,
    "tolerate": 5,
    "admission": 6,
    "guarantee": 6,
    "node-selector": 6,
    "priority": 6,
    "wait": 9,
    "min-member": 10,
    "request": 11,
    "add-nodes": 12,
}
"""What "smallest" means: undo an oversight, then edit a queue or the config, then the job, and buy hardware last."""

CONFIG_CHANGES: frozenset[ChangeKind] = frozenset({"overcommit", "action", "switch", "admission"})
SETTINGS: frozenset[ChangeKind] = CONFIG_CHANGES | {"open-queue", "capability", "share", "guarantee", "reclaimable"}
"""The scheduler's config and the queues. The jobs and the nodes stay as they are."""


class Change(Answer):
    kind: ChangeKind
    text: str
    """An imperative clause: raise queue a's capability to 12 GPUs."""
    command: tuple[str, ...] = ()
    """What makes the change, where one command does."""
    awaited: tuple[str, ...] = ()
    """Every job or pod that must end, of which the text names only the first few."""


class Remedy(Answer):
    changes: tuple[Change, ...]
    binds: Mapping[str, str]
    """Where the job's pods went in the run that confirmed it."""
    evicts: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        return listed([change.text for change in self.changes])
