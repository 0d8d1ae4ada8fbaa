import typer

from lahar.cli.options import Format, LogLocation, Output, located, note_earlier_parts
from lahar.cli.terminal import print_json, progress_bar, say, warn


def command(log: LogLocation = None, output: Output = Format.TEXT) -> None:
    """Check the hash chain and the projections, and decide every recorded cycle again.

    Exits 1 if anything differs.

    \b
    Example:
      lahar verify --log incident.db
    """
    from lahar.domain.units import counted
    from lahar.replay.verification import verify
    from lahar.store.log import Log

    with Log.open(located(log)) as opened, progress_bar("Verifying") as progress:
        note_earlier_parts(opened)
        result = verify(opened, progress)
    if output is Format.JSON:
        print_json(result)
    elif result.ok:
        cycles = f", and {counted(result.cycles, 'cycle')} decided the same way again" if result.cycles else ""
        say(f"{opened.name} is intact: {counted(result.events, 'event')}{cycles}.", "good")
        say(f"Head hash: {result.head}")
        say("Keep it elsewhere: a chain alone cannot show that its last events were cut off.", "faint")
    else:
        say(f"{opened.name} failed verification.", "bad")
        for problem in result.problems:
            say(problem, indent=2)
    for note in result.unchecked:
        warn(note)
    if not result.ok:
        raise typer.Exit(1)
