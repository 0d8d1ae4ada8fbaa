"""One seed: replicas of the real `serve` loop under faults, then without, until all is settled.

To read what happened in one: python -m tests.cluster.faults.simulation SEED
"""

import logging
import sys
import threading
from collections import Counter
from contextlib import suppress
from functools import partial

from lahar.cluster.rolling import Retention, Roller
from lahar.cluster.serving import ServeOptions, Server, new_replica
from lahar.domain.errors import LaharError
from lahar.domain.events.base import Event
from lahar.domain.scope import Scope
from tests.cluster.faults.api_server import ApiServer
from tests.cluster.faults.audit import Audit, Violation
from tests.cluster.faults.connections import Database, SimulatedApi, SimulatedParts
from tests.cluster.faults.timeline import Process, SimulatedInbox, Timeline
from tests.cluster.faults.workload import Workload

FAULTY_SECONDS = 12
_LONGEST_RECOVERY = 900
_WATCHED = ("pods", "pods", "nodes", "podgroups", "resourceclaims", "persistentvolumes", "persistentvolumeclaims")


class Host:
    """One process of `serve`. `_serve` starts the threads that `lahar.cluster.serving.serve` does."""

    def __init__(self, simulation, scheduler, name):
        self._simulation, self.scheduler, self.server, self.audit = (
            simulation,
            scheduler,
            simulation.server,
            simulation.audit,
        )
        self.process, self.stop = Process(simulation.timeline, name), threading.Event()
        self.cut_off_until, self.loop, self._is_finished = 0, None, False

    @property
    def is_leading(self):
        return self.process.is_alive and bool(self.loop and self.loop.term and self.loop.term.has_snapshot)

    def fault_in(self, *faults, weight=1):
        simulation = self._simulation
        rate = simulation.rates.get(faults[0])
        if not (rate and simulation.timeline.chance(rate * weight)):
            return None
        return simulation.note(simulation.timeline.random.choice(faults), self)

    def step(self, weight=1):
        """Just before or after a write to the cluster or the log, which is where an interruption matters."""
        if self.fault_in("interruption", weight=weight):
            self._simulation.interrupt(self)
            if not self.process.is_alive:
                self.process.sleep(0)

    def worsen(self, plural, node):
        self._simulation.worsen(plural, node)

    def run(self):
        with suppress(_FailedStart):
            self._serve()
        self._simulation.end(self)

    def _serve(self):
        process, simulation = self.process, self._simulation
        options = ServeOptions(scope=Scope(scheduler_names=(self.scheduler,)))
        try:
            replica = new_replica(SimulatedApi(self), process.name, options, self.stop)
            replica = replica._replace(new_inbox=partial(SimulatedInbox, process))
            parts = SimulatedParts(simulation.databases[self.scheduler], self)
            log = parts.open((parts.numbers() or [1])[-2:][0])
            self.loop = loop = Server(replica, log, Roller(simulation.retention))
        except LaharError:
            raise _FailedStart from None
        replica.volcano.look()
        loop.turn()
        lease, lock = replica.lease, replica.lock
        threads = [
            self._repeat(loop.campaign, lambda: lease.pause),
            self._repeat(loop.keep_lock, lambda: max(lock.pause, 0.3) if lease.is_held else 1),
            self._repeat(replica.volcano.look, lambda: 600 if replica.volcano.is_absent else 2),
        ]
        while loop.turn():
            loop.term.inbox.wait(1) if loop.term else process.sleep(1)
        self._is_finished = True
        while threads[0] or threads[1]:  # Closing takes their real locks.
            process.sleep(0.5)
        loop.close()

    def _repeat(self, work, pause):
        def run():
            while not self._is_finished:
                work()
                self.process.sleep(pause())

        return self.process.spawn(run)


class _FailedStart(Exception):
    """It could not reach the cluster or the log, and exits for Kubernetes to start it again."""


class FaultSimulation:
    def __init__(self, seed):
        self.timeline = timeline = Timeline(seed)
        random, self.server = timeline.random, ApiServer(timeline)
        schedulers = ["volcano", "second"][: 1 + timeline.chance(0.2)]
        self.databases = {name: Database() for name in schedulers}
        self.audit, self.workload = Audit(self.server, self.databases.values()), Workload(self.server, schedulers)
        self.retention = Retention(roll_at=50 if timeline.chance(0.1) else None)
        self.faults, self.hosts = Counter(), []
        levels = {"lost call": 0.06, "broken watch": 0.04, "commit lost": 0.1, "interruption": 0.012}
        self.rates = {fault: level * random.choice([0, 0.5, 1, 1]) for fault, level in levels.items()}
        for name in schedulers + ["volcano"] * timeline.chance(0.6):
            self._start(name, random.uniform(0, 0.5))
        for _ in range(random.randint(0, 3)):
            timeline.within(1, FAULTY_SECONDS, self._strike)

    def run(self):
        """Raises Violation."""
        try:
            self.timeline.run(FAULTY_SECONDS)
            self.rates = {}
            self._settle()
            self.audit.verify()
        finally:
            self.rates = {}
            for host in self.hosts:
                host.process.discard()
        return self

    def note(self, fault, host=None):
        self.faults[fault] += 1
        self.timeline.tell("FAULT", fault, host.process.name if host else "")
        return fault

    def interrupt(self, host):
        timeline, random = self.timeline, self.timeline.random
        fault = random.choice(["crash", "crash", "crash", "pause", "partition", "SIGTERM", "clock jump"])
        if self.note(fault, host) == "crash":
            self.end(host)
        elif fault == "pause":
            timeline.after(0, setattr, host.process, "paused_until", timeline.now + random.uniform(1, 30))
        elif fault == "partition":
            host.cut_off_until = timeline.now + random.uniform(1, 30)
        elif fault == "SIGTERM":
            host.stop.set()
        elif fault == "clock jump":
            host.process.skew += random.choice([-1, 1]) * random.choice([2, 60, 7200])
        self.worsen("pods")

    def worsen(self, plural, node=None):
        """Faults do their harm together, and would seldom meet by chance."""
        if plural in _WATCHED and self.timeline.chance(0.6):
            self._hold_back(plural)
        for _ in range(self.timeline.random.choice([0, 1, 1, 2])):
            self.timeline.after(self.timeline.random.choice([0, 0, 2]), self.workload.disturb, node)

    def _hold_back(self, plural):
        self.server.stale_until[plural] = until = self.timeline.now + self.timeline.random.uniform(1, 40)
        self.timeline.tell("     ", plural, "until", until)
        self.note("stale watch")
        if self.timeline.chance(0.3):
            self.timeline.after(until - self.timeline.now, self.server.compact, plural)

    def end(self, host):
        if host.process.is_alive:
            host.process.kill()
            self._start(host.scheduler, self.timeline.random.uniform(0.5, 8))

    def _start(self, scheduler, delay):
        self.hosts.append(host := Host(self, scheduler, f"{scheduler}-{len(self.hosts)}"))
        host.process.spawn(host.run, delay)

    def _strike(self):
        random, server, now = self.timeline.random, self.server, self.timeline.now
        fault = random.choice(["interruption", "stale watch", "disturbance", "compaction", "outage"])
        if fault == "interruption":
            running = [host for host in self.hosts if host.process.is_alive]
            self.interrupt(next((host for host in running if host.is_leading), running[0]))
        elif fault == "disturbance":
            self.workload.disturb()
        elif fault == "stale watch":
            self._hold_back(random.choice(_WATCHED))
        elif self.note(fault) == "compaction":
            self.timeline.within(0, 10, server.compact, random.choice(_WATCHED))
        else:
            random.choice(list(self.databases.values())).down_until = now + random.choice([2, 8, 8, 20, 70])

    def _settle(self):
        while problem := self._unsettled():
            if self.timeline.now > _LONGEST_RECOVERY:
                raise problem
            self.timeline.run(max(2, self.timeline.now / 10))

    def _unsettled(self):
        leading = {host.scheduler for host in self.hosts if host.is_leading}
        if leading != self.databases.keys():
            return Violation("stalled", "no replica leads")
        stalls = (self.audit.undecided(log, Scope(scheduler_names=(name,))) for name, log in self.databases.items())
        return self.audit.unfinished() or next(filter(None, stalls), None)


def violation_in(seed):
    try:
        FaultSimulation(seed).run()
    except Violation as violation:
        return violation
    return None


def _worded(word):
    if not isinstance(word, Event):
        return word
    fields = word.model_dump(include={"uid", "node", "decision", "message", "holder", "beneficiary"}, exclude_none=True)
    return f"{type(word).__name__} {word.name} {' '.join(map(str, fields.values()))}"


if __name__ == "__main__":
    logging.disable()
    simulation = FaultSimulation(int(sys.argv[1]))
    try:
        simulation.run()
    finally:
        for at, words in simulation.timeline.story:
            print(f"{at:7.2f}", *map(_worded, words))
