from lahar.cli.options import Config, Format, LogLocation, Output, Paths, VolcanoVersion, Year, Zone
from lahar.cli.terminal import print_json, progress_bar, say, suggest


def command(
    paths: Paths,
    log: LogLocation = None,
    config: Config = None,
    year: Year = None,
    zone: Zone = None,
    volcano_version: VolcanoVersion = None,
    output: Output = Format.TEXT,
) -> None:
    """Append evidence to the log: audit logs, kubectl output, the scheduler's log and config, or an export.

    \b
    Example:
      lahar import audit.log.gz dump.yaml --log incident.db
    """
    from lahar.cli.views.imports import show_assumptions, show_doubts, show_inputs, show_missing
    from lahar.domain.units import counted
    from lahar.replay.importing import ImportOptions, import_evidence
    from lahar.replay.locating import with_default_log

    options = ImportOptions(config, year, zone, volcano_version)
    with with_default_log(paths, log, options) as inputs, progress_bar("Reading") as progress:
        result = import_evidence(*inputs, progress)
    if output is Format.JSON:
        return print_json(result)
    added = f"Added {counted(result.events, 'event')} to" if result.events else "Nothing is new to"
    say(f"{added} {result.log}.", "strong")
    show_inputs(result)
    show_doubts(result)
    show_assumptions(result)
    show_missing(result)
    return suggest("lahar", "diagnose", "--log", result.log)
