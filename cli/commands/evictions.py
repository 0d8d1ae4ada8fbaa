from lahar.cli.options import Format, LogLocation, Output, reading
from lahar.cli.terminal import print_json, say, suggest, table


def command(log: LogLocation = None, output: Output = Format.TEXT) -> None:
    """List every eviction by a scheduler, and whom it was for.

    \b
    Example:
      lahar evictions --log incident.db
    """
    from lahar.domain.instants import format_instant
    from lahar.replay.evictions import evictions

    with reading(log) as recording:
        found = evictions(recording)
    if output is Format.JSON:
        return print_json(found)
    if not found:
        return say("The log shows no eviction by a scheduler.")
    table(
        ("AT", "POD", "NODE", "ACTION", "FOR", "BASIS"),
        ((format_instant(e.at), e.pod, e.node, e.action, e.for_pod or e.for_podgroup, e.basis) for e in found),
    )
    return suggest("lahar", "why", "pod", found[0].pod, "--log", recording.log.name)
