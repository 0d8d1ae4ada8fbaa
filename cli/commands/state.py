from lahar.cli.options import At, Everything, Format, LogLocation, Output, reading
from lahar.cli.terminal import print_json


def command(
    at: At = None,
    everything: Everything = False,
    log: LogLocation = None,
    output: Output = Format.TEXT,
) -> None:
    """Show the cluster at a moment: the end of the log, unless --at says otherwise.

    In the tables, ? is unknown and + marks a lower bound.

    \b
    Example:
      lahar state --at 08:49:44
    """
    from lahar.cli.views.state import show_state
    from lahar.replay.core.moments import part_for
    from lahar.replay.state import state_at

    with reading(log, finds_part=True) as recording, part_for(recording, at) as part:
        state = state_at(part, at)
    if output is Format.JSON:
        print_json(state)
    else:
        show_state(state, everything=everything)
