"""What is learnt of the evidence as a whole while it is read: its reach in time and kinds, and who its actors are."""

import re
from array import array
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from lahar.domain.aggregates.coverage import Room
from lahar.domain.identity import Kind
from lahar.domain.instants import SECOND, Duration, Instant
from lahar.domain.policy import Policy
from lahar.domain.workloads import WorkloadSpec
from lahar.evidence.kubernetes.objects import Version
from lahar.evidence.releases import Clue

_SCHEDULER = re.compile(
    r"(volcano|lahar)[\w.-]*(?<!de)scheduler|vc-scheduler|kube-batch|kube-scheduler|:lahar(@|$)|^lahar-"
)


@dataclass(slots=True)
class TimeRange:
    first: Instant | None = None
    last: Instant | None = None

    def extend(self, at: Instant | None) -> None:
        if at is not None:
            if self.first is None or at < self.first:
                self.first = at
            if self.last is None or at > self.last:
                self.last = at

    def holds(self, at: Instant, slack: int = 0) -> bool:
        return self.first is not None and self.last is not None and self.first - slack <= at <= self.last + slack


@dataclass(slots=True)
class ObjectFile:
    """One file of objects: a list, a watch, manifests or a paste."""

    names: set[tuple[Kind, str]] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    shown: set[Kind] = field(default_factory=set)
    """The kinds of which it shows whole objects."""
    listed: set[Kind] = field(default_factory=set)
    watched: set[Kind] = field(default_factory=set)
    raw_version: int = 0
    """The resource version of an empty list from the API server itself. Such a file spans every namespace."""
    is_moving: bool = False
    """It shows some object twice, so it is not the picture of one moment."""
    has_only_manifests: bool = True
    """Nothing in it is an excerpt, or bears the API server's times or versions."""
    shown_at: Instant | None = None
    latest_versions: dict[Kind, int] = field(default_factory=dict)
    members: Counter[str] = field(default_factory=Counter)
    """How many pods it shows of each PodGroup and each job."""
    running: dict[str, int] = field(default_factory=dict)
    """How many pods each PodGroup and each job in it says are running."""
    first_change: int | None = None
    """In a watch, the resource version of the first event after the initial list."""

    @property
    def latest_version(self) -> int:
        return max(self.latest_versions.values(), default=0)


class ConfigSighting(NamedTuple):
    policy: Policy
    source: str
    at: Instant | None = None
    actor: str | None = None
    fault: str | None = None
    """Why a release that does not skip unknown actions would refuse the config."""


class CollectionDelete(NamedTuple):
    """A request that deleted every object of a kind in a namespace, and whose response is not shown."""

    at: Instant
    actor: str | None
    source: str


class Anchors:
    """Pairs of a resource version and a time."""

    def __init__(self) -> None:
        self.versions, self.times = array("q"), array("q")

    def add(self, version: int | None, at: Instant | None) -> None:
        if version is not None and at is not None:
            self.versions.append(version)
            self.times.append(at)


@dataclass
class Survey:
    object_files: list[ObjectFile] = field(default_factory=list)
    audit: TimeRange = field(default_factory=TimeRange)
    klog: TimeRange = field(default_factory=TimeRange)
    announced: TimeRange = field(default_factory=TimeRange)
    """Binds and evictions in the scheduler's log, which come before their requests."""
    echoed: TimeRange = field(default_factory=TimeRange)
    """Creations, deletions and refusals in the scheduler's log, which come after their requests."""
    notices: TimeRange = field(default_factory=TimeRange)
    audited: set[Kind] = field(default_factory=set)
    """The kinds whose audited writes show the object."""
    bodiless: set[Kind] = field(default_factory=set)
    """The kinds whose audited writes do not."""
    is_from_gke: bool = False
    audits_pod_status: bool = False
    pod_starts: set[Instant] = field(default_factory=set)
    """When pods began to run, by any source. Only gathered while no write of a pod's status is audited."""
    written: Anchors = field(default_factory=Anchors)
    """When versions were written."""
    shown: Anchors = field(default_factory=Anchors)
    """Times that versions show, and so were not written before."""
    schedulers: set[str] = field(default_factory=set)
    """The actors that were seen to bind or to mark a victim."""
    pods_at: dict[str, set[str]] = field(default_factory=dict)
    """The scheduler pods that called as each `user@address`, which is all that some exports keep of them."""
    configs: list[ConfigSighting] = field(default_factory=list)
    workloads: dict[tuple[str, str], tuple[WorkloadSpec, str]] = field(default_factory=dict)
    """By kind and name, each as it was last read, and where."""
    room: tuple[Room, str] | None = None
    wait_told_at: str | None = None
    speaks_of_eviction: bool = False
    clues: dict[Clue, str] = field(default_factory=dict)
    """To Volcano's release, each with where it was first read."""
    collection_deletes: dict[tuple[Kind, str], list[CollectionDelete]] = field(default_factory=dict)
    """By kind and namespace."""
    skews: dict[str, Duration] = field(default_factory=dict)
    """By how much the clock of a scheduler's replica is ahead of the API server's, where that matters."""
    has_late_details: bool = False
    """It tells more of the log's past than format 1 stored, and that was left out."""
    logs_config: bool = False
    rejects_config: bool = False
    loaded_actions: tuple[str, ...] = ()
    """What the scheduler's log says of its config, which is too little to rebuild it from."""

    def note_start(self, version: Version) -> None:
        if version.kind == "pod" and not self.audits_pod_status and version.status.started_at:
            self.pod_starts.add(version.status.started_at)

    @property
    def hides_pod_status(self) -> bool:
        """GKE leaves those writes out unless asked, and so may any policy. Then pods start and finish unseen."""
        has_started = any(self.audit.holds(at, -SECOND) for at in self.pod_starts)
        return "pod" in self.audited and not self.audits_pod_status and (self.is_from_gke or has_started)

    @property
    def aliases(self) -> dict[str, str]:
        """The pod of each scheduler that one export names only by its address, where another leaves no doubt."""
        return {name: min(pods) for name, pods in self.pods_at.items() if len(pods) == 1 and name in self.schedulers}

    def latest_shown(self, kind: Kind) -> int:
        """The highest resource version of that kind in any file of objects."""
        return max((object_file.latest_versions.get(kind, 0) for object_file in self.object_files), default=0)

    def is_scheduler(self, actor: str | None) -> bool:
        return actor is not None and (actor in self.schedulers or is_named_as_scheduler(actor))


def is_named_as_scheduler(name: str) -> bool:
    """The word alone is not enough: Airflow's scheduler and the descheduler delete pods too."""
    return _SCHEDULER.search(name) is not None
