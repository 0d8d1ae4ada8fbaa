"""Whether Volcano's own scheduler is alive for the same pods. By default it takes no Lease, so its pods count too."""

import logging
from collections.abc import Iterator
from itertools import pairwise

from lahar.cluster.api import Api, ApiError, Json
from lahar.cluster.clock import now
from lahar.cluster.lease import Expiry, holder_of, is_fresh
from lahar.cluster.resources import LEASES, PODS
from lahar.domain.instants import MINUTE, parse_instant
from lahar.domain.specs import VOLCANO

logger = logging.getLogger(__name__)

_FLAG = "--scheduler-name"
_CALL_SECONDS = 10


class VolcanoScheduler:
    def __init__(self, api: Api, namespace: str, selector: str, scheduler_names: tuple[str, ...]) -> None:
        self._api, self._namespace, self._selector, self._names = api, namespace, selector, scheduler_names
        self.sign: str | None = None
        """What shows that it is alive."""
        self._has_looked = self._has_warned = self._is_failing = False
        self._leases: dict[str, tuple[str | None, Expiry]] = {}

    @property
    def is_absent(self) -> bool:
        return self._has_looked and self.sign is None

    def look(self) -> None:
        """While the API server gives no answer, the last one stands."""
        try:
            self.sign = next(self._pods(), None) or next(filter(None, map(self._lease, self._names)), None)
            self._has_looked, self._is_failing = True, False
        except ApiError as error:
            if not (self._has_looked or self._is_failing):
                logger.warning("Waiting to learn whether Volcano's scheduler runs: %s", error)
            self._is_failing = True

    def _pods(self) -> Iterator[str]:
        query = {"labelSelector": self._selector, "resourceVersion": 0}
        for pod in self._api.get(PODS.collection, query, seconds=_CALL_SECONDS).get("items") or ():
            if _may_be_running(pod) and _scheduler_names(pod).intersection(self._names):
                yield f"its pod {pod['metadata']['namespace']}/{pod['metadata']['name']} runs"

    def _lease(self, scheduler_name: str) -> str | None:
        """It is alive if the clocks say so, or if we see it renewed."""
        name = f"{self._namespace}/{scheduler_name}"
        try:
            lease = self._api.find(LEASES.path(name), seconds=_CALL_SECONDS)
        except ApiError as error:
            if error.code != 403:
                raise
            if not self._has_warned:
                self._has_warned = True
                logger.warning("Only its pods can show that Volcano's scheduler runs: %s", error)
            return None
        if lease is None or holder_of(lease) is None:
            return None
        renewed = lease["spec"].get("renewTime")
        first, expiry = self._leases.setdefault(name, (renewed, Expiry()))
        is_alive = not expiry.has_passed(lease) and (renewed != first or is_fresh(lease))
        return f"it holds the Lease {name}" if is_alive else None


def _may_be_running(pod: Json) -> bool:
    """A pod on a dead node is never done terminating."""
    deadline = pod["metadata"].get("deletionTimestamp")
    if deadline and now() - parse_instant(deadline) > MINUTE:
        return False
    return bool(pod["spec"].get("nodeName")) and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")


def _scheduler_names(pod: Json) -> set[str]:
    """Its flags may stand in one string, for a shell."""
    lines = (line for each in pod["spec"]["containers"] for line in (*each.get("command", ()), *each.get("args", ())))
    words = " ".join(lines).replace("=", " ").split()
    return {value.strip("\"'") for flag, value in pairwise(words) if flag == _FLAG} or {VOLCANO}
