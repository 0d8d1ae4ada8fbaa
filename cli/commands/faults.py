from typing import Annotated

import typer

from lahar.cli.options import Format, Output, VolcanoVersion
from lahar.cli.terminal import print_json, say, suggest, table
from lahar.domain.errors import LaharError
from lahar.domain.units import capitalised


def command(
    name: Annotated[
        str | None, typer.Argument(help="A fault's name, issue or pull request, to see it in full.")
    ] = None,
    volcano_version: VolcanoVersion = None,
    output: Output = Format.TEXT,
) -> None:
    """List the known faults of Volcano that Lahar looks for.

    \b
    Examples:
      lahar faults --volcano-version 1.12.1
      lahar faults 4871
    """
    from lahar.replay.core.releases import UNKNOWN_RELEASE, named_release
    from lahar.replay.faults import known_faults

    release = named_release(volcano_version) if volcano_version else UNKNOWN_RELEASE
    named = [each for each in known_faults().values() if not name or name in each.aliases]
    if not named:
        raise LaharError(f"No known fault is called {name}. `lahar faults` lists them.")
    faults = [each for each in named if each.may_affect(release)]
    if output is Format.JSON:
        return print_json(faults)
    if not faults:
        return say(f"{release} does not have that fault.")
    if not name:
        rows = ((each.name, each.harm, each.issue, each.fix, each.affected) for each in faults)
        table(("FAULT", "HARM", "ISSUE", "FIX", "RELEASES"), rows)
        return suggest("lahar", "faults", faults[0].name)
    for fault in faults:
        say(f"{fault.name}: {fault.text}.")
        say(f"  Releases: {capitalised(fault.affected)}.")
        say(f"  Trigger:  {fault.trigger}.")
        say(f"  Remedy:   {fault.remedy(release)}")
        for link in fault.links:
            say(f"  {link}")
    return None
