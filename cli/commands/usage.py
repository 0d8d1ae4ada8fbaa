from enum import StrEnum
from typing import Annotated

import typer

from lahar.cli.options import Everything, LogLocation, reading
from lahar.cli.terminal import print_json


class By(StrEnum):
    QUEUE = "queue"
    NAMESPACE = "namespace"


class TableFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    CSV = "csv"


def command(
    by: Annotated[By, typer.Option("--by", help="Whose rows to show.")] = By.QUEUE,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help="A time or a log position.")] = None,
    until: Annotated[str | None, typer.Option("--until", metavar="WHEN", help="A time or a log position.")] = None,
    everything: Everything = False,
    log: LogLocation = None,
    output: Annotated[
        TableFormat, typer.Option("--output", "-o", help="text for people, one JSON value, or CSV for a spreadsheet.")
    ] = TableFormat.TEXT,
) -> None:
    """Show who got what: resources used, deserved, waited for and lost to eviction.

    It also shows how long jobs waited, and why GPUs were idle meanwhile. Time that the log does not show is listed.

    \b
    Example:
      lahar usage --by namespace --since 2026-03-01T00:00:00Z -o csv > march.csv
    """
    from lahar.cli.views.usage import print_usage_csv, show_usage
    from lahar.replay.usage import usage

    with reading(log) as recording:
        result = usage(recording, "queue" if by is By.QUEUE else "namespace", since, until)
    if output is TableFormat.JSON:
        print_json(result)
    elif output is TableFormat.CSV:
        print_usage_csv(result)
    else:
        show_usage(result, everything=everything)
