from typing import Annotated

import typer

from lahar.cli.options import Check, Everything, Format, Grace, LogLocation, Output, VolcanoVersion, reading
from lahar.cli.terminal import print_json, progress_bar, working

Rules = Annotated[list[str] | None, typer.Option("--rule", metavar="RULE", help="Only this rule. May be repeated.")]


def command(
    log: LogLocation = None,
    check: Check = False,
    grace: Grace = None,
    rules: Rules = None,
    volcano_version: VolcanoVersion = None,
    everything: Everything = False,
    output: Output = Format.TEXT,
) -> None:
    """Run the rules over the whole history, and say what went wrong.

    \b
    Example:
      lahar diagnose --log incident.db --rule missed-preemption
    """
    from lahar.cli.views.findings import finish_check, fitting_in_full, show_findings
    from lahar.replay.diagnosis import DEFAULT_GRACE, diagnose

    in_full = None if everything or rules or output is Format.JSON else fitting_in_full
    with reading(log) as recording, progress_bar("Diagnosing") as progress, working("Running the scheduler"):
        diagnosis = diagnose(
            recording, DEFAULT_GRACE if grace is None else grace, rules or None, progress, volcano_version, in_full
        )
    if output is Format.JSON:
        print_json(diagnosis)
    else:
        show_findings(diagnosis, recording.log.name, everything or bool(rules), with_waits=not rules)
    if check:
        finish_check(diagnosis)
