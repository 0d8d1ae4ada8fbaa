"""Sends the writes that open intents call for, one at a time for each object, and records how they ended."""

import logging
from collections.abc import Iterable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from lahar.cluster.api import ApiError
from lahar.cluster.backoff import Backoff
from lahar.cluster.clock import monotonic
from lahar.cluster.inbox import Inbox
from lahar.cluster.intents import Intents
from lahar.cluster.journal import Journal
from lahar.cluster.monitoring import SchedulerMonitor
from lahar.cluster.notices import Notice, Notices
from lahar.cluster.observing import Observer
from lahar.cluster.pod_writes import Bind
from lahar.cluster.recovery import bind_fault
from lahar.cluster.rehearsals import DryRunBind
from lahar.cluster.sharing import Sharing
from lahar.cluster.throttle import Cancelled, Throttled
from lahar.cluster.writes import Gone, Write
from lahar.domain.events.base import Event
from lahar.domain.events.task import BindFailed
from lahar.domain.identity import Kind

logger = logging.getLogger(__name__)

_KINDS: tuple[Kind, ...] = ("pod", "podgroup", "queue")
_LONGEST_PAUSE = 60
_FORGIVEN_AFTER = 120

_Key: TypeAlias = tuple[Kind, str, str]
"""Kind, name and UID."""


class WriteResult(NamedTuple):
    write: Write
    result: int | ApiError | Gone | Cancelled


class Actor:
    def __init__(
        self,
        api: Throttled,
        journal: Journal,
        observer: Observer,
        intents: Intents,
        notices: Notices,
        inbox: Inbox,
        monitor: SchedulerMonitor,
        sharing: Sharing,
    ) -> None:
        self._api, self._journal, self._observer, self._intents = api, journal, observer, intents
        self._notices, self._inbox, self._monitor = notices, inbox, monitor
        self._cluster, self._sharing = journal.cluster, sharing
        self._changes = self._cluster.follow()
        self._under_way, self._futures = intents.under_way, dict[str, Future[None]]()
        self._unechoed: list[tuple[Write, int]] = []
        self._failures: dict[tuple[str, str], Backoff] = {}
        """By verb and UID."""
        self._deferred: dict[_Key, None] = {}
        for kind in _KINDS:
            self.reconsider(kind, self._cluster.objects(kind))

    @property
    def is_idle(self) -> bool:
        return not self._under_way and self._notices.is_idle

    @property
    def is_placing(self) -> bool:
        return any(write.lane == "placement" for write in self._under_way.values())

    def reconsider(self, kind: Kind, names: Iterable[str]) -> None:
        for name in names:
            self._changes.note(kind, name)

    def give_up(self, failures: Iterable[Event]) -> None:
        for failure in failures:
            if isinstance(failure, BindFailed) and self._intents.unanswered.withdraw(failure):
                self.reconsider("pod", [failure.name])
            else:
                self._journal.add([failure])

    def close(self) -> None:
        """Calls that have not started are dropped. Their intents stay in the log for whoever leads next."""
        self._api.cancel()
        self._cluster.unfollow(self._changes)

    def receive(self, answer: WriteResult) -> None:
        write, result = answer
        if isinstance(result, int):
            self._monitor.count_write(write.verb, "ok")
            for notice in write.notices():
                self._notices.post(notice)
            self._unechoed.append((write, result))
            return
        if isinstance(result, ApiError) and not result.is_transient:
            self._refused(write, result)
        elif not isinstance(result, Cancelled):
            self._monitor.count_write(write.verb, "gone" if isinstance(result, Gone) else "retried")
            if (
                isinstance(result, ApiError)
                and not result.is_overload
                and (write.verb, write.uid) not in self._failures
            ):
                logger.warning("The %s of %s will be tried again: %s", write.verb, write.name, result)
        if isinstance(write, Bind) and not (isinstance(result, ApiError) and not result.is_transient):
            may_land = isinstance(result, ApiError) and (result.code is None or result.code >= 500)
            self._intents.unanswered.note(write, may_land=may_land)
        if _is_own_fault(result):
            self._postpone(write)
        self._release(write)

    def settle(self) -> None:
        """Tell each success once the watch has caught up with it, so that the log keeps the order of versions."""
        waiting, self._unechoed = self._unechoed, []
        for write, version in waiting:
            if not self._observer.has_reached(write.resource, version):
                self._unechoed.append((write, version))
                continue
            if aggregate := self._aggregate(_key(write)):
                self._journal.add(write.outcome(aggregate, self._monitor.identity))
            if self._intents.write_for(aggregate) == write:
                self._postpone(write)  # Something undid it, and repeating it at once would spin.
            self._release(write)

    def act(self) -> None:
        self._intents.unanswered.forget_settled()
        self._conclude_rehearsals()
        changed = self._changes.drain()
        pods = filter(None, map(self._cluster.tasks.get, changed["pod"]))
        changed["podgroup"].update((task.group, None) for task in pods if task.group)
        keys, self._deferred = self._deferred, {}
        for kind in _KINDS:
            objects = self._cluster.objects(kind)
            keys |= {(kind, name, objects[name].uid): None for name in changed[kind] if name in objects}
        for key in keys:
            self._review(key)
        long_ago = monotonic() - _FORGIVEN_AFTER
        self._failures = {key: backoff for key, backoff in self._failures.items() if backoff.until > long_ago}
        if self.is_placing:
            self._notices.calm.clear()
        else:
            self._notices.calm.set()
        self._monitor.open_writes.set(len(self._under_way) + len(self._deferred))

    def _conclude_rehearsals(self) -> None:
        for pods, has_passed in self._intents.rehearsals.conclude():
            self.reconsider("pod", pods)
            for task in () if has_passed else map(self._cluster.tasks.__getitem__, pods):
                if isinstance(bind := self._intents.write_for(task), Bind):
                    given_up = ApiError(None, "given up: the bind of another pod of its gang was refused")
                    self._journal.add(bind.failure(given_up, self._monitor.identity))

    def _review(self, key: _Key) -> None:
        write = self._intents.write_for(aggregate := self._aggregate(key))
        if earlier := self._under_way.get(key[2]):
            if earlier == write or not self._futures[earlier.uid].cancel():
                return
            del self._under_way[earlier.uid], self._futures[earlier.uid]
        if write is None:
            return
        backoff = self._failures.get((write.verb, write.uid))
        is_early = write.position > self._journal.stored or self._intents.unanswered.must_wait(write)
        if is_early or (backoff and backoff.remaining):
            self._deferred[key] = None
        elif write.lane == "placement" and not self._sharing.may_start:
            self._deferred[key] = None
            self._sharing.want(True)
        elif backoff and isinstance(write, Bind) and (fault := bind_fault(self._cluster, aggregate, aggregate.binding)):
            self.give_up(write.failure(ApiError(None, f"given up after a pause: {fault}"), self._monitor.identity))
        else:
            self._under_way[write.uid] = write
            self._futures[write.uid] = self._inbox.submit(write.lane, partial(self._send, write))

    def _send(self, write: Write) -> None:
        try:
            if write.lane == "placement" and not self._sharing.is_held:
                raise Cancelled
            self._inbox.put(WriteResult(write, write.send(self._api)))
        except (ApiError, Gone, Cancelled) as error:
            self._inbox.put(WriteResult(write, error))

    def _refused(self, write: Write, error: ApiError) -> None:
        self._monitor.count_write(write.verb, "refused")
        self.give_up(write.failure(error, self._monitor.identity))
        if isinstance(bind := write.bind if isinstance(write, DryRunBind) else write, Bind):
            self._intents.rehearsals.note_refusal()
        if (write.verb, write.uid) not in self._failures:
            logger.warning("The %s of %s was refused: %s", write.verb, write.name, error)
            if isinstance(bind, Bind):
                message = f"The bind to {bind.node} was refused: {error.message}"
                self._notices.post(Notice("pod", write.name, write.uid, "Warning", "FailedScheduling", message))

    def _postpone(self, write: Write) -> None:
        self._failures.setdefault((write.verb, write.uid), Backoff(_LONGEST_PAUSE)).failed()

    def _release(self, write: Write) -> None:
        del self._under_way[write.uid], self._futures[write.uid]
        self._deferred[_key(write)] = None

    def _aggregate(self, key: _Key) -> Any:
        kind, name, uid = key
        aggregate = self._cluster.objects(kind).get(name)
        return aggregate if aggregate and aggregate.uid == uid else None


def _key(write: Write) -> _Key:
    assert write.resource.kind
    return write.resource.kind, write.name, write.uid


def _is_own_fault(result: Exception) -> bool:
    """An overloaded server is waited for at the gate, by all calls together."""
    return isinstance(result, Gone) or (isinstance(result, ApiError) and not result.is_overload)
