"""The evidence that rules can lack."""

from lahar.replay.core import fetching
from lahar.replay.diagnosis.findings import Need

SNAPSHOT = Need("a full snapshot of the cluster", fetching.SNAPSHOT)
CONFIG = Need("the scheduler's config", fetching.CONFIG)
SCHEDULER_LOG = Need("the scheduler's log, or an audit log", fetching.SCHEDULER_LOG)
BENEFICIARIES = Need("the scheduler's log, which names each eviction's beneficiary", fetching.SCHEDULER_LOG)
HISTORY = Need("a history of pods and PodGroups", fetching.HISTORY)
REQUEST_BODIES = Need("an audit log with PodGroup bodies, or a look at their CRD", fetching.STATUS_SUBRESOURCE)
EVERY_MOMENT = Need(
    "a rerun of the scheduler at every moment (in a history this long, only some are sampled)",
    "lahar why podgroup NAME --at TIME",
)
OWNERS = Need("the owners of PodGroups that have no pods", fetching.SNAPSHOT)

UNCONFIRMED = "No run has confirmed that this is enough: try it with `lahar whatif`."
ASSUMED_CONFIG = "The evidence holds no scheduler config, so Volcano's installed default was assumed."
