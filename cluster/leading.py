"""One replica's term as leader: observe, decide, append, then act."""

import logging
import threading
import time
from typing import NamedTuple

from lahar.cluster import resources
from lahar.cluster.acting import Actor, WriteResult
from lahar.cluster.api import Api
from lahar.cluster.clock import now
from lahar.cluster.config_file import ConfigFile
from lahar.cluster.explaining import REPEAT_SECONDS, GroupNotices, pod_conditions
from lahar.cluster.feeds import ObjectFeed
from lahar.cluster.inbox import Inbox
from lahar.cluster.intents import Intents
from lahar.cluster.journal import Journal
from lahar.cluster.lease import Lease
from lahar.cluster.monitoring import Monitor
from lahar.cluster.notices import Notices
from lahar.cluster.observing import Observer
from lahar.cluster.recovery import abandoned
from lahar.cluster.throttle import Throttled
from lahar.cluster.volumes import Checked, CheckedPodFeed, Volumes
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.instants import SECOND, Instant
from lahar.domain.scope import Scope
from lahar.domain.units import counted
from lahar.scheduler import Cycle, Scheduler

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 20
"""Within a pod's default grace period."""
LONGEST_LOG_OUTAGE = 60

_COURTESY_SECONDS = 3
_TICK_SECONDS = 0.1
_CONFIG_SECONDS = 1
_REQUIRED = tuple(resources.OBJECTS[kind] for kind in ("node", "priorityclass", "queue", "pdb", "podgroup", "pod"))


class Replica(NamedTuple):
    """What outlasts a term."""

    api: Api
    cluster_uid: str | None
    lease: Lease
    config: ConfigFile
    scope: Scope
    period: float
    monitor: Monitor
    inbox: Inbox
    stop: threading.Event


class Term:
    def __init__(self, replica: Replica, journal: Journal) -> None:
        self._replica, self._journal, self._cluster = replica, journal, journal.cluster
        self._inbox = Inbox()
        self._intents = Intents(journal, replica.lease.identity)
        feeds = [
            CheckedPodFeed() if each == resources.PODS else ObjectFeed(each) for each in resources.OBJECTS.values()
        ]
        self._observer = Observer(journal, feeds, _REQUIRED, replica.cluster_uid, self._intents.attribute)
        gate = Throttled(replica.api, lambda: replica.lease.is_held)
        self._notices, self._group_notices = Notices(gate, replica.scope.scheduler_names[0]), GroupNotices()
        self._actor = Actor(gate, journal, self._observer, self._intents, self._notices, self._inbox, replica.monitor)
        self._volumes = Volumes(replica.api, journal, replica.scope, self._inbox)
        self._scheduler = Scheduler(self._cluster, replica.scope, replica.config.plugins)
        self._has_recovered = False
        self._decided_for, self._wake_at = 0, 0
        self._next_cycle = self._next_config = 0.0
        self._unsaid: Cycle | None = None
        self._warnings: set[str] = set()

    def run(self) -> None:
        """Until told to stop, or until this replica may no longer lead. Raises Fenced or LogUnavailable."""
        self._observer.start(self._replica.api, self._inbox)
        self._inbox.spawn("notices", self._notices.send_all)
        self._inbox.spawn("volumes", self._volumes.check_all)
        try:
            while not self._replica.stop.is_set():
                if not self._turn(may_decide=True):
                    return
            self._drain()
        finally:
            self._observer.stop()
            self._actor.close()
            self._volumes.close()
            self._scheduler.close()

    def _turn(self, *, may_decide: bool) -> bool:
        """False once the term is over."""
        for message in self._inbox.take(_TICK_SECONDS):
            if isinstance(message, WriteResult):
                self._actor.receive(message)
            elif isinstance(message, Checked):
                self._volumes.receive(message)
            else:
                self._observer.receive(message)
        self._replica.inbox.take(0)
        self._replica.monitor.beat(self._journal)
        self._actor.settle()
        self._volumes.tend()
        if self._observer.is_synced and not self._has_recovered:
            self._recover()
        if not self._replica.lease.is_held:
            return False
        if self._journal.outage_seconds > LONGEST_LOG_OUTAGE:
            self._journal.store()  # If it fails again the term ends, since another replica may reach the log.
        if may_decide and self._observer.is_watching and not self._journal.outage_seconds:
            self._follow_config()
            if not self._volumes.is_worth_waiting_for:
                self._decide_if_due()
        if self._replica.lease.is_held:
            self._store()
        if self._has_recovered:
            self._actor.act()
        return True

    def _store(self) -> None:
        was_failing = self._journal.outage_seconds > 0
        if not self._journal.flush():
            return
        if was_failing and self._has_recovered:
            self._give_up_stale_decisions("after the log's outage")
        if self._unsaid:
            self._explain(self._unsaid)

    def _give_up_stale_decisions(self, occasion: str) -> None:
        self._journal.add(abandoned(self._cluster, self._intents, occasion, self._replica.lease.identity, now()))

    def _open_decisions(self) -> int:
        return sum(bool(task.binding or task.evicting) for task in self._cluster.tasks.values())

    def _recover(self) -> None:
        self._give_up_stale_decisions("at a takeover")
        self._has_recovered = True
        cluster, left = self._cluster, self._open_decisions()
        seen = f"{counted(len(cluster.nodes), 'node')} and {counted(len(cluster.tasks), 'pod')}"
        logger.info("Scheduling %s%s.", seen, f", and finishing {counted(left, 'decision')}" if left else "")

    def _follow_config(self) -> None:
        config = self._replica.config
        if time.monotonic() >= self._next_config:
            self._next_config = time.monotonic() + _CONFIG_SECONDS
            config.refresh()
            if config.policy != self._cluster.config.policy:
                logger.info("Using %s.", f"the config in {config.path}" if config.path else "Volcano's default config")
                changed = PolicyChanged(
                    occurred_at=now(),
                    actor=self._replica.lease.identity,
                    sources=(f"{config.path.name}:1",) if config.path else (),
                    policy=config.policy,
                )
                self._journal.add([changed])
                self._warnings.clear()
                self._scheduler.close()
                self._scheduler = Scheduler(self._cluster, self._replica.scope, config.plugins)

    def _decide_if_due(self) -> None:
        cluster, started, at = self._cluster, time.monotonic(), now()
        if started < self._next_cycle or (cluster.position == self._decided_for and at < self._wake_at):
            return
        self._decided_for, self._next_cycle = cluster.position, started + self._replica.period
        with self._replica.monitor.cycles.time():
            cycle = self._scheduler.decide(cluster.policy, max(at, cluster.now))
        self._journal.add(cycle.events)
        self._intents.remember(cycle.evictions)
        self._unsaid, self._wake_at = cycle, _next_look(cycle, at)
        # What follows the colon names the pods, and changes all the time.
        warnings = {warning.partition(": ")[0]: warning for warning in cycle.warnings}
        for gist in sorted(warnings.keys() - self._warnings):
            logger.warning("%s", warnings[gist])
        self._warnings |= warnings.keys()

    def _explain(self, cycle: Cycle) -> None:
        self._unsaid = None
        if cycle.binds or cycle.evictions:
            decided = f"{counted(len(cycle.binds), 'bind')} and {counted(len(cycle.evictions), 'eviction')}"
            logger.info("Decided %s at position %d.", decided, cycle.read + 1)
        conditions = pod_conditions(self._cluster, cycle, self._replica.scope)
        self._replica.monitor.waiting_pods.set(len(conditions))
        self._actor.reconsider("pod", self._intents.explain(conditions))
        for notice in self._group_notices.due(self._cluster, cycle):
            self._notices.post(notice)

    def _drain(self) -> None:
        """Finish what was decided, so that no gang waits part-bound for a successor."""
        started = time.monotonic()
        while self._turn(may_decide=False):
            is_placing = self._open_decisions() > 0
            patience = DRAIN_SECONDS if is_placing else _COURTESY_SECONDS
            if (self._actor.is_idle and not is_placing) or time.monotonic() - started > patience:
                self._observer.sign_off()
                self._journal.store()
                return


def _next_look(cycle: Cycle, at: Instant) -> Instant:
    """When to decide again even if nothing happens."""
    repeat = at + REPEAT_SECONDS * SECOND // 3
    return min(cycle.wake_at or repeat, repeat)
