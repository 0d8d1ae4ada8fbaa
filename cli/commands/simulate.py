from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from lahar.cli.durations import duration_option
from lahar.cli.options import DecideAs, Format, LogLocation, Output, Page
from lahar.cli.terminal import print_json, progress_bar, say, working


def command(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Manifests, a trace's CSV files, or a log or its export.")
    ],
    configs: Annotated[
        list[Path] | None,
        typer.Option("--config", metavar="FILE", help="Volcano's scheduler config. Repeat it to compare several."),
    ] = None,
    until: Annotated[int | None, duration_option("--until", "Stop after this much virtual time.")] = None,
    start_up: Annotated[int | None, duration_option("--start-up", "From bound to running. Default: 0s.")] = None,
    shut_down: Annotated[
        int | None, duration_option("--shut-down", "From evicted to gone. Default: the pod's grace period.")
    ] = None,
    page: Page = None,
    volcano_version: DecideAs = None,
    log: LogLocation = None,
    output: Output = Format.TEXT,
) -> None:
    """Run a workload through the scheduler in virtual time.

    --log keeps the run as an ordinary log, for why, diagnose and the rest.

    \b
    Example:
      lahar simulate workload.yaml --config today.yaml --config proposed.yaml
    """
    from lahar.cli.views.simulation import show_simulated
    from lahar.simulation.simulate import simulate

    with progress_bar("Simulating") as progress, working("Simulating"):
        run = partial(
            simulate,
            paths,
            configs or (),
            until=until,
            start_up=start_up,
            shut_down=shut_down,
            progress=progress,
            volcano_version=volcano_version,
        )
        if page:
            from lahar.cli.comparison_page import draw_simulated, log_to_draw

            with log_to_draw(page, log) as run_log:
                result = draw_simulated(page, run(run_log), log)
        else:
            result = run(log)
    if output is Format.JSON:
        print_json(result.as_json())
    else:
        show_simulated(result)
        if page:
            say(f"Wrote {page}.")
