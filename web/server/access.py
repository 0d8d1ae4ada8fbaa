"""Who is asking, and what they may see."""

import secrets
from threading import Lock
from typing import TYPE_CHECKING

from cachetools import TTLCache
from fastapi import HTTPException, Request

from lahar.domain.errors import LaharError
from lahar.web.server.lanes import unavailable

if TYPE_CHECKING:
    from lahar.cluster.reviews import ClusterUser, Reviewer

COOKIE = "lahar-session"
LONGEST_TOKEN = 16_384
_SESSION_SECONDS = 12 * 3600


class Doorkeeper:
    """Its methods may wait for the API server. When that does not answer, nobody gets in."""

    def __init__(self, reviewer: "Reviewer") -> None:
        self._reviewer, self._lock = reviewer, Lock()
        # A browser sends a cookie to every port of a host, so the token itself stays here.
        self._sessions: TTLCache[str, str] = TTLCache(10_000, _SESSION_SECONDS)

    def open_session(self, token: str) -> str:
        self._user(token)
        with self._lock:
            self._sessions[session := secrets.token_urlsafe()] = token
        return session

    def identify(self, request: Request) -> "ClusterUser":
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            with self._lock:
                token = self._sessions.get(request.cookies.get(COOKIE, ""), "")
        return self._user(token.strip())

    def namespaces(self, user: "ClusterUser", among: frozenset[str]) -> frozenset[str] | None:
        """None for a user who may list pods everywhere."""
        try:
            return None if self._reviewer.reads_everywhere(user) else self._reviewer.readable(user, among)
        except LaharError:
            raise unavailable("Kubernetes cannot be asked what you may see.") from None

    def _user(self, token: str) -> "ClusterUser":
        try:
            user = self._reviewer.user(token) if 0 < len(token) <= LONGEST_TOKEN else None
        except LaharError:
            raise unavailable("Kubernetes cannot be asked who you are.") from None
        if user is None:
            message = "Kubernetes does not accept that token." if token else "Sign in with a Kubernetes token."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        return user
