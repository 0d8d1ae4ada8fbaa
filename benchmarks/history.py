"""A long, made-up history of a busy cluster, for the benchmarks that need a large log."""

import hashlib
import uuid
from collections import deque
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

from lahar.domain.constraints import Constraints, Toleration
from lahar.domain.events.base import Event
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.node import NodeAdded
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupDeleted, PodGroupStatusWritten
from lahar.domain.events.queue import QueueAllocationReported, QueueCreated
from lahar.domain.events.task import TaskBound, TaskCreated, TaskDeleted, TaskEvicted, TaskFinished, TaskStarted
from lahar.domain.instants import EPOCH, SECOND
from lahar.domain.resources import GPU, scaled
from lahar.domain.specs import NodeSpec, PodGroupSpec, PodSpec, QueueSpec
from lahar.domain.statuses import PodGroupStatus
from lahar.store.log import Log

NODES = 250
GANG = 4
QUEUES = ("prod", "research", "batch", "dev", "infer")
_REQUEST = {"cpu": 4000, "memory": 16 << 30, GPU: 2, "pods": 1}
_NODE = {"cpu": 64000, "memory": 512 << 30, GPU: 8, "pods": 110}
_EVICT_EVERY = 50
# The API server gives these to every pod.
_TOLERATIONS = Constraints(
    tolerations=tuple(
        Toleration(key=f"node.kubernetes.io/{taint}", operator="Exists", effect="NoExecute")
        for taint in ("not-ready", "unreachable")
    )
)


def write_history(path: Path, events: int) -> Path:
    with Log.open(path, create=True) as log:
        log.append(history(events), after=0)
    return path


def history(events: int) -> Iterator[Event]:
    """Each second a gang of four takes the node that the oldest gang left. Every 50th, the oldest is evicted."""
    return islice(_History().events(), events)


class _History:
    def __init__(self) -> None:
        self._now, self._lines = EPOCH, count(1)
        self._pods_in_queue = dict.fromkeys(QUEUES, 0)

    def events(self) -> Iterator[Event]:
        kinds = ("pod", "podgroup", "queue", "node", "priorityclass")
        yield CoverageEstablished(occurred_at=EPOCH, extents=dict.fromkeys(kinds, "complete"))
        for queue in QUEUES:
            yield QueueCreated(**self._about(queue), spec=QueueSpec())
        for node in range(NODES):
            yield NodeAdded(**self._about(f"gpu-{node}"), spec=NodeSpec(allocatable=_NODE))
        running: deque[int] = deque()
        for job in count():
            self._now = max(self._now, EPOCH + job * SECOND)
            yield from self._submit(job)
            if len(running) == NODES:
                yield from self._end(running.popleft(), successor=job)
            yield from self._start(job)
            running.append(job)

    def _submit(self, job: int) -> Iterator[Event]:
        group, queue = f"ml/train-{job}", QUEUES[job % len(QUEUES)]
        yield PodGroupCreated(
            **self._about(group), created_at=self._now, spec=PodGroupSpec(queue=queue, min_member=GANG)
        )
        yield PodGroupStatusWritten(**self._about(group), status=PodGroupStatus(phase="Inqueue"))
        labels = {"volcano.sh/job-name": f"train-{job}", "volcano.sh/queue-name": queue}
        spec = PodSpec(request=_REQUEST, group=group, role="worker", labels=labels, constraints=_TOLERATIONS)
        for pod in _pods(job):
            yield TaskCreated(**self._about(pod), created_at=self._now, spec=spec)

    def _start(self, job: int) -> Iterator[Event]:
        for pod in _pods(job):
            yield TaskBound(**self._about(pod), node=f"gpu-{job % NODES}")
            yield TaskStarted(**self._about(pod))
        yield PodGroupStatusWritten(
            **self._about(f"ml/train-{job}"), status=PodGroupStatus(phase="Running", running=GANG)
        )
        yield self._report(job, GANG)

    def _end(self, job: int, successor: int) -> Iterator[Event]:
        for pod, heir in zip(_pods(job), _pods(successor), strict=True):
            if job % _EVICT_EVERY:
                yield TaskFinished(**self._about(pod), phase="Succeeded")
            else:
                yield TaskEvicted(**self._about(pod), action="preempt", node=f"gpu-{job % NODES}", beneficiary=heir)
            yield TaskDeleted(**self._about(pod))
        yield PodGroupDeleted(**self._about(f"ml/train-{job}"))
        yield self._report(job, -GANG)

    def _report(self, job: int, change: int) -> Event:
        queue = QUEUES[job % len(QUEUES)]
        self._pods_in_queue[queue] += change
        return QueueAllocationReported(**self._about(queue), allocated=scaled(_REQUEST, self._pods_in_queue[queue]))

    def _about(self, name: str) -> dict[str, Any]:
        self._now += 1000
        line = next(self._lines)
        return {
            "uid": str(uuid.UUID(bytes=hashlib.blake2b(name.encode(), digest_size=16).digest())),
            "name": name,
            "occurred_at": self._now,
            "actor": "volcano-scheduler-0",
            "sources": (f"audit.log:{line}",),
            "resource_version": line,
        }


def _pods(job: int) -> list[str]:
    return [f"ml/train-{job}-worker-{index}" for index in range(GANG)]
