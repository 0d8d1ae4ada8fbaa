"""Following the logs of Volcano's scheduler pods, as `kubectl logs -f` would."""

import logging
import threading
from functools import partial
from typing import NamedTuple

from lahar.cluster.api import Api, ApiError
from lahar.cluster.backoff import Backoff
from lahar.cluster.clock import now
from lahar.cluster.inbox import Inbox
from lahar.cluster.journal import Journal
from lahar.cluster.resources import PODS
from lahar.domain.aggregates.task import Task
from lahar.domain.constraints import Selector
from lahar.domain.events.task import EvictionExplained
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.instants import MINUTE, Instant, format_instant, parse_instant
from lahar.evidence.following import KlogFollower
from lahar.evidence.records import KlogRecord, Place

logger = logging.getLogger(__name__)

_EVICTION_TAKES = 5 * MINUTE
_FORBIDDEN_SECONDS = 60
_SILENCE_SECONDS = 300
"""A standby replica says nothing, so silence only leads to a new connection."""


class SchedulerPods(NamedTuple):
    namespace: str
    selector: Selector

    def include(self, task: Task) -> bool:
        is_candidate = namespace_of(task.name) == self.namespace and task.phase == "Running"
        return is_candidate and task.spec is not None and self.selector.matches(task.spec.labels)


class Logged(NamedTuple):
    follower: KlogFollower
    record: KlogRecord


class LogFollower:
    def __init__(self, api: Api, journal: Journal, inbox: Inbox, pods: SchedulerPods) -> None:
        self._api, self._journal, self._inbox, self._pods = api, journal, inbox, pods
        cluster = journal.cluster
        self._since = cluster.now if cluster.position else now()
        self._changes = cluster.everything(cluster.follow())
        self._early: list[EvictionExplained] = []
        self._followed: dict[str, tuple[str, threading.Event]] = {}

    def tend(self) -> None:
        """Follow the scheduler's pods as they come and go."""
        self._release_explanations()
        for name in self._changes.drain()["pod"]:
            task = self._journal.cluster.tasks.get(name)
            uid = task.uid if task and self._pods.include(task) else None
            if name in self._followed and self._followed[name][0] != uid:
                self._followed.pop(name)[1].set()
            if uid and name not in self._followed:
                self._followed[name] = uid, threading.Event()
                self._inbox.spawn(name, partial(self._follow, name, self._followed[name][1]))

    def receive(self, line: Logged) -> None:
        cluster = self._journal.cluster
        for event in line.follower.events_for(cluster, line.record, now()):
            if not isinstance(event, EvictionExplained):
                self._journal.add([event])
            elif (victim := cluster.tasks[event.name]).node and (victim.created_at or 0) <= event.occurred_at:
                self._early.append(event)

    def _release_explanations(self) -> None:
        """Volcano logs an eviction before it makes the calls, and an explanation must follow what it explains."""
        early, self._early = self._early, []
        for event in early:
            victim = self._journal.cluster.tasks.get(event.name)
            if victim is None or victim.uid != event.uid or victim.evicted_by:
                self._journal.add([event])
            elif now() - event.occurred_at < _EVICTION_TAKES:
                self._early.append(event)

    def stop(self) -> None:
        for _, stop in self._followed.values():
            stop.set()

    def _follow(self, name: str, stop: threading.Event) -> None:
        logger.info("Following the log of %s.", name)
        follower, backoff, pod = KlogFollower(), Backoff(longest=10), bare_name(name)
        reached, number, has_warned = self._since, 0, False
        while not stop.wait(backoff.remaining):
            # sinceTime counts whole seconds, so a new connection repeats some lines.
            query, known = {"follow": "true", "timestamps": "true", "sinceTime": format_instant(reached)}, reached
            try:
                for line in self._api.lines(f"{PODS.path(name)}/log", query, silence=_SILENCE_SECONDS):
                    if stop.is_set():
                        return
                    at, text = _split(line)
                    if at is not None and at > known:
                        reached, number = max(reached, at), number + 1
                        self._inbox.put(Logged(follower, KlogRecord(Place(f"{pod}.log", number), text, at, pod)))
                        backoff.succeeded()
            except ApiError as error:
                if error.code is not None and not (has_warned or stop.is_set()):
                    has_warned = True
                    cost = "Evictions will not name their beneficiary until it can."
                    logger.warning("The log of %s cannot be read: %s. %s", name, error, cost)
                if error.code == 403:
                    backoff.failed(at_least=_FORBIDDEN_SECONDS)
            backoff.failed()


def _split(line: bytes) -> tuple[Instant | None, str]:
    stamp, _, text = line.decode(errors="replace").partition(" ")
    try:
        return parse_instant(stamp), text
    except ValueError:
        return None, text
