"""Raw JSON calls to the API server, over the official client's connections. Its models would cost more than a bind."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from http.client import HTTPException
from importlib.metadata import version
from typing import Any, TypeAlias
from urllib.parse import urlencode, urlsplit

import urllib3
from pydantic_core import from_json, to_json

from lahar.cluster.clock import monotonic, now
from lahar.cluster.credentials import Access, load_credentials, open_pool
from lahar.cluster.posting import Poster
from lahar.domain.errors import LaharError
from lahar.domain.instants import MINUTE

logger = logging.getLogger(__name__)

Json: TypeAlias = dict[str, Any]
Query: TypeAlias = Mapping[str, object]

_CONNECTIONS = 64
_CONNECT_SECONDS = 5
_CALL_SECONDS = 35  # Longer than an admission webhook may take.
_RELOAD_SECONDS = 10
_LONGEST_RETRY_AFTER = 60
_JSON = "application/json"
_BROKEN = (urllib3.exceptions.HTTPError, HTTPException, OSError, ValueError)


class ApiError(LaharError):
    def __init__(self, code: int | None, message: str, retry_after: float = 0) -> None:
        super().__init__(message if code is None else f"{message} (HTTP {code})")
        self.code = code
        """None when no answer came, in which case a write may still have taken effect."""
        self.message, self.retry_after = message, retry_after

    @property
    def is_overload(self) -> bool:
        """The server as a whole is struggling, so every call should wait."""
        return self.code in (None, 429, 502, 503, 504)

    @property
    def is_transient(self) -> bool:
        return self.code is None or self.code in (401, 408, 429) or self.code >= 500


class Api:
    """Safe to share between threads. It makes one attempt at each call."""

    def __init__(self, access: Access, component: str) -> None:
        self._access, self._agent = access, f"{component}/{version('lahar')}"
        self._lock = threading.Lock()
        self._connect()

    def call(self, method: str, path: str, body: Json | None = None, *, seconds: float = _CALL_SECONDS) -> Json:
        response = self._request(method, path, None if body is None else to_json(body), seconds, stream=False)
        try:
            answer = from_json(response.data)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise ApiError(None, f"{self.server} did not answer as a Kubernetes API server does")
        return answer

    def get(self, path: str, query: Query | None = None, *, seconds: float = _CALL_SECONDS) -> Json:
        return self.call("GET", f"{path}?{urlencode(query)}" if query else path, seconds=seconds)

    def find(self, path: str, *, seconds: float = _CALL_SECONDS) -> Json | None:
        try:
            return self.get(path, seconds=seconds)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    def lines(self, path: str, query: Query, *, silence: float) -> Iterator[bytes]:
        """A streamed answer. It counts as broken after `silence` seconds without a byte."""
        response = self._request("GET", f"{path}?{urlencode(query)}", None, silence, stream=True)
        rest = b""
        try:
            for chunk in response.stream(1 << 16):
                *whole, rest = (rest + chunk).split(b"\n")
                yield from whole
        except _BROKEN as error:
            raise self._unreachable(error) from None
        finally:
            response.close()
            response.release_conn()

    def _connect(self) -> None:
        self._connected_at = monotonic()
        credentials = load_credentials(self._access)
        configuration, self.namespace = credentials.configuration, credentials.namespace
        try:
            address, self._pool = urlsplit(configuration.host), open_pool(configuration, _CONNECTIONS)
        except _BROKEN:
            raise LaharError("The kubeconfig's server is not a URL such as https://HOST:6443.") from None
        self._credentials, self._prefix = credentials, address.path
        self.server = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
        self._read_token()

    def _read_token(self) -> None:
        headers = urllib3.HTTPHeaderDict(self._credentials.impersonation)
        for each in self._credentials.configuration.auth_settings().values():
            headers[each["key"]] = each["value"].strip()
        headers["User-Agent"] = self._agent
        own = ("Host", self.server.partition("://")[2]), ("Content-Type", _JSON)
        self._poster = Poster(self._pool, (*own, *headers.items()))
        self._headers, self._token_read_at = headers, monotonic()

    def _renew_token(self) -> None:
        """Asking the client costs as much as a call. While one thread renews the token, the others use the old one."""
        if monotonic() - self._token_read_at > _RELOAD_SECONDS and self._lock.acquire(blocking=False):
            try:
                self._token_read_at, expiry = monotonic(), self._credentials.expires_at
                with suppress(LaharError):
                    self._connect() if expiry and expiry - now() < MINUTE else self._read_token()
            finally:
                self._lock.release()

    def _request(self, method: str, path: str, body: bytes | None, seconds: float, *, stream: bool) -> Any:
        self._renew_token()
        try:
            posted = self._poster.post(self._prefix + path, body, seconds) if method == "POST" and body else None
            response = posted or self._open(method, path, body, seconds, stream=stream)
            if response.status < 300:
                return response
            refusal = _refusal(response)
        except _BROKEN as error:
            raise self._unreachable(error) from None
        if refusal.code == 401:
            self._reload_credentials()
        raise refusal

    def _open(self, method: str, path: str, body: bytes | None, seconds: float, *, stream: bool) -> Any:
        headers = self._headers.copy()
        headers["Content-Type"] = "application/strategic-merge-patch+json" if method == "PATCH" else _JSON
        return self._pool.urlopen(
            method,
            self._prefix + path,
            body,
            headers,
            retries=False,
            redirect=False,
            assert_same_host=False,
            timeout=urllib3.Timeout(connect=min(seconds, _CONNECT_SECONDS), read=seconds),
            preload_content=not stream,
        )

    def _reload_credentials(self) -> None:
        """If that fails the old ones stay, so the next 401 leads here again and no call is made as nobody."""
        if monotonic() - self._connected_at > _RELOAD_SECONDS and self._lock.acquire(blocking=False):
            try:
                self._connect()
            except LaharError as error:
                logger.warning("The credentials cannot be renewed, and will be tried again: %s", error)
            finally:
                self._lock.release()

    def _unreachable(self, error: Exception) -> ApiError:
        # A ValueError may quote a header, and so the token.
        cause = "the credentials or the answer are malformed" if type(error) is ValueError else error.__cause__ or error
        return ApiError(None, f"{self.server} cannot be reached: {cause}")


def _refusal(response: Any) -> ApiError:
    try:
        message = str(from_json(response.data)["message"])
    except (ValueError, KeyError, TypeError):
        message = response.data[:200].decode(errors="replace").strip()
    retry_after = response.headers.get("Retry-After", "")
    return ApiError(
        response.status, message, min(int(retry_after), _LONGEST_RETRY_AFTER) if retry_after.isdecimal() else 0
    )


def version_of(manifest: Json) -> int:
    try:
        return int(manifest["metadata"]["resourceVersion"])
    except (KeyError, TypeError, ValueError):
        raise ApiError(None, "the answer has no numeric resourceVersion") from None
