"""One replica's term as leader: observe, decide, append, then act."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lahar.cluster import resources
from lahar.cluster.acting import Actor, WriteResult
from lahar.cluster.api import Api
from lahar.cluster.clock import monotonic, now
from lahar.cluster.config_source import ConfigSource
from lahar.cluster.explaining import REPEAT_SECONDS, GroupNotices, pod_conditions
from lahar.cluster.feeds import ObjectFeed
from lahar.cluster.inbox import Inbox
from lahar.cluster.intents import Intents
from lahar.cluster.journal import Journal
from lahar.cluster.lease import Lease
from lahar.cluster.monitoring import SchedulerMonitor
from lahar.cluster.notices import Notices
from lahar.cluster.observing import Observer
from lahar.cluster.placement_lock import PlacementLock
from lahar.cluster.recovery import abandoned
from lahar.cluster.sharing import Sharing
from lahar.cluster.standard_queues import StandardQueues
from lahar.cluster.stranding import StrandedGangs
from lahar.cluster.throttle import Throttled
from lahar.cluster.volcano_scheduler import VolcanoScheduler
from lahar.domain.events.policy import PolicyChanged
from lahar.domain.instants import SECOND, Instant
from lahar.domain.policy import INSTALLED_POLICY
from lahar.domain.scope import Scope
from lahar.domain.units import counted
from lahar.scheduler import Cycle, Scheduler
from lahar.store.errors import LogFull

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 20
"""Within a pod's default grace period."""
LONGEST_LOG_OUTAGE = 60

_COURTESY_SECONDS = 3
_REQUIRED = tuple(resources.OBJECTS[kind] for kind in ("node", "priorityclass", "queue", "pdb", "podgroup", "pod"))


class Replica(NamedTuple):
    """What outlasts a term."""

    api: Api
    cluster_uid: str | None
    lease: Lease
    lock: PlacementLock
    volcano: VolcanoScheduler
    config: ConfigSource
    scope: Scope
    period: float
    monitor: SchedulerMonitor
    stop: threading.Event
    new_inbox: Callable[[], Inbox] = Inbox

    @property
    def may_act(self) -> bool:
        return self.lease.is_held and self.volcano.is_absent


class Term:
    def __init__(self, replica: Replica, journal: Journal) -> None:
        self._replica, self._journal, self._cluster = replica, journal, journal.cluster
        self.inbox = inbox = replica.new_inbox()
        self._intents = Intents(journal, replica.lease.identity)
        feeds = [ObjectFeed(each) for each in resources.OBJECTS.values()]
        self._observer = observer = Observer(journal, feeds, _REQUIRED, replica.cluster_uid, self._intents.attribute)
        gate = Throttled(replica.api, lambda: replica.may_act)
        self._notices, self._group_notices = Notices(gate, replica.scope.scheduler_names[0]), GroupNotices()
        self._sharing = Sharing(replica.lock, self._cluster, observer)
        self._actor = Actor(
            gate, journal, observer, self._intents, self._notices, inbox, replica.monitor, self._sharing
        )
        self._gangs = StrandedGangs(journal, replica.scope, self._notices, replica.lease.identity)
        self._queues = StandardQueues(gate, inbox)
        self._scheduler = Scheduler(self._cluster, replica.scope, replica.config.plugins)
        self._has_recovered = False
        self._decided_for, self._wake_at = 0, 0
        self._next_cycle = 0.0
        self._ending_since: float | None = None
        self._unsaid: Cycle | None = None
        self._warnings: set[str] = set()

    def start(self) -> None:
        self._observer.start(self._replica.api, self.inbox)
        self.inbox.spawn("notices", self._notices.send_all)

    def close(self) -> None:
        self._observer.stop()
        self._actor.close()
        self.inbox.close()
        self._gangs.close()
        self._scheduler.close()
        self._replica.monitor.as_volcano.stand_down()

    def turn(self) -> bool:
        """False once the term is over. Raises Fenced or LogUnavailable."""
        self._receive()
        self._actor.settle()
        if not self._replica.may_act:
            return False
        if self._journal.failure and self._journal.outage_seconds > LONGEST_LOG_OUTAGE:
            raise self._journal.failure  # Another replica may reach the log.
        if self._replica.stop.is_set() or isinstance(self._journal.failure, LogFull):
            self.wind_down()
        if self._observer.is_watching:
            self._catch_up()
            if not (self._ending_since is not None or self._journal.failure):
                self._follow_config()
                if evictions := self._gangs.tend():
                    self._intents.remember(evictions)
                self._decide_if_due()
        if self._replica.may_act:
            self._store()
        if self._has_recovered:
            self._actor.act()
        self._sharing.tend(is_calling=self._is_calling)
        return self._ending_since is None or not self._has_drained(monotonic() - self._ending_since)

    def wind_down(self) -> None:
        """Decide no more, and end once what was decided is done."""
        if self._ending_since is None:
            self._ending_since = monotonic()

    @property
    def has_snapshot(self) -> bool:
        return self._has_recovered and self._journal.is_stored

    @property
    def is_settled(self) -> bool:
        return self._journal.is_stored and not self._open_decisions()

    @property
    def _is_calling(self) -> bool:
        return self._actor.is_placing or self._intents.unanswered.may_land

    def _receive(self) -> None:
        for message in self.inbox.take():
            if isinstance(message, WriteResult):
                self._actor.receive(message)
            else:
                self._observer.receive(message)
                self._sharing.see(message)

    def _catch_up(self) -> None:
        if not self._has_recovered:
            self._recover()
        self._queues.tend(self._cluster)
        if self._sharing.has_arrived():
            self._give_up_stale_decisions("after another scheduler's binds")

    def _store(self) -> None:
        was_failing = self._journal.outage_seconds > 0
        if not self._journal.flush():
            return
        if was_failing and self._has_recovered:
            self._give_up_stale_decisions("after the log's outage")
        if self._unsaid:
            self._explain(self._unsaid)

    def _give_up_stale_decisions(self, occasion: str) -> None:
        self._actor.give_up(abandoned(self._cluster, self._intents, occasion, self._replica.lease.identity, now()))

    def _open_decisions(self) -> list[str]:
        """The pods that have one stored."""
        intents = ((name, task.binding or task.evicting) for name, task in self._cluster.tasks.items())
        return [name for name, intent in intents if intent and intent.position <= self._journal.stored]

    def _recover(self) -> None:
        self._give_up_stale_decisions("at a takeover")
        self._has_recovered = True
        cluster, left = self._cluster, len(self._open_decisions())
        self._sharing.expect(name for name, task in cluster.tasks.items() if task.binding)
        seen = f"{counted(len(cluster.nodes), 'node')} and {counted(len(cluster.tasks), 'pod')}"
        logger.info("Scheduling %s%s.", seen, f", and finishing {counted(left, 'decision')}" if left else "")

    def _follow_config(self) -> None:
        config = self._replica.config
        config.refresh()
        if config.policy is not self._cluster.config.policy and config.policy != self._cluster.config.policy:
            logger.info("Using %s.", config.description)
            sources = (f"{Path(config.name).name}:1",) if config.policy is not INSTALLED_POLICY else ()
            actor = self._replica.lease.identity
            self._journal.add([PolicyChanged(occurred_at=now(), actor=actor, sources=sources, policy=config.policy)])
            self._warnings.clear()
            self._scheduler.close()
            self._scheduler = Scheduler(self._cluster, self._replica.scope, config.plugins)

    def _decide_if_due(self) -> None:
        cluster, started, at = self._cluster, monotonic(), now()
        if self._sharing.is_awaited or started < self._next_cycle or self._queues.is_worth_waiting_for:
            return
        if cluster.position == self._decided_for and at < self._wake_at:
            self._sharing.want(False)
            return
        may_place = self._sharing.may_decide
        with self._replica.monitor.cycles.time():
            cycle = self._scheduler.decide(cluster.policy, max(at, cluster.now))
        self._sharing.want(must_wait := bool(cycle.binds or cycle.evictions) and not may_place)
        if must_wait:
            return
        self._replica.monitor.as_volcano.note(cluster, cycle, at, monotonic() - started)
        self._decided_for, self._next_cycle = cluster.position, started + self._replica.period
        self._journal.add(cycle.events)
        self._sharing.expect(cycle.binds)
        self._intents.rehearsals.begin(cycle.binds)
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

    def _has_drained(self, seconds: float) -> bool:
        """Finish what was decided, so that no gang waits part-bound for a successor."""
        is_placing = bool(self._open_decisions())
        if (is_placing or not self._actor.is_idle) and seconds <= (DRAIN_SECONDS if is_placing else _COURTESY_SECONDS):
            return False
        self._sharing.tend(is_calling=self._is_calling, is_leaving=True)
        if self._journal.failure:
            raise self._journal.failure
        self._observer.sign_off()
        self._journal.store()
        return True


def _next_look(cycle: Cycle, at: Instant) -> Instant:
    """When to decide again even if nothing happens."""
    repeat = at + REPEAT_SECONDS * SECOND // 3
    return min(cycle.wake_at or repeat, repeat)
