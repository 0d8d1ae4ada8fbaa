"""Starting and stopping the server."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware

from lahar.cluster.addresses import is_loopback, read_address
from lahar.domain.errors import LaharError
from lahar.replay.following import Follower
from lahar.store.log import Location
from lahar.web.server.app import new_app


@contextmanager
def serving(log: Location, listen_address: str, volcano_version: str | None = None) -> Iterator[str]:
    """Gives the page's URL."""
    address = read_address(listen_address)
    if not is_loopback(address.host):
        raise LaharError(f"{address.host} is not a loopback address.")
    with Follower(log, volcano_version) as follower, socket.create_server(address, family=address.family) as listener:
        app = TrustedHostMiddleware(new_app(follower), ["localhost", address.host])
        server, stop = uvicorn.Server(uvicorn.Config(app, log_config=None)), threading.Event()
        threading.Thread(target=follower.run, args=(stop,), name="follower", daemon=True).start()
        (thread := threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)).start()
        try:
            yield f"http://{address._replace(port=listener.getsockname()[1])}/"
        finally:
            stop.set()
            server.should_exit = True
            thread.join()
