from pathlib import Path
from typing import Annotated

import typer

from lahar.cli.options import Format, LogLocation, Output, reading
from lahar.cli.terminal import print_json, progress_bar, say


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The page to write.", dir_okay=False)],
    compare: Annotated[
        list[str] | None, typer.Option(metavar="LOG", help="Another log, to draw beside this one. May be repeated.")
    ] = None,
    explain: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Explain up to N evictions and N waits.  [default: 500]")
    ] = None,
    log: LogLocation = None,
    output: Output = Format.TEXT,
) -> None:
    """Write one HTML page that opens offline: findings, queues, jobs and nodes on one time axis.

    \b
    Example:
      lahar report incident.html --log incident.db
    """
    from lahar.cli.report.page import write_report
    from lahar.replay.reporting import MOST_EXPLAINED, tell

    stories = []
    for location in log, *(compare or ()):
        with reading(location) as recording, progress_bar("Explaining") as progress:
            most_explained = MOST_EXPLAINED if explain is None else explain
            stories.append(
                tell(recording, Path(recording.log.name).name, most_explained=most_explained, progress=progress)
            )
    write_report(file, " and ".join(story.label for story in stories), stories)
    if output is Format.JSON:
        print_json({"file": str(file), "bytes": file.stat().st_size})
    else:
        say(f"Wrote {file} ({file.stat().st_size / 1e6:.1f} MB). Open it in a browser; it needs no network.")
