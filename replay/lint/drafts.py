"""The cluster as it would be with the manifests applied, with its nodes sound and nothing running."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lahar.domain.aggregates.coverage import Extent
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.volcano import ReleaseIdentified
from lahar.domain.events.workload import WorkloadShown
from lahar.domain.identity import Kind, derived_uid, subject
from lahar.domain.instants import EPOCH
from lahar.domain.kinds import KINDS
from lahar.domain.specs import NodeSpec, QueueSpec
from lahar.evidence.kubernetes.objects import Version
from lahar.evidence.kubernetes.transitions import Stamp, advance
from lahar.replay.core.releases import Release
from lahar.replay.core.replayer import Replayer
from lahar.replay.lint.manifests import JOBS, Manifest

_LASTING: tuple[Kind, ...] = ("priorityclass", "node", "hypernode", "resourcequota", "queue")
_PASSING_TAINTS = ("node.kubernetes.io/", "ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupt")
_ORDER: Mapping[Kind, int] = {kind: rank for rank, kind in enumerate(("policy", *KINDS, "workload"))}


class Draft:
    def __init__(self, manifests: Sequence[Manifest], real: Cluster, release: Release) -> None:
        self.manifests, self.real = manifests, real
        self.events: list[Event] = []
        self.by_position: dict[int, Manifest] = {}
        self.by_subject = {subject(each.kind, each.name): each for each in manifests}
        self._at = real.now or EPOCH
        if release.is_known:
            self.events.append(
                ReleaseIdentified(occurred_at=self._at, earliest=release.earliest, latest=release.latest)
            )
        kept = [
            (kind, name, each.spec)
            for kind in _LASTING
            for name, each in sorted(real.objects(kind).items())
            if subject(kind, name) not in self.by_subject
        ]
        kept += [("policy", "scheduler", real.config.policy)] * ("policy/scheduler" not in self.by_subject)
        objects = [*((*each, None) for each in kept), *((each.kind, each.name, each.spec, each) for each in manifests)]
        for kind, name, spec, manifest in sorted(objects, key=lambda each: _ORDER[each[0]]):
            for event in self._creation(kind, name, spec):
                self.events.append(event)
                if manifest:
                    self.by_position[len(self.events)] = manifest
        self._cover()
        self.replayer = Replayer()
        for event in self.events:
            self.replayer.apply(event)

    def _creation(self, kind: Kind, name: str, spec: Any) -> list[Event]:
        if kind == "queue":
            status = self.real.queues[name].reported if name in self.real.queues else None
            return advance(None, Version(kind, name, spec=spec or QueueSpec(), status=status), Stamp(self._at))
        if spec is None:
            return []
        if kind == "policy":
            return [PolicyChanged(occurred_at=self._at, policy=spec)]
        if kind == "workload":
            return [WorkloadShown(uid=derived_uid(kind, name), name=name, occurred_at=self._at, spec=spec)]
        return advance(
            None, Version(kind, name, spec=_sound(spec) if isinstance(spec, NodeSpec) else spec), Stamp(self._at)
        )

    def _cover(self) -> None:
        """Manifests that describe nodes describe a whole cluster, as they do in an import."""
        shown = {each.kind for each in self.manifests}
        extents: dict[Kind, Extent] = {"vcjob": "some", "queue": "some"}
        for kind in _LASTING:
            if self.real.coverage.covers(kind, "complete") or ("node" in shown and kind in shown):
                extents[kind] = "complete"
        self.events.append(CoverageEstablished(occurred_at=self._at, extents=extents, unfollowed=tuple(extents)))


def _sound(node: NodeSpec) -> NodeSpec:
    """A gate must not fail because a node happens to be cordoned or down."""
    taints = tuple(taint for taint in node.taints if not taint.key.startswith(_PASSING_TAINTS))
    return node.model_copy(update={"taints": taints, "cordoned": False, "ready": True, "requested": {}})


def alternatives(manifests: Sequence[Manifest]) -> Iterator[list[Manifest]]:
    """The sets that could be applied together, since a repository may define one name differently for each cluster.

    A file goes with the nearest definition of each queue, class and config. Equally near ones that differ cancel out.
    """
    definitions: dict[tuple[str, str], list[Manifest]] = defaultdict(list)
    jobs: dict[str, dict[tuple[str, str], Manifest]] = {each.document.file: {} for each in manifests}
    for each in manifests:
        if each.kind in JOBS:
            jobs[each.document.file][each.key] = each
        else:
            definitions[each.key].append(each)
    contested = [rivals for rivals in definitions.values() if _differ(rivals)]
    agreed = [rivals[-1] for rivals in definitions.values() if not _differ(rivals)]
    sets: list[tuple[list[Manifest], dict[tuple[str, str], Manifest]]] = []
    for file, own in jobs.items():
        chosen = [_nearest(rivals, file) for rivals in contested]
        together = next((each for theirs, each in sets if theirs == chosen and each.keys().isdisjoint(own)), None)
        sets.append((chosen, dict(own))) if together is None else together.update(own)
    return ([*agreed, *chosen, *together.values()] for chosen, together in sets)


def _differ(rivals: Sequence[Manifest]) -> bool:
    return any(each.spec != rivals[0].spec for each in rivals)


def _nearest(rivals: Sequence[Manifest], file: str) -> Manifest:
    def closeness(manifest: Manifest) -> int:
        return len(
            {Path(file), *Path(file).parents} & {Path(manifest.document.file), *Path(manifest.document.file).parents}
        )

    most = max(map(closeness, rivals))
    near = [each for each in rivals if closeness(each) == most]
    return near[-1]._replace(spec=None) if _differ(near) and near[-1].document.file != file else near[-1]
