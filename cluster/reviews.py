"""Asking Kubernetes whose a token is, and whose pods that user may read."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from threading import Lock
from typing import NamedTuple, TypeVar

from cachetools import TTLCache

from lahar.cluster.api import Api, ApiError, Json
from lahar.cluster.clock import monotonic
from lahar.cluster.credentials import Access
from lahar.domain.errors import LaharError

REMEMBERED_SECONDS = 60
"""How long a right that was taken away still holds."""

_CALL_SECONDS = 5
_T = TypeVar("_T")


class ClusterUser(NamedTuple):
    name: str
    uid: str
    groups: tuple[str, ...]
    extra: tuple[tuple[str, tuple[str, ...]], ...]


class Reviewer:
    """Safe to share between threads. While the API server does not answer, every question raises ApiError."""

    def __init__(self, access: Access) -> None:
        self._api, self._lock = Api(access, "lahar-ui"), Lock()
        self._known: TTLCache[object, object] = TTLCache(100_000, REMEMBERED_SECONDS, monotonic)
        try:
            self.user("not-a-token")
            self._may_list(ClusterUser("system:anonymous", "", (), ()), "")
        except ApiError as error:
            raise LaharError(
                f"Nobody could sign in: {error}. The account needs to create TokenReviews and SubjectAccessReviews, "
                "as the cluster role system:auth-delegator allows."
            ) from None

    def user(self, token: str) -> ClusterUser | None:
        return self._remembered(sha256(token.encode()).digest(), lambda: self._user(token))

    def reads_everywhere(self, user: ClusterUser) -> bool:
        return self._may_list(user, "")

    def readable(self, user: ClusterUser, namespaces: frozenset[str]) -> frozenset[str]:
        with self._lock:
            unknown = [namespace for namespace in namespaces if (user, namespace) not in self._known]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda namespace: self._may_list(user, namespace), unknown))
        return frozenset(namespace for namespace in namespaces if self._may_list(user, namespace))

    def _user(self, token: str) -> ClusterUser | None:
        status = self._review("authentication", "TokenReview", {"token": token})
        if status.get("authenticated") is not True:
            return None
        user = status["user"]
        extra = tuple((key, tuple(values)) for key, values in sorted(user.get("extra", {}).items()))
        return ClusterUser(user["username"], user.get("uid", ""), tuple(user.get("groups", ())), extra)

    def _may_list(self, user: ClusterUser, namespace: str) -> bool:
        def ask() -> bool:
            spec = {"user": user.name, "uid": user.uid, "groups": user.groups, "extra": dict(user.extra)}
            spec["resourceAttributes"] = {"verb": "list", "resource": "pods", "namespace": namespace}
            return self._review("authorization", "SubjectAccessReview", spec).get("allowed") is True

        return self._remembered((user, namespace), ask)

    def _review(self, group: str, kind: str, spec: Json) -> Json:
        version = f"{group}.k8s.io/v1"
        body = {"apiVersion": version, "kind": kind, "spec": spec}
        return dict(
            self._api.call("POST", f"/apis/{version}/{kind.lower()}s", body, seconds=_CALL_SECONDS).get("status", {})
        )

    def _remembered(self, key: object, ask: Callable[[], _T]) -> _T:
        with self._lock:
            answer = self._known.get(key, self)
        if answer is self:
            answer = ask()
            with self._lock:
                self._known[key] = answer
        return answer  # type: ignore[return-value]
