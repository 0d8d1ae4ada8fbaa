"""Lists and watches one resource without end, and says where its news has a hole.

The client's informer cannot list in pages or resume from a stored version.
"""

import logging
from collections.abc import Callable, Iterator
from threading import Event
from typing import Any, NamedTuple

from pydantic_core import from_json

from lahar.cluster.api import Api, ApiError, Json, version_of
from lahar.cluster.backoff import Backoff
from lahar.cluster.clock import monotonic, now, wait
from lahar.cluster.inbox import Inbox
from lahar.cluster.resources import Resource
from lahar.domain.instants import Instant

logger = logging.getLogger(__name__)

PAGE = 500
_WATCH_SECONDS = 60
_CATCH_UP_SECONDS = 1
_GRACE_SECONDS = 15


class Listed(NamedTuple):
    resource: Resource
    version: int
    at: Instant
    items: list[Any]
    lost_since: Instant | None = None
    """When the watch was last known to work, if it could not be resumed."""
    cause: str = ""


class Changed(NamedTuple):
    resource: Resource
    version: int
    at: Instant
    item: Any = None
    """None for a bookmark, and for an object of no interest."""
    is_deleted: bool = False
    is_late: bool = False
    """It happened while nobody watched, at some time before `at`."""


class CaughtUp(NamedTuple):
    resource: Resource


class Broke(NamedTuple):
    """The watcher keeps trying, and says CaughtUp when it has mended."""

    resource: Resource
    error: ApiError

    @property
    def is_denial(self) -> bool:
        """The resource is not installed, or not ours to read."""
        return self.error.code in (403, 404)


class Watcher:
    def __init__(self, api: Api, resource: Resource, read: Callable[[Json], Any], inbox: Inbox, stop: Event) -> None:
        self._api, self._resource, self._read, self._inbox, self._stop = api, resource, read, inbox, stop
        self._version: int | None = None
        self._heard_at: Instant | None = None
        self._cause = ""
        self._backoff = Backoff(longest=5)

    def run(self, version: int | None, heard_at: Instant | None) -> None:
        """`version` and `heard_at` tell where an earlier observer of the same log left off."""
        self._version, self._heard_at = version, heard_at
        self._cause = "nothing was watching the cluster"
        while not wait(self._stop, self._backoff.remaining):
            try:
                if self._version is None:
                    self._list()
                else:
                    self._catch_up()
                self._inbox.put(CaughtUp(self._resource))
                while not self._stop.is_set():
                    self._watch(_WATCH_SECONDS, is_late=False)
                    self._backoff.succeeded()
            except ApiError as error:
                self._inbox.put(Broke(self._resource, error))
                if error.code == 410:
                    self._version, self._cause = None, "the API server no longer held the changes (410 Gone)"
                self._backoff.failed(at_least=error.retry_after)

    def _list(self) -> None:
        items: list[Any] = []
        at = now()
        for page in list_in_pages(self._api, self._resource):
            items += (
                item
                for manifest in page.get("items") or ()
                if (item := readable(self._resource, self._read, manifest)) is not None
            )
            version = version_of(page)
        self._version = version
        self._inbox.put(Listed(self._resource, self._version, now(), items, self._heard_at, self._cause))
        self._heard_at = at

    def _catch_up(self) -> None:
        """A watch never says that it is up to date, so this takes short ones until it has nothing older to tell."""
        assert self._version is not None
        present = version_of(self._api.get(self._resource.collection, {**self._resource.selector, "limit": 1}))
        if present < self._version:
            self._cause = "the API server's versions went backwards, as after a restore"
            return self._list()
        while self._version < present and not self._stop.is_set():
            if not self._watch(_CATCH_UP_SECONDS, is_late=True):
                break
        return None

    def _watch(self, seconds: int, *, is_late: bool) -> bool:
        """Whether any object changed."""
        resource, has_changed, started = self._resource, False, monotonic()
        query = {"watch": "true", "resourceVersion": self._version, "allowWatchBookmarks": "true"}
        query |= {**resource.selector, "timeoutSeconds": seconds}
        for line in self._api.lines(resource.collection, query, silence=seconds + _GRACE_SECONDS):
            if self._stop.is_set():
                break
            form, manifest = _change(line)
            self._version, self._heard_at = version_of(manifest), now()
            item = None if form == "BOOKMARK" else readable(self._resource, self._read, manifest)
            self._inbox.put(Changed(resource, self._version, self._heard_at, item, form == "DELETED", is_late))
            has_changed |= form != "BOOKMARK"
        if not has_changed and monotonic() - started < _CATCH_UP_SECONDS / 2:
            raise ApiError(None, "the server ended the watch at once")
        return has_changed


def readable(resource: Resource, read: Callable[[Json], Any], manifest: Json) -> Any:
    try:
        return read(manifest)
    except ValueError as error:
        logger.warning("Skipped one of the %s, which cannot be read: %s", resource.plural, error)
        return None


def list_in_pages(api: Api, resource: Resource) -> Iterator[Json]:
    query = {**resource.selector, "limit": PAGE}
    while True:
        yield (page := api.get(resource.collection, query))
        if not (token := page.get("metadata", {}).get("continue")):
            return
        query["continue"] = token


def _change(line: bytes) -> tuple[str, Json]:
    try:
        change = from_json(line)
        form, manifest = change["type"], change["object"]
    except (ValueError, KeyError, TypeError):
        raise ApiError(None, "the watch sent something that is not a change") from None
    if form == "ERROR":
        raise ApiError(manifest.get("code"), manifest.get("message", ""))
    return form, manifest
