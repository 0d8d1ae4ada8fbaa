from pathlib import Path
from typing import Annotated

import typer

from lahar.cli.durations import duration_option
from lahar.cli.options import At, Config, Everything, Format, LogLocation, Output, Page, located, reading
from lahar.cli.terminal import print_json, progress_bar, say


def command(
    at: At = None,
    config: Config = None,
    apply: Annotated[
        list[Path] | None,
        typer.Option("--apply", metavar="PATH", help="Manifests that add, change or delete nodes, queues or jobs."),
    ] = None,
    volcano_version: Annotated[
        str | None, typer.Option("--volcano-version", metavar="RELEASE", help="Try an upgrade to this release.")
    ] = None,
    until: Annotated[int | None, duration_option("--until", "How long to rerun. Default: to the log's end.")] = None,
    into: Annotated[str | None, typer.Option("--into", metavar="LOG", help="Keep the rerun in this new log.")] = None,
    runs: Annotated[
        int | None, typer.Option("--runs", min=5, max=999, help="Reruns for each band. Default: 19, or fewer if large.")
    ] = None,
    fail_if: Annotated[
        list[str] | None,
        typer.Option(
            "--fail-if",
            metavar="EXPR",
            help="Exit with 1 if this gets worse by more than the noise: evictions, wait_p95>30s, lost>10%, any.",
        ),
    ] = None,
    everything: Everything = False,
    page: Page = None,
    log: LogLocation = None,
    output: Output = Format.TEXT,
) -> None:
    """Schedule what really arrived again, with another config, release, queue or node set.

    It starts at the beginning of the log, unless --at says otherwise. The log is only read.

    \b
    Example:
      lahar whatif --config no-preemption.yaml --apply one-more-node.yaml
    """
    from lahar.cli.comparison_page import draw_whatif, log_to_draw
    from lahar.cli.views.whatif import show_whatif
    from lahar.simulation.whatif import whatif

    with log_to_draw(page, into) as rerun_log:
        with reading(log) as recording, progress_bar("Rerunning") as progress:
            result = whatif(
                recording,
                at,
                config,
                apply or (),
                until=until,
                into=rerun_log,
                progress=progress,
                volcano_version=volcano_version,
                runs=runs,
                fail_if=fail_if or (),
            )
        if page:
            result = draw_whatif(page, result, located(log), into)
    if output is Format.JSON:
        print_json(result)
    else:
        show_whatif(result, everything=everything)
        if page:
            say(f"Wrote {page}.")
    if result.check:
        raise typer.Exit({"passed": 0, "failed": 1, "undecided": 3}[result.check.outcome])
