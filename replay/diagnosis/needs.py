"""The evidence that rules can lack."""

from lahar.domain.identity import Kind
from lahar.replay.core import fetching
from lahar.replay.diagnosis.findings import Need

SNAPSHOT = Need("a full snapshot", fetching.SNAPSHOT)
SNAPSHOT_FIRST = Need("a full snapshot from before the evictions", fetching.HISTORY)
CONFIG = Need("the scheduler's config", fetching.CONFIG, lambda scene: scene.knows_config)
SCHEDULER_LOG = Need("a scheduler or audit log", fetching.SCHEDULER_LOG, lambda scene: scene.shows_writes)
BENEFICIARIES = Need("the scheduler's log, which names each eviction's beneficiary", fetching.SCHEDULER_LOG)
HISTORY = Need("a history of pods", fetching.HISTORY, lambda scene: scene.follows("pod"))
EVICTIONS = Need(HISTORY.what, HISTORY.command, lambda scene: scene.follows("pod") or scene.shows_writes)
REQUEST_BODIES = Need("an audit log with PodGroup bodies", fetching.STATUS_SUBRESOURCE)
EVERY_MOMENT = Need(
    "a rerun of the scheduler at every moment (in a history this long, only some are sampled)",
    "lahar why podgroup NAME --at TIME",
)
RELEASE = Need(
    "Volcano's release",
    fetching.RELEASE,
    lambda scene: scene.release.is_known or scene.shows("pod", "changes") or scene.last_cycle is not None,
)
MANIFESTS = SNAPSHOT._replace(
    is_met=lambda scene: scene.shows("pod") or scene.shows("vcjob") or bool(scene.cluster.workloads.shown)
)
OWNERS = Need("the owners of PodGroups that have no pods", fetching.SNAPSHOT)

UNCONFIRMED = "No run has confirmed that this is enough: try it with `lahar whatif`."
ASSUMED_CONFIG = "The evidence holds no scheduler config, so Volcano's installed default was assumed."


def snapshot_of(kind: Kind) -> Need:
    """Objects of this kind, with their pods."""
    return SNAPSHOT._replace(is_met=lambda scene: scene.shows(kind) and scene.shows("pod", "changes"))
