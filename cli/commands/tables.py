from lahar.cli.options import Format, LogLocation, Output, reading
from lahar.cli.terminal import print_json, say, suggest, table


def command(log: LogLocation = None, output: Output = Format.TEXT) -> None:
    """Bring the SQL tables up to date with the log, and say where they are.

    \b
    Example:
      lahar tables --log incident.db
    """
    from lahar.replay.tables import refresh_tables

    with reading(log) as recording:
        tables = refresh_tables(recording)
    if output is Format.JSON:
        return print_json(tables)
    say(f"{tables.file} is up to date with all {tables.position:,} events.")
    table(("TABLE", "ROWS"), tables.rows.items(), indent=2)
    return suggest("sqlite3", tables.file, "SELECT * FROM queue_allocations LIMIT 20")
