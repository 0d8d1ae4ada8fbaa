from pathlib import Path
from typing import Annotated

import typer

from lahar.cli.durations import duration_option
from lahar.cli.options import Format, LogLocation, Output, located
from lahar.cli.terminal import print_json


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The page to write.", dir_okay=False)],
    compare: Annotated[
        list[str] | None, typer.Option(metavar="LOG", help="Another log, to draw beside this one. May be repeated.")
    ] = None,
    explain: Annotated[
        int | None, duration_option("--explain", "How long to spend on explanations. Default: 60s.")
    ] = None,
    log: LogLocation = None,
    output: Output = Format.TEXT,
) -> None:
    """Write one HTML page that opens offline: findings, queues, jobs and nodes on one time axis.

    \b
    Example:
      lahar report incident.html --log incident.db
    """
    from lahar.cli.page_writing import Side, show_written, write_sides

    sides = [Side(location) for location in (located(log), *(compare or ()))]
    unexplained = write_sides(file, sides, explaining_time=explain)
    if output is Format.JSON:
        print_json({"file": str(file), "bytes": file.stat().st_size, "unexplained": unexplained})
    else:
        show_written(file, unexplained)
