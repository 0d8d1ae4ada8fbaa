from typing import Annotated

import typer

from lahar.cli.options import Config, DecideAs, Format, LogLocation, Output, Paths
from lahar.cli.terminal import print_json, progress_bar, say, suggest, warn, working

Cycles = Annotated[int, typer.Option(min=1, metavar="N", help="Between two, bound pods start and victims go.")]
SchedulerNames = Annotated[
    list[str] | None,
    typer.Option("--scheduler-name", metavar="NAME", help="Whose pods to place; volcano by default. Can be repeated."),
]


def command(
    paths: Paths,
    config: Config = None,
    cycles: Cycles = 1,
    scheduler_names: SchedulerNames = None,
    volcano_version: DecideAs = None,
    log: LogLocation = None,
    output: Output = Format.TEXT,
) -> None:
    """Show what the scheduler would do with a snapshot, and why. No cluster is touched.

    With --log the decisions are kept, as if they had all been carried out.

    \b
    Example:
      lahar schedule dump.yaml --config volcano-scheduler.conf
    """
    from lahar.cli.views.schedule import show
    from lahar.domain.scope import Scope
    from lahar.simulation.scheduling import schedule
    from lahar.store.log import is_file

    scope = Scope(scheduler_names=tuple(scheduler_names)) if scheduler_names else Scope()
    with progress_bar("Reading") as progress, working("Scheduling"):
        result = schedule(paths, log or None, config, cycles, scope, progress, volcano_version=volcano_version)
    for warning in result.warnings:
        warn(warning)
    if output is Format.JSON:
        print_json(result)
        return
    show(result)
    if log and is_file(log) and result.refusals:
        say()
        suggest("lahar", "why", "podgroup", next(iter(result.refusals)), "--log", log)
