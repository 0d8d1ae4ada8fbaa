"""Electing the one replica that appends and acts, by a Kubernetes Lease.

The client's leaderelection trusts the wall clock, and never releases its lock.
"""

import hashlib
import logging
import os
import re
import secrets
import socket
import threading
import time
from contextlib import suppress

from lahar.cluster.api import Api, ApiError, Json
from lahar.cluster.clock import now
from lahar.cluster.resources import LEASES
from lahar.domain.errors import LaharError
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.instants import SECOND, format_instant, parse_instant
from lahar.domain.scope import Scope

logger = logging.getLogger(__name__)

_TRUSTED = 2 / 3
"""The part of its duration for which the holder acts on a renewal. The rest lets its last calls land."""
_RENEWALS = 8


def lease_name(scope: Scope) -> str:
    """Replicas with the same scope compete for one Lease, and other schedulers have their own."""
    names = "-".join(scope.scheduler_names)
    if len(scope.scheduler_names) == 1 and not scope.node_selector and re.fullmatch("[a-z0-9-]{0,39}[a-z0-9]", names):
        return f"lahar-{names}"
    digest = hashlib.sha256(scope.model_dump_json(exclude={"unwritable"}).encode()).hexdigest()[:10]
    return f"lahar-{re.sub('[^a-z0-9]', '-', names.lower())[:40]}-{digest}"


def new_identity() -> str:
    return f"{socket.gethostname()}_{os.getpid()}_{secrets.token_hex(2)}"


def has_exited(identity: str) -> bool:
    """True only for a process of this host that is no longer there, as after a crash and a restart."""
    host, _, pid = identity.rpartition("_")[0].rpartition("_")
    if host != socket.gethostname() or not pid.isdecimal() or os.name != "posix":
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return int(pid) == os.getpid()


def is_in_use(api: Api, name: str) -> bool:
    """By the clocks of two machines, so good for catching a mistake and not for an election."""
    spec = (api.find(LEASES.path(name)) or {}).get("spec", {})
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    return bool(now() - parse_instant(spec["renewTime"]) < spec.get("leaseDurationSeconds", 0) * SECOND)


class Lease:
    def __init__(self, api: Api, name: str, identity: str, seconds: int) -> None:
        self._api, self.name, self.identity, self._seconds = api, name, identity, seconds
        self.holder: str | None = None
        self._lock = threading.Lock()
        self._trusted_until = 0.0
        self._seen: tuple[str, float] = ("", 0.0)
        self._is_wanted = True
        self._is_failing = False

    @property
    def is_held(self) -> bool:
        """Turns false by the clock, so a process that wakes from a pause knows before it hears from anyone."""
        return time.monotonic() < self._trusted_until

    def campaign(self, stop: threading.Event, departed: str | None) -> None:
        """`departed` need not be waited for. Raises if the very first attempt is refused, which no retry would mend."""
        is_first = True
        while True:
            try:
                with self._lock:
                    self._attempt(departed)
                self._is_failing = False
            except ApiError as error:
                if is_first and error.code != 409 and not error.is_transient:
                    raise LaharError(
                        f"The Lease {self.name} cannot be taken: {error}. See --lease-namespace."
                    ) from None
                if error.code != 409 and not self._is_failing:
                    logger.warning("The Lease %s cannot be renewed or read: %s", self.name, error)
                    self._is_failing = True
            is_first = False
            if stop.wait(self._seconds / _RENEWALS):
                return

    def resign(self) -> None:
        """Hand it over at once, and stay out of elections until `stand` is called."""
        self._is_wanted = False
        with self._lock, suppress(ApiError):
            self._trusted_until = 0
            if self.holder == self.identity and (lease := self._read()) and _holder_of(lease) == self.identity:
                lease["spec"]["holderIdentity"] = ""
                self._api.call("PUT", LEASES.path(self.name), lease, seconds=self._patience)
            self.holder = None

    def stand(self) -> None:
        self._is_wanted = True

    @property
    def _patience(self) -> float:
        return self._seconds / 3

    def _read(self) -> Json | None:
        return self._api.find(LEASES.path(self.name), seconds=self._patience)

    def _attempt(self, departed: str | None) -> None:
        started, lease = time.monotonic(), self._read()
        self.holder = _holder_of(lease) if lease else None
        if lease and self.holder not in (None, self.identity, departed):
            self._trusted_until = 0
            if not self._has_expired(lease):
                return
        if not self._is_wanted:
            return
        if lease:
            self._api.call("PUT", LEASES.path(self.name), self._claimed(lease), seconds=self._patience)
        else:
            blank = {
                "apiVersion": "coordination.k8s.io/v1",
                "kind": "Lease",
                "metadata": {"name": bare_name(self.name)},
            }
            path = LEASES.within(namespace_of(self.name))
            self._api.call("POST", path, self._claimed(blank), seconds=self._patience)
        self.holder, self._trusted_until = self.identity, started + _TRUSTED * self._seconds

    def _has_expired(self, lease: Json) -> bool:
        """Timed on our own clock from when it last changed, so the holder's clock does not matter."""
        if (version := lease["metadata"]["resourceVersion"]) != self._seen[0]:
            self._seen = version, time.monotonic()
        return bool(time.monotonic() - self._seen[1] > lease["spec"].get("leaseDurationSeconds", self._seconds))

    def _claimed(self, lease: Json) -> Json:
        spec, moment = dict(lease.get("spec", {})), format_instant(now())
        if spec.get("holderIdentity") != self.identity:
            spec |= {"acquireTime": moment, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {"holderIdentity": self.identity, "leaseDurationSeconds": self._seconds, "renewTime": moment}
        return {**lease, "spec": spec}


def _holder_of(lease: Json) -> str | None:
    return lease.get("spec", {}).get("holderIdentity") or None
