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

from lahar.cluster.api import Api, ApiError, Json
from lahar.cluster.clock import monotonic, now
from lahar.cluster.resources import LEASES
from lahar.domain.errors import LaharError
from lahar.domain.identity import bare_name, namespace_of
from lahar.domain.instants import SECOND, format_instant, parse_instant
from lahar.domain.scope import Scope

logger = logging.getLogger(__name__)

TRUSTED = 2 / 3
"""The part of its duration for which the holder acts on a renewal. The rest lets its last calls land."""
RENEWALS = 8
_LATEST_RENEWAL = 30


def lease_name(scope: Scope) -> str:
    """Replicas with the same scope compete for one Lease, and other schedulers have their own."""
    names = "-".join(scope.scheduler_names)
    if len(scope.scheduler_names) == 1 and not scope.node_selector and re.fullmatch("[a-z0-9-]{0,39}[a-z0-9]", names):
        return f"lahar-{names}"
    digest = hashlib.sha256(scope.model_dump_json().encode()).hexdigest()[:10]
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
    return is_fresh(api.find(LEASES.path(name), seconds=10) or {})


def is_fresh(lease: Json) -> bool:
    """By the clocks of two machines, so good for catching a mistake and not for an election."""
    spec = lease.get("spec", {})
    if not (spec.get("holderIdentity") and spec.get("renewTime")):
        return False
    return bool(now() - parse_instant(spec["renewTime"]) < spec.get("leaseDurationSeconds", 0) * SECOND)


class Expiry:
    """Timed on our own clock from the last renewal that we saw, so the holder's clock does not matter."""

    def __init__(self) -> None:
        self._seen: tuple[object, float] = None, 0.0

    def has_passed(self, lease: Json) -> bool:
        if (renewal := (holder_of(lease), lease["spec"].get("renewTime"))) != self._seen[0]:
            self._seen = renewal, monotonic()
        return bool(monotonic() - self._seen[1] > lease["spec"].get("leaseDurationSeconds", 0))


class Lease:
    def __init__(self, api: Api, name: str, identity: str, seconds: int) -> None:
        self._api, self.name, self.identity, self._seconds = api, name, identity, seconds
        self.holder: str | None = None
        self.departed: str | None = None
        """A holder that need not be waited for."""
        self.tenure = 0
        """Rises whenever it is found in other hands, or in none."""
        self.pause = seconds / RENEWALS
        self._lock, self._expiry = threading.Lock(), Expiry()
        self._trusted_until = 0.0
        self._renewed: Json | None = None
        self._is_wanted = self._is_failing = self._has_tried = False

    @property
    def is_held(self) -> bool:
        """Turns false by the clock, so a process that wakes from a pause knows before it hears from anyone."""
        return self._is_wanted and monotonic() < self._trusted_until

    @property
    def is_late(self) -> bool:
        """A renewal is overdue, and nobody else has been seen to hold it."""
        is_ours = self._is_wanted and self.holder == self.identity
        return is_ours and 0 <= monotonic() - self._trusted_until < _LATEST_RENEWAL

    def stand(self) -> None:
        self._is_wanted = True

    def resign(self) -> None:
        """The next attempt hands it over, and none is made to win it until `stand` is called."""
        self._is_wanted = False

    def attempt(self) -> None:
        """Raises if the very first bid is refused, which no retry would mend."""
        is_first = self._is_wanted and not self._has_tried
        self._has_tried |= is_first
        try:
            with self._lock:
                self._bid() if self._is_wanted else self._hand_over()
            self._is_failing = False
        except ApiError as error:
            if is_first and error.code != 409 and not error.is_transient:
                raise LaharError(f"The Lease {self.name} cannot be taken: {error}. See --lease-namespace.") from None
            if error.code != 409 and not self._is_failing:
                logger.warning("The Lease %s cannot be renewed or read: %s", self.name, error)
                self._is_failing = True

    @property
    def _patience(self) -> float:
        return min(TRUSTED * self._seconds, 5)

    def _read(self) -> Json:
        lease = self._api.find(LEASES.path(self.name), seconds=self._patience) or blank(self.name)
        self.holder = holder_of(lease)
        self.tenure += self.holder != self.identity
        return lease

    def _hand_over(self) -> None:
        self._trusted_until = 0
        if self.holder == self.identity and holder_of(lease := self._read()) == self.identity:
            put(self._api, self.name, claimed(lease, "", self._seconds), self._patience)
        self.holder = None

    def _bid(self) -> None:
        """A renewal takes one call. It fails if anyone has written since, and the next bid reads first."""
        started, renewed, self._renewed = monotonic(), self._renewed, None
        lease = renewed if renewed and self.is_held else self._read()
        if self.holder not in (None, self.identity, self.departed):
            self._trusted_until = 0
            if not self._expiry.has_passed(lease):
                return
        self._renewed = put(self._api, self.name, claimed(lease, self.identity, self._seconds), self._patience)
        self.holder, self._trusted_until = self.identity, started + TRUSTED * self._seconds


def blank(name: str) -> Json:
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": bare_name(name)}, "spec": {}}


def claimed(lease: Json, holder: str, seconds: int) -> Json:
    spec, moment = dict(lease.get("spec", {})), format_instant(now())
    if holder and spec.get("holderIdentity") != holder:
        spec |= {"acquireTime": moment, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
    return {**lease, "spec": spec | {"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": moment}}


def put(api: Api, name: str, lease: Json, seconds: float) -> Json:
    """It fails with 409 if anyone has written since this version was read."""
    if "resourceVersion" in lease["metadata"]:
        return api.call("PUT", LEASES.path(name), lease, seconds=seconds)
    return api.call("POST", LEASES.within(namespace_of(name)), lease, seconds=seconds)


def holder_of(lease: Json) -> str | None:
    return lease.get("spec", {}).get("holderIdentity") or None
