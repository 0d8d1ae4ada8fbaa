"""One process's connections to the API server and to the log's database, and what goes wrong on them."""

from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from eventsourcing.persistence import Notification
from pydantic_core import to_json

from lahar.cluster.api import Api, ApiError
from lahar.store.backend import Backend
from lahar.store.errors import LogUnavailable
from lahar.store.log import Log
from tests.cluster.faults.api_server import copied, route

LATEST_LANDING = 4
"""Seconds from a call to its effect. `serve` counts on less than a third of the Lease's duration."""
_PLACING = 8
"""How much likelier a fault is in a call that binds or evicts."""
_DATABASE_DEADLINE = 10
_EXPIRED = to_json({"type": "ERROR", "object": {"code": 410, "message": "too old resource version"}})


def _places(path):
    plural, _, part = route(path)
    return plural not in ("leases", "podgroups", "queues") and (plural, part) != ("pods", "status")


class SimulatedApi(Api):
    server, namespace = "simulation", "lahar"

    def __init__(self, host):
        self._host, self._process, self._server = host, host.process, host.server
        self._timeline = host.process.timeline

    def call(self, method, path, body=None, *, seconds=35):
        host, process, timeline = self._host, self._process, self._timeline
        if timeline.now < host.cut_off_until:
            process.sleep(min(seconds, 5))
            raise ApiError(None, "no route to the server")
        is_step = method != "GET" and "/leases" not in path
        weight = _PLACING if method != "GET" and _places(path) else 1
        fault = host.fault_in("lost call", "lost reply", "late call", "lost reply", "429", "500", weight=weight)
        if is_step:
            host.step(weight)
        if fault in ("lost call", "429", "500"):
            process.sleep(0.1)
            raise ApiError(int(fault) if fault.isdecimal() else None, fault)
        if is_step:
            host.audit.sent(method, path, body)
        if fault and weight > 1:
            host.worsen(route(path)[0], body.get("target", {}).get("name"))
        if fault == "late call":
            timeline.within(0.2, LATEST_LANDING, self._land, method, path, copied(body))
            process.sleep(0.1)
            raise ApiError(None, fault)
        answer = self._land(method, path, copied(body))
        if is_step:
            host.step(weight)
        process.sleep(process.uniform(0, 3 if fault else 0.06))
        if isinstance(answer, ApiError) or fault:
            raise ApiError(None, fault) if fault else answer
        return answer

    def _land(self, method, path, body):
        try:
            answer = copied(self._server.answer(method, path, body))
        except ApiError as error:
            answer = error
        if method != "GET" and "/leases" not in path:
            self._timeline.tell(self._process.name, method, *route(path), answer if type(answer) is ApiError else "")
        return answer

    def lines(self, path, query, *, silence):
        server, timeline, plural = self._server, self._timeline, route(path)[0]
        version, end = query["resourceVersion"], timeline.now + query["timeoutSeconds"]
        while timeline.now < end:
            if timeline.now < self._host.cut_off_until or self._host.fault_in("broken watch"):
                raise ApiError(None, "the watch broke")
            if (stale_for := server.stale_until[plural] - timeline.now) > 0:
                self._process.sleep(min(stale_for, end - timeline.now) + 1e-6)
                continue
            if version < server.compacted[plural]:
                yield _EXPIRED
            for newer, line in server.changes(plural, version):
                version = newer
                yield line
            self._process.sleep(end - timeline.now + 1e-6, server.alarms[plural])
        if query["timeoutSeconds"] > 1 and not server.changes(plural, version):
            yield to_json({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": str(server.version)}}})


class Database:
    """The rows of each part of one log."""

    def __init__(self):
        self.parts = defaultdict(list)
        self.down_until = self.locked_until = 0
        self.listeners = []

    def commit(self, part, rows):
        self.parts[part] += rows
        for listener in self.listeners:
            listener(self, part, rows)


class SimulatedParts:
    def __init__(self, database, host=None):
        self._database, self._host = database, host

    def open(self, number):
        return Log(self.backend(number, create=True), self, number)

    def numbers(self):
        return sorted(self._database.parts)

    def backend(self, number, *, create):
        settings = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": ":memory:"}
        recorder = partial(_Recorder, self._database, number, self._host)
        return Backend("the log", Path("simulated.db"), settings, recorder, LogUnavailable)

    def publish(self, number):
        pass


class _Recorder:
    """It stands in for the SQL alone. The log, its encoding and its chain are the real ones."""

    def __init__(self, database, part, host, _datastore):
        self._database, self._part, self._rows, self._host = database, part, database.parts[part], host

    def prepare(self):
        pass

    def checkpoint(self):
        return True

    def is_protected(self):
        return True

    def size(self):
        return len(self._rows)

    def max_notification_id(self):
        self._reach()
        return len(self._rows)

    def select_positions(self, positions):
        self._reach()
        return [self._rows[position - 1] for position in positions if 0 < position <= len(self._rows)]

    def select_notifications(self, start, limit, stop=None, topics=(), **_):
        self._reach()
        return [row for row in self._rows[start - 1 : stop] if not topics or row.topic in topics][:limit]

    @contextmanager
    def appending(self):
        database, host, timeline = self._database, self._host, self._host.process.timeline
        host.step()
        host.process.sleep(0.002)
        self._reach()
        if timeline.now < database.locked_until:
            self._hang()
        self._pending = []
        yield self
        fault = host.fault_in("commit lost", "commit unanswered", "commit late")
        if fault == "commit late":
            database.locked_until = timeline.now + (delay := host.process.uniform(1, 25))
            timeline.after(delay - 1e-6, database.commit, self._part, self._pending)
        elif fault != "commit lost":
            database.commit(self._part, self._pending)
        host.step()
        if fault:
            self._hang()

    def last(self):
        return self._rows[-1] if self._rows else None

    def versions(self, streams):
        return {row.originator_id: row.originator_version for row in self._rows}

    def insert(self, first_position, rows):
        for position, row in enumerate(rows, first_position):
            fields = dict(zip(("originator_id", "originator_version", "topic", "state"), row, strict=True))
            self._pending.append(Notification(id=position, **fields))

    def _reach(self):
        if self._host and self._host.process.timeline.now < self._database.down_until:
            self._hang()

    def _hang(self):
        process = self._host.process
        process.sleep(process.timeline.random.choice([0.1, 1, _DATABASE_DEADLINE]))
        raise LogUnavailable("the database does not answer")
