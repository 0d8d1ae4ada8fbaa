from lahar.cli.options import (
    Check,
    Config,
    Everything,
    Format,
    Grace,
    LogLocation,
    Output,
    Paths,
    VolcanoVersion,
    Year,
    Zone,
)
from lahar.cli.terminal import print_json, progress_bar, working


def command(
    paths: Paths,
    log: LogLocation = None,
    config: Config = None,
    check: Check = False,
    grace: Grace = None,
    year: Year = None,
    zone: Zone = None,
    volcano_version: VolcanoVersion = None,
    everything: Everything = False,
    output: Output = Format.TEXT,
) -> None:
    """Turn an incident's files into a log, and say what went wrong.

    Without --log, the log goes in this folder, where the other commands find it.

    \b
    Example:
      lahar replay last-night/
      kubectl get nodes,queues,podgroups,pods,priorityclasses -A -o yaml | lahar replay -
    """
    from lahar.cli.views.findings import finish_check, fitting_in_full
    from lahar.cli.views.incident import show_replay
    from lahar.replay.diagnosis import DEFAULT_GRACE
    from lahar.replay.importing.importer import ImportOptions
    from lahar.replay.importing.locating import with_default_log
    from lahar.replay.incident import replay_incident

    options = ImportOptions(config, year, zone, volcano_version)
    in_full = None if everything or output is Format.JSON else fitting_in_full
    with (
        with_default_log(paths, log, options) as inputs,
        progress_bar("Replaying") as progress,
        working("Running the scheduler"),
    ):
        result = replay_incident(*inputs, DEFAULT_GRACE if grace is None else grace, progress, in_full)
    if output is Format.JSON:
        print_json(result)
    else:
        show_replay(result, is_kept=True, everything=everything)
    if check:
        finish_check(result)
