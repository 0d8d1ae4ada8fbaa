"""`lahar ui` with 20 readers, on a full cluster of 1,000 nodes where 2,000 jobs wait and the log grows.

Each reader asks for the list of waits once a second, and why a waiting job waits every 10 s, each time of another job.
Each second one gang ends, the oldest waiting one starts, and another is submitted. Times are as a reader sees them,
and a refusal counts as the server's whole deadline.
"""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.harness import Figure, seconds
from lahar.domain.events.base import Event
from lahar.domain.events.evidence import CoverageEstablished
from lahar.domain.events.node import NodeAdded
from lahar.domain.events.podgroup import PodGroupCreated, PodGroupDeleted, PodGroupStatusWritten
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.events.queue import QueueCreated
from lahar.domain.events.task import TaskBound, TaskCreated, TaskDeleted, TaskFinished, TaskStarted
from lahar.domain.instants import EPOCH, SECOND
from lahar.domain.kinds import KINDS
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.resources import GPU
from lahar.domain.specs import NodeSpec, PodGroupSpec, PodSpec, QueueSpec
from lahar.domain.statuses import PodGroupStatus
from lahar.store.log import Log
from lahar.web.server.lanes import DEADLINE_SECONDS

NODES, WAITING, READERS, TEAMS = 1000, 2000, 20, 10
_SECONDS, _WHY_EVERY, _WRITES_ALONE = 60, 10, 15
_REQUEST = {"cpu": 16000, "memory": 64 << 30, GPU: 4, "pods": 1}
_NODE = {"cpu": 64000, "memory": 512 << 30, GPU: 8, "pods": 110}


def figures() -> Iterator[Figure]:
    with TemporaryDirectory() as folder, Log.open(path := Path(folder, "log.db"), create=True) as log:
        writer = _Writer(log)
        alone = _each(1, _WRITES_ALONE, lambda _: writer.turn())
        command = [Path(sys.executable).with_name("lahar"), "ui", "--log", path, "--listen-address", "127.0.0.1:0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                port = int(re.search(r":(\d+)/", server.stdout.readline())[1])
                while _get(port, "/api/waits") != 200:
                    time.sleep(0.5)
                _read(port, writer, _SECONDS // 3)
                warm = _resident_mib(server.pid)
                writes, waits, whys = _read(port, writer, _SECONDS)
                later = _resident_mib(server.pid)
            finally:
                server.terminate()
    yield Figure("The list of waits, 95th percentile", _p95(waits), "the limit", 0.2, at_most=1)
    yield Figure("`why`, 95th percentile", _p95(whys), "the limit", 2, at_most=1)
    yield Figure("An append, median", median(writes) * 1e3, "with no server", median(alone) * 1e3, 1.5, unit="ms")
    yield Figure("The server's memory at the end", later, "a minute earlier", warm, at_most=1.25, unit="MiB")


def _read(port: int, writer: "_Writer", length: int) -> tuple[list[float], list[float], list[float]]:
    def ask(path: str) -> None:
        started = time.monotonic()
        if (status := _get(port, path)) == 503:
            time.sleep(max(started + DEADLINE_SECONDS - time.monotonic(), 0))
        elif status != 200:
            raise RuntimeError(f"{path} was answered with {status}")

    def waits(reader: int) -> list[float]:
        time.sleep(reader / READERS)
        return _each(1, length, lambda _: ask("/api/waits"))

    def whys(reader: int) -> list[float]:
        time.sleep(reader * _WHY_EVERY / READERS)
        jobs = range(writer.started + 200 + reader, writer.started + WAITING, 211)
        return _each(_WHY_EVERY, length // _WHY_EVERY, lambda turn: ask(f"/api/why/podgroup/{_group(jobs[turn])}"))

    with ThreadPoolExecutor(2 * READERS) as pool:
        asked = [pool.map(kind, range(READERS)) for kind in (waits, whys)]
        writes = _each(1, length, lambda _: writer.turn())
        return writes, *([took for reader in kind for took in reader] for kind in asked)


def _each(period: float, times: int, work: Callable[[int], object]) -> list[float]:
    took: list[float] = []
    for turn in range(times):
        time.sleep(max(period - took[-1], 0) if took else 0)
        took.append(seconds(lambda turn=turn: work(turn)))
    return took


def _get(port: int, path: str) -> int:
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        response.read()
        return response.status
    finally:
        connection.close()


def _p95(times: list[float]) -> float:
    return quantiles(times, n=20)[-1]


def _resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def _group(job: int) -> str:
    return f"team-{job % TEAMS}/train-{job}"


def _pods(job: int) -> list[str]:
    return [f"{_group(job)}-worker-{index}" for index in range(2)]


class _Writer:
    """A gang of two pods fills a node."""

    def __init__(self, log: Log) -> None:
        self._log, self._now, self.started = log, EPOCH + SECOND, NODES
        self._position = log.append(self._beginning(), after=0).position

    def turn(self) -> None:
        self._now += SECOND
        events = [*self._end(self.started - NODES), *self._start(self.started), *self._submit(self.started + WAITING)]
        self._position = self._log.append(events, after=self._position).position
        self.started += 1

    def _beginning(self) -> Iterator[Event]:
        yield CoverageEstablished(occurred_at=self._now, extents=dict.fromkeys(KINDS, "complete"))
        yield PolicyChanged(occurred_at=self._now, policy=INSTALLED_POLICY)
        yield from (QueueCreated(**self._about(f"team-{team}"), spec=QueueSpec()) for team in range(TEAMS))
        yield from (NodeAdded(**self._about(f"gpu-{node}"), spec=NodeSpec(allocatable=_NODE)) for node in range(NODES))
        for job in range(NODES + WAITING):
            self._now += SECOND
            yield from self._submit(job)
            yield from self._start(job) if job < NODES else ()

    def _submit(self, job: int) -> Iterator[Event]:
        group = PodGroupSpec(queue=f"team-{job % TEAMS}", min_member=2)
        yield PodGroupCreated(**self._about(_group(job)), created_at=self._now, spec=group)
        yield PodGroupStatusWritten(**self._about(_group(job)), status=PodGroupStatus(phase="Inqueue"))
        for pod in _pods(job):
            spec = PodSpec(request=_REQUEST, group=_group(job), role="worker")
            yield TaskCreated(**self._about(pod), created_at=self._now, spec=spec)

    def _start(self, job: int) -> Iterator[Event]:
        for pod in _pods(job):
            yield TaskBound(**self._about(pod), node=f"gpu-{job % NODES}")
            yield TaskStarted(**self._about(pod))
        yield PodGroupStatusWritten(**self._about(_group(job)), status=PodGroupStatus(phase="Running", running=2))

    def _end(self, job: int) -> Iterator[Event]:
        for pod in _pods(job):
            yield TaskFinished(**self._about(pod), phase="Succeeded")
            yield TaskDeleted(**self._about(pod))
        yield PodGroupDeleted(**self._about(_group(job)))

    def _about(self, name: str) -> dict[str, Any]:
        return {"uid": f"uid-{name.rpartition('/')[2]}", "name": name, "occurred_at": self._now}
