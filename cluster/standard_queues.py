"""Volcano's controllers and webhooks count on its scheduler to have made the queues `root` and `default`."""

import logging
from concurrent.futures import Future
from functools import partial

from lahar.cluster.api import ApiError
from lahar.cluster.backoff import Backoff
from lahar.cluster.clock import monotonic
from lahar.cluster.inbox import Inbox
from lahar.cluster.resources import QUEUES, SCHEDULING_API
from lahar.cluster.throttle import Cancelled, Throttled
from lahar.domain.built_in_queues import BUILT_IN_QUEUES
from lahar.domain.cluster import Cluster

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 2


class StandardQueues:
    def __init__(self, api: Throttled, inbox: Inbox) -> None:
        self._api, self._inbox, self._backoff = api, inbox, Backoff(longest=5)
        self._missing = list(BUILT_IN_QUEUES)
        self._call: Future[None] | None = None
        self._awaited_until: float | None = None
        self._has_warned = False

    @property
    def is_worth_waiting_for(self) -> bool:
        """A cycle that ran before they are made would tell pods that their queue does not exist."""
        return bool(self._missing) and monotonic() < (self._awaited_until or 0)

    def tend(self, cluster: Cluster) -> None:
        """Tries until each has been seen, since Volcano's webhook may not be up yet."""
        self._missing = [name for name in self._missing if name not in cluster.queues]
        if self._missing and not self._backoff.remaining and (self._call is None or self._call.done()):
            self._awaited_until = self._awaited_until or monotonic() + _PATIENCE_SECONDS
            self._backoff.failed(at_least=1)
            self._call = self._inbox.submit("status", partial(self._create, self._missing))

    def _create(self, names: list[str]) -> None:
        for name in names:
            spec = BUILT_IN_QUEUES[name]
            queue = {
                "apiVersion": SCHEDULING_API.removeprefix("/apis/"),
                "kind": "Queue",
                "metadata": {"name": name},
                "spec": {"weight": spec.weight, "reclaimable": spec.reclaimable},
            }
            try:
                self._api.call("POST", QUEUES.collection, queue)
            except Cancelled:
                return
            except ApiError as error:
                if error.code != 409 and not self._has_warned:
                    self._has_warned = True
                    logger.warning("The queue %s could not be created, and will be tried again: %s", name, error)
