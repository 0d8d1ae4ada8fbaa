from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from lahar.cli.options import Config, DecideAs, Format, Output
from lahar.cli.terminal import print_json, progress_bar


def command(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PATH...]", help="Your nodes, queues and priority classes: manifests, or a log."),
    ] = None,
    config: Config = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same result.")] = 0,
    examples: Annotated[int, typer.Option(min=1, metavar="N", help="How many workloads to try.")] = 100,
    rules: Annotated[
        list[str] | None,
        typer.Option(
            "--rule",
            metavar="RULE",
            help="Also fail on a diagnosis rule, such as partial-gang, starvation, missed-preemption or"
            " pending-but-fits. Repeat it for several.",
        ),
    ] = None,
    ignored: Annotated[
        list[str] | None,
        typer.Option("--ignore", metavar="PROPERTY", help="Let a built-in property fail. Repeat it for several."),
    ] = None,
    fail_fast: Annotated[bool, typer.Option("--fail-fast", help="Stop at the first example that fails.")] = False,
    save_in: Annotated[Path, typer.Option(metavar="FOLDER", help="Where failing workloads are saved.")] = Path(),
    volcano_version: DecideAs = None,
    output: Output = Format.TEXT,
) -> None:
    """Search for a workload under which a config breaks an invariant.

    Each failure is shrunk and saved as manifests that simulate runs. Exits with 1 if there is one, and with 3 if
    the search could not decide.

    \b
    Example:
      lahar fuzz --config proposed.yaml queues.yaml nodes.yaml
    """
    from lahar.cli.views.fuzz import show_fuzzed
    from lahar.testing import Setup, fuzz

    setup = Setup.read(*paths or (), config=config, rules=rules or ())
    setup = replace(setup, ignored=ignored or (), volcano_version=volcano_version)
    with progress_bar("Fuzzing") as progress:
        result = fuzz(setup, seed=seed, examples=examples, fail_fast=fail_fast, save_in=save_in, progress=progress)
    if output is Format.JSON:
        print_json(result)
    else:
        show_fuzzed(result)
    raise typer.Exit(result.exit_code)
