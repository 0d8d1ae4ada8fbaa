from typing import Annotated

import typer

from lahar.cli.daemon import running
from lahar.cli.options import LogLocation, VolcanoVersion, located
from lahar.cli.terminal import say


def command(
    log: LogLocation = None,
    listen_address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Port 0 is any free one.")
    ] = "127.0.0.1:8780",
    volcano_version: VolcanoVersion = None,
) -> None:
    """Serve a page, a JSON API and metrics over a log that may be growing.

    \b
    Example:
      lahar ui --log flight.db
    """
    from lahar.web.server.listening import serving

    with running(needs_cluster=False) as stop, serving(located(log), listen_address, volcano_version) as url:
        say(f"Open {url} in a browser. Ctrl-C stops the server.")
        stop.wait()
