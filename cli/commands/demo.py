from typing import Annotated

import typer

from lahar.cli.options import Everything, Format, LogLocation, Output, writing
from lahar.cli.terminal import print_json, progress_bar, say, suggest
from lahar.replay.samples import DEFAULT_SAMPLE, SAMPLES


def _starting_with(incomplete: str) -> list[tuple[str, str]]:
    return [(name, story) for name, story in SAMPLES.items() if name.startswith(incomplete)]


def command(
    name: Annotated[
        str, typer.Argument(help=f"One of: {', '.join(SAMPLES)}.", autocompletion=_starting_with)
    ] = DEFAULT_SAMPLE,
    log: LogLocation = None,
    ui: Annotated[bool, typer.Option("--ui", help="Serves its page on loopback, as `lahar ui` does.")] = False,
    everything: Everything = False,
    output: Output = Format.TEXT,
) -> None:
    """Replay an incident that was recorded from real Volcano.

    \b
    Example:
      lahar demo
      lahar demo --ui
      lahar demo preempt-priority --log demo.db
    """
    from lahar.cli.views.incident import show_replay
    from lahar.replay.incident import replay_sample

    if ui:
        _serve(name, log)
        return
    with writing(log) as destination, progress_bar("Replaying") as progress:
        result = replay_sample(name, destination, progress)
    if output is Format.JSON:
        print_json(result)
        return
    say(f"{name}: {SAMPLES[name]}.", "faint")
    show_replay(result, is_kept=bool(log), everything=everything)
    if not log:
        say()
        suggest("lahar", "demo", name, "--log", "demo.db", lead="To keep the log and ask why: ")
        say(f"Other incidents: {', '.join(other for other in SAMPLES if other != name)}.", "faint")


def _serve(name: str, log: str | None) -> None:
    from tempfile import TemporaryDirectory

    from lahar.cli.commands import ui
    from lahar.replay.incident import replay_sample

    with TemporaryDirectory(prefix="lahar-") as folder:
        with progress_bar("Replaying") as progress:
            replay_sample(name, location := log or f"{folder}/{name}.db", progress)
        ui.command(location)
