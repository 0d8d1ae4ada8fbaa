from lahar.cli.options import Format, LogLocation, Output, reading
from lahar.cli.terminal import print_json


def command(log: LogLocation = None, output: Output = Format.TEXT) -> None:
    """List every eviction by a scheduler, and whom it was for.

    Where no scheduler log names the beneficiary, it is inferred, and left open if the evidence allows several.

    \b
    Example:
      lahar evictions --log incident.db
    """
    from lahar.cli.views.evictions import show_evictions
    from lahar.replay.evictions.listing import evictions

    with reading(log) as recording:
        found = evictions(recording)
    if output is Format.JSON:
        print_json(found)
    else:
        show_evictions(found, recording.log.name)
