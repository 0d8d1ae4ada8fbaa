"""Simulated time, with greenlets for threads. Only one runs at a time, in an order that the seed decides."""

import heapq
import random
from concurrent.futures import Future
from itertools import count

from greenlet import getcurrent, greenlet

from lahar.cluster import clock
from lahar.cluster.inbox import Inbox

EPOCH = 1_750_000_000
LINGER = 0.3


class Timeline:
    def __init__(self, seed):
        self.random, self.now, self.story = random.Random(seed), 0.0, []
        self._due, self._order = [], count()

    def tell(self, *words):
        self.story.append((self.now, words))

    def after(self, seconds, action, *arguments):
        heapq.heappush(self._due, (self.now + seconds, next(self._order), action, arguments))

    def within(self, low, high, action, *arguments):
        self.after(self.random.uniform(low, high), action, *arguments)

    def chance(self, probability):
        return self.random.random() < probability

    def run(self, seconds):
        end = self.now + seconds
        while self._due and self._due[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(self._due)
            action(*arguments)
        self.now = end


class Process(clock.TimeSource):
    """Threads that are paused and killed together, and the clock that they read."""

    def __init__(self, timeline, name):
        self.timeline, self.name = timeline, name
        self.is_alive, self.paused_until, self.skew = True, 0, 0
        self._threads = []

    def now(self):
        return round((EPOCH + self.timeline.now + self.skew) * 1e6)

    def monotonic(self):
        return 1000 + self.timeline.now

    def uniform(self, low, high):
        return self.timeline.random.uniform(low, high)

    def wait(self, event, seconds):
        if seconds and not event.is_set():
            self.sleep(seconds + 1e-6)
        return event.is_set()

    def spawn(self, work, delay=0):
        def run():
            with clock.using(self):
                work()

        thread = greenlet(run)
        thread.parent = getcurrent()
        while thread.parent.parent:
            thread.parent = thread.parent.parent
        self._threads.append(thread)
        self.timeline.after(delay, self._resume, [thread])
        return thread

    def sleep(self, seconds, alarms=None):
        """Whoever holds the list `alarms` can end it sooner, with `ring`."""
        sleeper = [getcurrent()]
        if alarms is not None:
            alarms.append((self, sleeper))
        self.timeline.after(seconds, self._resume, sleeper)
        getcurrent().parent.switch()

    def kill(self):
        """Its threads never run again, so not even a `finally` gets to tidy up."""
        self.is_alive = False

    def discard(self):
        for thread in self._threads:
            while thread:
                thread.throw()

    def _resume(self, sleeper):
        if not (sleeper and self.is_alive):
            return
        if self.timeline.now < self.paused_until:
            self.timeline.after(self.paused_until - self.timeline.now + self.uniform(0, 0.1), self._resume, sleeper)
        else:
            sleeper.pop().switch()


def ring(alarms, delay):
    for process, sleeper in alarms:
        if sleeper:
            process.timeline.after(delay, process._resume, sleeper)
    alarms.clear()


class SimulatedInbox(Inbox):
    def __init__(self, process):
        super().__init__()
        self._process, self._alarms, self._submitted = process, [], []

    def put(self, message):
        self._messages.put(message)
        ring(self._alarms, LINGER)

    def wait(self, seconds):
        self._process.sleep(seconds if self._messages.empty() else LINGER, self._alarms)

    def spawn(self, name, work):
        # Kubernetes Events are best effort, and their sender blocks on a real semaphore.
        if name != "notices":
            self._process.spawn(lambda: self._guard(work))

    def submit(self, lane, work):
        def run():
            if future.set_running_or_notify_cancel():
                future.set_result(self._guard(work))

        self._submitted.append(future := Future())
        self._process.spawn(run, self._process.uniform(0, 1 if self._process.timeline.chance(0.1) else 0.05))
        return future

    def close(self):
        for future in self._submitted:
            future.cancel()
