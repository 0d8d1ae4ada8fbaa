"""Posting Kubernetes Events. They are a courtesy: none is retried for long, and none delays a bind."""

import logging
import threading
from collections import deque
from itertools import count
from typing import Literal, NamedTuple

from lahar.cluster.api import ApiError, Json
from lahar.cluster.clock import now, timestamp
from lahar.cluster.resources import EVENTS, SCHEDULING_API
from lahar.cluster.throttle import Cancelled, Throttled
from lahar.domain.identity import bare_name, namespace_of

logger = logging.getLogger(__name__)

_BACKLOG = 50_000
_ATTEMPTS = 3
_YIELD_SECONDS = 0.2
_LONGEST_MESSAGE = 1024
_SUBJECTS = {"pod": ("v1", "Pod"), "podgroup": (SCHEDULING_API.removeprefix("/apis/"), "PodGroup")}


class Notice(NamedTuple):
    kind: Literal["pod", "podgroup"]
    name: str
    uid: str
    type: Literal["Normal", "Warning"]
    reason: str
    message: str


class Notices:
    def __init__(self, api: Throttled, component: str) -> None:
        self._api, self._component = api, component
        self._backlog: deque[Json] = deque(maxlen=_BACKLOG)
        self._numbers = count()
        self._posted = threading.Semaphore(0)
        self._is_sending = self._has_warned = False
        self.calm = threading.Event()
        """Cleared while binds wait, when Events only trickle out."""
        self.calm.set()

    @property
    def is_idle(self) -> bool:
        return not (self._backlog or self._is_sending)

    def post(self, notice: Notice) -> None:
        (api_version, kind), moment = _SUBJECTS[notice.kind], timestamp()
        namespace, name = namespace_of(notice.name), bare_name(notice.name)
        subject = {"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": notice.uid}
        self._backlog.append(
            {
                "metadata": {
                    "namespace": namespace,
                    "name": f"{name[:230].rstrip('.-')}.{now():x}{next(self._numbers) % 4096:03x}",
                },
                "involvedObject": subject,
                "type": notice.type,
                "reason": notice.reason,
                "message": notice.message[:_LONGEST_MESSAGE],
                "source": {"component": self._component},
                "reportingComponent": self._component,
                "firstTimestamp": moment,
                "lastTimestamp": moment,
                "count": 1,
            }
        )
        self._posted.release()

    def send_all(self) -> None:
        """Until the calls are cancelled."""
        while not self._api.is_cancelled:
            if self._posted.acquire(timeout=1) and self._backlog:
                self._is_sending = True
                self.calm.wait(_YIELD_SECONDS)
                self._send(self._backlog.popleft())
                self._is_sending = False

    def _send(self, event: Json) -> None:
        for _ in range(_ATTEMPTS):
            try:
                self._api.call("POST", EVENTS.within(event["metadata"]["namespace"]), event)
            except Cancelled:
                return
            except ApiError as error:
                if error.is_transient:
                    continue
                if error.code not in (404, 409) and not self._has_warned:
                    self._has_warned = True
                    logger.warning("Events are being refused: %s", error)
            return
