"""What a rerun had to take on trust, as values. `sufficiency` finds them."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

from pydantic import computed_field

from lahar.domain.kinds import KINDS
from lahar.domain.resources import Resources
from lahar.domain.scope import WAIVERS
from lahar.domain.units import capitalised, counted, describe_resources, listed, some_of
from lahar.replay.core import fetching
from lahar.replay.core.answer import Answer

AssumptionCode: TypeAlias = Literal[
    "config-assumed",
    "list-partial",
    "list-denied",
    "nodes-unlisted",
    "pods-unsized",
    "pods-unseen",
    "kind-not-collected",
    "plugin-not-modelled",
    "action-not-modelled",
    "feature-not-modelled",
    "need-not-modelled",
    "object-not-modelled",
    "priority-implied",
    "priority-unknown",
    "priority-class-missing",
    "queue-assumed",
    "pods-from-template",
    "pods-assumed",
    "release-uncertain",
    "release-assumed",
    "podgroup-assumed",
    "object-unseen",
    "creation-unseen",
    "report-trusted",
    "manifests-played",
    "room-assumed",
    "allocation-trusted",
]

Affects: TypeAlias = Literal["anything", "evictions", "node-choice", "nothing"]
"""What could come out otherwise if the assumption is false. With "nothing", it is only there for the reader."""

_WORDING: Mapping[AssumptionCode, tuple[str, str]] = {
    "config-assumed": ("the evidence has no scheduler config", "Volcano's default is used"),
    "list-partial": ("the evidence has no full list of {kinds}", "those that it lacks are taken not to exist"),
    "list-denied": ("you may not list {uncollected} across the cluster", "those that you cannot see are left out"),
    "nodes-unlisted": ("the evidence lacks {nodes}", "only the nodes that it shows are counted"),
    "pods-unsized": ("the evidence lacks the requests of {names}", "they are taken to use nothing"),
    "pods-unseen": ("the evidence lacks pods of {names}", "the room that they hold looks free"),
    "kind-not-collected": (
        "{plugin} reads {uncollected}, which were not collected",
        "they are taken to be no obstacle",
    ),
    "plugin-not-modelled": ("Lahar does not model {names}{of}{plugin}", "it is skipped"),
    "action-not-modelled": ("Lahar does not model the {names} action", "it is skipped"),
    "feature-not-modelled": ("Lahar does not model {names}", "it assumes that {trusted}"),
    "need-not-modelled": ("Lahar does not model {names}", "the pods that need them stay pending"),
    "object-not-modelled": ("Lahar does not simulate {names}", "those manifests are ignored"),
    "priority-implied": ("the evidence lacks {classes}", "the priority on the pods is used"),
    "priority-unknown": ("the evidence lacks {classes}", "the default priority is used"),
    "priority-class-missing": ("the cluster has no {classes}", "the default priority is used"),
    "queue-assumed": ("the evidence lacks queue {names}", "it is taken to be open, of weight 1, with no limits"),
    "pods-from-template": ("its pods do not exist yet", "they are taken from the vcjob's templates"),
    "release-uncertain": (
        "the evidence also fits Volcano {names}, which would answer differently",
        "the newest release that fits is used",
    ),
    "release-assumed": ("the evidence does not show Volcano's release", "the newest is used"),
    "pods-assumed": ("{pods} do not exist yet", "they are taken to share its minResources and to tolerate taints"),
    "podgroup-assumed": ("the evidence has no PodGroup for it", "one is made as its controller would"),
    "object-unseen": ("the evidence lacks {names}", "part of the scheduler's decision cannot be recomputed"),
    "creation-unseen": ("the evidence does not say why its pods are missing", "a quota or a webhook may be the cause"),
    "report-trusted": ("no rerun bears out the scheduler's message", "it is taken to still hold, in its usual meaning"),
    "manifests-played": (
        "the evidence does not show what became of the manifests",
        "their pods and PodGroups are derived, and submitted in order with none ending",
    ),
    "room-assumed": ("the evidence lacks the sizes of the nodes", "{room}"),
    "allocation-trusted": ("the evidence lacks the pods of queue {names}", "its status.allocated stands in for them"),
}
"""What is missing, and what stands in for it."""


class Assumption(Answer):
    code: AssumptionCode
    names: tuple[str, ...] = ()
    """The nodes, pods, jobs, kinds, actions, arguments, features, classes or queues that it is about."""
    plugin: str | None = None
    count: int | None = None
    """How many are missing, when their names are unknown."""
    affects: Affects = "anything"
    room: Resources | None = None
    """Of each of `count` nodes that stand in for the real ones. What it leaves out is ample."""

    def could_block(self, *, evicting: bool) -> bool:
        """Whether a job that a rerun starts, with or without evictions, might not start after all."""
        return self.affects == "anything" or (evicting and self.affects == "evictions")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        gap, stand_in = _wording(self)
        return f"{capitalised(gap)}, so {stand_in}."

    @property
    def gap(self) -> str:
        """A clause that says only what is missing."""
        return _wording(self)[0]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def fetch(self) -> str | None:
        """The command that gets what is missing, if one does."""
        if self.code == "config-assumed":
            return fetching.CONFIG
        if self.code in ("release-uncertain", "release-assumed"):
            return fetching.RELEASE
        if self.code == "kind-not-collected":
            return fetching.command_for(kind for kind in KINDS if kind in self.names)
        if self.code == "creation-unseen":
            return "kubectl get events -A -o yaml > events.yaml"
        is_beyond_evidence = self.code.endswith("not-modelled") or self.code == "report-trusted"
        return None if is_beyond_evidence or self.affects == "nothing" else fetching.SNAPSHOT


def blocking(assumptions: Iterable[Assumption], *, evicting: bool) -> list[Assumption]:
    return [each for each in assumptions if each.could_block(evicting=evicting)]


def _wording(assumption: Assumption) -> tuple[str, str]:
    names, tried = assumption.names, counted(assumption.count or 0, "node")
    words = {
        "names": some_of(names),
        "kinds": listed([f"{kind}s" for kind in names], "or"),
        "uncollected": listed([row.words for kind, row in KINDS.items() if kind in names]),
        "nodes": f"{some_of(names)}, where pods run" if names else f"{tried} that the scheduler tried",
        "plugin": f"the {assumption.plugin} plugin",
        "pods": f"the pods of {some_of(names)}" if names else "its pods",
        "room": f"{tried} of {describe_resources(assumption.room)} {'stands' if assumption.count == 1 else 'stand'} in"
        if assumption.room
        else "room is taken to be ample",
        "of": " of " * bool(names),
        "classes": f"priority class{'es' * (len(names) > 1)} {some_of(names)}",
        "trusted": listed([WAIVERS.get(feature, f"{feature} are no obstacle") for feature in names]),
    }
    gap, stand_in = _WORDING[assumption.code]
    return gap.format_map(words), stand_in.format_map(words)
