from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from lahar.cli.options import Config, Format, Output, Paths, VolcanoVersion, reading
from lahar.cli.terminal import print_json
from lahar.domain.errors import LaharError


def command(
    paths: Paths,
    cluster: Annotated[
        list[Path] | None,
        typer.Option("--cluster", metavar="PATH", help="A snapshot of the cluster that they are for. Repeatable."),
    ] = None,
    log: Annotated[str | None, typer.Option("--log", metavar="LOG", help="A log of it, read at its end.")] = None,
    config: Config = None,
    volcano_version: VolcanoVersion = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="RULE", help="Leaves out a rule. Repeatable.")] = None,
    output: Output = Format.TEXT,
) -> None:
    """Check a scheduler config, Queues, PriorityClasses and jobs before they are applied.

    It exits with 1 on a problem, and writes nothing. A line that ends in `# lahar: ignore` is passed over.

    \b
    Example:
      lahar lint manifests/ --cluster cluster.yaml --volcano-version 1.15.1
      kustomize build overlays/prod | lahar lint -
    """
    from lahar.cli.views.lint import show_problems
    from lahar.replay.lint.linter import lint

    if cluster and log:
        raise LaharError("Give the cluster either as a snapshot, with --cluster, or as a log, with --log.")
    with reading(log, finds_part=True) if log else nullcontext() as recording:
        result = lint(paths, recording or cluster or (), volcano_version, ignore or (), config)
    if output is Format.JSON:
        print_json(result)
    else:
        show_problems(result)
    raise typer.Exit(result.exit_code)
