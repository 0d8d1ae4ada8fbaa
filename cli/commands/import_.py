from lahar.cli.options import Config, Format, LogLocation, Output, Paths, VolcanoVersion, Year, Zone
from lahar.cli.terminal import print_json, progress_bar, working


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
    from lahar.cli.views.imports import show_import
    from lahar.replay.importing.importer import ImportOptions, import_evidence
    from lahar.replay.importing.locating import with_default_log

    options = ImportOptions(config, year, zone, volcano_version)
    with with_default_log(paths, log, options) as inputs, working("Importing"), progress_bar("Reading") as progress:
        result = import_evidence(*inputs, progress)
    if output is Format.JSON:
        print_json(result)
    else:
        show_import(result)
