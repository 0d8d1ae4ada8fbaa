"""Lets one scheduler at a time bind and evict, so that several never overfill a node or a queue together.

It is a Lease that stays with its holder until another asks for it. The holder passes it on with the version of its
last bind, and the next one decides nothing until its own watch has reached that version. If the holder cannot
tell, or has died, the next one lists the pods to learn it.
"""

import logging
import threading
from contextlib import suppress

from lahar.cluster.api import Api, ApiError, Json, version_of
from lahar.cluster.clock import monotonic
from lahar.cluster.lease import RENEWALS, TRUSTED, Expiry, blank, claimed, holder_of, put
from lahar.cluster.resources import LEASES, OBJECTS, PODS, Resource
from lahar.cluster.watching import list_in_pages

logger = logging.getLogger(__name__)

NAME = "lahar.placement"
UNKNOWN_VERSION = -1

_CLAIMS = OBJECTS["resourceclaim"]
_WAITING, _VERSION = "lahar/waiting", "lahar/pods-version"
_BUSY_SECONDS = 0.1
_CALM_AFTER = 30


class PlacementLock:
    """The loop sets `is_wanted` and calls `pass_on`. `attempt` makes the calls, in the background."""

    def __init__(self, api: Api, namespace: str, scheduler: str, seconds: int) -> None:
        """Replicas hold it as one `scheduler`, since their own Lease already keeps them apart."""
        self._api, self._name, self._scheduler, self._seconds = api, f"{namespace}/{NAME}", scheduler, seconds
        self.is_wanted = False
        self.asked_at: float | None = None
        """Since when another scheduler has been waiting for this one."""
        self.grants = 0
        """Rises whenever another may have held it in between."""
        self.versions: dict[Resource, int] = {}
        """What the watches must reach to show all that earlier holders wrote."""
        self._trusted_until: float | None = None
        self._passing_on: int | None = None
        self._expiry, self._calls = Expiry(), threading.Lock()
        self._renew_at = self._busy_until = 0.0
        self._is_failing = False

    @property
    def is_held(self) -> bool:
        return self._passing_on is None and monotonic() < (self._trusted_until or 0)

    @property
    def pause(self) -> float:
        """Until the next attempt."""
        is_busy = monotonic() < self._busy_until or (self.is_wanted and not self.is_held)
        return _BUSY_SECONDS if is_busy and not self._is_failing else min(1, self._seconds / RENEWALS)

    def pass_on(self, version: int) -> None:
        self._passing_on = version

    def begin_term(self) -> None:
        """Another replica may have bound pods since this one set out to pass it on."""
        self.is_wanted = True
        if self._passing_on is not None:
            self._passing_on = UNKNOWN_VERSION

    def release(self) -> None:
        """On the way out, so that nobody waits for it to expire."""
        if self._passing_on is not None:
            with suppress(ApiError), self._calls:
                self._attempt()

    def attempt(self) -> None:
        try:
            with self._calls:
                self._attempt()
            self._is_failing = False
        except ApiError as error:
            if error.code != 409 and not self._is_failing:
                logger.warning("The Lease %s, which binds need, cannot be renewed or read: %s", self._name, error)
                self._is_failing = True

    def _attempt(self) -> None:
        started = monotonic()
        lease = self._api.find(LEASES.path(self._name), seconds=self._seconds / 3) or blank(self._name)
        notes, holder = lease["metadata"].get("annotations") or {}, holder_of(lease)
        waiting = notes.get(_WAITING, "").split()
        others = [each for each in waiting if each != self._scheduler]
        version = int(text) if (text := notes.get(_VERSION, "0")).isdecimal() else UNKNOWN_VERSION
        if others or holder not in (None, self._scheduler):
            self._busy_until = started + _CALM_AFTER
        if self._passing_on is not None:
            self._trusted_until = self.asked_at = None
            if holder == self._scheduler:
                both = version, self._passing_on
                version = UNKNOWN_VERSION if UNKNOWN_VERSION in both else max(both)
                self._put(claimed(lease, "".join(others[:1]), self._seconds), others[1:], version)
            self._passing_on = None
        elif holder == self._scheduler or (self.is_wanted and (holder is None or self._expiry.has_passed(lease))):
            if not (was_held := self.is_held and holder == self._scheduler):
                self._trusted_until = None
                if version == UNKNOWN_VERSION or holder not in (None, self._scheduler):
                    version = self._newest(PODS)
                self.versions = {PODS: version, _CLAIMS: self._newest(_CLAIMS)}
            self.asked_at = (self.asked_at or started) if others else None
            if not was_held or started >= self._renew_at:
                self._put(claimed(lease, self._scheduler, self._seconds), others, version)
                self.grants += not was_held
                self._renew_at = started + self._seconds / RENEWALS
                self._trusted_until = started + TRUSTED * self._seconds
        else:
            self._trusted_until = self.asked_at = None
            if self.is_wanted and self._scheduler not in waiting:
                self._put(lease, [*waiting, self._scheduler], version)

    def _newest(self, resource: Resource) -> int:
        """Not the list's own version, which a quiet watch may take a minute to reach."""
        try:
            items = (item for page in list_in_pages(self._api, resource) for item in page.get("items") or ())
            return max(map(version_of, items), default=0)
        except ApiError as error:
            if resource.is_optional and error.code in (403, 404):
                return 0
            raise

    def _put(self, lease: Json, waiting: list[str], version: int) -> None:
        notes = {**(lease["metadata"].get("annotations") or {}), _WAITING: " ".join(waiting), _VERSION: str(version)}
        put(
            self._api, self._name, {**lease, "metadata": {**lease["metadata"], "annotations": notes}}, self._seconds / 3
        )
