"""Starting and stopping the server, and what it refuses before any route sees a request."""

import re
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import uvicorn
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lahar.cluster.addresses import HostAndPort, is_loopback, read_address
from lahar.domain.errors import LaharError
from lahar.replay.core.releases import named_release
from lahar.replay.live.following import Follower
from lahar.store.log import Location
from lahar.web.server.access import Doorkeeper
from lahar.web.server.app import new_app
from lahar.web.server.questions import Questions

if TYPE_CHECKING:
    from lahar.cluster.credentials import Access

DEFAULT_PORT = 8780

_HOST = re.compile(r"(?:\[(.*)\]|([^:]*))(?::[0-9]+)?")
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}
_MOST_CONNECTIONS = 1000


class UiOptions(NamedTuple):
    listen_address: str | None = None
    """By default loopback, on DEFAULT_PORT or, if that is taken, on any free port."""
    access: "Access | None" = None
    """The cluster that says who may see what. Without it, everybody sees everything."""
    tls: Path | None = None
    """A folder with tls.crt and tls.key."""
    is_behind_proxy: bool = False
    volcano_version: str | None = None


@contextmanager
def serving(log: Location, options: UiOptions) -> Iterator[str]:
    """Serves on other threads, and gives the page's URL. Raises LaharError before it listens."""
    address = read_address(options.listen_address or f":{DEFAULT_PORT}")
    _require_safety(address, options)
    if options.volcano_version:
        named_release(options.volcano_version)
    doorkeeper = _doorkeeper(options.access) if options.access else None
    with ExitStack() as stack:
        follower = Follower(log, options.volcano_version, has_teams=bool(doorkeeper))
        stack.callback((questions := Questions(follower)).close)
        stack.enter_context(follower.running(questions.prepare))
        is_local = is_loopback(address.host) and not options.is_behind_proxy
        server = uvicorn.Server(_config(_Guard(new_app(follower, questions, doorkeeper), is_local), options.tls))
        listener = stack.enter_context(_listen(address, may_move=not options.listen_address))
        url = f"{'https' if options.tls else 'http'}://{address._replace(port=listener.getsockname()[1])}/"
        (thread := threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)).start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def _require_safety(address: HostAndPort, options: UiOptions) -> None:
    is_open = not is_loopback(address.host)
    if (is_open or options.is_behind_proxy) and not options.access:
        raise LaharError(
            f"{'On ' + address.host if is_open else 'Behind a proxy'}, others could read the whole log, so ui does not "
            "start without authentication. Add --authenticate, and Kubernetes will decide who sees what."
        )
    if is_open and not (options.tls or options.is_behind_proxy):
        raise LaharError(
            f"On {address.host}, users' Kubernetes tokens would cross the network unencrypted. "
            "Add --tls FOLDER, or --behind-proxy if a proxy encrypts them."
        )


def _doorkeeper(access: "Access") -> Doorkeeper:
    from lahar.cluster.reviews import Reviewer

    return Doorkeeper(Reviewer(access))


def _config(app: ASGIApp, tls: Path | None) -> uvicorn.Config:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=2,
        ssl_certfile=tls and tls / "tls.crt",
        ssl_keyfile=tls and tls / "tls.key",
    )
    try:
        config.load()
    except (OSError, ssl.SSLError) as error:
        raise LaharError(f"--tls takes a folder with tls.crt and tls.key, and {tls} will not do: {error}.") from None
    return config


def _listen(address: HostAndPort, *, may_move: bool) -> socket.socket:
    try:
        return socket.create_server(address, family=address.family)
    except OSError as error:
        if may_move:
            return _listen(address._replace(port=0), may_move=False)
        raise LaharError(f"Cannot listen on {address}: {error.strerror}.") from None


class _Guard:
    """On loopback it refuses other Host headers: a web page can point its own name at 127.0.0.1 and read it."""

    def __init__(self, app: ASGIApp, is_local: bool) -> None:
        self._app, self._is_local = app, is_local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        app, host = self._app, _HOST.fullmatch(Headers(scope=scope).get("host", "").lower())
        if self._is_local and not (host and is_loopback(host[1] or host[2] or "")):
            app = JSONResponse({"error": "This server answers only as localhost.", "command": None}, 400)
        await app(scope, receive, send_with_headers)
