"""Lets a pod with volume claims be scheduled once they are bound, on the nodes that can reach its volumes.

What was found is stored in the pod's spec, so the scheduler needs to know nothing of volumes.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from typing import NamedTuple, TypeAlias

from lahar.cluster.api import Api, ApiError, Json
from lahar.cluster.backoff import Backoff
from lahar.cluster.clock import now
from lahar.cluster.feeds import ObjectFeed
from lahar.cluster.inbox import Inbox
from lahar.cluster.journal import Journal
from lahar.cluster.resources import CLAIMS, PODS, VOLUMES
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.constraints import NodeTerm, Requirement
from lahar.domain.events.base import Event
from lahar.domain.events.task import TaskRespecified
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.scope import Scope
from lahar.domain.specs import PodSpec
from lahar.evidence.kubernetes.constraints import read_constraints
from lahar.evidence.kubernetes.fields import entries, labels, mapping, text
from lahar.evidence.kubernetes.objects import Version
from lahar.evidence.kubernetes.transitions import Stamp

logger = logging.getLogger(__name__)

Terms: TypeAlias = tuple[NodeTerm, ...] | None
"""Any one must hold. None: every node will do."""

_UNCHECKED = "volume claims"
_ZONE_LABELS = ("topology.kubernetes.io/region", "topology.kubernetes.io/zone")
_SWEEP_SECONDS = 0.1
_PATIENCE_SECONDS = 1


class Checked(NamedTuple):
    name: str
    uid: str
    is_ready: bool
    nodes: Terms = None


class Volumes:
    def __init__(self, api: Api, journal: Journal, scope: Scope, inbox: Inbox) -> None:
        self._api, self._journal, self._scope, self._inbox = api, journal, scope, inbox
        self._changes = journal.cluster.everything(journal.cluster.follow())
        self._waiting: dict[str, tuple[str, Backoff]] = {}
        self._unchecked: set[str] = set()
        self._busy_until: float | None = None
        self._stop, self._has_warned = threading.Event(), False

    @property
    def is_worth_waiting_for(self) -> bool:
        """A cycle that ran before the first look would call good pods unschedulable."""
        return self._busy_until is not None and time.monotonic() < self._busy_until

    def tend(self) -> None:
        for name in self._changes.drain()["pod"]:
            task = self._journal.cluster.tasks.get(name)
            if not (task and self._needs_checking(task)):
                self._waiting.pop(name, None)
                self._unchecked.discard(name)
            elif name not in self._waiting or self._waiting[name][0] != task.uid:
                self._waiting[name] = task.uid, Backoff(longest=10)
                self._unchecked.add(name)
        self._busy_until = (self._busy_until or time.monotonic() + _PATIENCE_SECONDS) if self._unchecked else None

    def receive(self, checked: Checked) -> None:
        self._unchecked.discard(checked.name)
        task = self._journal.cluster.tasks.get(checked.name)
        if checked.is_ready and task and task.spec and task.uid == checked.uid and self._needs_checking(task):
            spec = _checked(task.spec, _both(task.spec.constraints.required_nodes, checked.nodes))
            self._journal.add([TaskRespecified(uid=task.uid, name=task.name, occurred_at=now(), spec=spec)])

    def check_all(self) -> None:
        """Until it is closed."""
        while not self._stop.wait(_SWEEP_SECONDS):
            find = cache(self._api.find)  # A gang's pods often share a claim.
            for name, (uid, backoff) in self._waiting.copy().items():
                if not (backoff.remaining or self._stop.is_set()):
                    self._inbox.put(self._check(find, name, uid))
                    backoff.failed(at_least=0.5)

    def close(self) -> None:
        self._stop.set()
        self._journal.cluster.unfollow(self._changes)

    def _needs_checking(self, task: Task) -> bool:
        """Not while it is gated, since its affinity can still change."""
        spec = task.spec
        if spec is None or _UNCHECKED not in spec.unmodelled:
            return False
        return task.status == "Pending" and not spec.gates and spec.scheduler_name in self._scope.scheduler_names

    def _check(self, find: Callable[[str], Json | None], name: str, uid: str) -> Checked:
        try:
            pod = self._api.find(PODS.path(name))
            if pod and pod["metadata"]["uid"] == uid:
                volumes = [_bound_volume(find, f"{namespace_of(name)}/{claim}") for claim in _claims(name, pod)]
                if all(volumes):
                    return Checked(name, uid, True, reduce(_both, map(_reach, filter(None, volumes)), None))
        except (ApiError, ValueError) as error:
            if not self._has_warned:
                self._has_warned = True
                logger.warning("The volumes of %s cannot be checked, so it waits: %s", name, error)
        return Checked(name, uid, False)


class CheckedPodFeed(ObjectFeed):
    """A pod's later versions keep what was found of its volumes."""

    def __init__(self) -> None:
        super().__init__(PODS)

    def listed(self, cluster: Cluster, items: list[Version], stamp: Stamp) -> Iterator[Sequence[Event]]:
        return super().listed(cluster, [_as_checked(cluster, item) for item in items], stamp)

    def changed(self, cluster: Cluster, item: Version, stamp: Stamp, *, is_deleted: bool) -> Sequence[Event]:
        return super().changed(cluster, _as_checked(cluster, item), stamp, is_deleted=is_deleted)


def _as_checked(cluster: Cluster, version: Version) -> Version:
    if version.spec and _UNCHECKED in version.spec.unmodelled:
        known = cluster.tasks.get(version.name)
        if known and known.uid == version.uid and known.spec and _UNCHECKED not in known.spec.unmodelled:
            return version._replace(spec=_checked(version.spec, known.spec.constraints.required_nodes))
    return version


def _checked(spec: PodSpec, nodes: Terms) -> PodSpec:
    constraints = spec.constraints.model_copy(update={"required_nodes": nodes})
    unmodelled = tuple(feature for feature in spec.unmodelled if feature != _UNCHECKED)
    return spec.model_copy(update={"constraints": constraints, "unmodelled": unmodelled})


def _claims(name: str, pod: Json) -> Iterator[str]:
    for volume in entries(mapping(pod, "spec"), "volumes"):
        if "persistentVolumeClaim" in volume:
            yield text(mapping(volume, "persistentVolumeClaim"), "claimName")
        elif "ephemeral" in volume:
            yield f"{bare_name(name)}-{text(volume, 'name')}"


def _bound_volume(find: Callable[[str], Json | None], name: str) -> Json | None:
    """None too for a claim that only one pod may use, since who uses it is not known."""
    claim = find(CLAIMS.path(name)) or {}
    spec, is_bound = mapping(claim, "spec"), text(mapping(claim, "status"), "phase") == "Bound"
    if not is_bound or claim["metadata"].get("deletionTimestamp") or "ReadWriteOncePod" in spec.get("accessModes", ()):
        return None
    return find(VOLUMES.path(spec["volumeName"])) if spec.get("volumeName") else None


def _reach(volume: Json) -> Terms:
    """By its node affinity, and by the zone labels that older volumes carry instead."""
    required = mapping(mapping(volume, "spec"), "nodeAffinity").get("required")
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    marks = labels(mapping(volume, "metadata"))
    zones = tuple(Requirement(key=key, values=tuple(marks[key].split("__"))) for key in _ZONE_LABELS if key in marks)
    return _both(
        read_constraints({"affinity": affinity}, {}).required_nodes, (NodeTerm(labels=zones),) if zones else None
    )


def _both(first: Terms, second: Terms) -> Terms:
    if first is None or second is None or first == second:
        return second if first is None else first
    return tuple(
        NodeTerm(labels=one.labels + other.labels, fields=one.fields + other.fields)
        for one in first
        for other in second
        if (one.labels or one.fields) and (other.labels or other.fields)  # An empty term matches no node.
    )
