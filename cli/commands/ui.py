import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from lahar.cli.daemon import Context, Kubeconfig, running
from lahar.cli.options import LogLocation, VolcanoVersion, located
from lahar.cli.terminal import say


def command(
    log: LogLocation = None,
    listen_address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Port 0 is any free one. [default: 127.0.0.1:8780]")
    ] = None,
    authenticate: Annotated[
        bool, typer.Option("--authenticate", help="Asks Kubernetes who may see what. --kubeconfig implies it.")
    ] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    tls: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Serves HTTPS with its tls.crt and tls.key.")
    ] = None,
    behind_proxy: Annotated[bool, typer.Option("--behind-proxy", help="A proxy in front provides HTTPS.")] = False,
    volcano_version: VolcanoVersion = None,
) -> None:
    """Serve a page, a JSON API and metrics over a log that may be growing.

    It only reads. On any address but loopback it needs --authenticate, and --tls or --behind-proxy.

    \b
    Example:
      lahar ui --log flight.db
    """
    from lahar.web.server.listening import UiOptions, serving

    # Each round leaves whole clusters behind, in cycles that a short command never needs to collect.
    gc.set_threshold(100_000, 2, 2)
    # A quick answer waits this long for the follower's thread, after each query and each write to its socket.
    sys.setswitchinterval(0.001)
    authenticate = authenticate or bool(kubeconfig or context)
    with running(needs_cluster=authenticate) as stop:
        options = UiOptions(listen_address, None, tls, behind_proxy, volcano_version)
        if authenticate:
            from lahar.cluster.credentials import Access

            options = options._replace(access=Access(kubeconfig, context))
        with serving(located(log), options) as url:
            say(f"Open {url} in a browser. Ctrl-C stops the server.")
            sys.stdout.flush()
            stop.wait()
