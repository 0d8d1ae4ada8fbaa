"""What the parts of a simulated cluster share: its state, the virtual clock, and news of each other's writes."""

import hashlib
import heapq
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

from lahar.domain.aggregates.base import Aggregate
from lahar.domain.aggregates.task import Task
from lahar.domain.cluster import Cluster
from lahar.domain.events.base import Event
from lahar.domain.identity import Kind
from lahar.domain.instants import Duration, Instant
from lahar.simulation.workload import Apply, Run

Observer: TypeAlias = Callable[[Event, Cluster], None]
"""Called with each event, and the cluster as it is before that event."""

_E = TypeVar("_E", bound=Event)
_UID_SPACE = uuid.uuid5(uuid.NAMESPACE_URL, "lahar:simulation")
_UNSCRIPTED = Run()


class Clock:
    """Virtual time. Each timer has a key, and setting a key again replaces its timer."""

    def __init__(self, now: Instant) -> None:
        self.now = now
        self._heap: list[tuple[Instant, int, Hashable]] = []
        self._timers: dict[Hashable, tuple[int, Callable[[], None]]] = {}
        self._serial = 0

    def set(self, key: Hashable, at: Instant, callback: Callable[[], None]) -> None:
        self._serial += 1
        self._timers[key] = self._serial, callback
        heapq.heappush(self._heap, (max(at, self.now), self._serial, key))

    def cancel(self, key: Hashable) -> None:
        self._timers.pop(key, None)

    def next_due(self) -> Instant | None:
        while self._heap:
            at, serial, key = self._heap[0]
            if key in self._timers and self._timers[key][0] == serial:
                return at
            heapq.heappop(self._heap)
        return None

    def fire_due(self) -> bool:
        """Run the earliest timer, if its time has come."""
        if self.next_due() != self.now:
            return False
        self._timers.pop(heapq.heappop(self._heap)[2])[1]()
        return True


class World:
    def __init__(self, cluster: Cluster, start: Instant, observers: Sequence[Observer]) -> None:
        self.cluster = cluster
        self.start = start
        self.clock = Clock(start)
        self.orders: dict[str, Apply] = {}
        """By UID, the action that made each job and each pod outside a job."""
        self._observers = observers
        self._watchers: defaultdict[type[Event], list[Callable[[Any, Any], None]]] = defaultdict(list)
        self._news: deque[tuple[Event, Aggregate]] = deque()
        self._chores: dict[Hashable, Callable[[], None]] = {}
        self._incarnations: Counter[tuple[Kind, str]] = Counter()

    @property
    def now(self) -> Instant:
        return self.clock.now

    def watch(self, event_type: type[_E], watcher: Callable[[_E, Any], None]) -> None:
        """The watcher gets the event and its object, which may have changed or gone since."""
        self._watchers[event_type].append(watcher)

    def emit(self, event: Event) -> None:
        for observer in self._observers:
            observer(event, self.cluster)
        if type(event) not in self._watchers:
            self.cluster.apply(event)
            return
        objects = self.cluster.objects(event.kind)
        before = objects.get(event.name)
        self.cluster.apply(event)
        subject = objects.get(event.name, before)
        if subject and subject.uid == event.uid:
            self._news.append((event, subject))

    def write(self, event_type: type[Event], subject: Aggregate, actor: str, **fields: Any) -> None:
        self.emit(event_type(uid=subject.uid, name=subject.name, occurred_at=self.clock.now, actor=actor, **fields))

    def create(self, event_type: type[Event], kind: Kind, name: str, actor: str, **fields: Any) -> None:
        fields = {"uid": fields.pop("uid", None) or self.new_uid(kind, name), "created_at": self.now, **fields}
        self.emit(event_type(name=name, occurred_at=self.now, actor=actor, **fields))

    def new_uid(self, kind: Kind, name: str) -> str:
        """It begins with the time, so that a long log's index of streams grows at its end and not all over."""
        self._incarnations[kind, name] += 1
        seed = f"{kind}/{name!a}/{self.now}/{self._incarnations[kind, name]}"
        digits = f"{self.now // 1000:012x}{hashlib.sha1(_UID_SPACE.bytes + seed.encode()).hexdigest()}"
        return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:32]}"

    def soon(self, key: Hashable, chore: Callable[[], None]) -> None:
        """Do this once, when all the news is out: a controller's work queue."""
        self._chores[key] = chore

    def settle(self) -> None:
        """Let everything that is due at this instant happen."""
        while True:
            if self._news:
                event, subject = self._news.popleft()
                for watcher in self._watchers[type(event)]:
                    watcher(event, subject)
            elif self.clock.fire_due():
                continue
            elif self._chores:
                self._chores.pop(next(iter(self._chores)))()
            else:
                return

    def live_task(self, task: Task) -> Task | None:
        """This incarnation in the current cluster, which a crash may have rebuilt."""
        current = self.cluster.tasks.get(task.name)
        return current if current and current.uid == task.uid else None

    def run_of(self, task: Task) -> Run:
        own = self.orders.get(task.uid)
        if own and own.run != _UNSCRIPTED:
            return own.run
        if task.spec and task.spec.owner and (job := self.orders.get(task.spec.owner.uid)):
            return job.runs.get(task.name) or job.runs.get(task.spec.role) or job.run
        return _UNSCRIPTED

    def after(self, key: Hashable, delay: Duration, callback: Callable[[], None]) -> None:
        self.clock.set(key, self.now + delay, callback)
