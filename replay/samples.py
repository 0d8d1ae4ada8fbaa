"""The incidents that come with Lahar, recorded from real Volcano on a real API server."""

from importlib.resources import files
from pathlib import Path

from lahar.domain.errors import LaharError
from lahar.domain.units import listed

SAMPLES = {
    "multi-queue-preempt": "with 24 queues, an urgent pod is passed over before it may preempt",
    "multi-scheduler-allocated": "three scheduler replicas fight over a queue's status",
    "status-dropped": "the API server accepts status updates and loses them",
    "stale-podgroup-update": "the scheduler updates PodGroups that were just deleted",
    "network-topology": "on Volcano 1.15, a gang waits beside idle GPUs because no single rack has room",
    "preempt-priority": "a high-priority gang preempts two pods",
    "reclaim-queues": "a heavier queue reclaims four pods",
    "metadata-only": "one preemption, audited without bodies",
    "healthy": "a gang waits its turn and runs",
}
DEFAULT_SAMPLE = "multi-queue-preempt"


def sample_folder(name: str) -> Path:
    if name not in SAMPLES:
        raise LaharError(f"There is no incident called {name}. Choose {listed(list(SAMPLES), 'or')}.")
    return Path(str(files("lahar").joinpath("samples", name)))
